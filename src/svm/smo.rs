//! Sequential minimal optimisation (Platt, 1998) of a small [`Dual`] whose kernel is in memory.
//!
//! Each step takes the variable `i` that most wants to rise, pairs it with the `j` whose fall
//! would then gain most (second-order selection: Fan, Chen and Lin, 2005), and moves both by the
//! same amount, which keeps Σ β. A step is two vector passes over the variables.

use super::dual::Dual;
use crate::MatrixView;
use crate::simd::{Select, Simd, SimdBase, SimdFloat, Vector, lanes, load, splat, store};

/// Stands in, relative to a pair's own kernel values, for a curvature that is not positive.
const FLAT: f64 = 1e-12;

/// The state of one run. Its lists are padded to the kernel's width with variables that can
/// neither rise nor fall.
pub(super) struct Smo<'a> {
    dual: &'a mut Dual,
    kernel: MatrixView<'a, f64>,
    diagonal: Vec<f64>,
    residual: Vec<f64>,
    rise: Vec<f64>,
    fall: Vec<f64>,
    /// The least of those stand-ins, for rows whose kernel values are zero.
    flat: f64,
}

/// The greatest value seen in each lane, and its place.
struct Leader<S: Simd> {
    values: Vector<S, f64>,
    places: Vector<S, f64>,
    next: Vector<S, f64>,
}

impl<S: Simd> Leader<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let next = SimdBase::from_fn(
            simd,
            #[inline(always)]
            |lane| lane as f64,
        );
        Self { values: splat(simd, f64::NEG_INFINITY), places: splat(simd, 0.0), next }
    }

    #[inline(always)]
    fn see(&mut self, values: Vector<S, f64>) {
        self.places = values.simd_gt(self.values).select(self.next, self.places);
        self.values = self.values.max(values);
        self.next += lanes::<S, f64>() as f64;
    }

    /// The greatest value, and the first place that has it.
    #[inline(always)]
    fn finish(self, simd: S) -> (f64, usize) {
        let best = self.values.reduce_max();
        let places = self.values.simd_lt(best).select(splat(simd, f64::INFINITY), self.places);
        (best, places.reduce_min() as usize)
    }
}

impl<'a> Smo<'a> {
    /// `kernel` has a row for each variable, padded with zeros to a whole number of vectors.
    pub fn new(dual: &'a mut Dual, kernel: MatrixView<'a, f64>) -> Self {
        let padded = |value: &dyn Fn(usize) -> f64, padding: f64| -> Vec<f64> {
            (0..kernel.n_cols()).map(|i| if i < dual.len() { value(i) } else { padding }).collect()
        };
        let diagonal = padded(&|i| kernel.row(i)[i], 0.0);
        let sizes = diagonal.iter().map(|value| value.abs()).filter(|&size| size > 0.0);
        Self {
            flat: (FLAT * sizes.reduce(f64::min).unwrap_or(1.0)).max(f64::MIN_POSITIVE),
            diagonal,
            residual: padded(&|i| dual.residual[i], 0.0),
            rise: padded(&|i| dual.rise_offset(i), f64::NEG_INFINITY),
            fall: padded(&|i| dual.fall_offset(i), f64::INFINITY),
            kernel,
            dual,
        }
    }

    /// Steps until the gap is within `goal`, or `most_steps` are taken, or rounding leaves no step
    /// to take. Returns the number taken. The dual's β is updated, but not its residuals.
    #[inline(always)]
    pub fn run<S: Simd>(mut self, simd: S, goal: f64, most_steps: u64) -> u64 {
        let mut i = 0;
        let mut j = 0;
        let mut step = 0.0;
        for taken in 0..most_steps {
            let (top, bottom);
            (top, i, bottom) = self.update_residuals(simd, i, j, step);
            if top - bottom <= goal {
                return taken;
            }
            j = self.choose_partner(simd, i, top);
            match self.take_step(i, j) {
                Some(size) => step = size,
                None => return taken,
            }
        }
        most_steps
    }

    /// Accounts for the last step. Returns the greatest demand on b from below, whose it is, and
    /// the least from above.
    #[inline(always)]
    fn update_residuals<S: Simd>(
        &mut self,
        simd: S,
        i: usize,
        j: usize,
        step: f64,
    ) -> (f64, usize, f64) {
        let side = lanes::<S, f64>();
        let mut top = Leader::new(simd);
        let mut bottom = splat(simd, f64::INFINITY);
        let rows = self.kernel.row(i).chunks_exact(side).zip(self.kernel.row(j).chunks_exact(side));
        let offsets = self.rise.chunks_exact(side).zip(self.fall.chunks_exact(side));
        for (out, ((row_i, row_j), (rise, fall))) in
            self.residual.chunks_exact_mut(side).zip(rows.zip(offsets))
        {
            let residual = (load(simd, row_j) - load(simd, row_i)).mul_add(step, load(simd, out));
            store(residual, out);
            top.see(residual + load(simd, rise));
            bottom = bottom.min(residual + load(simd, fall));
        }
        let (top, place) = top.finish(simd);
        (top, place, bottom.reduce_min())
    }

    /// The least curvature of a pair that `i` is in. Only a partner of about its size can make the
    /// curvature vanish, so a far row has no part in that of other pairs.
    #[inline(always)]
    fn flat_beside(&self, i: usize) -> f64 {
        (FLAT * self.diagonal[i].abs()).max(self.flat)
    }

    /// The `j` with the greatest (E_i - E_j)² / η, which is twice the gain of an unclipped step.
    #[inline(always)]
    fn choose_partner<S: Simd>(&self, simd: S, i: usize, top: f64) -> usize {
        let side = lanes::<S, f64>();
        let mut best = Leader::new(simd);
        let flat = self.flat_beside(i);
        let kernel = self.kernel.row(i).chunks_exact(side).zip(self.diagonal.chunks_exact(side));
        let demands = self.residual.chunks_exact(side).zip(self.fall.chunks_exact(side));
        for ((row_i, diagonal), (residual, fall)) in kernel.zip(demands) {
            let lead = splat(simd, top) - (load(simd, residual) + load(simd, fall));
            let eta = load(simd, row_i).mul_add(-2.0, load(simd, diagonal) + self.diagonal[i]);
            // Keeping the sign puts every variable that is no partner below all that are.
            best.see(lead * lead.abs() / eta.max(flat));
        }
        best.finish(simd).1
    }

    /// Raises β_i and lowers β_j by the amount returned; `None` if that changes neither.
    ///
    /// In terms of α this is Platt's step: α_2 moves by y_2 (E_1 - E_2) / η, is clipped to the
    /// box, and α_1 moves to match. Zero counts as a side of the box, since ε|β| bends there.
    #[inline(always)]
    fn take_step(&mut self, i: usize, j: usize) -> Option<f64> {
        let flat = self.flat_beside(i);
        let dual = &mut *self.dual;
        let lead = (self.residual[i] + self.rise[i]) - (self.residual[j] + self.fall[j]);
        let eta = self.diagonal[i] + self.diagonal[j] - 2.0 * self.kernel.row(i)[j];
        let &old_i = dual.beta.get(i)?;
        let &old_j = dual.beta.get(j)?;
        let ceiling = if old_i < 0.0 { 0.0 } else { dual.high[i] };
        let floor = if old_j > 0.0 { 0.0 } else { dual.low[j] };
        let step =
            (lead / if eta > 0.0 { eta } else { flat }).min(ceiling - old_i).min(old_j - floor);
        // A variable that comes within rounding of its bound lands on it: a crumb of α would count
        // as a free support vector, and would fix b.
        let nearly = step * (1.0 + 4.0 * f64::EPSILON);
        let new_i = if nearly >= ceiling - old_i { ceiling } else { old_i + step };
        let new_j = if nearly >= old_j - floor { floor } else { old_j - step };
        if !(lead > 0.0 && step.is_finite()) || (new_i == old_i && new_j == old_j) {
            return None;
        }
        for (k, beta) in [(i, new_i), (j, new_j)] {
            dual.beta[k] = beta;
            self.rise[k] = dual.rise_offset(k);
            self.fall[k] = dual.fall_offset(k);
        }
        Some(step)
    }
}
