//! The divergence over all pairs, in any dimension (van der Maaten and Hinton, 2008). It stores n²
//! affinities, and a gradient costs n² times the dimension.

use super::affinities::Conditional;
use super::descent::Objective;
use super::kernel::Student;
use crate::parallel::chunks;
use crate::simd::vector::{dot, sum};
use crate::simd::{Simd, vectorized};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The rows in one task.
const TASK_ROWS: usize = 32;

/// The rough cost of one pair, in multiply-adds.
const PAIR_WORK: usize = 8;

/// The objective, with P as a dense matrix.
pub(super) struct Exact {
    affinities: Matrix<f32>,
}

/// The pairs of one point with each of the others.
struct Pairs {
    decays: Vec<f64>,
    /// It is zero for the point itself.
    similarities: Vec<f64>,
    /// A row for each axis.
    offsets: Matrix<f64>,
}

impl Exact {
    pub fn new(conditional: &Conditional, ctx: Context) -> Result<Self> {
        let n = conditional.neighbors.n_rows();
        let advice = "Use the Barnes-Hut method.";
        let mut affinities = Matrix::<f32>::zeros(n, n, "The table of affinities", advice)?;
        for i in 0..n {
            ctx.check_interrupt()?;
            for (j, p) in conditional.row(i) {
                let half = (p / (2 * n) as f64) as f32;
                affinities.row_mut(i)[j] += half;
                affinities.row_mut(j)[i] += half;
            }
        }
        Ok(Self { affinities })
    }

    /// A row of `width` results for each point, which `summarize` makes from its pairs and its
    /// affinities. Also returns Z.
    fn map_points(
        &self,
        embedding: MatrixView<f32>,
        width: usize,
        summarize: impl Fn(&mut Pairs, &[f32], &mut [f64]) + Sync,
        ctx: Context,
    ) -> Result<(Matrix<f64>, f64)> {
        let n = embedding.n_rows();
        let axes = embedding.transposed();
        let mut results = Matrix::for_results(n, width)?;
        let tasks = chunks(n, TASK_ROWS).zip(results.chunks_mut(TASK_ROWS));
        let totals = ctx.for_work(self.step_work()).map(tasks, |(rows, out)| {
            let mut pairs = Pairs::new(n, axes.n_rows())?;
            let mut total = 0.0;
            for (i, out) in rows.zip(out.chunks_exact_mut(width)) {
                vectorized!(_simd => pairs.measure(axes.view(), i));
                total += sum(&pairs.similarities);
                summarize(&mut pairs, self.affinities.row(i), out);
            }
            Ok(total)
        })?;
        Ok((results, totals.iter().sum()))
    }
}

impl Objective for Exact {
    fn step_work(&self) -> usize {
        self.affinities.values().len() * PAIR_WORK
    }

    fn gradient(
        &mut self,
        embedding: MatrixView<f32>,
        exaggeration: f64,
        gradient: &mut [f32],
        ctx: Context,
    ) -> Result<()> {
        let dimension = embedding.n_cols();
        let forces = |pairs: &mut Pairs, affinities: &[f32], out: &mut [f64]| {
            vectorized!(simd => pairs.write_forces(simd, affinities, out));
        };
        let (forces, total_similarity) = self.map_points(embedding, 2 * dimension, forces, ctx)?;

        let factor = Student::new(dimension).gradient_factor();
        for (value, &[attraction, repulsion]) in
            gradient.iter_mut().zip(forces.values().as_chunks().0)
        {
            *value = (factor * (exaggeration * attraction - repulsion / total_similarity)) as f32;
        }
        Ok(())
    }

    fn divergence(&mut self, embedding: MatrixView<f32>, ctx: Context) -> Result<f64> {
        let log_ratios = |pairs: &mut Pairs, affinities: &[f32], out: &mut [f64]| {
            let terms = affinities.iter().map(|&p| f64::from(p)).zip(&pairs.similarities);
            out[0] = terms.filter(|&(p, _)| p > 0.0).map(|(p, q)| p * (p / q).ln()).sum();
        };
        let (log_ratios, total_similarity) = self.map_points(embedding, 1, log_ratios, ctx)?;
        Ok((sum(log_ratios.values()) + total_similarity.ln()).max(0.0))
    }
}

impl Pairs {
    fn new(n: usize, dimension: usize) -> Result<Self> {
        Ok(Self {
            decays: memory::zeros(n)?,
            similarities: memory::zeros(n)?,
            offsets: Matrix::for_results(dimension, n)?,
        })
    }

    /// Makes these the pairs of point `i`, given the embedding with a row for each axis.
    #[inline(always)]
    fn measure(&mut self, axes: MatrixView<f32>, i: usize) {
        let squared_distances = &mut self.decays;
        squared_distances.fill(0.0);
        for (axis, offsets) in axes.rows().zip(self.offsets.chunks_mut(1)) {
            let own = f64::from(axis[i]);
            for ((offset, square), &other) in
                offsets.iter_mut().zip(&mut *squared_distances).zip(axis)
            {
                *offset = own - f64::from(other);
                *square += *offset * *offset;
            }
        }

        let kernel = Student::new(axes.n_rows());
        for (decay, similarity) in self.decays.iter_mut().zip(&mut self.similarities) {
            *decay = kernel.decay(*decay);
            *similarity = kernel.similarity(*decay);
        }
        self.similarities[i] = 0.0;
    }

    /// Writes the attraction and the repulsion along each axis. This uses up the pairs.
    #[inline(always)]
    fn write_forces<S: Simd>(&mut self, simd: S, affinities: &[f32], out: &mut [f64]) {
        let pulls = &mut self.decays;
        let pushes = &mut self.similarities;
        for ((pull, push), &p) in pulls.iter_mut().zip(pushes.iter_mut()).zip(affinities) {
            *push *= *pull;
            *pull *= f64::from(p);
        }
        for (offsets, out) in self.offsets.view().rows().zip(out.as_chunks_mut().0) {
            *out = [dot(simd, pulls, offsets), dot(simd, pushes, offsets)];
        }
    }
}
