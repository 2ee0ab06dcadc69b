//! Seeded data, in each library's own container.

use mlrs::{Data, MatrixView};
use ndarray::Array2;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};
use smartcore::linalg::basic::matrix::DenseMatrix;

/// Rows from overlapping Gaussian clusters.
pub struct Blobs {
    pub values: Vec<f64>,
    pub n_cols: usize,
    /// The cluster of each row.
    pub clusters: Vec<u32>,
}

impl Blobs {
    /// `n` rows to train on, and a quarter as many to test on.
    pub fn split(n: usize, d: usize, k: usize) -> (Self, Self) {
        let mut train = Self::new(n + n / 4, d, k);
        let values = train.values.split_off(n * d);
        let clusters = train.clusters.split_off(n);
        (train, Self { values, n_cols: d, clusters })
    }

    pub fn new(n: usize, d: usize, k: usize) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut uniform = || ((rng.next_u64() >> 11) + 1) as f64 / (1u64 << 53) as f64;
        let mut normal =
            || (-2.0 * uniform().ln()).sqrt() * (std::f64::consts::TAU * uniform()).cos();
        let means: Vec<f64> = (0..k * d).map(|_| normal()).collect();
        let values = (0..n * d).map(|i| means[i % (k * d)] + normal()).collect();
        Self { values, n_cols: d, clusters: (0..n).map(|i| (i % k) as u32).collect() }
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f64> {
        self.values.chunks_exact(self.n_cols)
    }

    /// Two classes that no plane separates.
    pub fn classes(&self) -> Vec<u32> {
        self.clusters.iter().map(|cluster| cluster % 2).collect()
    }

    /// A smooth function of the first three columns.
    pub fn targets(&self) -> Vec<f64> {
        self.rows().map(|row| row[0].sin() + 0.25 * row[1] * row[2]).collect()
    }

    pub fn mlrs(&self) -> Data<'_> {
        MatrixView::new(&self.values, self.clusters.len(), self.n_cols).unwrap().into()
    }

    pub fn linfa(&self) -> Array2<f64> {
        Array2::from_shape_vec((self.clusters.len(), self.n_cols), self.values.clone()).unwrap()
    }

    pub fn smartcore(&self) -> DenseMatrix<f64> {
        DenseMatrix::new(self.clusters.len(), self.n_cols, self.values.clone(), false).unwrap()
    }
}

pub fn accuracy(truth: &[u32], predicted: impl IntoIterator<Item = u32>) -> f64 {
    truth.iter().zip(predicted).filter(|(a, b)| *a == b).count() as f64 / truth.len() as f64
}

pub fn root_mean_square_error(truth: &[f64], predicted: &[f64]) -> f64 {
    let squares = truth.iter().zip(predicted).map(|(a, b)| (a - b).powi(2));
    (squares.sum::<f64>() / truth.len() as f64).sqrt()
}
