//! Sequential minimal optimisation (Platt, 1998) of a small [`Dual`] whose kernel is in memory.
//!
//! Each step selects the variable `i` in I_up that violates the KKT conditions most, and pairs it
//! with the `j` in I_low that promises the largest decrease in the objective (second-order
//! selection: Fan, Chen and Lin, 2005). It then increases β_i and decreases β_j by the same amount,
//! which keeps Σ β as it is. A step costs two vector passes over the variables. With two groups of
//! variables it costs three, and is taken in the group whose gap is the larger.

use super::dual::{Dual, KktBounds};
use crate::MatrixView;
use crate::simd::{Select, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store};

/// libsvm's τ, which replaces the curvature of a pair where that is not positive. Here it is
/// relative to the pair's own kernel values.
const TAU: f64 = 1e-12;

/// Optimises `dual` until its gap is at most `tol`, or `max_steps` are taken, or rounding leaves no
/// step to take. Returns the number of steps. It updates the dual's β, but not its residuals.
///
/// `kernel` has a row for each variable, padded with zeros to a whole number of vectors.
#[inline(always)]
pub(super) fn optimise<S: Simd>(
    simd: S,
    dual: &mut Dual,
    kernel: MatrixView<f64>,
    tol: f64,
    max_steps: u64,
) -> u64 {
    let mut smo = Smo::new(dual, kernel);
    let mut last_step = Step::NONE;
    for n_steps in 0..max_steps {
        let (mut i, mut bounds) = smo.update_residuals_and_select_i(simd, last_step, 0);
        if smo.dual.has_two_groups {
            let (other_i, other_bounds) = smo.update_residuals_and_select_i(simd, Step::NONE, 1);
            if other_bounds.gap() > bounds.gap() {
                (i, bounds) = (other_i, other_bounds);
            }
        }
        if bounds.gap() <= tol {
            return n_steps;
        }

        // Only an overflow selects the padding.
        if i >= smo.dual.len() {
            return n_steps;
        }
        let j = smo.select_j(simd, i, bounds.lower);
        match smo.update_pair(i, j) {
            Some(size) => last_step = Step { i, j, size },
            None => return n_steps,
        }
    }
    max_steps
}

/// β_i has increased by `size`, and β_j has decreased by as much.
#[derive(Clone, Copy)]
struct Step {
    i: usize,
    j: usize,
    size: f64,
}

impl Step {
    const NONE: Self = Self { i: 0, j: 0, size: 0.0 };
}

/// I_up and I_low within one group. The variables of another group are in neither.
#[derive(Default)]
struct Offsets {
    /// [`Dual::up_offset`] for each variable.
    up: Vec<f64>,
    /// [`Dual::low_offset`] for each variable.
    low: Vec<f64>,
}

/// The state of one run. Its lists are padded to the width of the kernel with variables that are
/// in neither I_up nor I_low.
struct Smo<'a> {
    dual: &'a mut Dual,
    kernel: MatrixView<'a, f64>,
    diagonal: Vec<f64>,
    residual: Vec<f64>,
    /// One for each group.
    offsets: [Offsets; 2],
    /// The smallest τ, which is for rows whose kernel values are zero.
    min_tau: f64,
}

impl<'a> Smo<'a> {
    fn new(dual: &'a mut Dual, kernel: MatrixView<'a, f64>) -> Self {
        let padded = |value: &dyn Fn(usize) -> f64, padding: f64| -> Vec<f64> {
            (0..kernel.n_cols()).map(|i| if i < dual.len() { value(i) } else { padding }).collect()
        };
        let diagonal = padded(&|i| kernel.row(i)[i], 0.0);
        let magnitudes = diagonal.iter().map(|value| value.abs()).filter(|&value| value > 0.0);
        let min_magnitude = magnitudes.reduce(f64::min).unwrap_or(1.0);

        let mut offsets: [Offsets; 2] = Default::default();
        for (group, Offsets { up, low }) in offsets.iter_mut().enumerate().take(dual.n_groups()) {
            up.resize(kernel.n_cols(), f64::NEG_INFINITY);
            low.resize(kernel.n_cols(), f64::INFINITY);
            for i in dual.members(group) {
                up[i] = dual.up_offset(i);
                low[i] = dual.low_offset(i);
            }
        }
        Self {
            min_tau: (TAU * min_magnitude).max(f64::MIN_POSITIVE),
            diagonal,
            residual: padded(&|i| dual.residual[i], 0.0),
            offsets,
            kernel,
            dual,
        }
    }

    /// Applies the last `step` to the residuals. The same pass finds the KKT bounds of a `group`,
    /// and the variable in I_up that sets the lower one.
    #[inline(always)]
    fn update_residuals_and_select_i<S: Simd>(
        &mut self,
        simd: S,
        step: Step,
        group: usize,
    ) -> (usize, KktBounds) {
        let width = lanes::<S, f64>();
        let row_i = self.kernel.row(step.i).chunks_exact(width);
        let row_j = self.kernel.row(step.j).chunks_exact(width);
        let Offsets { up, low } = &self.offsets[group];
        let offsets = up.chunks_exact(width).zip(low.chunks_exact(width));
        let operands = row_i.zip(row_j).zip(offsets);

        let mut lower = ArgMax::new(simd);
        let mut upper = splat(simd, f64::INFINITY);
        for (out, ((k_i, k_j), (up, low))) in self.residual.chunks_exact_mut(width).zip(operands) {
            let residual = (load(simd, k_j) - load(simd, k_i)).mul_add(step.size, load(simd, out));
            store(residual, out);
            lower.push(residual + load(simd, up));
            upper = upper.min(residual + load(simd, low));
        }

        let (lower, i) = lower.finish(simd);
        (i, KktBounds { lower, upper: upper.reduce_min() })
    }

    /// τ for the pairs that include `i`. Only a partner of about the same magnitude can make the
    /// curvature vanish, so an outlier has no effect on the τ of other pairs.
    #[inline(always)]
    fn tau(&self, i: usize) -> f64 {
        (TAU * self.diagonal[i].abs()).max(self.min_tau)
    }

    /// The `j` in I_low with the largest (E_i - E_j)² / η, which is twice the decrease in the
    /// objective from an unclipped step. `lower` is the bound that `i` puts on the intercept.
    #[inline(always)]
    fn select_j<S: Simd>(&self, simd: S, i: usize, lower: f64) -> usize {
        let width = lanes::<S, f64>();
        let tau = self.tau(i);
        let kernel = self.kernel.row(i).chunks_exact(width).zip(self.diagonal.chunks_exact(width));
        let low_offsets = &self.offsets[self.dual.group(i)].low;
        let bounds = self.residual.chunks_exact(width).zip(low_offsets.chunks_exact(width));

        let mut best = ArgMax::new(simd);
        for ((k_i, diagonal), (residual, low)) in kernel.zip(bounds) {
            let violation = splat(simd, lower) - (load(simd, residual) + load(simd, low));
            let eta = load(simd, k_i).mul_add(-2.0, load(simd, diagonal) + self.diagonal[i]);
            // The square keeps its sign, which ranks every violating pair above all the others.
            best.push(violation * violation.abs() / eta.max(tau));
        }
        let (_, j) = best.finish(simd);
        j
    }

    /// Increases β_i and decreases β_j by the amount returned, or returns `None` if neither moves.
    ///
    /// In terms of α this is Platt's step: α_2 moves by y_2 (E_1 - E_2) / η and is clipped to the
    /// box, and α_1 moves to match. Zero counts as a side of the box, since ε |β| has a kink there.
    #[inline(always)]
    fn update_pair(&mut self, i: usize, j: usize) -> Option<f64> {
        let tau = self.tau(i);
        let dual = &mut *self.dual;
        let Offsets { up, low } = &mut self.offsets[dual.group(i)];
        let violation = (self.residual[i] + up[i]) - (self.residual[j] + low[j]);
        let eta = self.diagonal[i] + self.diagonal[j] - 2.0 * self.kernel.row(i)[j];
        let unclipped = violation / if eta > 0.0 { eta } else { tau };

        let &old_i = dual.beta.get(i)?;
        let &old_j = dual.beta.get(j)?;
        let max_i = if old_i < 0.0 { 0.0 } else { dual.high[i] };
        let min_j = if old_j > 0.0 { 0.0 } else { dual.low[j] };
        let size = unclipped.min(max_i - old_i).min(old_j - min_j);

        // A variable that comes within rounding of its bound is put exactly on it. Otherwise it
        // would count as a free support vector, and would wrongly fix the intercept.
        let size_with_slack = size * (1.0 + 4.0 * f64::EPSILON);
        let new_i = if size_with_slack >= max_i - old_i { max_i } else { old_i + size };
        let new_j = if size_with_slack >= old_j - min_j { min_j } else { old_j - size };
        if !(violation > 0.0 && size.is_finite()) || (new_i == old_i && new_j == old_j) {
            return None;
        }

        for (variable, beta) in [(i, new_i), (j, new_j)] {
            dual.beta[variable] = beta;
            up[variable] = dual.up_offset(variable);
            low[variable] = dual.low_offset(variable);
        }
        Some(size)
    }
}

/// A running maximum and its index, kept apart for each lane.
struct ArgMax<S: Simd> {
    values: Vector<S, f64>,
    indices: Vector<S, f64>,
    next_indices: Vector<S, f64>,
}

impl<S: Simd> ArgMax<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let next_indices = SimdBase::from_fn(
            simd,
            #[inline(always)]
            |lane| lane as f64,
        );
        Self { values: splat(simd, f64::NEG_INFINITY), indices: splat(simd, 0.0), next_indices }
    }

    #[inline(always)]
    fn push(&mut self, values: Vector<S, f64>) {
        self.indices = values.simd_gt(self.values).select(self.next_indices, self.indices);
        self.values = self.values.max(values);
        self.next_indices += lanes::<S, f64>() as f64;
    }

    /// The largest value, and the first index that has it.
    #[inline(always)]
    fn finish(self, simd: S) -> (f64, usize) {
        let max = self.values.reduce_max();
        let indices = self.values.simd_lt(max).select(splat(simd, f64::INFINITY), self.indices);
        (max, indices.reduce_min() as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::simd::vectorized;
    use crate::svm::Kernel;
    use crate::svm::dual::Variable;
    use crate::testing::{self, Hazard};

    #[test]
    fn the_result_meets_the_kkt_conditions() {
        const N: usize = 21;
        let classification = |row: usize| match row % 2 {
            0 => Variable { target: 1.0, low: 0.0, high: 2.0 },
            _ => Variable { target: -1.0, low: -2.0, high: 0.0 },
        };
        let regression = |row: usize| Variable { target: (row as f64).sin(), low: -2.0, high: 2.0 };
        let problems: [(f64, &dyn Fn(usize) -> Variable); 2] =
            [(0.0, &classification), (0.1, &regression)];

        for hazard in Hazard::ALL {
            let x = testing::table(hazard, N, 3, 1);
            let gaussian = Kernel::Gaussian { gamma: 0.5 };
            let entry = |i, j| if j < N { gaussian.naive(x.row(i), x.row(j)) } else { 0.0 };
            let kernel = Matrix::from_fn(N, 32, entry);
            for (epsilon, variable) in problems {
                let mut dual = Dual::new((0..N as u32).collect(), epsilon, variable).unwrap();
                vectorized!(simd => optimise(simd, &mut dual, kernel.view(), 1e-6, 10_000));

                for i in 0..N {
                    let fitted: f64 = dual.beta.iter().zip(kernel.row(i)).map(|(b, k)| b * k).sum();
                    dual.residual[i] -= fitted;
                    assert!((dual.low[i]..=dual.high[i]).contains(&dual.beta[i]));
                }
                assert!(dual.beta.iter().sum::<f64>().abs() < 1e-12);
                assert!(dual.kkt_bounds().gap() < 1.001e-6, "{hazard:?}");
            }
        }
    }
}
