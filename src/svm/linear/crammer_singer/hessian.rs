//! The factors of the smoothed objective's Hessian. The weights have a row of k for each column of
//! the design.
//!
//! A common shift of all the weights of a column leaves the loss as it is, and no gradient points
//! along one. So that shift is given the column's mean curvature, which changes no step and saves
//! digits.

use super::problem::MulticlassProblem;
use crate::data::RowSelection;
use crate::error::check_overflow;
use crate::linalg::givens::RFactor;
use crate::optim::newton::Factorization;
use crate::svm::linear::hessian::{DAMPING, write_scaled_row};
use crate::{Context, Matrix, Result, memory};

/// A row whose loss is curved. Its Hessian in the scores is `curvature` Σ (e - e') (e - e')ᵀ, over
/// the indicator vectors of some pairs of classes.
pub(super) struct ActiveRow {
    pub row: u32,
    /// The wrong classes whose dual variables are not zero, in order.
    pub violators: Vec<usize>,
    /// Whether those variables add up to C. The pairs are then those among the violators, and
    /// otherwise each violator with the row's own class.
    pub is_at_bound: bool,
    pub curvature: f64,
}

impl ActiveRow {
    /// Each pair of classes, the lower first.
    fn pairs(&self, own: usize) -> Vec<(usize, usize)> {
        let violators = &self.violators;
        if !self.is_at_bound {
            return violators.iter().map(|&class| (own.min(class), own.max(class))).collect();
        }
        let pairs_with = |b: usize| (0..b).map(move |a| (violators[a], violators[b]));
        (0..violators.len()).flat_map(pairs_with).collect()
    }

    /// Vectors over the classes, whose outer products add up to those of the pairs.
    fn contrasts(&self, own: usize, n_classes: usize) -> impl Iterator<Item = Vec<f64>> {
        let violators = &self.violators;
        (usize::from(self.is_at_bound)..violators.len()).map(move |m| {
            let mut contrast = vec![0.0; n_classes];
            if self.is_at_bound {
                // Helmert's contrasts are far fewer than the pairs.
                let unit = (violators.len() as f64 / (m * (m + 1)) as f64).sqrt();
                violators[..m].iter().for_each(|&class| contrast[class] = -unit);
                contrast[violators[m]] = m as f64 * unit;
            } else {
                contrast[own] = -1.0;
                contrast[violators[m]] = 1.0;
            }
            contrast
        })
    }
}

/// The Cholesky factor, from a Gram matrix for each pair of classes.
pub(super) fn cholesky(
    problem: MulticlassProblem,
    active_rows: &[ActiveRow],
    ctx: Context,
) -> Result<Factorization> {
    let MulticlassProblem { design, labels, n_classes: k, .. } = problem;
    let width = design.width();
    let side = problem.n_weights();

    let mut rows_by_pair = memory::filled(Vec::new(), k * k)?;
    let mut curvatures = memory::zeros(labels.len())?;
    for active in active_rows {
        let i = active.row as usize;
        curvatures[i] = active.curvature;
        for (a, b) in active.pairs(labels[i] as usize) {
            memory::push(&mut rows_by_pair[a * k + b], active.row)?;
        }
    }

    let mut upper = Matrix::zeros(side, side, "The Hessian", "Use multi_class='ovr'.")?;
    for (pair, rows) in rows_by_pair.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
        let a = pair / k;
        let b = pair % k;
        let gram = design.gram_matrix(&RowSelection::List(rows), None, &|i| curvatures[i], ctx)?;
        for (i, j) in (0..width).flat_map(|i| (i..width).map(move |j| (i, j))) {
            // What this writes below the diagonal is never read.
            let value = gram.row(i)[j];
            upper.row_mut(i * k + a)[j * k + a] += value;
            upper.row_mut(i * k + b)[j * k + b] += value;
            upper.row_mut(i * k + a)[j * k + b] -= value;
            upper.row_mut(i * k + b)[j * k + a] -= value;
        }
    }

    // The curvature of each column's common shift.
    for column in (0..width).map(|j| j * k..(j + 1) * k) {
        let mean = column.clone().map(|j| upper.row(j)[j]).sum::<f64>() / k as f64;
        for j in column.clone() {
            upper.row_mut(j)[column.clone()].iter_mut().for_each(|value| *value += mean / k as f64);
        }
    }

    let diagonal: Vec<f64> = (0..side).map(|j| upper.row(j)[j]).collect();
    check_overflow("The Hessian", &diagonal)?;
    Factorization::new(&upper, |_| 1.0, &diagonal, ctx)
}

/// The R factor, from the rows themselves.
pub(super) fn r_factor(
    problem: MulticlassProblem,
    active_rows: &[ActiveRow],
    ctx: Context,
) -> Result<RFactor> {
    let MulticlassProblem { design, labels, n_classes: k, .. } = problem;
    let side = problem.n_weights();
    let mut factor = RFactor::new(side)?;
    let mut diagonal = vec![0.0; side];
    let mut design_row = vec![0.0; design.width()];
    let mut row = vec![0.0; side];

    // A row of the factorised matrix is the Kronecker product of a design row and a contrast.
    for active in active_rows {
        let i = active.row as usize;
        write_scaled_row(design, i, active.curvature.sqrt(), &mut design_row);
        for contrast in active.contrasts(labels[i] as usize, k) {
            ctx.check_interrupt()?;
            for (j, (value, sum)) in row.iter_mut().zip(&mut diagonal).enumerate() {
                *value = design_row[j / k] * contrast[j % k];
                *sum += *value * *value;
            }
            factor.add_row(&mut row);
        }
    }
    check_overflow("The Hessian", &diagonal)?;

    // The curvature of each column's common shift, and the penalty.
    for (j, diagonal) in diagonal.chunks_exact(k).enumerate() {
        ctx.check_interrupt()?;
        let mean = diagonal.iter().sum::<f64>() / k as f64;
        row.fill(0.0);
        row[j * k..][..k].fill((mean / k as f64).sqrt());
        factor.add_row(&mut row);
        for class in 0..k {
            factor.add_to_diagonal(j * k + class, 1.0 + DAMPING * mean);
        }
    }
    Ok(factor)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::design::Design;
    use crate::testing::{self, Hazard, assert_close};

    #[test]
    fn pairs_and_contrasts_give_the_same_hessian() {
        let ctx = Context::default();
        let table = testing::table(Hazard::Ties, 12, 3, 1);
        let labels: Vec<u32> = (0..12).map(|i| i % 4).collect();
        let design = Design::uncentered(table.view().into(), 1.0);
        let problem =
            MulticlassProblem { design, labels: &labels, n_classes: 4, costs: &[1.0; 12] };
        let active_row = |row: u32| ActiveRow {
            row,
            violators: (0..4).filter(|&class| class != row as usize % 4).collect(),
            is_at_bound: row.is_multiple_of(3),
            curvature: 1.0 + f64::from(row),
        };
        let active: Vec<ActiveRow> = (0..12).map(active_row).collect();

        let mut by_cholesky = testing::table(Hazard::None, 4, 4, 2).into_values();
        let mut by_r_factor = by_cholesky.clone();
        cholesky(problem, &active, ctx).unwrap().cholesky.unwrap().solve(&mut by_cholesky);
        r_factor(problem, &active, ctx).unwrap().solve(&mut by_r_factor);
        assert_close(&by_cholesky, &by_r_factor, 1e-10);
    }
}
