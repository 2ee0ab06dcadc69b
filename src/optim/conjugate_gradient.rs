//! Preconditioned conjugate gradients (Hestenes and Stiefel, 1952), and a diagonal preconditioner.

use crate::error::no_overflow;
use crate::simd::vector::{add_scaled, inner};
use crate::{Result, memory};

/// Where the method stands.
pub(crate) struct Progress<'a> {
    pub steps: usize,
    pub residual: &'a [f64],
    /// residualᵀ M⁻¹ residual, which estimates what is still to gain if M is near H.
    pub size: f64,
    /// Twice the fall of ½ xᵀ H x - bᵀ x in the last step, and in all steps.
    pub last_gain: f64,
    pub gain: f64,
}

/// Solves H x = `b` from zero until `is_done`, given products with H and with M⁻¹.
pub(crate) fn solve(
    b: Vec<f64>,
    mut product: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    precondition: impl Fn(&[f64]) -> Result<Vec<f64>>,
    mut is_done: impl FnMut(&Progress) -> bool,
) -> Result<Vec<f64>> {
    let mut x = memory::zeros(b.len())?;
    let mut direction = precondition(&b)?;
    let mut residual = b;
    let mut size = inner(&residual, &direction);
    let mut steps = 0;
    let mut last_gain = 0.0;
    let mut gain = 0.0;
    while !is_done(&Progress { steps, residual: &residual, size, last_gain, gain }) && size > 0.0 {
        let image = product(&direction)?;
        let curvature = inner(&direction, &image);
        no_overflow("A step of conjugate gradients", &[curvature])?;
        if curvature <= 0.0 {
            break;
        }
        let length = size / curvature;
        let before = size;
        add_scaled(&mut x, length, &direction);
        add_scaled(&mut residual, -length, &image);
        let mut scaled = precondition(&residual)?;
        size = inner(&residual, &scaled);
        add_scaled(&mut scaled, size / before, &direction);
        direction = scaled;
        steps = steps + 1;
        last_gain = length * before;
        gain += last_gain;
    }
    no_overflow("A step of conjugate gradients", &[size]).map(|()| x)
}

/// The diagonal of Aᵀ D A, taken where the columns are centred. Dividing by it makes a step on raw
/// columns what it would be on standardised ones. Each of k outputs has its own D.
#[derive(Clone)]
pub(crate) struct Diagonal {
    /// Zeros, where the intercept is not free to take up a shift.
    means: Vec<f64>,
    pub curvatures: Vec<f64>,
}

impl Diagonal {
    /// From [`Design::moments`](super::design::Design::moments).
    pub fn new(mut moments: Vec<f64>, k: usize, is_centred: bool) -> Self {
        let mut curvatures = memory::or_unwind(memory::copy(&moments[moments.len() / 2..]));
        moments.truncate(curvatures.len());
        let totals = moments.split_off(moments.len() - k);
        for ((sum, squares), &total) in
            moments.iter_mut().zip(&mut curvatures).zip(totals.iter().cycle())
        {
            let mean = if is_centred && total > 0.0 { *sum / total } else { 0.0 };
            *squares = (*squares - mean * *sum).max(1e-12 * *squares);
            *sum = mean;
        }
        Self { means: moments, curvatures }
    }

    /// M⁻¹ `residual`.
    pub fn solve(&self, residual: &[f64]) -> Vec<f64> {
        self.solve_with(residual, |_, step, _| step)
    }

    /// As [`solve`](Self::solve), where `adjust(place, step, curvature)` has the last word on each
    /// value. A coordinate with no curvature stays still.
    pub fn solve_with(
        &self,
        residual: &[f64],
        adjust: impl Fn(usize, f64, f64) -> f64,
    ) -> Vec<f64> {
        let step = |place: usize, slope: f64| match self.curvatures[place] {
            curvature if curvature > 0.0 => adjust(place, slope / curvature, curvature),
            _ => 0.0,
        };
        let first = self.means.len();
        let k = residual.len() - self.means.len();
        let mut out = memory::or_unwind(memory::zeros(residual.len()));
        for output in 0..k {
            let slope = residual[first + output];
            let mut shift = 0.0;
            for place in (output..first).step_by(k) {
                out[place] = step(place, residual[place] - self.means[place] * slope);
                shift += self.means[place] * out[place];
            }
            out[first + output] = step(first + output, slope) - shift;
        }
        out
    }
}
