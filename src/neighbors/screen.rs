//! Euclidean and cosine neighbours among dense rows, by brute force behind a filter.
//!
//! Every pair gets a lower bound from a tile of `f32` dot products, less its worst rounding error.
//! Only a pair whose bound is within the query's limit is measured, from differences in `f64`.
//! Where a [`Sketch`] pays, the tile runs on that and not on the whole rows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::TREE_DIMS;
use super::collector::Collector;
use super::sketch::Sketch;
use crate::data::block::{Block, Reading};
use crate::data::tile::{Panels, sweep};
use crate::data::{RowSelection, Weights, median, origin, typed};
use crate::float::unit_scale;
use crate::parallel::chunks;
use crate::simd::term::{Product, SquaredDifference, Term};
use crate::simd::{
    Simd, SimdBase, SimdMask, for_each_bit, lanes, load, load_f64, prefetch, splat, vector,
    vectorized,
};
use crate::spatial::pairwise::{cosine, read};
use crate::{Context, Data, Float, Metric, Result, Rows, memory};

/// The queries that have to come, in all, before a sketch is made; it costs about as much as they do.
const SKETCH_AFTER: usize = 400;

/// Rows screened between updates of the limits.
const HEIGHT: usize = 96;

/// How rows are brought into the range of `f32`: unit length for the cosine, then about an origin
/// inside the data, at a power-of-two scale.
pub(super) struct Frame {
    pub metric: Metric,
    origin: Vec<f64>,
    scale: f64,
    /// For the cosine, one over the length of each training row.
    factors: Option<Vec<f64>>,
}

impl Frame {
    fn new(x: Data, metric: Metric) -> Result<Self> {
        let inverse_length = |i| typed!(x, rows => vector::inverse_length(rows.row(i).values()));
        let factors = (metric == Metric::Cosine)
            .then(|| memory::collect((0..x.n_rows()).map(inverse_length)))
            .transpose()?;
        let mut sample = Block::default();
        read(&mut sample, x, &RowSelection::List(&x.sample()), metric, false);
        let origin = origin::of(sample.dense().into(), Weights::UNIT);
        let rows = sample.dense().rows();
        let reach =
            |row: &[f64]| row.iter().zip(&origin).fold(0.0, |most, (a, b)| (a - b).abs().max(most));
        Ok(Self { metric, scale: unit_scale(median(rows.map(reach).collect())), origin, factors })
    }

    /// Reads training rows.
    pub fn read<C: Float>(&self, x: Data, selection: &RowSelection, block: &mut Block<C>) {
        let origin = &self.origin[..];
        let scale = self.scale;
        block.load(
            x,
            selection,
            match &self.factors {
                Some(factors) => Reading::Weighted { factors, origin, scale },
                None => Reading::Dense { origin: Some(origin), scale },
            },
        );
        block.measure();
    }

    /// Reads queries, which come already as the metric compares them.
    pub fn read_queries<C: Float>(&self, queries: &Block<f64>, block: &mut Block<C>) {
        let reading = Reading::Dense { origin: Some(&self.origin), scale: self.scale };
        block.load(queries.dense().into(), &RowSelection::Range(0..queries.n_rows()), reading);
        block.measure();
    }
}

pub(super) struct Screen {
    frame: Frame,
    n_queries: AtomicUsize,
    sketch: OnceLock<Option<Sketch>>,
}

#[derive(Default)]
pub(super) struct Scratch {
    queries: Block<f64>,
    single_queries: Block<f32>,
    coarse_queries: Block<f32>,
    panels: Panels<f32>,
    rows: Block<f32>,
}

impl Screen {
    pub fn new(x: Data, metric: Metric) -> Result<Self> {
        Ok(Self {
            frame: Frame::new(x, metric)?,
            n_queries: AtomicUsize::new(0),
            sketch: OnceLock::new(),
        })
    }

    /// Takes note that `n_queries` are coming.
    pub fn prepare(&self, x: Data, n_queries: usize, ctx: Context) -> Result<()> {
        if self.n_queries.fetch_add(n_queries, Ordering::Relaxed) + n_queries >= SKETCH_AFTER
            && self.sketch.get().is_none()
        {
            // Another thread may get there first, with the same sketch.
            let _ = self.sketch.set(Sketch::new(x, &self.frame, ctx)?);
        }
        Ok(())
    }

    /// Runs each collector's search for its row of `selection`.
    pub fn search(
        &self,
        x: Data,
        queries: Data,
        selection: &RowSelection,
        collectors: &mut [Collector],
        scratch: &mut Scratch,
        ctx: Context,
    ) -> Result<()> {
        let frame = &self.frame;
        let sketch = self.sketch.get().and_then(Option::as_ref);
        read(&mut scratch.queries, queries, selection, frame.metric, false);
        let quick =
            x.is_f32() && queries.is_f32() && frame.factors.is_none() && x.n_cols() > TREE_DIMS;
        if quick {
            scratch.single_queries.load(queries, selection, Reading::PLAIN);
        }
        let judge = Judge {
            x,
            frame,
            queries: &scratch.queries,
            single_queries: quick.then_some(&scratch.single_queries),
        };
        // A tile would be mostly padding, and reading the rows is most of the cost either way.
        if sketch.is_none() && selection.len() < 3 && x.n_cols() > TREE_DIMS {
            return chunks(x.n_rows(), 1024).try_for_each(|rows| {
                let pairs: Vec<_> = rows
                    .flat_map(|row| {
                        (0..selection.len() as u32).map(move |query| (row as u32, query))
                    })
                    .collect();
                judge.measure(&pairs, collectors);
                ctx.check()
            });
        }

        let coarse = &mut scratch.coarse_queries;
        match sketch {
            Some(sketch) => sketch.read_queries(frame, &scratch.queries, coarse),
            None => frame.read_queries(&scratch.queries, coarse),
        }
        scratch.panels.pack(coarse.dense());
        let error = (coarse.dense().n_cols() + 12) as f64 * 0.55 * f32::EPSILON.f64();
        let slack = sketch.map_or(0.0, Sketch::error);
        // A row within T of the query has a length under |q| + T, which bounds every error.
        let bar = |query: usize, limit: f64| {
            let squares = if frame.metric == Metric::Cosine { 2.0 * limit } else { limit };
            let norm = coarse.norms()[query].f64();
            let reach = squares.sqrt() * frame.scale;
            let lengths = 2.0 * norm.sqrt() + reach;
            let threshold = (reach + slack * lengths).powi(2) + error * lengths * lengths + 1e-30;
            if lengths < 1e15 {
                ((0.5 * (norm - threshold)) as f32).next_down()
            } else {
                f32::NEG_INFINITY
            }
        };
        let mut bars = vec![f32::INFINITY; scratch.panels.padded_len()];
        let mut limits = vec![f64::NAN; selection.len()];
        let mut pairs = Vec::new();
        // The first blocks are short, since all their pairs pass until the limits begin to fall.
        let mut start = 0;
        let n = x.n_rows();
        while start < n {
            ctx.check()?;
            for (query, collector) in collectors.iter().enumerate() {
                if collector.limit() != limits[query] {
                    limits[query] = collector.limit();
                    bars[query] = bar(query, collector.limit());
                }
            }
            let rows = start..n.min(start + start.clamp(6, HEIGHT));
            match sketch {
                Some(sketch) => sketch.read(rows.clone(), &mut scratch.rows),
                None => frame.read(x, &RowSelection::Range(rows.clone()), &mut scratch.rows),
            }
            pairs.clear();
            vectorized!(simd => passing_pairs(simd, &scratch.rows, start, &scratch.panels, &bars, &mut pairs));
            pairs.retain(|&(_, query)| (query as usize) < selection.len());
            judge.measure(&pairs, collectors);
            start = rows.end;
        }
        Ok(())
    }
}

/// Lists each `(row, query)` whose x·q - |x|²/2 is not below the query's bar. NaN passes.
#[inline(always)]
fn passing_pairs<S: Simd>(
    simd: S,
    rows: &Block<f32>,
    first_row: usize,
    queries: &Panels<f32>,
    bars: &[f32],
    pairs: &mut Vec<(u32, u32)>,
) {
    let side = lanes::<S, f32>();
    let norms = rows.norms();
    let all = (1u64 << (2 * side)) - 1;
    let mut masks = [0; HEIGHT];
    for (p, (panel, bars)) in queries.iter(simd).zip(bars.chunks_exact(2 * side)).enumerate() {
        sweep::<S, f32, Product>(
            simd,
            rows.dense(),
            panel,
            #[inline(always)]
            |i, dots| {
                let half_norm = splat(simd, 0.5 * norms[i]);
                let first = (dots[0] - half_norm).simd_lt(load(simd, bars)).to_bitmask();
                let second = (dots[1] - half_norm).simd_lt(load(simd, &bars[side..])).to_bitmask();
                masks[i] = (first | second << side) ^ all;
            },
        );
        for (group, masks) in masks[..rows.n_rows()].chunks(8).enumerate() {
            if masks.iter().fold(0, |any, mask| any | mask) != 0 {
                for (i, &mask) in masks.iter().enumerate() {
                    let row = (first_row + 8 * group + i) as u32;
                    for_each_bit(
                        mask,
                        #[inline(always)]
                        |lane| pairs.push((row, (2 * side * p + lane) as u32)),
                    );
                }
            }
        }
    }
}

/// Measures the pairs that pass.
struct Judge<'a> {
    x: Data<'a>,
    frame: &'a Frame,
    queries: &'a Block<f64>,
    /// The queries again, where both sides are `f32` and long: most pairs then fail in that.
    single_queries: Option<&'a Block<f32>>,
}

impl Judge<'_> {
    fn measure(&self, pairs: &[(u32, u32)], collectors: &mut [Collector]) {
        let d = self.x.n_cols();
        let trust = 1.0 - (d / 8 + 32) as f64 * f32::EPSILON.f64();
        let underflow = d as f64 * f32::MIN_POSITIVE.f64();
        typed!(self.x, rows => vectorized!(simd => for (turn, &(row, query)) in pairs.iter().enumerate() {
            if let Some(&(next, _)) = pairs.get(turn + 2) {
                prefetch(rows.row(next as usize).values());
            }
            let (i, query, collector) = (row as usize, query as usize, &mut collectors[query as usize]);
            if let (Data::F32(Rows::Dense(x)), Some(queries)) = (self.x, self.single_queries) {
                let rough = vector::squared_distance(simd, x.row(i), queries.dense().row(query)).f64();
                if rough.is_finite() && rough * trust - underflow > collector.limit() {
                    continue;
                }
            }
            let values = rows.row(i).values();
            let point = self.queries.dense().row(query);
            let reduced = match &self.frame.factors {
                None => squared_distance(simd, values, 1.0, point),
                Some(factors) if factors[i] * self.queries.norms()[query] == 0.0 => 1.0,
                Some(factors) => cosine(squared_distance(simd, values, factors[i], point), || {
                    values.iter().zip(point).map(|(a, b)| a.f64() * factors[i] * b).sum()
                }),
            };
            if reduced <= collector.limit() {
                collector.offer(reduced, row);
            }
        }));
    }
}

/// |factor row - query|². As far as the tree reaches, the terms are summed in the tree's order.
#[inline(always)]
fn squared_distance<S: Simd, T: Float>(simd: S, row: &[T], factor: f64, query: &[f64]) -> f64 {
    let side = lanes::<S, f64>();
    let mut sums = [splat(simd, 0f64); 4];
    let mut done = 0;
    let mut total = sums[0];
    if row.len() > TREE_DIMS {
        for (row, query) in row.chunks_exact(4 * side).zip(query.chunks_exact(4 * side)) {
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = SquaredDifference::add(
                    *sum,
                    load_f64(simd, &row[v * side..]) * factor,
                    load(simd, &query[v * side..]),
                );
            }
            done += 4 * side;
        }
        total = splat(simd, ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum());
    }
    for (value, &query) in row[done..].iter().zip(&query[done..]) {
        total =
            SquaredDifference::add(total, splat(simd, value.f64() * factor), splat(simd, query));
    }
    total[0]
}
