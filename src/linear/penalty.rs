//! The elastic net on the weights of a design.

/// `l1` |w|₁ + ½ `l2` |w|², over the first `len` weights. The rest are free.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Penalty {
    pub l1: f64,
    pub l2: f64,
    pub len: usize,
}

impl Penalty {
    /// `l1` and `l2` for one weight.
    #[inline(always)]
    pub fn on(self, place: usize) -> (f64, f64) {
        if place < self.len { (self.l1, self.l2) } else { (0.0, 0.0) }
    }

    pub fn is_none(self) -> bool {
        self.l1 == 0.0 && self.l2 == 0.0
    }

    /// The L1 part alone.
    pub fn rough_value(self, weights: &[f64]) -> f64 {
        if self.l1 > 0.0 {
            self.l1 * weights[..self.len].iter().map(|w| w.abs()).sum::<f64>()
        } else {
            0.0
        }
    }

    pub fn value(self, weights: &[f64]) -> f64 {
        let squares: f64 = weights[..self.len].iter().map(|w| self.l2 * w * w).sum();
        self.rough_value(weights) + 0.5 * squares
    }

    /// Adds the gradient of the L2 part at `weights`, which is also its Hessian times them.
    pub fn add_slope(self, weights: &[f64], out: &mut [f64]) {
        out.iter_mut().zip(&weights[..self.len]).for_each(|(out, w)| *out += self.l2 * w);
    }
}

/// `value` moved towards zero by `amount`, and no further.
#[inline(always)]
pub(crate) fn shrink(value: f64, amount: f64) -> f64 {
    if value.abs() > amount { value - amount.copysign(value) } else { 0.0 }
}
