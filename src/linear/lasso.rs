//! The Newton step under an L1 penalty (Yuan, Ho and Lin, 2012): coordinate descent on
//! gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.

use super::penalty::{Penalty, shrink};
use crate::rng::Rng;
use crate::{Context, CsrView, Matrix, Result};

/// H, with its product with the δ so far.
pub(crate) trait Curvature {
    /// The most sweeps over the coordinates; more are worth while where they are cheap.
    const SWEEPS: usize;

    fn diagonal(&self, j: usize) -> f64;
    /// (H δ)_j.
    fn product(&self, j: usize) -> f64;
    /// Records that δ_j has grown by `change`.
    fn shift(&mut self, j: usize, change: f64);
}

/// H as a matrix.
pub(crate) struct Held {
    full: Matrix<f64>,
    product: Vec<f64>,
}

impl Held {
    pub fn new(upper: &Matrix<f64>) -> Self {
        let mut full = upper.clone();
        for i in 0..full.n_rows() {
            (0..i).for_each(|j| full.row_mut(i)[j] = upper.row(j)[i]);
        }
        Self { full, product: vec![0.0; upper.n_rows()] }
    }
}

impl Curvature for Held {
    const SWEEPS: usize = 2000;

    fn diagonal(&self, j: usize) -> f64 {
        self.full.row(j)[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn shift(&mut self, j: usize, change: f64) {
        self.product
            .iter_mut()
            .zip(self.full.row(j))
            .for_each(|(sum, value)| *sum += change * value);
    }
}

/// H as Aᵀ D A, from the columns of A.
pub(crate) struct Columns<'a> {
    columns: CsrView<'a, f64>,
    /// For each row: D, and D A δ.
    rows: Vec<(f64, f64)>,
}

impl<'a> Columns<'a> {
    pub fn new(columns: CsrView<'a, f64>, active: &[u32], curvatures: &[f64]) -> Self {
        let mut rows = vec![(0.0, 0.0); curvatures.len()];
        active.iter().for_each(|&i| rows[i as usize].0 = curvatures[i as usize]);
        Self { columns, rows }
    }

    fn entries(&self, j: usize) -> impl Iterator<Item = (usize, f64)> + use<'a> {
        let (rows, values) = self.columns.row(j);
        rows.iter().map(|&i| i as usize).zip(values.iter().copied())
    }
}

impl Curvature for Columns<'_> {
    const SWEEPS: usize = 100;

    fn diagonal(&self, j: usize) -> f64 {
        self.entries(j).map(|(i, value)| self.rows[i].0 * value * value).sum()
    }

    fn product(&self, j: usize) -> f64 {
        self.entries(j).map(|(i, value)| self.rows[i].1 * value).sum()
    }

    fn shift(&mut self, j: usize, change: f64) {
        self.entries(j).for_each(|(i, value)| self.rows[i].1 += self.rows[i].0 * value * change);
    }
}

/// δ. Only the weights that are not zero, or that the gradient would move, take part.
pub(crate) fn step<H: Curvature>(
    mut hessian: H,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let movable =
        (0..weights.len()).filter(|&j| weights[j] != 0.0 || gradient[j].abs() > penalty.on(j).0);
    let mut movable: Vec<(usize, f64)> =
        movable.map(|j| (j, hessian.diagonal(j) + penalty.on(j).1)).collect();
    let (mut target, mut total_gain) = (weights.to_vec(), 0.0);
    for _ in 0..H::SWEEPS {
        ctx.check()?;
        rng.shuffle(&mut movable);
        let mut gain = 0.0;
        for &(j, curvature) in &movable {
            let (l1, l2) = penalty.on(j);
            let slope = gradient[j] + hessian.product(j) + l2 * (target[j] - weights[j]);
            let best = match curvature > 0.0 {
                true => shrink(curvature * target[j] - slope, l1) / curvature,
                false => {
                    if l1 > 0.0 {
                        0.0
                    } else {
                        target[j]
                    }
                }
            };
            if best != target[j] {
                hessian.shift(j, best - target[j]);
                gain += curvature * (best - target[j]).powi(2);
                target[j] = best;
            }
        }
        total_gain += gain;
        if gain * (H::SWEEPS as f64).powi(2) <= total_gain {
            break;
        }
    }
    Ok(target.iter().zip(weights).map(|(target, weight)| target - weight).collect())
}
