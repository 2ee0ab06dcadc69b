//! The parameters of K-means, and their checks.

use crate::error::{require, require_size};
use crate::{Context, Data, Error, Matrix, Metric, Result};

/// How to choose the initial centres, and how many runs to make.
#[derive(Debug, Clone, PartialEq)]
pub enum Init {
    /// This many runs, each from greedy k-means++.
    KMeansPlusPlus(usize),
    /// This many runs, each from distinct rows drawn in proportion to their weights.
    Random(usize),
    /// One run from each of these matrices, which have one centre in each row.
    Given(Vec<Matrix<f64>>),
}

impl Init {
    /// The number of runs.
    pub(super) fn n_init(&self) -> usize {
        match self {
            Self::KMeansPlusPlus(n_init) | Self::Random(n_init) => *n_init,
            Self::Given(starts) => starts.len(),
        }
    }
}

/// The parameters of a K-means fit.
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The number of centres, from 1 to the number of rows. The default is 8.
    pub n_clusters: usize,
    /// The initial centres of at least one run. The run with the lowest inertia is returned, and
    /// on a tie the first. The default is one run from k-means++.
    pub init: Init,
    /// The distance: Euclidean (the default), Manhattan, Chebyshev, cosine, or Minkowski of any
    /// order but zero.
    pub metric: Metric,
    /// The maximum number of iterations in a run, at least 1. The default is 300.
    pub max_iter: usize,
    /// A run ends when the squared shifts of the centres add up to no more than this times the
    /// mean variance of a column. Under the cosine metric, whose rows have unit norm, that
    /// variance is taken as 1 / d. It is at least 0, and the default is 1e-4.
    pub tol: f64,
    /// Seeds the choice of initial centres. The default is 0.
    pub seed: u64,
}

impl Default for Params {
    /// scikit-learn's defaults.
    fn default() -> Self {
        Self {
            n_clusters: 8,
            init: Init::KMeansPlusPlus(1),
            metric: Metric::Euclidean,
            max_iter: 300,
            tol: 1e-4,
            seed: 0,
        }
    }
}

impl Params {
    /// The defaults, with `n_clusters` centres.
    pub fn new(n_clusters: usize) -> Self {
        Self { n_clusters, ..Self::default() }
    }

    /// Fails unless the parameters are in range, and suit data of this shape.
    pub(super) fn check(&self, n_rows: usize, n_cols: usize) -> Result<()> {
        let k = self.n_clusters;
        require(k > 0, "n_clusters", "at least 1", k)?;
        require(self.max_iter > 0, "max_iter", "at least 1", self.max_iter)?;
        require(self.tol >= 0.0, "tol", "at least 0", self.tol)?;
        require(self.init.n_init() > 0, "n_init", "at least 1", self.init.n_init())?;
        if n_rows < k {
            return Err(Error::Input(format!("n_samples={n_rows} should be >= n_clusters={k}.")));
        }

        if let Init::Given(starts) = &self.init {
            for start in starts {
                require_size("the number of initial centers", start.n_rows(), k)?;
                require_size(
                    "the number of features of the initial centers",
                    start.n_cols(),
                    n_cols,
                )?;
                check_centers(start.view().into(), self.metric, Context::with_threads(1))?;
            }
        }
        check_metric(self.metric)
    }

    /// Fails unless the metric is Euclidean, for the variants that have no other.
    pub(super) fn check_euclidean(&self) -> Result<()> {
        let metric = self.metric;
        require(metric == Metric::Euclidean, "metric", "Euclidean", format!("{metric:?}"))
    }
}

/// Fails unless K-means defines a centre under `metric`.
pub(super) fn check_metric(metric: Metric) -> Result<()> {
    if let Metric::Minkowski(p) = metric {
        require(p != 0.0 && !p.is_nan(), "p", "a non-zero number", p)?;
    }
    let has_centers = matches!(
        metric,
        Metric::Euclidean
            | Metric::Manhattan
            | Metric::Chebyshev
            | Metric::Minkowski(_)
            | Metric::Cosine
    );
    require(has_centers, "metric", "a Minkowski distance or the cosine", format!("{metric:?}"))
}

/// Fails unless the centres are finite and, under the cosine metric, not zero.
fn check_centers(centers: Data, metric: Metric, ctx: Context) -> Result<()> {
    centers.check_finite("centers", ctx)?;
    if metric == Metric::Cosine {
        centers.check_no_zero_rows("the centers")?;
    }
    Ok(())
}
