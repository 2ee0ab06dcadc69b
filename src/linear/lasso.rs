//! The Newton step under an L1 penalty (Yuan, Ho and Lin, 2012): coordinate descent on
//! gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.

use super::penalty::{Penalty, shrink};
use crate::linalg::Cholesky;
use crate::rng::Rng;
use crate::simd::vector::inner;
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
    /// The part of H in these rows and columns, if it is at hand.
    fn part(&self, _places: &[usize]) -> Option<Matrix<f64>> {
        None
    }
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

    fn part(&self, places: &[usize]) -> Option<Matrix<f64>> {
        Some(Matrix::from_fn(places.len(), places.len(), |a, b| {
            self.full.row(places[a])[places[b]]
        }))
    }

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

/// Leaps in a row, before the next sweep.
const MOST_LEAPS: usize = 8;

/// Coordinates crawl along correlated columns. This moves the `free` weights together, towards their
/// optimum with their signs as they are (Lee, Battle, Raina and Ng, 2007), and adds what it gains.
/// Returns whether one of them reached zero first.
fn leap(
    hessian: &mut impl Curvature,
    free: &[usize],
    slopes: Vec<f64>,
    target: &mut [f64],
    penalty: Penalty,
    gain: &mut f64,
) -> bool {
    let Some(mut system) = hessian.part(free) else { return false };
    for (a, &j) in free.iter().enumerate() {
        // Along collinear columns, this leaves a long step that a zero cuts short.
        system.row_mut(a)[a] = system.row(a)[a] * (1.0 + 1e-12) + penalty.on(j).1;
    }
    let Some(factor) = Cholesky::new(system) else { return false };
    let downhill: Vec<f64> = free
        .iter()
        .zip(slopes)
        .map(|(&j, slope)| -slope - penalty.on(j).0.copysign(target[j]))
        .collect();
    let mut step = downhill.clone();
    factor.solve(&mut step);
    let reach = |j: usize, step: f64| {
        if penalty.on(j).0 > 0.0 && step * target[j] < 0.0 {
            -target[j] / step
        } else {
            f64::INFINITY
        }
    };
    let reaches: Vec<f64> = free.iter().zip(&step).map(|(&j, &step)| reach(j, step)).collect();
    let share = reaches.iter().copied().fold(1.0, f64::min);
    *gain += share * (2.0 - share) * inner(&downhill, &step);
    for ((&j, step), reach) in free.iter().zip(step).zip(reaches) {
        let change = if reach == share { -target[j] } else { share * step };
        hessian.shift(j, change);
        target[j] += change;
    }
    share < 1.0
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
    let slope = |hessian: &H, target: &[f64], j: usize| {
        gradient[j] + hessian.product(j) + penalty.on(j).1 * (target[j] - weights[j])
    };
    for sweep in 1..=H::SWEEPS {
        ctx.check()?;
        // A factorisation costs about as much as a sweep for every twenty weights.
        if sweep % (5 + movable.len() / 20) == 0 {
            for _ in 0..MOST_LEAPS {
                let free: Vec<usize> =
                    movable.iter().map(|&(j, _)| j).filter(|&j| target[j] != 0.0).collect();
                let slopes = free.iter().map(|&j| slope(&hessian, &target, j)).collect();
                if !leap(&mut hessian, &free, slopes, &mut target, penalty, &mut total_gain) {
                    break;
                }
            }
        }
        rng.shuffle(&mut movable);
        let mut gain = 0.0;
        for &(j, curvature) in &movable {
            let l1 = penalty.on(j).0;
            let slope = slope(&hessian, &target, j);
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
