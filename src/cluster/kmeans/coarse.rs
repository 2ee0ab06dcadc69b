//! Bounds on Euclidean distances to the centres, from a copy of the rows in 16-bit whole numbers.
//!
//! A vector multiplies twice as many of those as of `f32`, and there are fewer bytes to fetch. Whole
//! numbers add exactly, so the only error is that of rounding a row and a centre to the grid: at most
//! √d of its units. As with the [`Filter`](super::filter::Filter), the caller looks again at each row
//! whose nearest centre the bounds leave in doubt.

use super::nearest::Nearest;
use crate::data::tile::Panels;
use crate::data::{RowSelection, typed};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::padded;
use crate::simd::{
    Bytes, Simd, SimdBase, SimdFloat, SimdInt, SimdIntWiden, SimdMask, for_each_bit, lanes, load,
    prefetch_line, vector, vectorized,
};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, memory};

/// Points are no longer than this on the grid, so that a score fits in an `i32`.
const RADIUS: f64 = 32_000.0;

/// The first value of a row that is longer. Its others are zeros.
const OUTSIDE: i16 = i16::MAX;

/// The centres in a tile, and in all. A score holds its centre's number in its last bits.
const HEIGHT: usize = 4;
const MOST_CENTRES: usize = 1024;

/// The rows that are packed at once.
const BLOCK_BYTES: usize = 8 << 10;

/// The rows on the grid.
pub(super) struct Grid {
    origin: Vec<f64>,
    scale: f64,
    /// Each value holds the bits of two features. As `f32`, they can be packed like any tile's operand.
    pairs: Matrix<f32>,
}

/// Centres on the grid of some rows.
pub(super) struct Coarse<'a> {
    grid: &'a Grid,
    /// For each tile of centres and each pair of features, the negated pairs.
    pairs: Vec<[i32; HEIGHT]>,
    half_norms: Vec<[i32; HEIGHT]>,
}

#[derive(Default)]
pub(super) struct Scratch {
    rows: Vec<f32>,
    panels: Panels<f32>,
    found: Vec<Nearest>,
}

impl Grid {
    /// The size of the copy of `x`.
    pub fn bytes(x: Data) -> usize {
        4 * x.n_rows() * padded::<f32>(x.n_cols().div_ceil(2))
    }

    /// About the mean of the dense rows `x`, and wide enough for nearly all.
    pub fn new(x: Data, origin: Vec<f64>, ctx: Context) -> Result<Self> {
        let n = x.n_rows();
        let d = x.n_cols();
        let mut row = memory::zeros(d)?;
        let mut reach = 0f64;
        for i in x.sample() {
            x.read_row(i as usize, &mut row);
            reach = reach
                .max(vectorized!(simd => vector::squared_distance(simd, &row, &origin)).sqrt());
        }
        let scale = Some(RADIUS / (2.0 * reach)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
        let width = padded::<f32>(d.div_ceil(2));
        let mut pairs = Matrix::zeros(n, width, "A coarse copy of X", "Use fewer rows.")?;
        let size = rows_per_task(4 * d);
        ctx.for_work(2 * n * d).for_each(chunks(n, size).zip(pairs.chunks_mut(size)), |(rows, out)| {
            typed!(x, x => vectorized!(simd => for (i, out) in rows.zip(out.chunks_exact_mut(width)) {
                round(simd, x.row(i).values(), &origin, scale, &mut bytemuck::cast_slice_mut(out)[..d]);
            }));
            Ok(())
        })?;
        Ok(Self { origin, scale, pairs })
    }
}

/// Writes the nearest point of the grid, and returns its squared length; or if that is [`OUTSIDE`], `None`.
#[inline(always)]
fn round<S: Simd, T: Float>(
    _: S,
    values: &[T],
    origin: &[f64],
    scale: f64,
    out: &mut [i16],
) -> Option<i64> {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    let mut is_near = true;
    for ((out, value), origin) in out.iter_mut().zip(values).zip(origin) {
        let scaled = (value.f64() - origin) * scale;
        is_near &= scaled.abs() <= RADIUS;
        *out = (scaled + ROUNDER).to_bits() as i16;
    }
    let norm: i64 = out.iter().map(|&value| i64::from(i32::from(value).pow(2))).sum();
    if is_near && norm as f64 <= RADIUS * RADIUS {
        return Some(norm);
    }
    out.fill(0);
    out[0] = OUTSIDE;
    None
}

impl<'a> Coarse<'a> {
    /// `None` if the centres are too many, or one is outside the grid.
    pub fn new(grid: &'a Grid, centres: MatrixView<f64>) -> Option<Self> {
        (centres.n_rows() <= MOST_CENTRES).then_some(())?;
        let n_tiles = centres.n_rows().div_ceil(HEIGHT);
        let d = centres.n_cols();
        let n_pairs = d.div_ceil(2);
        let mut point = memory::or_unwind(memory::zeros::<i16>(2 * n_pairs));
        let mut pairs = memory::or_unwind(memory::filled([0; HEIGHT], n_tiles * n_pairs));
        // The centres that fill up the last tile are as far as can be.
        let mut half_norms = vec![[i32::MAX; HEIGHT]; n_tiles];
        for (j, centre) in centres.rows().enumerate() {
            let norm = vectorized!(simd => round(simd, centre, &grid.origin, grid.scale, &mut point[..d]))?;
            half_norms[j / HEIGHT][j % HEIGHT] = (norm / 2) as i32;
            for (out, pair) in
                pairs[j / HEIGHT * n_pairs..].iter_mut().zip(point.as_chunks::<2>().0)
            {
                out[j % HEIGHT] = bytemuck::cast([-pair[0], -pair[1]]);
            }
        }
        Some(Self { grid, pairs, half_norms })
    }

    /// Fills `out` with the seemingly nearest centre of each row, and lists the places
    /// where that is in doubt.
    pub fn nearest(
        &self,
        selection: &RowSelection,
        scratch: &mut Scratch,
        out: &mut [Nearest],
    ) -> Vec<usize> {
        let mut doubtful = Vec::new();
        let all = self.grid.pairs.view();
        let width = self.grid.pairs.n_cols();
        let height = (BLOCK_BYTES / (4 * width)).max(1).next_multiple_of(32);
        for (part, out) in chunks(selection.len(), height).zip(out.chunks_mut(height)) {
            scratch.rows.resize(part.len() * width, 0.0);
            vectorized!(simd => for (place, out) in part.clone().zip(scratch.rows.chunks_exact_mut(width)) {
                if place + 16 < selection.len() {
                    prefetch_line(&all.row(selection.get(place + 16))[0]);
                }
                let side = lanes_of(simd);
                for (out, values) in out.chunks_exact_mut(side).zip(all.row(selection.get(place)).chunks_exact(side)) {
                    out.copy_from_slice(values);
                }
            });
            scratch.panels.pack(MatrixView::leading(&scratch.rows, part.len(), width));
            vectorized!(simd => for (p, (panel, out)) in scratch.panels.iter(simd).zip(out.chunks_mut(2 * lanes_of(simd))).enumerate() {
                let doubts = self.nearest_in_panel(simd, panel, out) & ((1 << out.len()) - 1);
                for_each_bit(doubts, #[inline(always)] |lane| doubtful.push(part.start + 2 * lanes_of(simd) * p + lane));
            });
        }
        doubtful
    }

    /// Drops from `rows` those whose squared distance to every centre is surely above their `limit`.
    pub fn keep_within(
        &self,
        rows: &mut Vec<u32>,
        limit: impl Fn(u32) -> f64,
        scratch: &mut Scratch,
    ) {
        let mut found = std::mem::take(&mut scratch.found);
        found.resize(rows.len(), Nearest::default());
        for place in self.nearest(&RowSelection::List(rows), scratch, &mut found) {
            found[place].upper = 0.0;
        }
        // How far an upper bound can be above the truth.
        let (slack, error) = self.errors();
        let excess = f64::from(2.0 * error + (2.0 * slack).sqrt()) / self.grid.scale;
        let mut floors = found.iter().map(|nearest| (nearest.upper - excess).max(0.0));
        rows.retain(|&row| floors.next().is_none_or(|floor| floor * floor <= limit(row)));
        scratch.found = found;
    }

    /// The bits of a score that hold its centre's number.
    fn number_bits(&self) -> i32 {
        (HEIGHT * self.half_norms.len()).next_power_of_two() as i32 - 1
    }

    /// What the number, the halving and `f32` can change of a square; and the grid, of a length.
    fn errors(&self) -> (f32, f32) {
        let n_features = self.grid.origin.len() as f32;
        (2.0 * self.number_bits() as f32 + 1024.0, 1.001 * n_features.sqrt() + 0.1)
    }

    /// Returns a bit for each row that is in doubt. A score is |c|² / 2 - x·c.
    #[inline(always)]
    fn nearest_in_panel<S: Simd>(&self, simd: S, panel: &[f32], out: &mut [Nearest]) -> u64 {
        let side = lanes_of(simd);
        let n_pairs = self.pairs.len() / self.half_norms.len();
        let panel = &panel[..2 * side * n_pairs];
        let whole = |value: i32| S::i32s::splat(simd, value);
        let number_bits = self.number_bits();
        let (slack, error) = self.errors();
        let mut best = [whole(i32::MAX); 2];
        let mut second = [whole(i32::MAX); 2];
        let mut number = whole(0);
        for (half_norms, pairs) in self.half_norms.iter().zip(self.pairs.chunks_exact(n_pairs)) {
            let mut scores = [[whole(0); 2]; HEIGHT];
            for (scores, &half_norm) in scores.iter_mut().zip(half_norms) {
                *scores = [whole(half_norm); 2];
            }
            for (rows, pairs) in panel.chunks_exact(2 * side).zip(pairs) {
                let rows: [S::i16s; 2] =
                    [load(simd, rows).bitcast(), load(simd, &rows[side..]).bitcast()];
                for (scores, &pair) in scores.iter_mut().zip(pairs) {
                    scores[0] += rows[0].pairwise_dot_product(whole(pair).bitcast::<S::i16s>());
                    scores[1] += rows[1].pairwise_dot_product(whole(pair).bitcast::<S::i16s>());
                }
            }
            for scores in &scores {
                for v in 0..2 {
                    let score = scores[v] & !number_bits | number;
                    second[v] = second[v].min(score.max(best[v]));
                    best[v] = best[v].min(score);
                }
                number += 1;
            }
        }
        let mut doubts = 0;
        let unit = self.grid.scale.recip();
        for (v, out) in out.chunks_mut(side).enumerate() {
            let mut norms = whole(0);
            for rows in panel.chunks_exact(2 * side) {
                let rows: S::i16s = load(simd, &rows[v * side..]).bitcast();
                norms += rows.pairwise_dot_product(rows);
            }
            let norms: S::f32s = norms.to_float();
            let most = best[v].to_float::<S::f32s>().mul_add(2.0, norms) + slack;
            let least = second[v].to_float::<S::f32s>().mul_add(2.0, norms) - slack;
            let upper = most.sqrt() + error;
            let lower = least.max(0.0).sqrt() - error;
            let is_inside = norms.simd_lt(f32::from(OUTSIDE - 1).powi(2));
            doubts |= (!(upper.simd_lt(lower) & is_inside)).to_bitmask() << (v * side);
            let labels = best[v] & number_bits;
            for (lane, out) in out.iter_mut().enumerate() {
                let upper = f64::from(upper[lane]) * unit;
                let lower = f64::from(lower[lane]) * unit;
                *out = Nearest { label: labels[lane] as u32, upper, lower };
            }
        }
        doubts
    }
}

#[inline(always)]
fn lanes_of<S: Simd>(_: S) -> usize {
    lanes::<S, f32>()
}
