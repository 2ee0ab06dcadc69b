//! The centres in 16-bit integers, and the distances from quantised rows to some or all of them.
//!
//! Those are half as many bytes to fetch as in `f32`, and a vector multiplies twice as many.
//! Integers add exactly, so a *rough distance*, the root of |x|² + |c|² - 2 x·c rounded down, is
//! within a known number of units of the true one.

use std::sync::OnceLock;

use crate::cluster::kmeans::search::quantized::{Quantizer, is_in_range};
use crate::data::tile::{MAX_LANES, Panels, sweep_tiles};
use crate::parallel::chunks;
use crate::simd::{
    Aligned, Bytes, Simd, SimdBase, SimdFloat, SimdInt, SimdIntWiden, lanes, load, store,
    vectorized,
};
use crate::{Context, MatrixView, Result, memory};

/// The centres that one row is measured against at once, which share the loads of the row.
const BATCH_CENTERS: usize = 4;

/// The rows of a tile. With sixteen registers, a product of pairs leaves room for no more.
const TILE_ROWS: usize = 4;

/// The centres that one task quantises. It is a heuristic.
const TASK_CENTERS: usize = 16;

pub(super) struct QuantizedCenters {
    width: usize,
    pairs: Aligned<f32>,
    squared_norms: Vec<i32>,
    /// Whether each centre is out of range, and so stands here nearer to the rows than it is.
    is_clamped: Vec<bool>,
    /// How far a true distance can be from a rough one.
    error: i32,
    /// Packed when some rows are first measured against all the centres.
    panels: OnceLock<Panels<f32>>,
}

impl QuantizedCenters {
    pub fn new(quantizer: &Quantizer, centers: MatrixView<f64>, ctx: Context) -> Result<Self> {
        let k = centers.n_rows();
        let width = quantizer.width();
        let mut pairs = Aligned::default();
        let mut squared_norms = memory::zeros(k)?;
        let mut is_clamped = memory::filled(false, k)?;

        let tasks = chunks(k, TASK_CENTERS)
            .zip(pairs.prefix_mut(k * width).chunks_mut(TASK_CENTERS * width))
            .zip(squared_norms.chunks_mut(TASK_CENTERS).zip(is_clamped.chunks_mut(TASK_CENTERS)));
        ctx.for_work(centers.values().len()).for_each(
            tasks,
            |((range, pairs), (norms, flags))| {
                for (i, (j, pairs)) in range.zip(pairs.chunks_exact_mut(width)).enumerate() {
                    vectorized!(simd => quantizer.quantize(simd, centers.row(j), pairs));
                    flags[i] = !is_in_range(pairs);
                    if flags[i] {
                        quantizer.quantize_clamped(centers.row(j), pairs)?;
                    }
                    norms[i] = vectorized!(simd => squared_norm(simd, pairs));
                }
                Ok(())
            },
        )?;

        let error = quantizer.distance_error().ceil() as i32;
        Ok(Self { width, pairs, squared_norms, is_clamped, error, panels: OnceLock::new() })
    }

    /// A lower bound on a distance, from the `rough` one.
    #[inline(always)]
    pub fn lower_bound(&self, rough: i32) -> u16 {
        (rough - self.error).max(0) as u16
    }

    /// An upper bound on the distance to a `center`, from the `rough` one.
    #[inline(always)]
    pub fn upper_bound(&self, center: u32, rough: i32) -> u16 {
        if self.is_clamped[center as usize] { u16::MAX } else { (rough + 1 + self.error) as u16 }
    }

    #[inline(always)]
    fn center(&self, center: u32) -> &[f32] {
        &self.pairs.values()[center as usize * self.width..][..self.width]
    }

    /// The rough distance from a `row` to one `center`, and the row's squared norm.
    #[inline(always)]
    pub fn measure_one<S: Simd>(&self, simd: S, row: &[f32], center: u32) -> (i32, i32) {
        let [product, row_norm] = dot_products(simd, row, [self.center(center), row]);
        let squared = squared_distance(row_norm, self.squared_norms[center as usize], product);
        ((squared as u32 as f32).sqrt() as i32, row_norm)
    }

    /// Replaces `out` with the rough distances to some `centers` from a `row` of this squared norm.
    #[inline(always)]
    pub fn measure_some<S: Simd>(
        &self,
        simd: S,
        (row, row_norm): (&[f32], i32),
        centers: &[u32],
        out: &mut Vec<i32>,
    ) {
        out.clear();
        out.resize(centers.len().next_multiple_of(MAX_LANES), 0);
        for (batch, out) in centers.chunks(BATCH_CENTERS).zip(out.chunks_mut(BATCH_CENTERS)) {
            // A short last batch repeats its last centre.
            let mut operands = [row; BATCH_CENTERS];
            for (i, operand) in operands.iter_mut().enumerate() {
                *operand = self.center(batch[i.min(batch.len() - 1)]);
            }
            let products = dot_products(simd, row, operands);
            for ((out, &center), product) in out.iter_mut().zip(batch).zip(products) {
                *out = squared_distance(row_norm, self.squared_norms[center as usize], product);
            }
        }
        take_roots(simd, out);
        out.truncate(centers.len());
    }

    /// Calls `each` with the index of each of the `rows`, and its rough distances to all centres.
    pub fn measure_all(
        &self,
        rows: MatrixView<f32>,
        table: &mut Aligned<f32>,
        mut each: impl FnMut(usize, &mut [i32]),
    ) {
        let k = self.squared_norms.len();
        let panels = self.panels.get_or_init(|| {
            let mut panels = Panels::default();
            panels.pack(MatrixView::from_prefix(self.pairs.values(), k, self.width));
            panels
        });
        let stride = panels.padded_len();
        let table = table.prefix_mut(rows.n_rows() * stride);
        vectorized!(simd => fill_products(simd, rows, panels, table));

        let table = bytemuck::cast_slice_mut(table);
        for (i, values) in table.chunks_exact_mut(stride).enumerate() {
            vectorized!(simd => self.products_to_distances(simd, rows.row(i), values));
            each(i, &mut values[..k]);
        }
    }

    #[inline(always)]
    fn products_to_distances<S: Simd>(&self, simd: S, row: &[f32], values: &mut [i32]) {
        let row_norm = squared_norm(simd, row);
        for (value, &center_norm) in values.iter_mut().zip(&self.squared_norms) {
            *value = squared_distance(row_norm, center_norm, *value);
        }
        take_roots(simd, values);
    }
}

/// |x|² + |c|² - 2 x·c, as the bits of a `u32`.
#[inline(always)]
fn squared_distance(row_norm: i32, center_norm: i32, product: i32) -> i32 {
    (row_norm - product).wrapping_add(center_norm - product)
}

/// Replaces whole vectors of squared distances by their roots, rounded down.
#[inline(always)]
fn take_roots<S: Simd>(simd: S, values: &mut [i32]) {
    for values in values.chunks_exact_mut(lanes::<S, f32>()) {
        let squared: S::u32s = S::i32s::from_slice(simd, values).bitcast();
        squared.to_float::<S::f32s>().sqrt().to_int::<S::i32s>().store_slice(values);
    }
}

#[inline(always)]
fn squared_norm<S: Simd>(simd: S, pairs: &[f32]) -> i32 {
    dot_products(simd, pairs, [pairs])[0]
}

/// The dot product of a `row` with each of some `others`.
#[inline(always)]
fn dot_products<S: Simd, const N: usize>(
    simd: S,
    row: &[f32],
    mut others: [&[f32]; N],
) -> [i32; N] {
    let n_lanes = lanes::<S, f32>();
    for other in &mut others {
        *other = &other[..row.len()];
    }
    let mut sums = [S::i32s::splat(simd, 0); N];
    let mut first = 0;
    while first + n_lanes <= row.len() {
        let values: S::i16s = load(simd, &row[first..first + n_lanes]).bitcast();
        for (sum, other) in sums.iter_mut().zip(others) {
            let other: S::i16s = load(simd, &other[first..first + n_lanes]).bitcast();
            *sum += values.pairwise_dot_product(other);
        }
        first += n_lanes;
    }

    let mut products = [0; N];
    for (product, sum) in products.iter_mut().zip(sums) {
        *product = sum.reduce_sum();
    }
    products
}

/// Writes the bits of the dot product of each of the `rows` with each row of the `panels`.
#[inline(always)]
fn fill_products<S: Simd>(simd: S, rows: MatrixView<f32>, panels: &Panels<f32>, out: &mut [f32]) {
    let n_lanes = lanes::<S, f32>();
    let stride = panels.padded_len();
    for (p, panel) in panels.iter(simd).enumerate() {
        sweep_tiles::<S, f32, TILE_ROWS>(
            simd,
            rows,
            panel,
            #[inline(always)]
            |sum, a, b| {
                let product = a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>());
                (sum.bitcast::<S::i32s>() + product).bitcast()
            },
            #[inline(always)]
            |i, sums| {
                let out = &mut out[i * stride + 2 * n_lanes * p..];
                store(sums[0], out);
                store(sums[1], &mut out[n_lanes..]);
            },
        );
    }
}
