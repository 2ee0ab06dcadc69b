//! The Hessian of the smoothed objective, and its factors. Weights are in the order of a design's.
//!
//! The loss is blind to a shift of all the weights of a column, and no gradient points along one.
//! So that shift is given the column's mean curvature, which changes no step and saves digits.

use super::Problem;
use crate::data::{RowSelection, typed};
use crate::error::no_overflow;
use crate::linalg::Cholesky;
use crate::linalg::givens::RFactor;
use crate::svm::linear::hessian::{DAMPING, factorise};
use crate::{Context, Matrix, Result, memory};

/// A row whose loss is curved. Its Hessian in the scores is `curvature` Σ (e - e') (e - e')ᵀ over
/// some pairs of classes.
pub(super) struct ActiveRow {
    pub row: u32,
    /// The wrong classes whose dual variables are not zero.
    pub rivals: Vec<usize>,
    /// Whether those variables add up to C. The pairs are then those among the rivals, and otherwise
    /// each rival with the row's own class.
    pub is_bound: bool,
    pub curvature: f64,
}

impl ActiveRow {
    fn pairs(&self, own: usize) -> Vec<(usize, usize)> {
        let rivals = &self.rivals;
        if !self.is_bound {
            return rivals.iter().map(|&rival| (own.min(rival), own.max(rival))).collect();
        }
        (0..rivals.len()).flat_map(|b| (0..b).map(move |a| (rivals[a], rivals[b]))).collect()
    }

    /// Vectors over `k` classes, whose outer products add up to those of the pairs.
    fn contrasts(&self, own: usize, k: usize) -> impl Iterator<Item = Vec<f64>> {
        let rivals = &self.rivals;
        (usize::from(self.is_bound)..rivals.len()).map(move |m| {
            let mut contrast = vec![0.0; k];
            if self.is_bound {
                // Helmert's contrasts are far fewer than the pairs.
                let unit = (rivals.len() as f64 / (m * (m + 1)) as f64).sqrt();
                rivals[..m].iter().for_each(|&rival| contrast[rival] = -unit);
                contrast[rivals[m]] = m as f64 * unit;
            } else {
                contrast[own] = -1.0;
                contrast[rivals[m]] = 1.0;
            }
            contrast
        })
    }
}

/// The Cholesky factor, and whether it is accurate.
pub(super) fn cholesky(
    problem: Problem,
    active: &[ActiveRow],
    ctx: Context,
) -> Result<(Option<Cholesky>, bool)> {
    let Problem { design, labels, k, .. } = problem;
    let width = design.width();
    let mut rows_by_pair = memory::filled(Vec::new(), k * k)?;
    let mut curvatures = memory::zeros(labels.len())?;
    for active in active {
        curvatures[active.row as usize] = active.curvature;
        for (a, b) in active.pairs(labels[active.row as usize] as usize) {
            memory::push(&mut rows_by_pair[a * k + b], active.row)?;
        }
    }
    let mut upper = Matrix::zeros(k * width, k * width, "The Hessian", "Use multi_class='ovr'.")?;
    for (pair, rows) in rows_by_pair.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
        let a = pair / k;
        let b = pair % k;
        let block = design.gram(&RowSelection::List(rows), None, &|i| curvatures[i], ctx)?;
        for (i, j) in (0..width).flat_map(|i| (i..width).map(move |j| (i, j))) {
            // What this writes below the diagonal is never read.
            for (first, second, sign) in [(a, a, 1.0), (b, b, 1.0), (a, b, -1.0), (b, a, -1.0)] {
                upper.row_mut(i * k + first)[j * k + second] += sign * block.row(i)[j];
            }
        }
    }
    for column in (0..width).map(|j| j * k..(j + 1) * k) {
        let mean = column.clone().map(|j| upper.row(j)[j]).sum::<f64>() / k as f64;
        for j in column.clone() {
            upper.row_mut(j)[column.clone()].iter_mut().for_each(|value| *value += mean / k as f64);
        }
    }
    let diagonal: Vec<f64> = (0..k * width).map(|j| upper.row(j)[j]).collect();
    no_overflow("The Hessian", &diagonal)?;
    factorise(&upper, |_| 1.0, &diagonal)
}

/// The R factor, from the rows themselves.
pub(super) fn r_factor(problem: Problem, active: &[ActiveRow], ctx: Context) -> Result<RFactor> {
    let Problem { design, labels, k, .. } = problem;
    let width = design.width();
    let mut factor = RFactor::new(k * width)?;
    let mut squares = vec![0.0; k * width];
    let mut values = vec![0.0; width];
    let mut row = vec![0.0; k * width];
    for active in active {
        let i = active.row as usize;
        values.fill(0.0);
        typed!(design.x, x => design.add(x.row(i), active.curvature.sqrt(), &mut values));
        for contrast in active.contrasts(labels[i] as usize, k) {
            ctx.check()?;
            for (j, (out, square)) in row.iter_mut().zip(&mut squares).enumerate() {
                *out = values[j / k] * contrast[j % k];
                *square += *out * *out;
            }
            factor.add_row(&mut row);
        }
    }
    no_overflow("The Hessian", &squares)?;
    for (j, squares) in squares.chunks_exact(k).enumerate() {
        ctx.check()?;
        let mean = squares.iter().sum::<f64>() / k as f64;
        row.fill(0.0);
        row[j * k..][..k].fill((mean / k as f64).sqrt());
        factor.add_row(&mut row);
        (0..k).for_each(|class| factor.add_to_diagonal(j * k + class, 1.0 + DAMPING * mean));
    }
    Ok(factor)
}
