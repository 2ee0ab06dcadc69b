//! Steps along pairs of nearly parallel columns.
//!
//! A rare word and a phrase that contains it have almost the same column. The loss then hardly
//! changes when one weight replaces the other, and sweeps creep along that valley for thousands of
//! rounds, until a weight reaches zero. One exact step along the valley does the same.

use super::Subproblem;
use crate::optim::coordinate_hessian::{CoordinateHessian, SparseHessian};
use crate::{Result, memory};

/// Two columns are a pair if the square of their cosine, in H, is above this. On logistic
/// regression of text, values from 0.2 to 0.95 did about as well.
const MIN_SQUARED_COSINE: f64 = 0.5;

/// The least curvature of a valley, as a fraction of its column's. It is just above rounding.
const MIN_CURVATURE: f64 = 1e-12;

/// The direction that raises one weight by 1, and lowers another so as to make up for it best.
pub(super) struct Valley {
    first: usize,
    second: usize,
    /// The change in the second weight.
    slope: f64,
    /// That of H + l2 along the direction.
    curvature: f64,
}

impl Subproblem<'_, SparseHessian> {
    /// A valley for each column that is nearly parallel to an earlier one.
    pub(super) fn find_valleys(&self) -> Result<Vec<Valley>> {
        let diagonal = |j: usize| self.hessian.diagonal(j) + self.penalty.l2_at(j);
        let valley = |first: usize| {
            let explained = |&(j, entry): &(usize, f64)| entry * entry / diagonal(j);
            let least = MIN_SQUARED_COSINE * diagonal(first);
            let entries = self.hessian.matrix.half_row(first);
            let (second, entry) = entries
                .filter(|&(j, entry)| entry * entry > least * diagonal(j))
                .max_by(|a, b| explained(a).total_cmp(&explained(b)))?;
            let curvature = diagonal(first) - explained(&(second, entry));
            Some(Valley {
                first,
                second,
                slope: -entry / diagonal(second),
                curvature: curvature.max(MIN_CURVATURE * diagonal(first)),
            })
        };
        memory::collect((0..self.weights.len()).filter_map(valley))
    }

    /// Minimises along a `valley` under the present signs, if that gains more than `min_gain` for
    /// each nonzero of H that it reads. Returns twice the gain.
    pub(super) fn descend_valley(&mut self, valley: &Valley, min_gain: f64) -> f64 {
        let moves = [(valley.first, 1.0), (valley.second, valley.slope)];
        if moves.iter().any(|&(j, _)| self.signs.clamp(self.weight(j)) == 0.0) {
            return 0.0;
        }
        let signed = |j: usize| self.derivative(j) + self.penalty.l1_at(j).copysign(self.weight(j));
        let derivative: f64 = moves.iter().map(|&(j, rate)| rate * signed(j)).sum();

        // The step ends early where a weight reaches zero.
        let mut length = -derivative / valley.curvature;
        let mut zeroed = None;
        for (j, rate) in moves {
            let to_zero = -self.weight(j) / rate;
            if (0.0..=1.0).contains(&(to_zero / length)) {
                length = to_zero;
                zeroed = Some(j);
            }
        }

        let gain = -length * (2.0 * derivative + valley.curvature * length);
        let cost: usize = moves.iter().map(|&(j, _)| self.hessian.matrix.row_len(j)).sum();
        if gain > min_gain * cost as f64 {
            for (j, rate) in moves {
                if zeroed == Some(j) {
                    self.move_to_zero(j)
                } else {
                    self.move_by(j, rate * length)
                }
            }
        }
        gain
    }
}

#[cfg(test)]
mod tests {
    use super::super::Quadratic;
    use super::*;
    use crate::optim::coordinate_hessian::ColumnHessian;
    use crate::optim::penalty::{Penalty, Signs};
    use crate::{Context, Matrix, testing};

    #[test]
    fn one_step_moves_the_weight_to_the_longer_of_two_parallel_columns() {
        let columns = Matrix::from_fn(2, 5, |j, i| [1.0, 1.001][j] * (1 + i) as f64);
        let columns = testing::csr::<f64>(&columns);
        let mut hessian = ColumnHessian::from_fn(columns.view(), |_| 1.0).unwrap();
        let mut block = hessian.block(&[0, 1], 100, Context::default()).unwrap().unwrap();
        let penalty = Penalty { l1: 1.0, l2: 0.0, n_penalized: 2 };
        let quadratic = Quadratic::exact(&[-1.0, -1.001], &[2.0, 3.0], penalty, Signs::Any);

        let mut problem = Subproblem::new(&mut block, quadratic).unwrap();
        let valleys = problem.find_valleys().unwrap();
        let gain = problem.descend_valley(&valleys[0], 0.0);
        assert_eq!(problem.weight(0), 0.0);
        testing::assert_close(&[problem.weight(1)], &[3.0 + 2.0 / 1.001], 1e-12);
        testing::assert_close(&[gain], &[2.0 * (2.0 - 2.0 / 1.001)], 1e-6);
    }
}
