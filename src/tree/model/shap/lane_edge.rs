//! What one edge does to a vector of rows, in the path-dependent game of a tree that shares no row.
//!
//! The zero fraction is the same for all rows, and the one fraction is 1 while a row *follows* the
//! path's splits on the feature, and then 0. So an edge has only three cases, whose coefficients
//! are worked out once for a block, and a row needs no division and no branch.

use std::array::from_fn;

use bytemuck::Zeroable;
use fearless_simd::{f64x8, mask64x8};

use super::block::{LANES, Lanes};
use super::quadrature::{BATCH, Batch};
use super::walk::Edge;
use crate::simd::{Select, Simd, SimdBase};
use crate::tree::model::split::{Missing, Split};

/// A categorical split of up to this many categories is routed by comparing a vector with each. A
/// longer list is searched for each row. The value is a heuristic.
const MAX_COMPARED_CATEGORIES: usize = 64;

/// A vector of rows at each point of a batch.
pub type AtPoints = [Lanes; BATCH];

/// A batch of points, with `g` of a row that has left at each.
#[derive(Clone, Copy)]
pub struct Points {
    batch: Batch,
    derivative_if_left: [f64; BATCH],
}

impl Points {
    pub fn new(batch: Batch) -> Self {
        Self { batch, derivative_if_left: batch.complements.map(|complement| -1.0 / complement) }
    }
}

/// What an edge does to the factor of its feature, at each point of a batch.
///
/// A row either goes on following the feature's splits, or leaves them at this edge, or has left
/// them before. In the last case the factor is scaled by the cover fraction, and `g` is unchanged.
#[derive(Clone, Copy, Zeroable)]
pub struct Coefficients {
    zero_fraction: f64,
    cover_fraction: f64,
    /// One over the factor of a row that follows.
    inverse: [f64; BATCH],
    /// The ratio of the new factor to the old.
    ratio_if_following: [f64; BATCH],
    ratio_if_leaving: [f64; BATCH],
    /// The change in `g`, times the point's weight.
    credit_if_following: [f64; BATCH],
    credit_if_leaving: [f64; BATCH],
}

/// The state of a vector of rows at one node of the path.
#[derive(Clone, Copy, Zeroable)]
pub struct Cell {
    /// The one fraction of the feature of the edge above the node.
    pub one_fraction: Lanes,
    /// The position of the child that the node's split chooses.
    pub choice: Lanes,
    /// `P`, over the edges from the root to the node.
    pub product: AtPoints,
}

impl Coefficients {
    /// Those above the root, where every factor is 1.
    pub fn root() -> Self {
        Self { zero_fraction: 1.0, inverse: [1.0; BATCH], ..Zeroable::zeroed() }
    }

    /// The coefficients of `edge`, from those of the `previous` edge on its feature.
    #[inline(always)]
    pub fn new(edge: &Edge, previous: &Self, points: &Points) -> Self {
        let Points { batch: Batch { points, complements, weights }, derivative_if_left } = points;
        let cover_fraction = edge.cover_fraction;
        let zero_fraction = previous.zero_fraction * cover_fraction;
        let lost = previous.zero_fraction - zero_fraction;

        let mut new = Self { zero_fraction, cover_fraction, ..Zeroable::zeroed() };
        for q in 0..BATCH {
            let factor_if_leaving = zero_fraction * complements[q];
            let factor_if_following = factor_if_leaving + points[q];
            let weight = weights[q] * previous.inverse[q];
            new.inverse[q] = 1.0 / factor_if_following;
            new.ratio_if_following[q] = factor_if_following * previous.inverse[q];
            new.ratio_if_leaving[q] = factor_if_leaving * previous.inverse[q];
            // These are differences of `g`, put over a common denominator so that nothing cancels.
            new.credit_if_following[q] = weight * lost * new.inverse[q];
            new.credit_if_leaving[q] = weight * derivative_if_left[q];
        }
        new
    }

    /// `terms` times `g` of the feature whose last edge is this one, and leads to `cell`.
    #[inline(always)]
    pub fn times_derivative<S: Simd>(
        &self,
        simd: S,
        mut terms: [f64x8<S>; BATCH],
        cell: &Cell,
        points: &Points,
    ) -> [f64x8<S>; BATCH] {
        let follows = load(simd, &cell.one_fraction).simd_gt(splat(simd, 0.0));
        for (q, term) in terms.iter_mut().enumerate() {
            let if_following = (1.0 - self.zero_fraction) * self.inverse[q];
            let if_left = points.derivative_if_left[q];
            *term *= follows.select(splat(simd, if_following), splat(simd, if_left));
        }
        terms
    }

    /// These, with every ratio of factors multiplied by `scale`.
    #[inline(always)]
    pub fn scaled(self, scale: f64) -> Self {
        Self {
            cover_fraction: scale * self.cover_fraction,
            ratio_if_following: from_fn(|q| scale * self.ratio_if_following[q]),
            ratio_if_leaving: from_fn(|q| scale * self.ratio_if_leaving[q]),
            ..self
        }
    }
}

/// Which case of an edge each row of a vector is in.
#[derive(Clone, Copy)]
pub struct Cases<S: Simd> {
    /// Whether the row follows the splits on the feature that are above the edge.
    followed: mask64x8<S>,
    /// Whether it follows the edge as well.
    pub follows: mask64x8<S>,
}

impl<S: Simd> Cases<S> {
    #[inline(always)]
    pub fn new(simd: S, edge: &Edge, parent: &Cell, previous: &Cell) -> Self {
        let followed = load(simd, &previous.one_fraction).simd_gt(splat(simd, 0.0));
        let position = splat(simd, f64::from(edge.position as u32));
        Self { followed, follows: followed & load(simd, &parent.choice).simd_eq(position) }
    }

    #[inline(always)]
    pub fn ratio(self, simd: S, coefficients: &Coefficients, q: usize) -> f64x8<S> {
        let if_following = splat(simd, coefficients.ratio_if_following[q]);
        let if_leaving = splat(simd, coefficients.ratio_if_leaving[q]);
        let if_left = splat(simd, coefficients.cover_fraction);
        self.follows.select(if_following, self.followed.select(if_leaving, if_left))
    }

    /// The credit of a row that had not left before. [`Cases::add_integral`] drops the others.
    #[inline(always)]
    pub fn credit(self, simd: S, coefficients: &Coefficients, q: usize) -> f64x8<S> {
        let if_following = splat(simd, coefficients.credit_if_following[q]);
        self.follows.select(if_following, splat(simd, coefficients.credit_if_leaving[q]))
    }

    /// Adds the sum of `terms` to the front of `totals`, for the rows that had not left before.
    #[inline(always)]
    pub fn add_integral(self, simd: S, [a, b, c, d]: [f64x8<S>; BATCH], totals: &mut [f64]) {
        let totals = &mut totals[..LANES];
        let integral = self.followed.select((a + b) + (c + d), splat(simd, 0.0));
        (f64x8::from_slice(simd, totals) + integral).store_slice(totals);
    }
}

/// Sets the `choice` of each cell to what [`Split::route`] gives for the `values`.
#[inline(always)]
pub fn route<S: Simd>(simd: S, split: Split, values: &[Lanes], cells: &mut [Cell]) {
    let position_of = |value: f64| split.route(value).unwrap_or(0) as f64;
    let first = splat(simd, 0.0);
    let second = splat(simd, 1.0);
    for (values, cell) in values.iter().zip(cells) {
        let x = load(simd, values);
        let choice = match split {
            Split::Threshold { threshold, missing: Missing::First, .. } => {
                x.simd_gt(splat(simd, threshold)).select(second, first)
            }
            Split::Threshold { threshold, .. } => {
                x.simd_le(splat(simd, threshold)).select(first, second)
            }
            Split::Subset { categories, missing, .. }
                if categories.len() <= MAX_COMPARED_CATEGORIES =>
            {
                let mut is_listed = first;
                for &category in categories {
                    is_listed = x.simd_eq(splat(simd, category.into())).select(second, is_listed);
                }
                if missing == Missing::First { is_listed } else { second - is_listed }
            }
            _ => load(simd, &Lanes(values.0.map(position_of))),
        };
        store(choice, &mut cell.choice);
    }
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f64) -> f64x8<S> {
    f64x8::splat(simd, value)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, lanes: &Lanes) -> f64x8<S> {
    f64x8::from_slice(simd, &lanes.0)
}

#[inline(always)]
pub fn store<S: Simd>(vector: f64x8<S>, lanes: &mut Lanes) {
    vector.store_slice(&mut lanes.0);
}
