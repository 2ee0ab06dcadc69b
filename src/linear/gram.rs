//! Σ f a aᵀ over weighted rows a of a [`Design`], in one pass and with no copy of it.
//!
//! Dense rows are shifted, weighted and packed a batch at a time, and only the tiles on or above the
//! diagonal are multiplied: n d² / 2 multiply-adds. Sums across batches are in `f64`.

use super::design::Design;
use crate::data::{Pick, Row, typed};
use crate::parallel::chunks;
use crate::simd::block::{Block, Reading};
use crate::simd::product::{Strided, padded, tile};
use crate::simd::{Aligned, Simd, SimdBase, lanes, prefetch_all, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// Below this share of nonzeros, the pairs of them one by one are quicker than tiles.
const SPARSE_BELOW: f64 = 0.15;

/// Rows in a batch: two panels of as many fill three quarters of a 32 KiB cache.
const BATCH: usize = 128;

/// A panel is this many vectors wide.
const VECTORS: usize = 3;

/// The rows of a tile, which has to divide the `span` of a panel.
const fn height(span: usize) -> usize {
    if span.is_multiple_of(4) { 4 } else { 3 }
}

/// Further columns, which go between those of X and the constant.
#[derive(Clone, Copy)]
pub(crate) struct Beside<'a> {
    pub values: MatrixView<'a, f64>,
    pub origin: &'a [f64],
}

/// The rows of a design, weighted, with any columns beside them.
struct Source<'a> {
    design: Design<'a>,
    beside: Option<Beside<'a>>,
    factor: &'a (dyn Fn(usize) -> f64 + Sync),
    width: usize,
}

impl Design<'_> {
    /// The upper triangle of Σ `factor(i)` a aᵀ over some `rows`. No factor is negative.
    pub fn gram(
        &self,
        rows: &Pick,
        beside: Option<Beside>,
        factor: &(dyn Fn(usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let width = self.width() + beside.map_or(0, |beside| beside.origin.len());
        let (what, advice) = ("The matrix of products of the features", "Use fewer features.");
        memory::ensure_room(
            8.0 * (2 + ctx.threads()) as f64 * (width as f64).powi(2),
            what,
            advice,
        )?;
        let source = Source { design: *self, beside, factor, width };
        match (self.x.is_sparse() || self.origin.is_none()).then(|| self.x.density()) {
            Some(density) if density < SPARSE_BELOW => source.by_pairs(rows, density, ctx),
            _ if self.single => source.by_tiles::<f32>(rows, ctx),
            _ => source.by_tiles::<f64>(rows, ctx),
        }
    }
}

impl Source<'_> {
    /// The values of row `i` that follow those of X.
    #[inline(always)]
    fn tail(&self, i: usize) -> impl Iterator<Item = f64> {
        let (values, origin) =
            self.beside.map_or((&[][..], &[][..]), |b| (b.values.row(i), b.origin));
        values
            .iter()
            .zip(origin)
            .map(|(value, origin)| value - origin)
            .chain([self.design.constant])
    }

    fn by_pairs(&self, rows: &Pick, density: f64, ctx: Context) -> Result<Matrix<f64>> {
        let (x, width) = (self.design.x, self.width);
        let work = BATCH * ((density * width as f64).powi(2) as usize + x.row_cost());
        let add = |(block, entries): &mut (Block<f64>, Vec<_>), batch, sums: &mut [f64]| {
            let batch = rows.slice(batch);
            block.load(x, &batch, Reading::Nonzeros { scale: 1.0 });
            for place in 0..batch.len() {
                entries.clear();
                self.design.for_each(block.row(place), |j, value| entries.push((j, value)));
                entries.extend((x.n_cols()..).zip(self.tail(batch.get(place))));
                let factor = (self.factor)(batch.get(place));
                for (first, &(j, value)) in entries.iter().enumerate() {
                    let (sums, scaled) = (&mut sums[j * width..][..width], factor * value);
                    entries[first..].iter().for_each(|&(l, other)| sums[l] += scaled * other);
                }
            }
            Ok(())
        };
        Matrix::new(ctx.sum(chunks(rows.len(), BATCH), work, width * width, add)?, width, width)
    }

    fn by_tiles<C: Float>(&self, rows: &Pick, ctx: Context) -> Result<Matrix<f64>> {
        let (width, span) = (self.width, VECTORS * padded::<C>(1));
        // Sums are kept tile after tile, in the order in which they are made.
        let tiles = move || {
            let starts = (0..width).step_by(span);
            starts.flat_map(move |j| {
                (0..width.min(j + span)).step_by(height(span)).map(move |i| (i, j))
            })
        };
        let len = tiles().count() * height(span) * span;
        let work = BATCH * (len * size_of::<C>() / 32 + width);
        let add = |(panels, row): &mut (Aligned<C>, Vec<C>),
                   batch: std::ops::Range<usize>,
                   sums: &mut [f64]| {
            row.resize(width.next_multiple_of(span), C::zero());
            let panels = panels.reserve(row.len() * batch.len());
            let next = rows.slice(batch.end..rows.len().min(batch.end + BATCH));
            typed!(self.design.x, x => vectorized!(simd => {
                self.pack(simd, x, &rows.slice(batch.clone()), row, panels);
            }));
            let ahead = |place: usize| {
                if place < next.len() {
                    typed!(self.design.x, x => prefetch_all(x.row(next.get(place)).values()));
                }
            };
            vectorized!(simd => match height(span) {
                4 => add_tiles::<_, C, 4>(simd, panels, batch.len(), width, sums, ahead),
                _ => add_tiles::<_, C, 3>(simd, panels, batch.len(), width, sums, ahead),
            });
            Ok(())
        };
        let sums = ctx.sum(chunks(rows.len(), BATCH), work, len, add)?;
        let mut upper = Matrix::zeros(width, width, "", "")?;
        for ((top, left), sums) in tiles().zip(sums.chunks_exact(height(span) * span)) {
            for (i, sums) in (top..width).zip(sums.chunks_exact(span)) {
                let columns = left.max(i)..width.min(left + span);
                let skipped = columns.start - left;
                upper.row_mut(i)[columns.clone()]
                    .copy_from_slice(&sums[skipped..][..columns.len()]);
            }
        }
        Ok(upper)
    }

    /// Writes each row times the root of its factor, as panels of a few columns each.
    #[inline(always)]
    fn pack<S: Simd, T: Float, C: Float>(
        &self,
        _: S,
        x: Rows<T>,
        batch: &Pick,
        row: &mut [C],
        panels: &mut [C],
    ) {
        let (d, span) = (self.design.x.n_cols(), VECTORS * lanes::<S, C>());
        for place in 0..batch.len() {
            let (i, root) = (batch.get(place), (self.factor)(batch.get(place)).sqrt());
            match (x.row(i), self.design.origin) {
                (Row::Dense(values), Some(origin)) => {
                    for ((out, value), origin) in row.iter_mut().zip(values).zip(origin) {
                        *out = C::of((value.f64() - origin) * root);
                    }
                }
                (Row::Dense(values), None) => {
                    row.iter_mut()
                        .zip(values)
                        .for_each(|(out, value)| *out = C::of(value.f64() * root));
                }
                (sparse, _) => {
                    row[..d].fill(C::zero());
                    self.design.for_each(sparse, |j, value| row[j] = C::of(value * root));
                }
            }
            row[d..]
                .iter_mut()
                .zip(self.tail(i))
                .for_each(|(out, value)| *out = C::of(value * root));
            for (panel, values) in row.chunks_exact(span).enumerate() {
                panels[(panel * batch.len() + place) * span..][..span].copy_from_slice(values);
            }
        }
    }
}

/// Adds the products of `panels` of `depth` rows. `ahead` asks for the next batch, a row to a tile.
#[inline(always)]
fn add_tiles<S: Simd, C: Float, const HEIGHT: usize>(
    simd: S,
    panels: &[C],
    depth: usize,
    width: usize,
    sums: &mut [f64],
    ahead: impl Fn(usize),
) {
    let (side, span) = (lanes::<S, C>(), VECTORS * lanes::<S, C>());
    let mut sums = sums.chunks_exact_mut(HEIGHT * span).enumerate();
    for (panel, right) in panels.chunks_exact(depth * span).enumerate() {
        for top in (0..width.min((panel + 1) * span)).step_by(HEIGHT) {
            let Some((count, sums)) = sums.next() else { return };
            ahead(count);
            prefetch_all(sums);
            let values = &panels[top / span * depth * span + top % span..];
            let left =
                Strided { values, n_rows: HEIGHT, n_cols: depth, row_step: 1, col_step: span };
            let products = tile::<S, C, HEIGHT, VECTORS>(simd, left, 0, right, span);
            for (products, sums) in products.as_flattened().iter().zip(sums.chunks_exact_mut(side))
            {
                sums.iter_mut()
                    .zip(products.as_slice())
                    .for_each(|(sum, value)| *sum += value.f64());
            }
        }
    }
}
