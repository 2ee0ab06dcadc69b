//! Σ f a aᵀ over weighted rows a of a [`Design`], in one pass and with no copy of it.
//!
//! Dense rows are shifted, weighted and packed a batch at a time, and only the tiles on or above the
//! diagonal are multiplied: n d² / 2 multiply-adds. Sums across batches are in `f64`. Where zeros are
//! common, as in images and one-hot columns, a tile skips the rows in which its own columns are zero.

use super::design::Design;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::product::{Strided, padded, tile};
use crate::simd::{Aligned, Simd, for_each_where, lanes, prefetch_all, splat, store, vectorized};
use crate::{Context, Float, Matrix, MatrixView, Result, Rows, memory};

/// Below this share of nonzeros, the pairs of them one by one are quicker than tiles.
const SPARSE_BELOW: f64 = 0.15;

/// Below this share, looking for rows that a tile can skip pays.
const SKIP_BELOW: f64 = 0.7;

/// Rows in a batch: as many lines of a tile's two operands fit in a 32 KiB cache.
const BATCH: usize = 128;

/// A tile is this many values high and two vectors wide. A panel is this many vectors wide, so that
/// neither side of a tile straddles two.
const HEIGHT: usize = 6;

/// The panels that the tiles go down before they move right. They then stay in the second-level cache.
const PANELS_IN_CACHE: usize = 6;

/// The top row and left column of each tile that has a part on or above the diagonal.
fn tiles(
    [height, width]: [usize; 2],
    span: usize,
    breadth: usize,
) -> impl Iterator<Item = (usize, usize)> {
    chunks(height, PANELS_IN_CACHE * span).flat_map(move |band| {
        (band.start..width).step_by(breadth).flat_map(move |j| {
            (band.start..band.end.min(j + breadth)).step_by(HEIGHT).map(move |i| (i, j))
        })
    })
}

/// Further columns, which follow the constant. Their products with each other are not formed.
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
    /// The upper triangle of Σ `factor(i)` a aᵀ over some `rows`, and to its right the products with
    /// any columns `beside`. No factor is negative.
    pub fn gram(
        &self,
        rows: &RowSelection,
        beside: Option<Beside>,
        factor: &(dyn Fn(usize) -> f64 + Sync),
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let width = self.width() + beside.map_or(0, |beside| beside.origin.len());
        let what = "The Gram matrix";
        let advice = "Use fewer features.";
        memory::ensure_room(
            8.0 * (2 + ctx.threads()) as f64 * self.width() as f64 * width as f64,
            what,
            advice,
        )?;
        let source = Source { design: *self, beside, factor, width };
        match self.x.density() {
            density if density < SPARSE_BELOW && self.x.is_sparse() => {
                source.by_pairs(rows, density, ctx)
            }
            density if self.single => source.by_tiles::<f32>(rows, density < SKIP_BELOW, ctx),
            density => source.by_tiles::<f64>(rows, density < SKIP_BELOW, ctx),
        }
    }
}

impl Source<'_> {
    /// The values of row `i` that follow those of X.
    #[inline(always)]
    fn tail(&self, i: usize) -> impl Iterator<Item = f64> {
        let (values, origin) =
            self.beside.map_or((&[][..], &[][..]), |b| (b.values.row(i), b.origin));
        let beside = values.iter().zip(origin).map(|(value, origin)| value - origin);
        [self.design.constant].into_iter().chain(beside)
    }

    fn by_pairs(&self, rows: &RowSelection, density: f64, ctx: Context) -> Result<Matrix<f64>> {
        let x = self.design.x;
        let height = self.design.width();
        let width = self.width;
        let work = BATCH * ((density * width as f64).powi(2) as usize + x.row_cost());
        let add = |entries: &mut Vec<_>, batch, sums: &mut [f64]| {
            for i in rows.slice(batch).iter() {
                entries.clear();
                typed!(x, x => self.design.for_each(x.row(i), |j, value| entries.push((j, value))));
                entries.extend((x.n_cols()..).zip(self.tail(i)));
                let factor = (self.factor)(i);
                let n_in_design = entries.len() - (width - height);
                for (first, &(j, value)) in entries[..n_in_design].iter().enumerate() {
                    let sums = &mut sums[j * width..][..width];
                    let scaled = factor * value;
                    entries[first..].iter().for_each(|&(l, other)| sums[l] += scaled * other);
                }
            }
            Ok(())
        };
        Matrix::new(ctx.sum(chunks(rows.len(), BATCH), work, height * width, add)?, height, width)
    }

    fn by_tiles<C: Float>(
        &self,
        rows: &RowSelection,
        skips: bool,
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let width = self.width;
        let span = HEIGHT * padded::<C>(1);
        let breadth = 2 * padded::<C>(1);
        // Sums are kept tile after tile, in the order in which they are made.
        let height = self.design.width();
        let tiles = memory::collect(tiles([height, width], span, breadth))?;
        let len = tiles.len() * HEIGHT * breadth;
        let work = BATCH * (len * size_of::<C>() / 32 + width);
        let add = |(panels, row): &mut (Aligned<C>, Vec<C>),
                   batch: std::ops::Range<usize>,
                   sums: &mut [f64]| {
            memory::resize(row, width.next_multiple_of(span), C::zero())?;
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
            let used =
                if skips { used_rows(panels, batch.len(), span, height) } else { Vec::new() };
            vectorized!(simd => add_tiles(simd, panels, batch.len(), &tiles, &used, sums, ahead));
            Ok(())
        };
        let sums = ctx.sum(chunks(rows.len(), BATCH), work, len, add)?;
        let mut upper = Matrix::zeros(height, width, "The Gram matrix", "Use fewer features.")?;
        for (&(top, left), sums) in tiles.iter().zip(sums.chunks_exact(HEIGHT * breadth)) {
            let end = width.min(left + breadth);
            for (i, sums) in (top..end.min(height)).zip(sums.chunks_exact(breadth)) {
                upper.row_mut(i)[left.max(i)..end]
                    .copy_from_slice(&sums[left.max(i) - left..end - left]);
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
        batch: &RowSelection,
        staged: &mut [C],
        panels: &mut [C],
    ) {
        let d = self.design.x.n_cols();
        let span = HEIGHT * lanes::<S, C>();
        for place in 0..batch.len() {
            let i = batch.get(place);
            let root = (self.factor)(batch.get(place)).sqrt();
            // A row of one panel is written where it belongs.
            let is_direct = staged.len() == span;
            let row = if is_direct { &mut panels[place * span..][..span] } else { &mut *staged };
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
            for (panel, values) in staged.chunks_exact(span).enumerate().filter(|_| !is_direct) {
                panels[(panel * batch.len() + place) * span..][..span].copy_from_slice(values);
            }
        }
    }
}

/// `panels` of `depth` rows of `span` values, from a column on.
#[inline(always)]
fn from_column<C>(panels: &[C], depth: usize, span: usize, column: usize) -> &[C] {
    &panels[column / span * depth * span + column % span..]
}

/// Some rows of a batch, and their number.
type RowList = ([u8; BATCH], usize);

/// For each [`HEIGHT`] columns, the rows in which any is not zero.
fn used_rows<C: Float>(panels: &[C], depth: usize, span: usize, width: usize) -> Vec<RowList> {
    let mut lists = vec![([0; BATCH], 0); width.div_ceil(HEIGHT)];
    vectorized!(_simd => for (group, (list, len)) in lists.iter_mut().enumerate() {
        let values = from_column(panels, depth, span, group * HEIGHT);
        let is_used = |row: usize| values[row * span..][..HEIGHT].iter().fold(false, |any, v| any | !v.is_zero());
        for_each_where(depth, is_used, |row| (list[*len], *len) = (row as u8, *len + 1));
    });
    lists
}

/// Adds the products of `panels` of `depth` rows. `ahead` asks for the next batch, a row to a tile.
#[inline(always)]
fn add_tiles<S: Simd, C: Float>(
    simd: S,
    panels: &[C],
    depth: usize,
    tiles: &[(usize, usize)],
    used: &[RowList],
    sums: &mut [f64],
    ahead: impl Fn(usize),
) {
    let side = lanes::<S, C>();
    let span = HEIGHT * lanes::<S, C>();
    let zeros = [[splat(simd, C::zero()); 2]; HEIGHT];
    let mut staged = vec![C::zero(); HEIGHT * 2 * side];
    for (count, (&(top, left), sums)) in
        tiles.iter().zip(sums.chunks_exact_mut(HEIGHT * 2 * side)).enumerate()
    {
        ahead(count);
        prefetch_all(sums);
        let values = from_column(panels, depth, span, top);
        let right = from_column(panels, depth, span, left);
        let left = Strided { values, n_rows: HEIGHT, n_cols: depth, row_step: 1, col_step: span };
        let products = match used.get(top / HEIGHT) {
            Some((list, len)) => {
                tile(simd, zeros, left, 0, right, span, list[..*len].iter().map(|&row| row.into()))
            }
            None => tile(simd, zeros, left, 0, right, span, 0..depth),
        };
        for (vector, out) in products.as_flattened().iter().zip(staged.chunks_exact_mut(side)) {
            store(*vector, out);
        }
        sums.iter_mut().zip(&staged).for_each(|(sum, value)| *sum += value.f64());
    }
}
