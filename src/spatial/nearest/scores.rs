//! The *scores* x·q - |x|²/2 of the [screen](super::screen), and the pairs that they let pass.
//!
//! A search that meets its rows in a random order accepts about k (1 + ln(n / k)) of them on the way
//! to the k nearest, and each costs an exact distance. So the scores of the first few thousand rows
//! are kept in a table. Those that score best for a query are its *seeds*, and are re-ranked first.
//! Its limit is then so near the last that few others pass. Seeds only change the order of the work,
//! so their choice needs no error bound.

use std::ops::Range;

use super::operand::Operand;
use super::rerank::Candidate;
use crate::data::RowSelection;
use crate::data::tile::Panels;
use crate::memory;
use crate::simd::{
    Aligned, Simd, SimdBase, SimdMask, Vector, for_each_bit, lanes, load, splat, store,
};

/// The rows that are screened between two updates of the thresholds.
pub(super) const BLOCK_HEIGHT: usize = 96;

/// The most scores in a table. It is a heuristic, which keeps a thread's table to 4 MiB.
const MAX_TABLE_SCORES: usize = 1 << 20;

/// A seed scores at least the k-th greatest of the maxima of this many groups of rows for each
/// neighbour. With 4, about 1.15 k rows in a random order do.
const GROUPS_PER_NEIGHBOR: usize = 4;

/// A search for more neighbours has no seeds. It is a heuristic: choosing them costs O(k²).
pub(super) const MAX_SEEDED_NEIGHBORS: usize = 256;

/// Most rows pass for no query, so the masks of this many are tested for that at once.
const MASKS_PER_TEST: usize = 8;

/// The scores of one row, or a bound on them, for each query of a panel.
type Scores<S> = [Vector<S, f32>; 2];

/// Both sides of the tiles, rescaled and perhaps sketched.
#[derive(Default)]
pub(super) struct Tiles {
    pub queries: Operand,
    pub packed_queries: Panels<f32>,
    /// A block of rows.
    pub rows: Operand,
}

impl Tiles {
    /// Calls `each` with the index and the scores of every row, for the queries of one `panel`.
    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        (index, panel): (usize, &[f32]),
        mut each: impl FnMut(usize, Scores<S>),
    ) {
        let squared_norms = self.rows.squared_norms();
        self.queries.sweep(
            simd,
            (index * panel_width::<S>(), panel),
            self.rows.values(),
            #[inline(always)]
            |i| self.rows.unit(i),
            #[inline(always)]
            |i, [low, high]| {
                let half_norm = splat(simd, 0.5 * squared_norms[i]);
                each(i, [low - half_norm, high - half_norm]);
            },
        );
    }

    /// Lists each pair whose score is not below the query's threshold. A NaN passes.
    #[inline(always)]
    pub fn list_candidates<S: Simd>(
        &self,
        simd: S,
        rows: &RowSelection,
        thresholds: &[f32],
        out: &mut Vec<Candidate>,
    ) {
        let mut masks = [0; BLOCK_HEIGHT];
        for (index, panel) in self.packed_queries.iter(simd).enumerate() {
            let first_query = index * panel_width::<S>();
            let thresholds = &thresholds[first_query..][..panel_width::<S>()];
            self.sweep(
                simd,
                (index, panel),
                #[inline(always)]
                |i, scores| masks[i] = mask_not_below::<S>(scores, load_scores(simd, thresholds)),
            );
            push_candidates(&masks[..rows.len()], rows, first_query, out);
        }
    }
}

/// The scores of some rows, for a batch of queries.
#[derive(Default)]
pub(super) struct ScoreTable {
    rows: Vec<u32>,
    /// The rows that there is room for.
    capacity: usize,
    /// Panel after panel of the queries, and in each, row after row.
    scores: Aligned<f32>,
    /// The least score of a seed of each query.
    seed_scores: Vec<f32>,
    maxima: Aligned<f32>,
}

impl ScoreTable {
    /// Empties the table, and makes room for the queries of `tiles` and at most `n_rows`.
    pub fn restart(&mut self, tiles: &Tiles, n_rows: usize) {
        let padded_len = tiles.packed_queries.padded_len();
        self.rows.clear();
        self.capacity = n_rows.next_multiple_of(BLOCK_HEIGHT).min(MAX_TABLE_SCORES / padded_len);
        self.scores.prefix_mut(self.capacity * padded_len);
        self.seed_scores.resize(padded_len, 0.0);
    }

    pub fn n_rows(&self) -> usize {
        self.rows.len()
    }

    pub fn has_room_for_block(&self) -> bool {
        self.rows.len() + BLOCK_HEIGHT <= self.capacity
    }

    /// Adds the scores of the block of `rows` that `tiles` holds.
    #[inline(always)]
    pub fn append<S: Simd>(&mut self, simd: S, tiles: &Tiles, rows: &RowSelection) {
        let width = panel_width::<S>();
        let table = self.scores.prefix_mut(self.capacity * self.seed_scores.len());
        let outputs = table.chunks_exact_mut(self.capacity * width);
        for (panel, out) in tiles.packed_queries.iter(simd).enumerate().zip(outputs) {
            let out = &mut out[self.rows.len() * width..];
            tiles.sweep(
                simd,
                panel,
                #[inline(always)]
                |i, scores| store_scores::<S>(scores, &mut out[i * width..]),
            );
        }
        memory::or_unwind(memory::extend(&mut self.rows, rows.iter().map(|row| row as u32)));
    }

    /// Chooses at least `k` seeds for each of `n_queries`, or all the rows if they are fewer.
    #[inline(always)]
    pub fn choose_seeds<S: Simd>(&mut self, simd: S, k: usize, n_queries: usize) {
        let width = panel_width::<S>();
        let n_groups = self.rows.len().clamp(k, GROUPS_PER_NEIGHBOR * k);
        let maxima = self.maxima.prefix_mut(n_groups * width);
        let panels = self.scores.values().chunks_exact(self.capacity * width);
        for (out, scores) in self.seed_scores.chunks_exact_mut(width).zip(panels) {
            maxima.fill(f32::NEG_INFINITY);
            for scores in scores[..self.rows.len() * width].chunks(maxima.len()) {
                for (max, &score) in maxima.iter_mut().zip(scores) {
                    *max = if score > *max { score } else { *max };
                }
            }
            store_scores::<S>(kth_greatest(simd, maxima, k), out);
        }
        // The lanes that only pad the last panel have no seeds.
        self.seed_scores[n_queries..].fill(f32::NAN);
    }

    /// Lists pairs among the rows at `positions` in the table. Without `thresholds`, they are the
    /// seeds. With them, they are the other pairs that [`Tiles::list_candidates`] would list.
    #[inline(always)]
    pub fn list_candidates<S: Simd>(
        &self,
        simd: S,
        positions: Range<usize>,
        thresholds: Option<&[f32]>,
        out: &mut Vec<Candidate>,
    ) {
        let width = panel_width::<S>();
        let rows = RowSelection::List(&self.rows[positions.clone()]);
        let masks = &mut [0; BLOCK_HEIGHT][..positions.len()];
        for first_query in (0..self.seed_scores.len()).step_by(width) {
            let seed_scores = load_scores(simd, &self.seed_scores[first_query..]);
            let panel = &self.scores.values()[first_query * self.capacity..];
            let block = panel[positions.start * width..].chunks_exact(width);
            for (mask, scores) in masks.iter_mut().zip(block) {
                let scores = load_scores(simd, scores);
                let seeds = mask_at_least::<S>(scores, seed_scores);
                *mask = match thresholds {
                    None => seeds,
                    Some(thresholds) => {
                        let thresholds = load_scores(simd, &thresholds[first_query..]);
                        mask_not_below::<S>(scores, thresholds) & !seeds
                    }
                };
            }
            push_candidates(masks, &rows, first_query, out);
        }
    }
}

/// The `k`-th greatest in each lane of some `rows` of scores, none of which is NaN. Each pass takes
/// the greatest out of the rows that are left, with no branch on the values.
#[inline(always)]
fn kth_greatest<S: Simd>(simd: S, rows: &mut [f32], k: usize) -> Scores<S> {
    let width = panel_width::<S>();
    let mut greatest = load_scores(simd, rows);
    for pass in 0..k {
        greatest = load_scores(simd, &rows[pass * width..]);
        for row in rows[(pass + 1) * width..].chunks_exact_mut(width) {
            let [low, high] = load_scores(simd, row);
            store_scores::<S>([low.min(greatest[0]), high.min(greatest[1])], row);
            greatest = [low.max(greatest[0]), high.max(greatest[1])];
        }
    }
    greatest
}

#[inline(always)]
fn panel_width<S: Simd>() -> usize {
    2 * lanes::<S, f32>()
}

#[inline(always)]
fn load_scores<S: Simd>(simd: S, values: &[f32]) -> Scores<S> {
    [load(simd, values), load(simd, &values[lanes::<S, f32>()..])]
}

#[inline(always)]
fn store_scores<S: Simd>([low, high]: Scores<S>, out: &mut [f32]) {
    store(low, out);
    store(high, &mut out[lanes::<S, f32>()..]);
}

/// A bit for each score that reaches its bound, which a NaN does not.
#[inline(always)]
fn mask_at_least<S: Simd>([low, high]: Scores<S>, bounds: Scores<S>) -> u64 {
    low.simd_ge(bounds[0]).to_bitmask() | high.simd_ge(bounds[1]).to_bitmask() << lanes::<S, f32>()
}

/// The same, with a bit for each NaN too.
#[inline(always)]
fn mask_not_below<S: Simd>([low, high]: Scores<S>, bounds: Scores<S>) -> u64 {
    let low = low.simd_lt(bounds[0]).to_bitmask();
    let high = high.simd_lt(bounds[1]).to_bitmask();
    (low | high << lanes::<S, f32>()) ^ ((1 << panel_width::<S>()) - 1)
}

/// Adds a candidate for each set bit of `masks`, which has a mask for each row.
#[inline(always)]
fn push_candidates(
    masks: &[u64],
    rows: &RowSelection,
    first_query: usize,
    out: &mut Vec<Candidate>,
) {
    for (group, masks) in masks.chunks(MASKS_PER_TEST).enumerate() {
        if masks.iter().fold(0, |any, mask| any | mask) == 0 {
            continue;
        }
        for (i, &mask) in masks.iter().enumerate() {
            let row = rows.get(MASKS_PER_TEST * group + i) as u32;
            for_each_bit(
                mask,
                #[inline(always)]
                |lane| out.push(Candidate { row, query: (first_query + lane) as u32 }),
            );
        }
    }
}
