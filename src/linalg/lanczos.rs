//! The leading eigenpairs of a symmetric positive semi-definite operator, by block Lanczos with
//! full reorthogonalisation and thick restarts (Golub and Underwood, 1977; Wu and Simon, 2000).
//!
//! Each vector costs one application of the operator, and O(m d) to orthogonalise against a basis
//! of m vectors in d dimensions. The recurrence gives the residuals with no further products.
//!
//! A block of b vectors finds up to b copies of a repeated eigenvalue. If it finds that many there
//! may be more, and the search starts again with a wider block.

use std::slice;

use super::panel::{Coefficients, Panel, WIDTH, into_rows, recombine};
use super::spectral::{Spectrum, partial_symmetric_eigen, symmetric_eigen};
use crate::float::power_of_two_scale;
use crate::rng::Rng;
use crate::simd::vector::{SAFE_SQUARES, l2_norm, max_abs, scale};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// A pair has converged when the norm of its residual is this fraction of its eigenvalue, plus
/// [`ROUNDING`] of the largest. It matches the nine digits that PCA promises of a variance.
const TOLERANCE: f64 = 1e-9;

/// The relative rounding error allowed for a long sum: some fifty times ε.
const ROUNDING: f64 = 1e-14;

/// Eigenvalues within this relative distance count as copies: a hundred times the [`TOLERANCE`].
const MULTIPLICITY_TOLERANCE: f64 = 1e-7;

/// The Gram matrix of a panel cannot resolve an eigenvalue below this fraction of its largest.
const GRAM_RESOLUTION: f64 = 1e-15;

/// The norm of the noise that is added to an unresolved direction once it has been magnified.
/// Before magnification that is about ε of the panel, and so no more than its rounding error.
const NOISE_NORM: f64 = 1e-8;

const MEMORY_ADVICE: &str = "Ask for fewer components.";

/// Multiplies each vector of a panel by a symmetric positive semi-definite matrix.
pub(crate) type Operator<'a> = dyn Fn(&Panel) -> Result<Panel> + 'a;

/// Where a search stops short of the [`TOLERANCE`].
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// It gives up soon after this many vectors.
    pub max_matvecs: usize,
    /// The operator's own error, below which a residual has no meaning.
    pub noise: f64,
}

/// The outcome of [`leading_eigenpairs`].
pub(crate) struct Eigenpairs {
    /// In descending order.
    pub values: Vec<f64>,
    /// A vector for each value, and then some more to fill the last panel.
    pub vectors: Vec<Panel>,
    pub converged: bool,
}

impl Eigenpairs {
    pub fn into_spectrum(self, ctx: Context) -> Result<Spectrum> {
        let vectors = into_rows(self.vectors, self.values.len(), ctx)?;
        Ok(Spectrum { values: self.values, vectors })
    }
}

/// The least dimension in which a basis for `k` eigenpairs has room.
pub(crate) fn min_dimension(k: usize) -> usize {
    4 * k + 64
}

/// The `k` leading eigenpairs of an operator on vectors of `dimension` entries, which must be at
/// least [`min_dimension`].
pub(crate) fn leading_eigenpairs(
    dimension: usize,
    k: usize,
    limits: Limits,
    operator: &Operator,
    ctx: Context,
) -> Result<Eigenpairs> {
    let mut block_panels = 1;
    loop {
        let pairs = block_lanczos(dimension, k, block_panels, limits, operator, ctx)?;
        let block_size = block_panels * WIDTH;
        if !pairs.converged || block_size >= k || !may_hide_copies(&pairs.values, block_size) {
            return Ok(pairs);
        }
        block_panels = (4 * block_panels).min(k.div_ceil(WIDTH));
    }
}

/// Whether some eigenvalue was found as many times as a block can find it. The last one does not
/// count, since further copies of it would be left out anyway.
fn may_hide_copies(values: &[f64], block_size: usize) -> bool {
    let are_equal = |larger: f64, smaller: f64| larger - smaller <= MULTIPLICITY_TOLERANCE * larger;
    let last = values[values.len() - 1];
    let fills_a_block = |run: &[f64]| are_equal(run[0], run[block_size - 1]);
    values.windows(block_size).any(|run| fills_a_block(run) && !are_equal(run[0], last))
}

/// [`leading_eigenpairs`] with a block of this many panels. Sizes here are counted in panels.
fn block_lanczos(
    dimension: usize,
    k: usize,
    block_panels: usize,
    limits: Limits,
    operator: &Operator,
    ctx: Context,
) -> Result<Eigenpairs> {
    // A restart keeps some Ritz vectors beyond the k wanted, which speeds up the last of those. A
    // larger basis needs fewer restarts, but more memory and orthogonalisation. Both are
    // heuristics.
    let n_wanted = k.div_ceil(WIDTH).max(1);
    let n_kept = n_wanted + (n_wanted / 3).max(1);
    let max_size = n_kept + (3 * n_wanted / 2).max(6 * block_panels).max(8);
    let max_size = max_size.min(dimension / WIDTH - block_panels);
    ensure_room_for_vectors((max_size + block_panels + 1) * WIDTH, dimension)?;

    let mut krylov = Krylov::new(dimension, block_panels, max_size, ctx)?;
    let mut n_matvecs = 0;
    loop {
        // Convergence is tested whenever the basis has grown by an eighth.
        let size = (krylov.size + 1 + krylov.size / 8).max(n_kept + 1).min(max_size);
        while krylov.size < size {
            krylov.expand(operator, ctx)?;
            n_matvecs += WIDTH;
        }

        let ritz = krylov.rayleigh_ritz(n_kept * WIDTH, ctx)?;
        let converged = (0..k).all(|i| {
            let residual = l2_norm(&krylov.residual(ritz.vectors.row(i)));
            residual <= TOLERANCE * ritz.values[i] + ROUNDING * ritz.values[0] + limits.noise
        });
        if converged || n_matvecs >= limits.max_matvecs {
            krylov.restart(&ritz, n_wanted, ctx)?;
            let mut vectors = krylov.basis;
            vectors.truncate(n_wanted);
            return Ok(Eigenpairs { values: ritz.values[..k].to_vec(), vectors, converged });
        }
        if size == max_size {
            krylov.restart(&ritz, n_kept, ctx)?;
        }
    }
}

/// An orthonormal basis Q of a Krylov space, and the operator A within it. A block is expanded a
/// panel at a time (Ruhe, 1979).
struct Krylov {
    /// The `size` panels to which A has been applied, and then the block that awaits it.
    basis: Vec<Panel>,
    size: usize,
    /// The leading panels that hold Ritz vectors from the last restart.
    n_restarted: usize,
    /// The upper triangle of Qᵀ A Q, in the rows of the first `size` panels.
    projected: Matrix<f64>,
    rng: Rng,
}

impl Krylov {
    fn new(dimension: usize, block_panels: usize, max_size: usize, ctx: Context) -> Result<Self> {
        let mut rng = Rng::new(0);
        let mut basis = Vec::new();
        append_random_panels(&mut basis, block_panels, dimension, &mut rng, ctx)?;
        let side = (max_size + block_panels) * WIDTH;
        let projected = Matrix::zeros(side, side, "A Lanczos basis", MEMORY_ADVICE)?;
        Ok(Self { basis, size: 0, n_restarted: 0, projected, rng })
    }

    /// Applies the operator to the next panel, and appends what is new in the product.
    fn expand(&mut self, operator: &Operator, ctx: Context) -> Result<()> {
        let current = self.size;
        let block_panels = self.basis.len() - current;
        let mut product = operator(&self.basis[current])?;

        // But for rounding, the product is orthogonal to all but the nearest blocks and, just after
        // a restart, the Ritz vectors. This is the three-term recurrence.
        let follows_restart = current < self.n_restarted + block_panels;
        let first = if follows_restart { 0 } else { current - block_panels };
        let mut blocks = product.project_out(&self.basis[first..], ctx)?;
        blocks.push(orthonormalize(&mut product, &self.basis, &mut self.rng, ctx)?);
        self.basis.push(product);

        for (panel, block) in (first..).zip(&blocks).skip(current - first) {
            for (a, row) in block.iter().enumerate() {
                for (b, &value) in row.iter().enumerate() {
                    self.projected.row_mut(current * WIDTH + b)[panel * WIDTH + a] = value;
                }
            }
        }
        self.size += 1;
        Ok(())
    }

    /// The best eigenpairs within the expanded panels, with `count` vectors. Those are coordinates
    /// in the basis.
    fn rayleigh_ritz(&self, count: usize, ctx: Context) -> Result<Spectrum> {
        let side = self.size * WIDTH;
        let projected = Matrix::from_fn(side, side, |i, j| self.projected.row(i)[j]);
        partial_symmetric_eigen(projected.view(), count, ctx)
    }

    /// The residual of the Ritz vector with these `coordinates`, as coordinates in the last block.
    fn residual(&self, coordinates: &[f64]) -> Vec<f64> {
        let block = self.size * WIDTH..self.basis.len() * WIDTH;
        let mut residual = vec![0.0; block.len()];
        for (row, coordinate) in self.projected.view().rows().zip(coordinates) {
            let couplings = residual.iter_mut().zip(&row[block.clone()]);
            couplings.for_each(|(sum, coupling)| *sum += coordinate * coupling);
        }
        residual
    }

    /// Replaces the expanded panels with the leading `count` panels of Ritz vectors.
    fn restart(&mut self, ritz: &Spectrum, count: usize, ctx: Context) -> Result<()> {
        let side = count * WIDTH;
        let residuals: Vec<_> = (0..side).map(|i| self.residual(ritz.vectors.row(i))).collect();
        self.projected.values_mut().fill(0.0);
        for (i, residual) in residuals.iter().enumerate() {
            let row = self.projected.row_mut(i);
            row[i] = ritz.values[i];
            row[side..][..residual.len()].copy_from_slice(residual);
        }

        let blocks = memory::collect((0..count * self.size).map(|index| {
            let result = index / self.size;
            let source = index % self.size;
            block_of(|a, b| ritz.vectors.row(result * WIDTH + b)[source * WIDTH + a])
        }))?;
        recombine(&mut self.basis[..self.size], &blocks, ctx)?;
        self.basis.drain(count..self.size);
        self.size = count;
        self.n_restarted = count;
        Ok(())
    }
}

fn block_of(entry: impl Fn(usize, usize) -> f64) -> Coefficients {
    std::array::from_fn(|a| std::array::from_fn(|b| entry(a, b)))
}

/// Makes a `panel` orthonormal, and orthogonal to the `basis`. Random directions make up for any
/// that lie in the span of the rest. Returns the coefficients of the old vectors in the new ones.
fn orthonormalize(
    panel: &mut Panel,
    basis: &[Panel],
    rng: &mut Rng,
    ctx: Context,
) -> Result<Coefficients> {
    let mut coefficients = whiten(panel, rng, ctx)?;
    loop {
        // Orthogonality is lost along converged Ritz vectors, so most of the basis needs no work.
        panel.project_out_above(ROUNDING, basis, ctx)?;
        let round = whiten(panel, rng, ctx)?;
        coefficients = block_of(|a, b| (0..WIDTH).map(|c| round[a][c] * coefficients[c][b]).sum());
        // Cancellation magnifies rounding, so a direction that lost half its norm needs another
        // round.
        if l2_norm(&round[WIDTH - 1]) > 0.5 {
            return Ok(coefficients);
        }
    }
}

/// Replaces a `panel` with its principal directions, longest first, each scaled towards unit norm
/// (SVQB: Stathopoulos and Wu, 2002). Returns the coefficients of the old vectors in the new ones.
fn whiten(panel: &mut Panel, rng: &mut Rng, ctx: Context) -> Result<Coefficients> {
    let mut gram = panel.coefficients(slice::from_ref(panel), ctx)?[0];
    let mut factor = 1.0;
    if !SAFE_SQUARES.contains(&(0..WIDTH).map(|j| gram[j][j]).sum()) {
        factor = power_of_two_scale(max_abs(panel.columns().values()));
        scale(factor, panel.values_mut());
        gram = panel.coefficients(slice::from_ref(panel), ctx)?[0];
    }
    let eigen = symmetric_eigen(MatrixView::from_prefix(gram.as_flattened(), WIDTH, WIDTH), ctx)?;
    let floor = (GRAM_RESOLUTION * eigen.max_value()).max(f64::MIN_POSITIVE);
    let norm = |direction: usize| eigen.values[direction].max(floor).sqrt();
    let whitening = block_of(|a, b| eigen.vectors.row(b)[a] / norm(b));
    recombine(slice::from_mut(panel), &[whitening], ctx)?;

    let amplitude = NOISE_NORM / (panel.dimension() as f64).sqrt();
    for column in (0..WIDTH).filter(|&column| eigen.values[column] < floor) {
        let values = panel.values_mut()[column..].iter_mut().step_by(WIDTH);
        values.for_each(|value| *value += amplitude * rng.normal());
    }
    // A panel of zeros has no part in the noise that has replaced it.
    let is_zero = eigen.max_value() <= 0.0;
    Ok(block_of(|a, b| if is_zero { 0.0 } else { norm(a) * eigen.vectors.row(a)[b] / factor }))
}

/// Extends an orthonormal `basis` with `count` random panels.
fn append_random_panels(
    basis: &mut Vec<Panel>,
    count: usize,
    dimension: usize,
    rng: &mut Rng,
    ctx: Context,
) -> Result<()> {
    for _ in 0..count {
        let mut random = Panel::zeros(dimension)?;
        random.values_mut().fill_with(|| rng.uniform() - 0.5);
        orthonormalize(&mut random, basis, rng, ctx)?;
        basis.push(random);
    }
    Ok(())
}

fn ensure_room_for_vectors(count: usize, dimension: usize) -> Result<()> {
    let bytes = 8.0 * count as f64 * dimension as f64;
    memory::ensure_room(bytes, "A Lanczos basis", MEMORY_ADVICE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::assert_close;

    /// Asserts that the `k` leading eigenpairs of a diagonal matrix are found.
    fn check(dimension: usize, k: usize, eigenvalue: impl Fn(usize) -> f64) {
        let ctx = Context::default();
        let diagonal = |panel: &Panel| {
            let entry = |j: usize, c: usize| eigenvalue(j) * panel.columns().row(j)[c];
            Panel::from_columns(Matrix::from_fn(dimension, WIDTH, entry).view())
        };
        let limits = Limits { max_matvecs: 4000, noise: 0.0 };
        let pairs = leading_eigenpairs(dimension, k, limits, &diagonal, ctx).unwrap();
        assert!(pairs.converged);

        let Spectrum { values, vectors } = pairs.into_spectrum(ctx).unwrap();
        assert_close(&values, &(0..k).map(&eigenvalue).collect::<Vec<_>>(), 1e-9);
        for (vector, value) in vectors.view().rows().zip(values) {
            let residual: Vec<f64> =
                (0..dimension).map(|j| (eigenvalue(j) - value) * vector[j]).collect();
            assert!(l2_norm(&residual) <= 1e-9 * value + 1e-13 * eigenvalue(0));
            assert!((l2_norm(vector) - 1.0).abs() < 1e-12);
        }
    }

    #[test]
    fn an_eigenvalue_repeated_more_often_than_the_block_size_is_found_each_time() {
        check(110, WIDTH + 3, |j| if j <= WIDTH { 5.0 } else { 0.5f64.powi(j as i32 / 10) });
    }

    #[test]
    fn restarts_converge_on_a_flat_spectrum_at_any_scale() {
        for scale in [1e-200, 1e200] {
            check(130, 3, |j| scale * (200 - j) as f64);
        }
    }

    #[test]
    fn an_operator_of_low_rank_or_none_ends() {
        check(90, 5, |j| 3usize.saturating_sub(j) as f64);
        check(90, 5, |_| 0.0);
    }
}
