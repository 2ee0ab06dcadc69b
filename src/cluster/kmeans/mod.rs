//! K-means: `k` centres that make the weighted cost of rows to their nearest centre small.
//!
//! The method is Lloyd's (1982): assign each row to its nearest centre, move each centre to the
//! middle of its rows, and repeat. A step costs O(n k d) at worst. Bounds skip most of that and
//! filters in low precision speed up the rest, but neither changes an assignment: a row goes to
//! the centre nearest by differences in `f64`, and on a tie to the lowest-numbered.
//!
//! | metric | cost of a row | centre |
//! | --- | --- | --- |
//! | Euclidean | Σ (x - c)² | mean |
//! | Manhattan | Σ \|x - c\| | median |
//! | Minkowski, finite p > 0 | Σ \|x - c\|^p | minimiser; for p < 1, a value no worse than the last |
//! | cosine | 1 - cos | mean of the unit rows, scaled to unit length |
//! | Chebyshev, and Minkowski with p < 0 | the distance | mean, so the cost need not fall |

mod coarse;
mod elkan;
mod filter;
mod hamerly;
mod lloyd;
mod means;
pub mod minibatch;
mod minimisers;
mod nearest;
pub mod part;
mod seeding;
#[cfg(test)]
mod tests;

use crate::data::{Moments, RowSelection, Weights};
use crate::error::{no_overflow, require, same_size};
use crate::parallel::{chunks, rows_per_task};
use crate::rng::Rng;
use crate::spatial::pairwise::{Scratch, Targets};
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Metric, Result};

/// Below this many values in the data, a Lloyd step is too short to share among threads, and
/// restarts run side by side instead.
const SMALL_DATA: usize = 1 << 19;

/// How to choose the starting centres.
#[derive(Debug, Clone, PartialEq)]
pub enum Init {
    /// Greedy k-means++, this many times.
    KMeansPlusPlus(usize),
    /// Distinct rows drawn in proportion to their weights, this many times.
    Random(usize),
    /// Each of these in turn.
    Given(Vec<Matrix<f64>>),
}

/// The settings of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The number of centres.
    pub n_clusters: usize,
    /// The starts. The run with the lowest inertia wins, and of equals the first.
    pub init: Init,
    /// What "nearest" means.
    pub metric: Metric,
    /// The most steps in a run.
    pub max_iter: usize,
    /// A run ends when the squared moves of the centres add up to no more than this times the
    /// mean variance of a column. Under the cosine metric, whose rows have unit length, that
    /// variance is taken as 1 / d.
    pub tol: f64,
    /// Seeds the starts.
    pub seed: u64,
}

impl Params {
    /// scikit-learn's defaults.
    pub fn new(n_clusters: usize) -> Self {
        let init = Init::KMeansPlusPlus(1);
        let metric = Metric::Euclidean;
        Self { n_clusters, init, metric, max_iter: 300, tol: 1e-4, seed: 0 }
    }

    fn check(&self, x: Data) -> Result<()> {
        let n = x.n_rows();
        let k = self.n_clusters;
        require(k > 0, "n_clusters", "at least 1", k)?;
        require(self.max_iter > 0, "max_iter", "at least 1", self.max_iter)?;
        require(self.tol >= 0.0, "tol", "at least 0", self.tol)?;
        require(self.init.runs() > 0, "n_init", "at least 1", self.init.runs())?;
        if n < k {
            return Err(Error::Input(format!("n_samples={n} should be >= n_clusters={k}.")));
        }
        if let Init::Given(starts) = &self.init {
            for start in starts {
                same_size("the number of initial centers", start.n_rows(), k)?;
                same_size(
                    "the number of features of the initial centers",
                    start.n_cols(),
                    x.n_cols(),
                )?;
                check_centres(start.view(), self.metric, Context::with_threads(1))?;
            }
        }
        check_metric(self.metric)
    }
}

impl Init {
    fn runs(&self) -> usize {
        match self {
            Self::KMeansPlusPlus(runs) | Self::Random(runs) => *runs,
            Self::Given(starts) => starts.len(),
        }
    }
}

/// The outcome of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// One centre to a row. For `f32` data every value is an `f32`.
    pub centres: Matrix<f64>,
    /// The nearest centre of each training row.
    pub labels: Vec<u32>,
    /// The weighted sum of the rows' costs.
    pub inertia: f64,
    /// The steps of the winning run.
    pub n_iter: usize,
    /// False if the winning run ran out of steps, or began to cycle.
    pub converged: bool,
}

/// What every run of a fit shares.
#[derive(Clone, Copy)]
struct Problem<'a> {
    x: Data<'a>,
    weights: Weights<'a>,
    metric: Metric,
}

impl Problem<'_> {
    /// Rounds a centre to the precision of the data, in which the caller will keep it, so that
    /// the training labels are those that [`predict`] gives.
    fn round(&self, centre: &mut [f64]) {
        if self.x.is_f32() {
            centre.iter_mut().for_each(|value| *value = f32::of(*value).f64());
        }
    }
}

/// Clusters the rows of `x`. A row of weight zero gets a label and has no other effect.
pub fn fit(x: Data, weights: Option<&[f64]>, params: &Params, ctx: Context) -> Result<Model> {
    params.check(x)?;
    let problem = Problem { x, weights: Weights::new(weights, x.n_rows())?, metric: params.metric };
    let moments = Moments::of(x, problem.weights, ctx)?;
    let mut variance = moments.mean_variance();
    if params.metric == Metric::Cosine {
        x.check_directions("X")?;
        variance = 1.0 / x.n_cols() as f64;
    }
    let runs = params.init.runs();
    let method = lloyd::Method::choose(problem, params, moments.mean, ctx)?;
    let run = |index: usize, ctx: Context| {
        let ctx = ctx.part(1.0 / runs as f64);
        let mut rng = Rng::stream(params.seed, index);
        ctx.for_loops(x.n_rows() * (8 + x.row_cost()), |ctx| {
            let start = seeding::start(
                problem,
                method.grid.as_ref(),
                params,
                index,
                &mut rng,
                ctx.part(0.25),
            )?;
            lloyd::run(
                problem,
                &method,
                start,
                params.max_iter,
                params.tol * variance,
                ctx.part(0.75),
            )
        })
    };
    let size = x.n_rows() * x.row_cost();
    let abreast = if size < SMALL_DATA { 4 * ctx.threads() } else { 1 };
    let mut best: Option<Model> = None;
    for batch in chunks(runs, abreast) {
        let inner = if batch.len() > 1 { ctx.serial() } else { ctx };
        let outer = ctx.for_work(20 * batch.len() * size * params.n_clusters);
        for model in outer.map(batch, |index| run(index, inner))? {
            if best.as_ref().is_none_or(|best| model.inertia < best.inertia) {
                best = Some(model);
            }
        }
    }
    Ok(best.expect("there is at least one run"))
}

/// The nearest centre of each row.
pub fn predict(
    x: Data,
    centres: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Vec<u32>> {
    check_queries(x, centres, metric, ctx)?;
    nearest::labels(x, centres, metric, ctx)
}

/// The nearest centre of each row, and the weighted sum of the rows' costs.
pub fn score(
    x: Data,
    weights: Option<&[f64]>,
    centres: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<(Vec<u32>, f64)> {
    let problem = Problem { x, weights: Weights::new(weights, x.n_rows())?, metric };
    let labels = predict(x, centres, metric, ctx)?;
    let inertia = nearest::inertia(problem, centres, &labels, ctx)?;
    Ok((labels, inertia))
}

/// The distance from each row to each centre.
pub fn transform<T: Float>(
    x: Data,
    centres: MatrixView<f64>,
    metric: Metric,
    ctx: Context,
) -> Result<Matrix<T>> {
    check_queries(x, centres, metric, ctx)?;
    let n = x.n_rows();
    let k = centres.n_rows();
    let d = x.n_cols();
    let mut distances = Matrix::for_results(n, k)?;
    let targets = Targets::new(metric, centres.into(), &RowSelection::Range(0..k), x);
    let size = rows_per_task(k * x.row_cost());
    let tasks = chunks(n, size).zip(distances.chunks_mut(size));
    ctx.for_work(n * k * x.row_cost()).for_each_with(
        tasks,
        Scratch::default,
        |scratch, (rows, out)| {
            targets.measure(x, &RowSelection::Range(rows), scratch, |i, reduced| {
                for (out, &reduced) in out[i * k..].iter_mut().zip(&*reduced) {
                    *out = T::of(metric.distance(reduced, d));
                }
            });
            Ok(())
        },
    )?;
    Ok(distances)
}

fn check_queries(x: Data, centres: MatrixView<f64>, metric: Metric, ctx: Context) -> Result<()> {
    check_metric(metric)?;
    check_centres(centres, metric, ctx)?;
    x.check_queries(centres.n_cols(), ctx)?;
    if metric == Metric::Cosine { x.check_directions("X") } else { Ok(()) }
}

fn check_metric(metric: Metric) -> Result<()> {
    if let Metric::Minkowski(p) = metric {
        require(p != 0.0 && !p.is_nan(), "p", "a non-zero number", p)?;
    }
    let has_centres =
        !matches!(metric, Metric::SquaredEuclidean | Metric::Hamming | Metric::Haversine);
    require(has_centres, "metric", "a Minkowski distance or the cosine", format!("{metric:?}"))
}

fn check_centres(centres: MatrixView<f64>, metric: Metric, ctx: Context) -> Result<()> {
    Data::from(centres).check("centers", ctx)?;
    if metric == Metric::Cosine {
        Data::from(centres).check_directions("the centers")
    } else {
        Ok(())
    }
}

/// Zeros for `k` centres, or anything else of their shape.
fn zero_centres(k: usize, d: usize) -> Result<Matrix<f64>> {
    Matrix::zeros(k, d, "The table of centres", "Use fewer clusters or features.")
}

/// Distances overflow where the values pass 1e150 or so.
fn finite_distance(distance: f64) -> Result<()> {
    no_overflow("A distance to a centre", &[distance])
}
