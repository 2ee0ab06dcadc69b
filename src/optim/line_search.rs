//! The least point of a convex function along a line, by bisection on its slope.
//!
//! Values cannot find it where a far row is concerned: that row's loss changes from nothing to
//! everything within a billionth of a step, and what the other rows gain meanwhile is lost in the
//! rounding of the total. The sign of the slope is still plain there.

use crate::Result;

/// The search ends once the bracket and the slope are both this fraction of what they were.
const ACCURACY: f64 = 0.01;

#[derive(Clone, Copy)]
struct Point {
    step: f64,
    slope: f64,
}

/// The step, up to `longest`, at which `slope` turns from falling to rising. `first_slope` is that
/// at zero, and a step of 1 is the first guess.
pub(crate) fn minimise(
    first_slope: f64,
    longest: f64,
    mut slope: impl FnMut(f64) -> Result<f64>,
) -> Result<f64> {
    let mut at = |step: f64| slope(step).map(|slope| Point { step, slope });
    let mut low = Point { step: 0.0, slope: first_slope };
    let mut high = at(1.0)?;
    if high.slope.abs() <= -ACCURACY.powi(3) * first_slope {
        return Ok(1.0);
    }
    while high.slope < 0.0 {
        if high.step >= longest {
            return Ok(high.step);
        }
        low = high;
        high = at(2.0 * high.step)?;
    }
    loop {
        let flatter = if high.slope <= -low.slope { high } else { low };
        let is_narrow = high.step - low.step <= ACCURACY * high.step;
        if is_narrow && flatter.slope.abs() <= -ACCURACY * first_slope {
            return Ok(flatter.step);
        }
        let step = if low.step == 0.0 { high.step / 16.0 } else { low.step.midpoint(high.step) };
        if step <= low.step.max(f64::EPSILON.powi(3)) || step >= high.step {
            // Ending just past a sharp bend lets the next Hessian see what made it.
            return Ok(high.step);
        }
        let middle = at(step)?;
        if middle.slope < 0.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_a_wall_and_the_end_of_a_tail() {
        let wall = |step: f64| Ok(-1.0 + 1e20 * (step - 3e-9).max(0.0));
        assert!((minimise(-1.0, 64.0, wall).unwrap() - 3e-9).abs() < 1e-18);
        let tail = |step: f64| Ok(1e-9 - (-step).exp());
        assert!((minimise(-1.0, 64.0, tail).unwrap() - 1e9f64.ln()).abs() < 0.3);
        assert_eq!(minimise(-1.0, 8.0, tail), Ok(8.0));
    }
}
