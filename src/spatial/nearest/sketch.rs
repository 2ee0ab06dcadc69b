//! Short stand-ins for long rows, whose distances are lower bounds on the true ones.
//!
//! A row's *sketch* is its coordinates along the leading principal axes, followed by the norm of
//! the residual. By Pythagoras and the triangle inequality, two sketches are never farther apart
//! than their rows. That holds for any orthonormal axes, so approximate ones from a sample can only
//! cost speed. Sketching costs O(n d w) for a width w, and a query then costs O(n w) to screen.

use std::ops::RangeInclusive;

use super::rescaling::Rescaling;
use crate::data::RowSelection;
use crate::data::block::{Block, LoadMode, PackedRows};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::{Aligned, Simd, vector, vectorized};
use crate::{Context, Data, Matrix, MatrixView, Result, linalg};

/// The rows that the axes come from. On images, four times as many pruned only a tenth more.
const SAMPLE_SIZE: usize = 1024;

/// The longest sketch. On images, 48 to 96 were equally fast.
const MAX_WIDTH: usize = 64;

/// The shapes that are worth a trial. These are heuristics: few or short rows leave little to save,
/// and the sample of very long rows is itself large.
const MIN_ROWS: usize = 4 * SAMPLE_SIZE;
const FEATURE_RANGE: RangeInclusive<usize> = 48..=16_384;

/// Re-ranking a pair that passes costs about as much as screening this many at full length.
const RERANK_COST: f64 = 8.0;

/// A sketch is kept if the trial puts its cost at no more than this fraction of that of screening
/// the whole rows. The margin is a heuristic allowance for the error of the trial.
const MAX_RELATIVE_COST: f64 = 0.8;

/// The rows of the sample that serve as queries in the trial.
const TRIAL_QUERIES: usize = 16;

/// The rows that are sketched in one parallel task.
const ROWS_PER_TASK: usize = 48;

/// The sketches of the training rows, and the axes with which to sketch queries.
pub(super) struct Sketch {
    projection: Projection,
    n_features: usize,
    rows: Matrix<f32>,
}

/// The map from a rescaled row to its sketch.
struct Projection {
    axes: PackedRows<f64>,
    /// The length of a sketch: one more than the number of axes.
    width: usize,
}

/// One thread's buffers for sketching rows.
#[derive(Default)]
struct SketchScratch {
    rows: Block<f64>,
    coordinates: Aligned<f64>,
}

impl Sketch {
    /// The sketch of `x`, or `None` if a trial finds that it would not make searches faster.
    pub fn if_faster(x: Data, rescaling: &Rescaling, ctx: Context) -> Result<Option<Self>> {
        let n_rows = x.n_rows();
        let n_features = x.n_cols();
        if n_rows < MIN_ROWS || !FEATURE_RANGE.contains(&n_features) {
            return Ok(None);
        }
        // At most a third of the features, in whole vectors of eight.
        let width = MAX_WIDTH.min(n_features / 3 / 8 * 8);

        // A stratified sample: one row at random from each of as many equal runs.
        let mut rng = Rng::new(0);
        let draw =
            |run: usize| (run * n_rows / SAMPLE_SIZE + rng.below(n_rows / SAMPLE_SIZE)) as u32;
        let sampled_rows: Vec<u32> = (0..SAMPLE_SIZE).map(draw).collect();
        let mut sample = Block::default();
        rescaling.load_rows(x, &RowSelection::List(&sampled_rows), &mut sample);
        let Some(projection) = Projection::fit(&sample, width, &mut rng) else { return Ok(None) };

        let rerank_cost = RERANK_COST * projection.pass_rate(&sample) * n_features as f64;
        if width as f64 + rerank_cost > MAX_RELATIVE_COST * n_features as f64 {
            return Ok(None);
        }

        let mut sketches = Matrix::zeros(n_rows, width, "The sketch of X", "Use fewer rows.")?;
        let tasks = chunks(n_rows, ROWS_PER_TASK).zip(sketches.chunks_mut(ROWS_PER_TASK));
        ctx.for_each_with(tasks, SketchScratch::default, |scratch, (rows, out)| {
            rescaling.load_rows(x, &RowSelection::Range(rows), &mut scratch.rows);
            projection.apply(&scratch.rows, &mut scratch.coordinates, out);
            Ok(())
        })?;
        Ok(Some(Self { projection, n_features, rows: sketches }))
    }

    /// How far rounding can move a sketch, relative to its norm.
    ///
    /// The squared residual is the squared norm less up to `MAX_WIDTH` squared coordinates, each a
    /// sum over the features. Where that cancels, its root errs by the root of the error.
    pub fn relative_error(&self) -> f64 {
        (MAX_WIDTH as f64 * self.n_features as f64 * f64::EPSILON).sqrt()
    }

    /// Loads the sketches of the training rows `selection` into `out`, with their squared norms.
    pub fn load_rows(&self, selection: &RowSelection, out: &mut Block<f32>) {
        out.load(self.rows.view().into(), selection, LoadMode::PLAIN);
        out.compute_squared_norms();
    }

    /// Does the same for `queries`, which are [points](crate::spatial::points).
    pub fn load_queries(&self, rescaling: &Rescaling, queries: &Block<f64>, out: &mut Block<f32>) {
        let n_queries = queries.n_rows();
        let mut rescaled = Block::default();
        rescaling.load_queries(queries, &mut rescaled);

        let sketches = self.projection.sketches(&rescaled);
        let sketches = MatrixView::from_prefix(&sketches, n_queries, self.projection.width);
        out.load(sketches.into(), &RowSelection::Range(0..n_queries), LoadMode::PLAIN);
        out.compute_squared_norms();
    }
}

impl Projection {
    /// The projection on the leading axes of `sample`, or `None` if finding them overflows.
    fn fit(sample: &Block<f64>, width: usize, rng: &mut Rng) -> Option<Self> {
        let n_axes = width - 1;
        let axes = linalg::approximate_principal_axes(sample.dense(), n_axes, rng);
        if !axes.values().iter().all(|value| value.is_finite()) {
            return None;
        }

        let mut block = Block::default();
        block.load(axes.view().into(), &RowSelection::Range(0..n_axes), LoadMode::PLAIN);
        Some(Self { axes: PackedRows::new(&block, false), width })
    }

    /// The sketches of `rows`, one after another.
    fn sketches(&self, rows: &Block<f64>) -> Vec<f32> {
        let mut sketches = vec![0.0; rows.n_rows() * self.width];
        self.apply(rows, &mut Aligned::default(), &mut sketches);
        sketches
    }

    /// Writes the sketches of `rows`, whose squared norms must be known, to `out`.
    fn apply(&self, rows: &Block<f64>, coordinates: &mut Aligned<f64>, out: &mut [f32]) {
        let coordinates = coordinates.prefix_mut(rows.n_rows() * self.axes.stride());
        self.axes.dot_products(rows, coordinates);
        vectorized!(simd => self.append_residuals(simd, coordinates, rows.squared_norms(), out));
    }

    #[inline(always)]
    fn append_residuals<S: Simd>(
        &self,
        simd: S,
        coordinates: &[f64],
        squared_norms: &[f64],
        out: &mut [f32],
    ) {
        let n_axes = self.width - 1;
        let rows = coordinates.chunks_exact(self.axes.stride()).zip(squared_norms);
        for ((coordinates, squared_norm), sketch) in rows.zip(out.chunks_exact_mut(self.width)) {
            let coordinates = &coordinates[..n_axes];
            for (out, &coordinate) in sketch.iter_mut().zip(coordinates) {
                *out = coordinate as f32;
            }
            let squared_residual = squared_norm - vector::dot(simd, coordinates, coordinates);
            sketch[n_axes] = squared_residual.abs().sqrt() as f32;
        }
    }

    /// The fraction of `sample` whose sketches are as near to a query's as its nearest neighbour
    /// is, and which would therefore pass the screen.
    fn pass_rate(&self, sample: &Block<f64>) -> f64 {
        let sketches = self.sketches(sample);
        let sketches = MatrixView::from_prefix(&sketches, SAMPLE_SIZE, self.width);
        let n_passing = vectorized!(simd => count_passing(simd, sample.dense(), sketches));
        n_passing as f64 / (TRIAL_QUERIES * SAMPLE_SIZE) as f64
    }
}

#[inline(always)]
fn count_passing<S: Simd>(simd: S, rows: MatrixView<f64>, sketches: MatrixView<f32>) -> usize {
    let mut n_passing = 0;
    for query in (0..SAMPLE_SIZE).step_by(SAMPLE_SIZE / TRIAL_QUERIES) {
        let mut nearest = f64::INFINITY;
        for other in (0..SAMPLE_SIZE).filter(|&other| other != query) {
            nearest = nearest.min(vector::squared_distance(simd, rows.row(query), rows.row(other)));
        }
        for sketch in sketches.rows() {
            let bound = vector::squared_distance(simd, sketch, sketches.row(query));
            n_passing += usize::from(f64::from(bound) <= nearest);
        }
    }
    n_passing
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Metric;
    use crate::spatial::naive;
    use crate::testing::{self, Hazard};

    #[test]
    fn sketches_keep_norms_and_are_no_farther_apart_than_their_rows() {
        let n = 41;
        let width = 8;
        let euclidean = |a: &[f64], b: &[f64]| naive::distance(Metric::Euclidean, a, b);
        for hazard in Hazard::ALL {
            let values = testing::table(hazard, n, 19, 0);
            let x = values.view().into();
            let mut rows = Block::default();
            let rescaling = Rescaling::new(x, Metric::Euclidean, Context::default()).unwrap();
            rescaling.load_rows(x, &RowSelection::Range(0..n), &mut rows);

            let sketches = Projection::fit(&rows, width, &mut Rng::new(0)).unwrap().sketches(&rows);
            let sketches = Matrix::from_fn(n, width, |i, j| f64::from(sketches[i * width + j]));
            let norm = |i: usize| rows.squared_norms()[i].sqrt();
            for i in 0..n {
                assert!((euclidean(sketches.row(i), &[0.0; 8]) - norm(i)).abs() <= 1e-6 * norm(i));
                for j in 0..i {
                    let bound = euclidean(sketches.row(i), sketches.row(j));
                    let distance = euclidean(rows.dense().row(i), rows.dense().row(j));
                    assert!(bound <= distance + 1e-6 * (norm(i) + norm(j)), "{hazard:?}");
                }
            }
        }
    }
}
