//! Layers, and rows passed through them.

use super::activation::{Activation, sample};
use super::grid::{Grid, add_scaled};
use crate::data::{RowSelection, typed};
use crate::error::{require, same_size};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::product::Strided;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// Rows that go through together: enough to pay for reading the weights, and still in cache.
const BATCH: usize = 96;

/// Below this share of nonzeros, sparse rows are multiplied a value at a time.
const SPARSE_BELOW: f64 = 0.15;

/// The input of a layer's units is x `weights` + `biases`.
#[derive(Debug, Clone, PartialEq)]
pub struct Layer<T> {
    /// A row for each input, and a column for each unit.
    pub weights: Matrix<T>,
    /// One for each unit.
    pub biases: Vec<T>,
}

/// A [`Layer`], borrowed.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "as in `Layer`")]
pub struct LayerView<'a, T> {
    pub weights: MatrixView<'a, T>,
    pub biases: &'a [T],
}

impl<T: Float> Layer<T> {
    /// The layer, borrowed.
    pub fn view(&self) -> LayerView<'_, T> {
        LayerView { weights: self.weights.view(), biases: &self.biases }
    }

    /// From a grid whose last row is the biases.
    pub(super) fn of(grid: &Grid<T>) -> Self {
        Self {
            weights: grid.to_matrix(grid.n_rows - 1),
            biases: memory::or_unwind(memory::copy(grid.row(grid.n_rows - 1))),
        }
    }

    /// The layer that makes of x what this one makes of `factor` × x + `shift`.
    pub(super) fn after(mut self, factor: f64, shift: f64) -> Self {
        if (factor, shift) != (1.0, 0.0) {
            for row in self.weights.chunks_mut(1) {
                add_scaled(&mut self.biases, T::of(shift), row);
                row.iter_mut().for_each(|weight| *weight = T::of(weight.f64() * factor));
            }
        }
        self
    }
}

impl<T: Float> LayerView<'_, T> {
    /// As a grid whose last row is the biases.
    pub(super) fn grid(self) -> Result<Grid<T>> {
        let mut grid = Grid::zeros(self.weights.n_rows() + 1, self.biases.len())?;
        grid.rows_mut()
            .zip(self.weights.rows().chain([self.biases]))
            .for_each(|(out, row)| out.copy_from_slice(row));
        Ok(grid)
    }
}

/// The units of the last of some layers, after checking that each fits the one before.
pub(super) fn check_chain<'a, T: Float>(
    n_features: usize,
    layers: impl IntoIterator<Item = LayerView<'a, T>>,
) -> Result<usize> {
    layers.into_iter().try_fold(n_features, |inputs, LayerView { weights, biases }| {
        same_size("the number of inputs to a layer", inputs, weights.n_rows())?;
        same_size("the number of a layer's intercepts", biases.len(), weights.n_cols())?;
        require(inputs > 0 && !biases.is_empty(), "the size of a layer", "at least 1", 0)
            .map(|()| biases.len())
    })
}

impl<T: Float> Grid<T> {
    /// The weights of a grid that is a layer.
    pub(super) fn weights(&self) -> Strided<'_, T> {
        self.part(0..self.n_rows - 1)
    }

    pub(super) fn biases(&self) -> &[T] {
        self.row(self.n_rows - 1)
    }

    /// Becomes what a `layer` makes of `inputs`.
    pub(super) fn set_outputs(&mut self, inputs: &Self, layer: &Self, activation: Activation) {
        self.repeat(inputs.n_rows, layer.biases());
        self.add_product(inputs.view(), layer.weights());
        activation.apply(self.values_mut());
    }
}

/// The values that a network takes as 0 and 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    /// The value that counts as 0.
    pub low: f64,
    /// From there to the value that counts as 1.
    pub width: f64,
}

impl Span {
    /// Every value as it is.
    pub const UNIT: Self = Self { low: 0.0, width: 1.0 };

    /// [0, 1] if that holds all of `x`, and else its range; and whether it has only the two ends.
    pub fn of(x: Data, ctx: Context) -> Result<(Self, bool)> {
        x.check("X", ctx)?;
        let n = x.n_rows();
        let has_gaps =
            typed!(x, rows => rows.values(0..x.n_rows()).len()) < x.n_rows() * x.n_cols();
        let start = if has_gaps { (0.0, 0.0) } else { (f64::INFINITY, f64::NEG_INFINITY) };
        let widen = |(low, high): (f64, f64), v: f64| {
            (if v < low { v } else { low }, if v > high { v } else { high })
        };
        let (low, high) =
            typed!(x, rows => rows.values(0..n).iter().map(|v| v.f64()).fold(start, widen));
        let (low, high) = if low >= 0.0 && high <= 1.0 { (0.0, 1.0) } else { (low, high) };
        let is_end = |v: f64| v == low || v == high;
        let is_binary = (!has_gaps || is_end(0.0))
            && typed!(x, rows => rows.values(0..n).iter().all(|v| is_end(v.f64())));
        // A constant gets a range of 1, or the least that its magnitude leaves room for.
        let width = if high > low { high - low } else { (low.next_up() - low).max(1.0) };
        let span = Self { low, width };
        span.check().map(|()| (span, is_binary))
    }

    pub(super) fn check(self) -> Result<()> {
        let is_valid = self.low.is_finite() && self.width.is_normal() && self.width > 0.0;
        require(is_valid, "the range of X", "finite and not empty; rescale the data", self.width)
    }

    /// Whether the first layer is to take the rows of `x` a stored value at a time.
    pub(super) fn stays_sparse(self, x: Data) -> bool {
        self == Self::UNIT && x.is_sparse() && x.density() < SPARSE_BELOW
    }
}

/// One step of a [`walk`]: the place of a layer, its activation, and whether outputs are then drawn
/// as 0 or 1.
pub(super) type Step = (usize, Activation, bool);

/// What comes out of the last of some `layers`, which has an activation of its own.
pub fn forward<T: Float>(
    x: Data,
    span: Span,
    layers: &[LayerView<T>],
    hidden: Activation,
    last: Activation,
    ctx: Context,
) -> Result<Matrix<T>> {
    let step = |place: usize| (place, if place + 1 < layers.len() { hidden } else { last }, false);
    walk(x, span, layers, &(0..layers.len()).map(step).collect::<Vec<_>>(), 0, ctx)
}

/// Passes each row through some `steps`.
pub(super) fn walk<T: Float>(
    x: Data,
    span: Span,
    layers: &[LayerView<T>],
    steps: &[Step],
    seed: u64,
    ctx: Context,
) -> Result<Matrix<T>> {
    require(!steps.is_empty(), "the number of layers", "at least 1", 0)?;
    let width = check_chain(x.n_cols(), steps.iter().map(|step| layers[step.0]))?;
    span.check()?;
    x.check("X", ctx)?;
    // A few rows are done before the weights could be copied into grids.
    let n = x.n_rows();
    let is_sparse = span.stays_sparse(x);
    let is_direct =
        |place: usize| n < 4 || (is_sparse && place == 0 && steps.len() <= layers.len());
    let grid = |(place, layer): (usize, &LayerView<T>)| {
        (!is_direct(place)).then(|| layer.grid()).transpose()
    };
    let grids = layers.iter().enumerate().map(grid).collect::<Result<Vec<_>>>()?;
    let work: usize = steps.iter().map(|step| layers[step.0].weights.values().len()).sum();
    let mut out = Matrix::for_results(n, width)?;
    let tasks = chunks(n, BATCH).zip(out.chunks_mut(BATCH));
    ctx.for_work(n.saturating_mul(work) / 4).for_each_with(tasks, <[Grid<T>; 2]>::default, |[inputs, outputs], (rows, out)| {
        let mut rng = Rng::stream(seed, rows.start);
        let rows = RowSelection::Range(rows);
        if !(is_sparse && is_direct(steps[0].0)) {
            outputs.load(x, &rows, span);
        }
        for (count, &(place, activation, draws)) in steps.iter().enumerate() {
            ctx.check()?;
            std::mem::swap(inputs, outputs);
            let LayerView { weights, biases } = layers[place];
            outputs.repeat(rows.len(), biases);
            match &grids[place] {
                Some(layer) => outputs.add_product(inputs.view(), layer.weights()),
                None if is_sparse && count == 0 => outputs.add_rows(x, &rows, weights.strided()),
                None => vectorized!(_simd => for (i, out) in outputs.rows_mut().enumerate() {
                    inputs.row(i).iter().zip(weights.rows()).for_each(|(&value, row)| add_scaled(out, value, row));
                }),
            }
            activation.apply(outputs.values_mut());
            if draws {
                outputs.rows_mut().for_each(|row| sample(row, &mut rng));
            }
        }
        out.chunks_exact_mut(width).enumerate().for_each(|(i, out)| out.copy_from_slice(outputs.row(i)));
        let is_finite = out.iter().fold(true, |all, value| all & value.is_finite());
        if is_finite { Ok(()) } else { Err(Error::Overflow { what: "An output of the network" }) }
    })?;
    Ok(out)
}
