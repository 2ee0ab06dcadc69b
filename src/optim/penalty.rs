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

    pub fn value(self, weights: &[f64]) -> f64 {
        self.value_along(weights, weights, 0.0)
    }

    /// The value at `weights` + `step` × `direction`.
    pub fn value_along(self, weights: &[f64], direction: &[f64], step: f64) -> f64 {
        let moved = weights[..self.len].iter().zip(direction).map(|(w, d)| w + step * d);
        moved.map(|w| self.l1 * w.abs() + 0.5 * self.l2 * w * w).sum()
    }

    /// The derivative of that in `step`, from the right.
    pub fn slope_along(self, weights: &[f64], direction: &[f64], step: f64) -> f64 {
        let slope = |(w, &d): (&f64, &f64)| {
            let moved = w + step * d;
            let side = if moved == 0.0 { d } else { moved };
            (self.l1.copysign(side) + self.l2 * moved) * d
        };
        weights[..self.len].iter().zip(direction).map(slope).sum()
    }

    /// How much the L1 part grows from `weights` to `weights` + `direction`.
    pub fn l1_change(self, weights: &[f64], direction: &[f64]) -> f64 {
        if self.l1 == 0.0 {
            return 0.0;
        }
        let changes =
            weights[..self.len].iter().zip(direction).map(|(w, d)| (w + d).abs() - w.abs());
        self.l1 * changes.sum::<f64>()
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
