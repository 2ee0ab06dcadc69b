//! What a search finds for one row.

use std::hint::select_unpredictable;

use crate::Metric;

/// A row's nearest centre, with bounds on its distances to the centres.
///
/// A distance here is the root of [`Metric::squared_norm`], which
/// obeys the triangle inequality wherever the metric allows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nearest {
    pub label: u32,
    /// The centre `label` is no farther than this.
    pub upper: f64,
    /// No other centre is nearer than this.
    pub lower: f64,
}

impl Nearest {
    /// Whether the bounds prove that no other centre is as near.
    pub fn is_certain(&self) -> bool {
        self.upper < self.lower
    }
}

/// The two lowest of a row's reduced distances, and the first centre that has the lowest.
#[derive(Clone, Copy)]
pub(crate) struct TopTwo {
    pub label: u32,
    pub best: f64,
    pub second: f64,
}

impl TopTwo {
    /// `reduced` has a distance for each centre. Any NaN is passed over.
    #[inline]
    pub fn of(reduced: &[f64]) -> Self {
        let mut top = Self { label: 0, best: f64::INFINITY, second: f64::INFINITY };
        for (label, &value) in (0..).zip(reduced) {
            let is_best = value < top.best;
            let loser = if is_best { top.best } else { value };
            top.second = if loser < top.second { loser } else { top.second };
            top.best = if is_best { value } else { top.best };
            top.label = select_unpredictable(is_best, label, top.label);
        }
        top
    }

    /// The bounds that follow under `metric`, if the distances err by up to `relative_error`.
    #[inline(always)]
    pub fn to_nearest(self, metric: Metric, relative_error: f64) -> Nearest {
        let distance = |reduced| metric.squared_norm(reduced).min(f64::MAX).sqrt();
        // Scaling rows to unit norm moves them by an absolute amount.
        let absolute_error = if metric == Metric::Cosine { relative_error } else { 0.0 };
        let upper = match self.best.is_finite() {
            true => distance(self.best) * (1.0 + relative_error) + absolute_error,
            false => self.best,
        };
        let lower = distance(self.second) * (1.0 - relative_error) - absolute_error;
        Nearest { label: self.label, upper, lower }
    }
}
