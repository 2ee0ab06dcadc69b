//! Linear support vector classification.
//!
//! One class against the rest, each machine minimises
//!
//! ```text
//! penalty(w) + C Σ weight loss(1 - y w·a)
//! ```
//!
//! where `a` is a row with one more feature, a constant whose weight gives the intercept. So the
//! intercept is penalised too, as in liblinear.

mod binary;
mod coordinate;
mod crammer_singer;
mod hessian;
pub(super) mod multipliers;
mod newton;

use binary::Binary;

use super::count_classes;
use crate::data::Weights;
use crate::error::{no_overflow, require, same_size};
use crate::linalg::design::Design;
use crate::rng::Rng;
use crate::{Context, Data, Matrix, Result, memory};

/// The penalty and the loss.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Objective {
    /// ½|w|², and max(0, ·)².
    SquaredHinge,
    /// ½|w|², and max(0, ·).
    Hinge,
    /// |w|₁, and max(0, ·)².
    SparseSquaredHinge,
    /// All classes in one problem: ½|W|², and the hinge of the worst wrong class.
    CrammerSinger,
}

/// The settings of [`fit`].
#[derive(Debug, Clone, PartialEq)]
pub struct Params {
    /// The penalty and the loss.
    pub objective: Objective,
    /// The price of a unit of loss.
    pub c: f64,
    /// A factor on C for each class. With more than two, one against the rest, it applies only to
    /// the class that a machine is for.
    pub class_weights: Option<Vec<f64>>,
    /// The constant feature; zero for no intercept.
    pub intercept_scaling: f64,
    /// Newton's method stops when a step would gain less than `tol`² of the objective; the dual
    /// methods, when no optimality condition is violated by more than `tol`.
    pub tol: f64,
    /// The most Newton steps, or passes' worth of visits to rows.
    pub max_iter: usize,
    /// Seeds the order in which coordinates are visited.
    pub seed: u64,
}

impl Default for Params {
    /// scikit-learn's defaults.
    fn default() -> Self {
        Self {
            objective: Objective::SquaredHinge,
            c: 1.0,
            class_weights: None,
            intercept_scaling: 1.0,
            tol: 1e-4,
            max_iter: 1000,
            seed: 0,
        }
    }
}

/// The outcome of [`fit`]. [`linear::scores`](crate::linear::scores) predicts with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    /// A row for each class; for two classes one row, which scores the second.
    pub weights: Matrix<f64>,
    /// One for each row of weights.
    pub intercepts: Vec<f64>,
    /// The most iterations that any machine took.
    pub n_iter: usize,
    /// Whether every machine reached the tolerance.
    pub converged: bool,
}

/// Weights on the columns of the design, and how they were come by.
pub(super) struct Solution {
    pub weights: Vec<f64>,
    pub n_iter: usize,
    pub converged: bool,
}

/// Fits a classifier of the classes that `labels` numbers from zero.
pub fn fit(
    x: Data,
    labels: &[u32],
    weights: Option<&[f64]>,
    params: &Params,
    ctx: Context,
) -> Result<Model> {
    let Params { c, intercept_scaling: constant, tol, .. } = *params;
    require(c > 0.0 && c.is_finite(), "C", "finite and above 0", c)?;
    require(tol > 0.0, "tol", "above 0", tol)?;
    require(
        constant >= 0.0 && constant.is_finite(),
        "intercept_scaling",
        "finite and at least 0",
        constant,
    )?;
    same_size("the length of y", labels.len(), x.n_rows())?;
    x.check("X", ctx)?;
    let weights = Weights::new(weights, x.n_rows())?;
    let k = count_classes(labels)?;
    let class_weights = Weights::new(params.class_weights.as_deref(), k)?;
    let design = Design::plain(x, constant);
    let n_machines = if k == 2 { 1 } else { k };
    let mut table =
        Matrix::zeros(n_machines, x.n_cols(), "coef_", "Use fewer classes or features.")?;
    // Of two classes, Crammer and Singer's weights are opposite, and their difference is the hinge's
    // machine at twice the C.
    let (objective, c) = match params.objective {
        Objective::CrammerSinger if k == 2 => (Objective::Hinge, 2.0 * c),
        objective => (objective, c),
    };
    let params = &Params { objective, c, ..params.clone() };
    let costs = |favoured: &dyn Fn(u32) -> bool| {
        let class_weight =
            |label: u32| if favoured(label) { class_weights.get(label as usize) } else { 1.0 };
        let rows = labels.iter().enumerate();
        memory::collect(rows.map(|(row, &label)| c * weights.get(row) * class_weight(label)))
    };

    let solutions = if params.objective == Objective::CrammerSinger {
        crammer_singer::Problem { design, labels, k, costs: &costs(&|_| true)? }
            .solve(params, ctx)?
    } else {
        let inner = if n_machines >= ctx.threads() { ctx.serial() } else { ctx };
        ctx.for_work(32 * x.n_rows() * x.row_cost()).map(
            (k - n_machines) as u32..k as u32,
            |class| {
                let signs = labels.iter().map(|&label| if label == class { 1.0 } else { -1.0 });
                let problem = Binary {
                    design,
                    signs: &memory::collect(signs)?,
                    costs: &costs(&|label| k == 2 || label == class)?,
                };
                let solution =
                    problem.solve(params, &mut Rng::stream(params.seed, class as usize), inner);
                ctx.advance(1.0 / n_machines as f64);
                solution
            },
        )?
    };
    for (out, solution) in table.chunks_mut(1).zip(&solutions) {
        no_overflow("A coefficient", &solution.weights)?;
        out.copy_from_slice(&solution.weights[..x.n_cols()]);
    }
    Ok(Model {
        weights: table,
        intercepts: solutions
            .iter()
            .map(|solution| constant * solution.weights[x.n_cols()])
            .collect(),
        n_iter: solutions.iter().map(|solution| solution.n_iter).max().unwrap_or(0),
        converged: solutions.iter().all(|solution| solution.converged),
    })
}
