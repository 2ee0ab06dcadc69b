//! The step of divide and conquer that joins two solved halves.
//!
//! In the basis of the halves' vectors, a tridiagonal matrix is D + z zᵀ. A bidiagonal one is D with
//! its one zero row replaced by zᵀ, and so its Gram matrix is D² + z zᵀ. *Deflation* sets aside each
//! basis vector that is a solution already, and the [`Secular`] equation gives the others. A matrix
//! product then takes them out of that basis, at n² / 2 multiply-adds each.

use faer::linalg::matmul::matmul;
use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut, MatRef, Par};

use super::secular::{Secular, Values};
use crate::linalg::backend::{MEMORY_ADVICE, as_faer, for_products, prepare_thread};
use crate::linalg::givens::Rotation;
use crate::parallel::chunks;
use crate::simd::vector::{inverse_l2_norm, l2_norm, max_abs};
use crate::simd::vectorized;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// Deflation changes the matrix by no more than this fraction of its norm.
const DEFLATION_TOLERANCE: f64 = f64::EPSILON;

/// The whole matrix has a norm of 1 or more, so a part counts as having at least this norm. That
/// keeps every square in the secular equation far from underflow.
const MIN_NORM: f64 = f64::EPSILON;

/// The vectors of a task. More would pack the halves' vectors less often. A heuristic.
const TASK_VECTORS: usize = 64;

/// Which vectors of a singular value are meant. Eigenvectors count as right vectors.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Left,
    Right,
}

#[derive(Clone, Copy)]
enum Source {
    /// This root of the secular equation.
    Root(usize),
    /// This basis vector.
    Deflated(usize),
}

/// A rotation of two basis vectors that leaves the second with no part in z.
struct Deflation {
    kept: usize,
    zeroed: usize,
    rotation: Rotation,
}

/// The values of the joined matrix, and what gives their vectors.
pub(super) struct Merge {
    /// Each value and its source, in descending order.
    solutions: Vec<(f64, Source)>,
    /// The basis vector of each pole of the secular equation.
    poles: Vec<usize>,
    deflations: Vec<Deflation>,
    secular: Secular,
}

impl Merge {
    /// Solves D + z zᵀ.
    pub fn symmetric(diagonal: &[f64], z: Vec<f64>, ctx: Context) -> Result<Self> {
        let z_norm = l2_norm(&z);
        let tolerance = DEFLATION_TOLERANCE * max_abs(diagonal).max(z_norm * z_norm).max(MIN_NORM);
        let mut deflator = Deflator::new(z)?;
        for j in ascending(diagonal)? {
            let is_negligible = deflator.z[j].abs() * z_norm <= tolerance;
            deflator.add(j, diagonal[j], is_negligible, tolerance);
        }
        let poles = memory::collect(deflator.poles.iter().map(|&j| diagonal[j]))?;
        deflator.solve(Values::Eigen, poles, ctx)
    }

    /// Solves D with zᵀ as its row `middle`, where D is zero. If z has an entry more than the
    /// `diagonal`, the matrix has a further column, and a last right vector that it maps to zero.
    pub fn bidiagonal(diagonal: &[f64], z: Vec<f64>, middle: usize, ctx: Context) -> Result<Self> {
        let n = diagonal.len();
        let tolerance = DEFLATION_TOLERANCE * max_abs(diagonal).max(l2_norm(&z)).max(MIN_NORM);
        let mut deflator = Deflator::new(z)?;

        // The pole at zero cannot be deflated, so its weight and the other poles are kept off zero.
        let off_zero = |value: f64| value.abs().max(tolerance).copysign(value);
        deflator.z[middle] = off_zero(deflator.z[middle]);
        let has_null_vector = deflator.z.len() > n;
        if has_null_vector {
            deflator.rotate(middle, n);
        }
        for j in ascending(diagonal)?.into_iter().filter(|&j| j != middle) {
            let is_negligible = deflator.z[j].abs() <= tolerance;
            deflator.add(j, diagonal[j], is_negligible, tolerance);
        }
        deflator.poles.insert(0, middle);

        let pole = |&j: &usize| if j == middle { 0.0 } else { off_zero(diagonal[j]).abs() };
        let poles = memory::collect(deflator.poles.iter().map(pole))?;
        let mut merge = deflator.solve(Values::Singular, poles, ctx)?;
        if has_null_vector {
            memory::push(&mut merge.solutions, (0.0, Source::Deflated(n)))?;
        }
        Ok(merge)
    }

    /// The `count` largest values.
    pub fn values(&self, count: usize) -> Result<Vec<f64>> {
        memory::collect(self.solutions[..count].iter().map(|&(value, _)| value))
    }

    /// The vectors of the `count` largest values. The rows of the block diagonal matrix of the
    /// `blocks` are the basis.
    pub fn vectors(
        &self,
        side: Side,
        count: usize,
        blocks: &[MatrixView<f64>],
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        let n = blocks.iter().map(MatrixView::n_rows).sum();
        let mut vectors = Matrix::zeros(count, n, "A factorisation", MEMORY_ADVICE)?;
        let tasks = chunks(count, TASK_VECTORS).zip(vectors.chunks_mut(TASK_VECTORS));
        let ctx = for_products(ctx, count * n * n);
        ctx.for_each_with(tasks, Vec::new, |buffer, (ranks, out)| {
            prepare_thread(out.len() * n)?;
            buffer.clear();
            memory::resize(buffer, out.len() + self.poles.len(), 0.0)?;
            let (coordinates, scratch) = buffer.split_at_mut(out.len());
            for (rank, row) in ranks.clone().zip(coordinates.chunks_exact_mut(n)) {
                self.write_coordinates(side, self.solutions[rank].1, row, scratch);
            }

            let coordinates = MatRef::from_row_major_slice(coordinates, ranks.len(), n);
            let mut out = MatMut::from_row_major_slice_mut(out, ranks.len(), n);
            let mut start = 0;
            for &block in blocks {
                let out = out.rb_mut().subcols_mut(start, block.n_rows());
                let coordinates = coordinates.subcols(start, block.n_rows());
                matmul(out, Accum::Replace, coordinates, as_faer(block), 1.0, Par::Seq);
                start += block.n_rows();
            }
            Ok(())
        })?;
        Ok(vectors)
    }

    /// Writes a vector's coordinates in the basis over the zeros of `out`.
    fn write_coordinates(&self, side: Side, source: Source, out: &mut [f64], scratch: &mut [f64]) {
        match source {
            Source::Deflated(j) => out[j] = 1.0,
            Source::Root(i) => {
                vectorized!(_simd => self.secular.write_vector(i, scratch));
                // The left vector is the matrix times the right one, whose dot product with z is -1.
                if side == Side::Left {
                    scratch.iter_mut().zip(&self.secular.diagonal).for_each(|(x, d)| *x *= d);
                    scratch[0] = -1.0;
                }
                let inverse_norm = inverse_l2_norm(scratch);
                self.poles.iter().zip(scratch).for_each(|(&j, x)| out[j] = inverse_norm * *x);
            }
        }

        // A further column has no left vector to rotate.
        let len = out.len();
        for deflation in self.deflations.iter().rev().filter(|each| each.zeroed < len) {
            let Deflation { kept, zeroed, rotation } = *deflation;
            (out[zeroed], out[kept]) = rotation.of_pair(out[zeroed], out[kept]);
        }
    }
}

/// Sorts basis vectors into the deflated ones and the poles of the secular equation.
struct Deflator {
    z: Vec<f64>,
    solutions: Vec<(f64, Source)>,
    poles: Vec<usize>,
    /// The diagonal entry of the last of the `poles`.
    last_pole: f64,
    deflations: Vec<Deflation>,
}

impl Deflator {
    fn new(z: Vec<f64>) -> Result<Self> {
        Ok(Self {
            solutions: memory::with_capacity(z.len())?,
            poles: memory::with_capacity(z.len())?,
            last_pole: f64::NEG_INFINITY,
            deflations: memory::with_capacity(z.len())?,
            z,
        })
    }

    /// Takes basis vector `j`, whose diagonal entry is `value`. They must come in ascending order.
    fn add(&mut self, j: usize, value: f64, is_negligible: bool, tolerance: f64) {
        if !is_negligible && value - self.last_pole > tolerance {
            self.poles.push(j);
            self.last_pole = value;
            return;
        }
        // Any rotation of two vectors with equal values leaves D as it is.
        if !is_negligible && let Some(&kept) = self.poles.last() {
            self.rotate(kept, j);
        }
        self.solutions.push((value, Source::Deflated(j)));
    }

    fn rotate(&mut self, kept: usize, zeroed: usize) {
        let rotation = Rotation::zeroing(self.z[kept], self.z[zeroed]);
        self.z[kept] = rotation.of_pair(self.z[kept], self.z[zeroed]).0;
        self.deflations.push(Deflation { kept, zeroed, rotation });
    }

    /// Solves for the rest, given the `diagonal` at the poles.
    fn solve(self, kind: Values, diagonal: Vec<f64>, ctx: Context) -> Result<Merge> {
        let Self { z, mut solutions, poles, deflations, .. } = self;
        let z = memory::collect(poles.iter().map(|&j| z[j]))?;
        let secular = Secular::solve(kind, diagonal, z, ctx)?;
        solutions.extend((0..poles.len()).map(|i| (secular.value(i), Source::Root(i))));
        solutions.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(Merge { solutions, poles, deflations, secular })
    }
}

/// The indices of `values`, from that of the smallest.
fn ascending(values: &[f64]) -> Result<Vec<usize>> {
    let mut order = memory::collect(0..values.len())?;
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    Ok(order)
}
