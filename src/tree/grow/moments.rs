//! The moments of a regression's targets in some samples, and a histogram of them.
//!
//! Moments are sums, so the histogram of a node is that of its parent less that of its sibling.

use std::ops::{Add, Sub};

use bytemuck::{Pod, Zeroable};

/// Sums over some samples, whose targets are measured from a common centre. They fill one vector.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(super) struct Moments {
    /// The number of samples, which is exact.
    pub count: f64,
    pub weight: f64,
    /// The weighted sum of the targets.
    pub sum: f64,
    /// The weighted sum of their squares.
    pub squares: f64,
}

impl Moments {
    /// The moments of one sample, whose target lies `deviation` above the centre.
    #[inline(always)]
    pub fn of(deviation: f64, weight: f64) -> Self {
        let sum = weight * deviation;
        Self { count: 1.0, weight, sum, squares: sum * deviation }
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0.0
    }
}

impl Add for Moments {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            weight: self.weight + other.weight,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
        }
    }
}

impl Sub for Moments {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self {
            count: self.count - other.count,
            weight: self.weight - other.weight,
            sum: self.sum - other.sum,
            squares: self.squares - other.squares,
        }
    }
}

/// The moments of a node's samples in each bin of each feature.
pub(super) struct MomentHistogram {
    pub bins: Vec<Moments>,
    /// The moments of all the samples.
    pub total: Moments,
    /// What the targets are measured from.
    pub center: f64,
    /// The sum of squares before any subtraction. The rounding errors are in proportion to it.
    pub scale: f64,
}

impl MomentHistogram {
    /// Takes out the samples of `part`, which has the same centre.
    pub fn subtract(&mut self, part: &Self) {
        self.bins.iter_mut().zip(&part.bins).for_each(|(bin, &part)| *bin = *bin - part);
        self.total = self.total - part.total;
    }
}
