//! The Hessian of the logistic loss as coordinate descent reads it: a column of the design at a
//! time, at a cost of that column's nonzeros.
//!
//! If a step changes a row's scores by u, it changes the row's residual in class c by
//! p_c (u_c - p·u). So it is enough to keep u and p·u for each row.

use crate::data::Weights;
use crate::optim::coordinate_hessian::{
    ColumnHessian, CoordinateHessian, SparseHessian, column_entries,
};
use crate::optim::sparse_gram::GramCache;
use crate::{Context, CsrView, Matrix, Result, memory};

/// With two classes there is one score, and H is the Aᵀ D A that other losses have too.
pub(crate) enum SoftmaxColumnHessian<'a> {
    Binary(ColumnHessian<'a>),
    Multinomial(MultinomialHessian<'a>),
}

impl<'a> SoftmaxColumnHessian<'a> {
    /// From the `columns` of the design, and the `probability(row, output)`. The `cache` lasts
    /// from one Hessian of these columns to the next.
    pub fn new(
        columns: CsrView<'a, f64>,
        sample_weights: Weights<'a>,
        n_outputs: usize,
        probability: impl Fn(usize, usize) -> f64,
        cache: &'a mut GramCache,
    ) -> Result<Self> {
        if n_outputs > 1 {
            let hessian = MultinomialHessian::new(columns, sample_weights, n_outputs, probability);
            return hessian.map(Self::Multinomial);
        }
        let curvature = |i: usize| {
            let p = probability(i, 0);
            sample_weights.get(i) * p * (1.0 - p)
        };
        Ok(Self::Binary(ColumnHessian::from_fn(columns, curvature)?.with_cache(cache)))
    }
}

impl CoordinateHessian for SoftmaxColumnHessian<'_> {
    fn diagonal(&self, j: usize) -> f64 {
        match self {
            Self::Binary(hessian) => hessian.diagonal(j),
            Self::Multinomial(hessian) => hessian.diagonal(j),
        }
    }

    fn product(&self, j: usize) -> f64 {
        match self {
            Self::Binary(hessian) => hessian.product(j),
            Self::Multinomial(hessian) => hessian.product(j),
        }
    }

    fn update(&mut self, j: usize, change: f64) {
        match self {
            Self::Binary(hessian) => hessian.update(j, change),
            Self::Multinomial(hessian) => hessian.update(j, change),
        }
    }

    fn block(
        &mut self,
        indices: &[usize],
        max_sweeps: usize,
        ctx: Context,
    ) -> Result<Option<SparseHessian>> {
        match self {
            Self::Binary(hessian) => hessian.block(indices, max_sweeps, ctx),
            Self::Multinomial(_) => Ok(None),
        }
    }
}

/// One output of one row. The two values are read together, so they lie together.
#[derive(Clone, Copy, Default)]
struct ScoreState {
    /// The probability, p.
    probability: f64,
    /// The change in the score, u.
    change: f64,
}

pub(crate) struct MultinomialHessian<'a> {
    columns: CsrView<'a, f64>,
    sample_weights: Weights<'a>,
    /// A row for each output, and a column for each sample.
    states: Matrix<ScoreState>,
    /// p·u for each sample.
    mean_changes: Vec<f64>,
}

impl<'a> MultinomialHessian<'a> {
    fn new(
        columns: CsrView<'a, f64>,
        sample_weights: Weights<'a>,
        n_outputs: usize,
        probability: impl Fn(usize, usize) -> f64,
    ) -> Result<Self> {
        let n_rows = columns.n_cols();
        let blank = memory::filled(ScoreState::default(), n_outputs * n_rows)?;
        let mut states = Matrix::new(blank, n_outputs, n_rows)?;
        for (output, states) in states.chunks_mut(1).enumerate() {
            for (i, state) in states.iter_mut().enumerate() {
                state.probability = probability(i, output);
            }
        }
        Ok(Self { columns, sample_weights, states, mean_changes: memory::zeros(n_rows)? })
    }

    /// The output of weight `j`, and the entries of its column.
    fn locate(&self, j: usize) -> (usize, impl Iterator<Item = (usize, f64)> + use<'a>) {
        let n_outputs = self.states.n_rows();
        (j % n_outputs, column_entries(self.columns, j / n_outputs))
    }
}

impl CoordinateHessian for MultinomialHessian<'_> {
    fn diagonal(&self, j: usize) -> f64 {
        let (output, entries) = self.locate(j);
        let states = self.states.row(output);
        let term = |(i, x): (usize, f64)| {
            let p = states[i].probability;
            self.sample_weights.get(i) * p * (1.0 - p) * x * x
        };
        entries.map(term).sum()
    }

    fn product(&self, j: usize) -> f64 {
        let (output, entries) = self.locate(j);
        let states = self.states.row(output);
        let term = |(i, x): (usize, f64)| {
            let ScoreState { probability, change } = states[i];
            self.sample_weights.get(i) * probability * (change - self.mean_changes[i]) * x
        };
        entries.map(term).sum()
    }

    fn update(&mut self, j: usize, change: f64) {
        let (output, entries) = self.locate(j);
        let states = self.states.row_mut(output);
        for (i, x) in entries {
            states[i].change += change * x;
            self.mean_changes[i] += states[i].probability * change * x;
        }
    }
}
