//! The dual problem that classification and regression share:
//!
//! ```text
//! minimise    ½ βᵀ K β - yᵀ β + ε Σ |β|
//! subject to  Σ β = 0  and  low <= β <= high
//! ```
//!
//! For classification y is ±1, ε is 0, and β = y α with α in [0, C]. For regression β = α - α*
//! lies in [-C, C]. The machine is f(x) = Σ β K(·, x) + b.
//!
//! Each row has a *residual* y - K β, which is b less Platt's error E. A row that can still rise
//! asks for b to be at least its residual, give or take ε; one that can fall, at most. β is
//! optimal when some b satisfies them all, and the *gap* is how far that is from being so (Keerthi
//! and others, 2001).

use crate::data::at;
use crate::{Result, memory};

/// Variables of a dual problem, or of a part of one with the others held still.
pub(super) struct Dual {
    pub epsilon: f64,
    /// The row of the data behind each variable.
    pub rows: Vec<u32>,
    pub beta: Vec<f64>,
    pub residual: Vec<f64>,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
}

/// The demands on b: the greatest "at least" and the least "at most".
#[derive(Clone, Copy)]
pub(super) struct Extremes {
    pub top: f64,
    pub bottom: f64,
}

impl Extremes {
    pub fn gap(self) -> f64 {
        self.top - self.bottom
    }
}

impl Dual {
    /// The problem at β = 0, from each row's `(y, low, high)`.
    pub fn new(
        rows: Vec<u32>,
        epsilon: f64,
        pose: impl Fn(usize) -> (f64, f64, f64),
    ) -> Result<Self> {
        let posed = rows.iter().map(|&row| pose(row as usize));
        Ok(Self {
            epsilon,
            beta: memory::zeros(rows.len())?,
            residual: memory::collect(posed.clone().map(|(y, ..)| y))?,
            low: memory::collect(posed.clone().map(|(_, low, _)| low))?,
            high: memory::collect(posed.map(|(.., high)| high))?,
            rows,
        })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// A copy of the variables at `places`.
    pub fn select(&self, places: &[u32]) -> Self {
        Self {
            epsilon: self.epsilon,
            rows: at(&self.rows, places),
            beta: at(&self.beta, places),
            residual: at(&self.residual, places),
            low: at(&self.low, places),
            high: at(&self.high, places),
        }
    }

    /// What, added to the residual, gives the least b that variable `i` allows; -∞ if it cannot rise.
    #[inline(always)]
    pub fn rise_offset(&self, i: usize) -> f64 {
        let offset = if self.beta[i] < 0.0 { self.epsilon } else { -self.epsilon };
        if self.beta[i] < self.high[i] { offset } else { f64::NEG_INFINITY }
    }

    /// What, added to the residual, gives the greatest b that it allows; +∞ if it cannot fall.
    #[inline(always)]
    pub fn fall_offset(&self, i: usize) -> f64 {
        let offset = if self.beta[i] > 0.0 { -self.epsilon } else { self.epsilon };
        if self.beta[i] > self.low[i] { offset } else { f64::INFINITY }
    }

    /// The least and the greatest b that variable `i` allows.
    #[inline(always)]
    pub fn demands(&self, i: usize) -> (f64, f64) {
        (self.residual[i] + self.rise_offset(i), self.residual[i] + self.fall_offset(i))
    }

    /// Whether variable `i` lies on the margin: at neither a bound nor zero.
    #[inline(always)]
    pub fn is_free(&self, i: usize) -> bool {
        self.beta[i] != 0.0 && self.low[i] < self.beta[i] && self.beta[i] < self.high[i]
    }

    /// Whether variable `i` could be in a violating pair. A free one always could.
    #[inline(always)]
    pub fn is_live(&self, i: usize, extremes: Extremes) -> bool {
        let (least, most) = self.demands(i);
        (least >= extremes.bottom) | (most <= extremes.top)
    }

    pub fn extremes(&self) -> Extremes {
        let mut top = f64::NEG_INFINITY;
        let mut bottom = f64::INFINITY;
        for (least, most) in (0..self.len()).map(|i| self.demands(i)) {
            top = if least > top { least } else { top };
            bottom = if most < bottom { most } else { bottom };
        }
        Extremes { top, bottom }
    }

    /// b: the mean demand of the free variables, or where none is free, the middle of the range
    /// that the others leave.
    pub fn intercept(&self) -> f64 {
        let free = (0..self.len()).filter(|&i| self.is_free(i));
        let Extremes { top, bottom } = self.extremes();
        match (free.clone().count(), top.is_finite(), bottom.is_finite()) {
            (0, true, true) => top.midpoint(bottom),
            (0, true, false) => top,
            (0, false, true) => bottom,
            (0, false, false) => 0.0,
            (count, ..) => free.map(|i| self.demands(i).0).sum::<f64>() / count as f64,
        }
    }
}
