//! Kernel values, a strip at a time.
//!
//! Some rows are packed as [`Columns`], and the rows of the data are streamed past them through
//! the tiled kernel, so the data is never copied whole. Zeros are skipped where most values are
//! zero, in dense one-hot data as in sparse.
//!
//! The Gaussian kernel takes γ|a - b|² from dot products about an origin inside the data. For a
//! column b, that leaves an error in K of about ε (1 + γ|b|²) whatever a is, because K vanishes as
//! a moves away. Columns too far from the origin for that to be negligible are done from
//! differences instead.

use std::f64::consts::LOG2_E;

use super::Kernel;
use crate::data::block::{Block, Packed, Reading};
use crate::data::tile::panel_width;
use crate::data::{RowSelection, Weights, origin, typed};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::math::exp2_in_place;
use crate::simd::{
    Aligned, Simd, SimdBase, SimdFloat, lanes, load, splat, store, vector, vectorized,
};
use crate::spatial::pairwise::{self, Targets};
use crate::{Context, Data, Float, MatrixView, Metric, Result, memory};

/// Zeros are skipped below this share of nonzeros. A skipping tile loads an operand for every
/// multiply-add, and so runs at under half the speed of a dense one.
const SKIP_ZEROS_BELOW: f64 = 0.3;

/// The greatest error allowed in a Gaussian kernel value, in `f32` and in `f64`.
const KERNEL_ERROR: (f64, f64) = (1e-5, 1e-11);

/// The most columns packed at once, so that they and a strip stay in the second-level cache.
pub(super) const MOST_COLUMNS: usize = 256;

/// The rows in a strip: a multiple of either tile height.
const STRIP_HEIGHT: usize = 24;

/// A kernel, and the rows that it streams.
pub(super) struct Gram<'a> {
    kernel: Kernel,
    x: Data<'a>,
    origin: Vec<f64>,
    /// The share of values that are not zero, if zeros are skipped.
    sparsity: Option<f64>,
    single: bool,
    /// The greatest squared length, as read, of a column that is done from dot products.
    reach: f64,
}

/// Rows packed to be the columns of strips.
pub(super) struct Columns<'a> {
    len: usize,
    source: Source<'a>,
    /// The places of the columns that are out of reach, and those rows.
    far: Option<(Vec<usize>, Targets<'static>)>,
}

enum Source<'a> {
    Single(Packed<f32>, Vec<f32>),
    Double(Packed<f64>, Vec<f64>),
    Precomputed(Data<'a>, RowSelection<'a>),
}

/// One thread's buffers for [`Gram::strips`].
#[derive(Default)]
pub(super) struct Scratch {
    single: (Block<f32>, Aligned<f32>),
    double: Block<f64>,
    strip: Aligned<f64>,
    far: pairwise::Scratch,
}

impl<'a> Gram<'a> {
    /// `gain` is the largest coefficient that will multiply a kernel value, over the tolerance
    /// for the result. `f32` is used only if `may_be_single` and that leaves a tenfold margin.
    pub fn new(
        kernel: Kernel,
        x: Data<'a>,
        weights: Weights,
        gain: f64,
        may_be_single: bool,
    ) -> Self {
        let n = x.n_rows();
        let sample = weights.sample(n, 64);
        let reach =
            |error: f64, epsilon: f64| 2.0 * LOG2_E * (error.min(0.1 / gain) / epsilon - 1.0);
        let reach_single = reach(KERNEL_ERROR.0, f32::EPSILON.into());
        let reach = reach(KERNEL_ERROR.1, f64::EPSILON);
        let mut gram = Self { kernel, x, origin: Vec::new(), sparsity: None, single: false, reach };
        if kernel == Kernel::Precomputed || n == 0 {
            return gram;
        }
        gram.sparsity = Some(x.density()).filter(|&share| share < SKIP_ZEROS_BELOW);
        // Centring fills in the zeros, so dense data keeps them only where it needs no centring.
        let needs_centring = match kernel {
            Kernel::Linear => true,
            Kernel::Gaussian { .. } => gram.sparsity.is_none() || gram.radius(&sample) > reach,
            _ => false,
        };
        if needs_centring && !(x.is_sparse() && gram.sparsity.is_some()) {
            gram.origin = origin::for_dense_rows(x, weights);
            gram.sparsity = None;
        }
        if matches!(kernel, Kernel::Gaussian { .. })
            && may_be_single
            && gram.radius(&sample) <= reach_single
        {
            (gram.single, gram.reach) = (true, reach_single);
        }
        gram
    }

    /// The greatest squared length of `rows` as they are read, but for a few far ones, which can be
    /// done from differences at little cost.
    fn radius(&self, rows: &[u32]) -> f64 {
        let mut block = Block::<f64>::default();
        self.read(self.x, &RowSelection::List(rows), &mut block);
        let mut norms = block.norms().to_vec();
        norms.sort_unstable_by(|a, b| b.total_cmp(a));
        norms.get(rows.len() / 32).copied().unwrap_or(0.0)
    }

    /// The rows, if the kernel is linear.
    pub fn linear_rows(&self) -> Option<Data<'a>> {
        (self.kernel == Kernel::Linear).then_some(self.x)
    }

    /// Whether every value is an `f32`.
    pub fn is_f32(&self) -> bool {
        self.single
    }

    /// Columns cost the same up to a multiple of this many.
    pub fn panel_width(&self) -> usize {
        if self.single { panel_width::<f32>() } else { panel_width::<f64>() }
    }

    /// About how many multiply-adds one kernel value takes.
    pub fn cost(&self) -> usize {
        let d = self.x.n_cols() as f64;
        match self.kernel {
            Kernel::Precomputed => 8,
            _ => 20 + self.sparsity.map_or(d, |share| 2.0 * share * d) as usize,
        }
    }

    /// Whether a sum of kernel rows is better had from [`Gram::subtract`] than from a cache.
    pub fn sums_cheaply(&self) -> bool {
        matches!(self.kernel, Kernel::Linear | Kernel::Precomputed)
    }

    fn read<C: Float>(&self, x: Data, selection: &RowSelection, block: &mut Block<C>) {
        let scale = if let Kernel::Gaussian { gamma } = self.kernel {
            (2.0 * LOG2_E * gamma).sqrt()
        } else {
            1.0
        };
        let origin = &self.origin;
        let reading = match self.sparsity {
            Some(_) => Reading::Nonzeros { scale },
            None => Reading::Dense { origin: (!origin.is_empty()).then_some(origin), scale },
        };
        block.load(x, selection, reading);
        if matches!(self.kernel, Kernel::Gaussian { .. }) {
            block.measure();
        }
    }

    /// The training rows `rows`, as columns.
    pub fn own_columns<'c>(&'c self, rows: &'c [u32], scratch: &mut Scratch) -> Columns<'c> {
        self.columns(self.x, RowSelection::List(rows), scratch)
    }

    /// The rows `selection` of `x`, as columns.
    pub fn columns<'c>(
        &self,
        x: Data<'c>,
        selection: RowSelection<'c>,
        scratch: &mut Scratch,
    ) -> Columns<'c> {
        let len = selection.len();
        if self.kernel == Kernel::Precomputed {
            return Columns { len, source: Source::Precomputed(x, selection), far: None };
        }
        let mut places = Vec::new();
        let source = if self.single {
            let (packed, norms) = self.pack(x, &selection, &mut scratch.single.0, &mut places);
            Source::Single(packed, norms)
        } else {
            let (packed, norms) = self.pack(x, &selection, &mut scratch.double, &mut places);
            Source::Double(packed, norms)
        };
        let rows: Vec<u32> = places.iter().map(|&place| selection.get(place) as u32).collect();
        let far = (!rows.is_empty()).then(|| {
            (places, Targets::new(Metric::Euclidean, x, &RowSelection::List(&rows), self.x))
        });
        Columns { len, source, far }
    }

    fn pack<C: Float>(
        &self,
        x: Data,
        selection: &RowSelection,
        block: &mut Block<C>,
        far: &mut Vec<usize>,
    ) -> (Packed<C>, Vec<C>) {
        self.read(x, selection, block);
        let packed = Packed::new(
            block,
            self.sparsity.is_some_and(|share| share < Packed::<C>::INVERT_BELOW),
        );
        let mut norms = Vec::new();
        if matches!(self.kernel, Kernel::Gaussian { .. }) {
            far.extend((0..selection.len()).filter(|&j| block.norms()[j].f64() > self.reach));
            norms.extend(block.norms().iter().map(|&norm| norm * C::of(0.5)));
            norms.resize(packed.stride(), C::zero());
        }
        (packed, norms)
    }

    /// Calls `each` with consecutive strips of the kernel between `rows` and `columns`, and the
    /// place in `rows` of the strip's first. A strip's rows end in padding of no meaning.
    pub fn strips(
        &self,
        rows: &RowSelection,
        columns: &Columns,
        scratch: &mut Scratch,
        each: &mut dyn FnMut(usize, MatrixView<f64>),
    ) {
        let stride = match &columns.source {
            Source::Single(packed, _) => packed.stride(),
            _ => columns.len.next_multiple_of(panel_width::<f64>()),
        };
        let all_far = columns.far.as_ref().is_some_and(|(places, _)| places.len() == columns.len);
        for part in chunks(rows.len(), STRIP_HEIGHT) {
            let selection = rows.slice(part.clone());
            let strip = scratch.strip.reserve(selection.len() * stride);
            match &columns.source {
                _ if all_far => {}
                Source::Single(packed, norms) => {
                    let block = &mut scratch.single.0;
                    let narrow = scratch.single.1.reserve(strip.len());
                    self.evaluate(&selection, packed, norms, block, narrow);
                    vectorized!(_simd => strip.iter_mut().zip(&*narrow).for_each(|(wide, v)| *wide = v.f64()));
                }
                Source::Double(packed, norms) => {
                    self.evaluate(&selection, packed, norms, &mut scratch.double, strip)
                }
                Source::Precomputed(x, chosen) => typed!(x, table => for j in 0..chosen.len() {
                    let values = table.row(chosen.get(j)).values();
                    for i in 0..selection.len() {
                        strip[i * stride + j] = values[selection.get(i)].f64();
                    }
                }),
            }
            if let (Some((places, targets)), Kernel::Gaussian { gamma }) =
                (&columns.far, self.kernel)
            {
                let mut values = vec![0.0; places.len().next_multiple_of(panel_width::<f64>())];
                targets.measure(self.x, &selection, &mut scratch.far, |i, squares| {
                    values
                        .iter_mut()
                        .zip(&*squares)
                        .for_each(|(power, square)| *power = -gamma * LOG2_E * square);
                    values[squares.len()..].fill(0.0);
                    vectorized!(simd => exp2_in_place(simd, &mut values));
                    places.iter().zip(&values).for_each(|(&j, &value)| {
                        strip[i * stride + j] =
                            if self.single { f32::of(value).f64() } else { value }
                    });
                });
            }
            each(part.start, MatrixView::leading(strip, selection.len(), stride));
        }
    }

    fn evaluate<C: Float>(
        &self,
        selection: &RowSelection,
        packed: &Packed<C>,
        norms: &[C],
        block: &mut Block<C>,
        out: &mut [C],
    ) {
        self.read(self.x, selection, block);
        packed.products(block, out);
        match self.kernel {
            Kernel::Linear | Kernel::Precomputed => {}
            Kernel::Gaussian { .. } => {
                vectorized!(simd => gaussian(simd, out, block.norms(), norms))
            }
            Kernel::Polynomial { gamma, coef0, degree } => {
                vectorized!(simd => polynomial(simd, out, C::of(gamma), C::of(coef0), degree));
            }
            Kernel::Sigmoid { gamma, coef0 } => {
                out.iter_mut().for_each(|dot| *dot = (C::of(gamma) * *dot + C::of(coef0)).tanh());
            }
        }
    }

    /// `residuals[i] -= Σ K(targets[i], sources[j]) coefficients[j]`.
    pub fn subtract(
        &self,
        targets: &[u32],
        sources: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        if self.kernel == Kernel::Linear {
            return self.subtract_linear(
                targets,
                &self.combine(&RowSelection::List(sources), coefficients),
                residuals,
                ctx,
            );
        }
        let mut scratch = Scratch::default();
        for (sources, coefficients) in
            sources.chunks(MOST_COLUMNS).zip(coefficients.chunks(MOST_COLUMNS))
        {
            let columns = self.own_columns(sources, &mut scratch);
            let work = sources.len() * self.cost() / 4;
            let size = STRIP_HEIGHT * rows_per_task(work).div_ceil(STRIP_HEIGHT);
            let tasks = targets.chunks(size).zip(residuals.chunks_mut(size));
            ctx.for_work(targets.len() * work).for_each_with(tasks, Scratch::default, |scratch, (targets, residuals)| {
                self.strips(&RowSelection::List(targets), &columns, scratch, &mut |first, strip| {
                    vectorized!(simd => for (residual, row) in residuals[first..].iter_mut().zip(strip.rows()) {
                        *residual -= vector::dot(simd, coefficients, row);
                    });
                });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Σ coefficients[j] (x[rows[j]] - origin): the weights of a linear machine. The origin drops
    /// out, as the coefficients add up to zero.
    pub fn combine(&self, rows: &RowSelection, coefficients: &[f64]) -> Vec<f64> {
        let mut weights = memory::or_unwind(memory::zeros(self.x.n_cols()));
        let mut block = Block::<f64>::default();
        for part in chunks(rows.len(), STRIP_HEIGHT) {
            self.read(self.x, &rows.slice(part.clone()), &mut block);
            vectorized!(_simd => for (i, &coefficient) in coefficients[part].iter().enumerate() {
                block.row(i).add_to(&mut weights, coefficient);
            });
        }
        weights
    }

    fn subtract_linear(
        &self,
        targets: &[u32],
        weights: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let size = rows_per_task(16 * self.x.row_cost());
        let tasks = targets.chunks(size).zip(residuals.chunks_mut(size));
        ctx.for_work(targets.len() * self.cost()).for_each_with(
            tasks,
            Block::<f64>::default,
            |block, (targets, residuals)| {
                self.read(self.x, &RowSelection::List(targets), block);
                vectorized!(simd => for (i, residual) in residuals.iter_mut().enumerate() {
                    *residual -= block.row(i).dot(simd, weights);
                });
                Ok(())
            },
        )
    }

    /// The product of `weights` with the point that a linear kernel is centred on.
    pub fn score_of_origin(&self, weights: &[f64]) -> f64 {
        self.origin.iter().zip(weights).map(|(origin, weight)| origin * weight).sum()
    }
}

/// Rows are read at the scale where K = 2^(a·b - |a|²/2 - |b|²/2). The columns' norms come halved.
#[inline(always)]
fn gaussian<S: Simd, C: Float>(simd: S, table: &mut [C], row_norms: &[C], column_norms: &[C]) {
    let side = lanes::<S, C>();
    for (dots, &row_norm) in table.chunks_exact_mut(column_norms.len()).zip(row_norms) {
        let half_norm = row_norm * C::of(0.5);
        for (dots, norms) in dots.chunks_exact_mut(side).zip(column_norms.chunks_exact(side)) {
            let power = load(simd, dots) - (load(simd, norms) + half_norm);
            store(-power.abs(), dots);
        }
        exp2_in_place(simd, dots);
    }
}

/// From dot products to (γ a·b + coef0)^degree, by repeated squaring.
#[inline(always)]
fn polynomial<S: Simd, C: Float>(simd: S, table: &mut [C], gamma: C, coef0: C, degree: u32) {
    for dots in table.chunks_exact_mut(lanes::<S, C>()) {
        let base = load(simd, dots).mul_add(gamma, coef0);
        let mut power = splat(simd, C::one());
        for bit in (0..u32::BITS - degree.leading_zeros()).rev() {
            power = if degree >> bit & 1 == 1 { base * power * power } else { power * power };
        }
        store(power, dots);
    }
}
