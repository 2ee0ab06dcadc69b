//! All that least squares and PCA need of some rows: their weight, their mean, and their scatter
//! about it. The scatters of two sets of rows [merge](Scatter::merged), whether they come from two
//! threads, two batches or two machines.
//!
//! A scatter has one of two forms. *Products* take one quick pass, n d² / 2 multiply-adds, but square
//! the condition number. A *root* R, with Rᵀ R the same products, takes Householder reflections (TSQR:
//! Demmel, Grigori, Hoemmen and Langou, 2012) at several times the cost, and loses nothing.

use super::collinear::Collinear;
use super::design::Design;
use super::gram::Beside;
use crate::data::{Pick, Pooling, Weights, origin};
use crate::error::{no_overflow, require, same_size};
use crate::linalg::{self, Cholesky};
use crate::parallel::chunks;
use crate::simd::block::{Block, Reading};
use crate::simd::product::Strided;
use crate::simd::vector::{SAFE_SQUARES, add_scaled, length};
use crate::{Context, Data, Matrix, MatrixView, Result, memory};

/// The relative error up to which products serve in place of a root, where nothing refines them.
pub(crate) const TRUSTED_ERROR: f64 = 1e-11;

/// A direction counts towards the rank if it is this many times its own rounding error.
pub(crate) const CLEARANCE: f64 = 2.0;

/// The most values in a scatter that a fit hands back, for later rows to join.
const KEPT_VALUES: usize = 1 << 20;

/// The statistics of rows of features, each followed by its targets if it has any.
#[derive(Debug, Clone, PartialEq)]
pub struct Scatter {
    /// The rows whose weight is not zero.
    pub n_rows: usize,
    /// Their total weight.
    pub weight: f64,
    /// The columns that are features.
    pub n_features: usize,
    /// The machine epsilon of the type that the features came in.
    pub epsilon: f64,
    /// The mean is this plus `offset`, so that the gap between two means keeps its digits.
    pub origin: Vec<f64>,
    /// The mean, less `origin`.
    pub offset: Vec<f64>,
    /// The upper triangle of the products, or a root; of either, a row for each feature at most.
    pub matrix: Matrix<f64>,
    /// For products, the rounding error of each feature's own. `None` for a root.
    pub noise: Option<Vec<f64>>,
}

/// Weighted rows, of a checked size, whose targets are finite.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    pub x: Data<'a>,
    pub y: MatrixView<'a, f64>,
    pub weights: Weights<'a>,
}

impl<'a> Sample<'a> {
    pub fn new(
        x: Data<'a>,
        y: Option<MatrixView<'a, f64>>,
        weights: Option<&'a [f64]>,
        ctx: Context,
    ) -> Result<Self> {
        x.check_size()?;
        if let Some(y) = y {
            same_size("the length of y", y.n_rows(), x.n_rows())?;
            Data::from(y).check("y", ctx)?;
        }
        if weights.is_some() {
            // Otherwise a value that is not finite shows in the sums, but these pass over rows.
            x.check("X", ctx)?;
        }
        let y = y.unwrap_or(MatrixView::leading(&[], x.n_rows(), 0));
        Ok(Self { x, y, weights: Weights::new(weights, x.n_rows())? })
    }

    /// Calls `f` with the rows whose weight is not zero.
    fn with_rows<R>(&self, f: impl FnOnce(Pick) -> R) -> R {
        match self.weights.list() {
            Some(_) => f(Pick::List(&self.weights.positive(self.x.n_rows()))),
            None => f(Pick::Range(0..self.x.n_rows())),
        }
    }

    /// A scatter of no rows yet, about the origin of the features that is given.
    fn empty(&self, mut origin: Vec<f64>) -> Scatter {
        if self.y.n_cols() > 0 {
            origin.extend(origin::of(self.y.into(), self.weights));
        }
        Scatter {
            n_rows: 0,
            weight: 0.0,
            n_features: self.x.n_cols(),
            epsilon: self.x.epsilon(),
            offset: vec![0.0; origin.len()],
            matrix: Matrix::from_fn(0, origin.len(), |_, _| 0.0),
            origin,
            noise: None,
        }
    }

    /// The scatter as products, multiplied in `f32` if `single`. `None` if they overflow.
    pub fn products(&self, single: bool, ctx: Context) -> Result<Option<Scatter>> {
        let (empty, d) = (self.empty(origin::of(self.x, self.weights)), self.x.n_cols());
        let (width, (origin, of_y)) = (empty.origin.len(), empty.origin.split_at(d));
        let design = Design { single, ..Design::about(self.x, origin) };
        let beside = Some(Beside { values: self.y, origin: of_y });
        let (n_rows, gram) = self.with_rows(|rows| {
            (rows.len(), design.gram(&rows, beside, &|i| self.weights.get(i), ctx))
        });
        let gram = gram?;
        if no_overflow("", gram.values()).is_err() {
            return self.x.check("X", ctx).map(|()| None);
        }
        let weight = gram.row(width)[width];
        let offset: Vec<f64> =
            gram.view().rows().take(width).map(|row| row[width] / weight).collect();
        let centred = |i: usize, j: usize| gram.row(i)[j] - gram.row(i)[width] * offset[j];
        let matrix = Matrix::from_fn(d, width, |i, j| if j >= i { centred(i, j) } else { 0.0 });
        let (epsilon, underflow) = match single {
            true => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            false => (f64::EPSILON, f64::MIN_POSITIVE),
        };
        let noise = (0..d).map(|j| 4.0 * (epsilon * gram.row(j)[j] + underflow * n_rows as f64));
        Ok(Some(Scatter { n_rows, weight, offset, matrix, noise: Some(noise.collect()), ..empty }))
    }

    /// The scatter as a root, from its `products`, if on scaled columns those are within a relative `error`
    /// in every direction that is more than rounding.
    pub fn root_from(
        &self,
        products: Scatter,
        error: f64,
        ctx: Context,
    ) -> Result<Option<Scatter>> {
        let is_good = |factored: &Factored| factored.error <= error;
        let rank = match products.factored(true, 0.0).filter(is_good) {
            Some(_) => Some(products.n_features),
            None => {
                Collinear::find(&products, *self, true, is_good, ctx)?.map(|found| found.rank())
            }
        };
        let Some(rank) = rank else { return Ok(None) };
        let mut root = products.into_root()?;
        root.matrix.truncate(rank);
        Ok(Some(root))
    }

    /// The scatter as a root.
    pub fn root(&self, ctx: Context) -> Result<Scatter> {
        self.x.check("X", ctx)?;
        let (empty, n) =
            (self.empty(origin::for_dense_rows(self.x, self.weights)), self.x.n_rows());
        let width = empty.origin.len();
        // Enough rows that reflecting the root so far along with them is the lesser cost.
        let batch = (4 * width).max(512);
        let bytes = 8.0 * (3 * ctx.threads() * batch.min(n)) as f64 * width as f64;
        memory::ensure_room(bytes, "A dense factor of X", "Use fewer features.")?;
        let parts = self.with_rows(|rows| {
            let n_runs =
                (rows.len() / batch).clamp(1, (KEPT_VALUES * 16 / width.pow(2)).clamp(2, 32));
            let runs = chunks(rows.len(), rows.len().div_ceil(n_runs));
            ctx.for_work(n * width * width / 4).map_with(runs, Block::default, |block, run| {
                let run = rows.slice(run);
                chunks(run.len(), batch).try_fold(empty.clone(), |total, part| {
                    ctx.check()?;
                    total.merged(self.centred(&empty, &run.slice(part), block)?)
                })
            })
        })?;
        parts.into_iter().try_fold(empty, Scatter::merged)
    }

    /// Some rows, centred and weighted: a root of their own scatter, though not the shortest.
    fn centred(&self, empty: &Scatter, rows: &Pick, block: &mut Block<f64>) -> Result<Scatter> {
        let (d, mut part) = (self.x.n_cols(), empty.clone());
        block.load(self.x, rows, Reading::Dense { origin: Some(&empty.origin), scale: 1.0 });
        let mut values = Vec::with_capacity(rows.len() * empty.origin.len());
        for (row, i) in block.dense().rows().zip(rows.iter()) {
            values.extend_from_slice(row);
            values
                .extend(self.y.row(i).iter().zip(&empty.origin[d..]).map(|(y, origin)| y - origin));
        }
        part.matrix = Matrix::new(values, rows.len(), empty.origin.len())?;
        (part.n_rows, part.weight) = (rows.len(), rows.iter().map(|i| self.weights.get(i)).sum());
        for (row, i) in part.matrix.view().rows().zip(rows.iter()) {
            add_scaled(&mut part.offset, self.weights.get(i) / part.weight, row);
        }
        for (row, i) in part.matrix.chunks_mut(1).zip(rows.iter()) {
            let root = self.weights.get(i).sqrt();
            row.iter_mut()
                .zip(&part.offset)
                .for_each(|(value, mean)| *value = (*value - mean) * root);
        }
        Ok(part)
    }
}

/// Products scaled to a unit diagonal, and factorised.
pub(crate) struct Factored {
    pub cholesky: Cholesky,
    /// The factor on each column.
    pub scales: Vec<f64>,
    /// The relative error that the rounding of the products leaves in a solution.
    pub error: f64,
    /// Whether every direction stands clear of the rounding of the input itself.
    pub has_full_rank: bool,
    /// About the least eigenvalue.
    pub least: f64,
}

impl Factored {
    /// Applies the inverse of the products as they were before scaling.
    pub fn solve(&self, vector: &mut [f64]) {
        let rescale =
            |v: &mut [f64]| v.iter_mut().zip(&self.scales).for_each(|(v, scale)| *v *= scale);
        rescale(vector);
        self.cholesky.solve(vector);
        rescale(vector);
    }
}

impl Scatter {
    /// The scatter of `x` and any targets `y`, in the cheapest form that loses nothing of note.
    pub fn of(
        x: Data,
        y: Option<MatrixView<f64>>,
        weights: Option<&[f64]>,
        ctx: Context,
    ) -> Result<Self> {
        let sample = Sample::new(x, y, weights, ctx)?;
        if x.n_rows() > 4 * x.n_cols()
            && let Some(products) = sample.products(false, ctx)?
            && products.factored(true, 0.0).is_some_and(|factored| factored.error <= TRUSTED_ERROR)
        {
            return Ok(products);
        }
        sample.root(ctx)
    }

    /// Fails unless the sizes agree and the values are finite.
    pub fn check(&self) -> Result<()> {
        let (width, d) = (self.origin.len(), self.n_features);
        require((1..=width).contains(&d), "n_features", "between 1 and the number of columns", d)?;
        same_size("the length of the offset", self.offset.len(), width)?;
        same_size("the width of the scatter", self.matrix.n_cols(), width)?;
        if let Some(noise) = &self.noise {
            same_size("the length of the noise", noise.len(), d)?;
            same_size("the height of the products", self.matrix.n_rows(), d)?;
        }
        let weight = self.weight;
        require(weight > 0.0 && self.n_rows > 0, "the weight of the rows", "above 0", weight)?;
        [&[weight, self.epsilon], &self.origin[..], &self.offset, self.matrix.values()]
            .into_iter()
            .try_for_each(|values| no_overflow("The scatter of X", values))
    }

    /// The scatter of these rows and the `other` together, as a root.
    pub fn merged(self, other: Self) -> Result<Self> {
        same_size("the number of features", other.n_features, self.n_features)?;
        let n_targets = |part: &Self| part.origin.len() - part.n_features;
        same_size("the number of targets", n_targets(&other), n_targets(&self))?;
        let (mut total, other) = (self.into_root()?, other.into_root()?);
        let pooling = Pooling::new(total.weight, other.weight);
        let mut between = Vec::with_capacity(total.origin.len());
        for (j, offset) in total.offset.iter_mut().enumerate() {
            let gap = (other.origin[j] - total.origin[j]) + (other.offset[j] - *offset);
            *offset += pooling.share * gap;
            between.push(pooling.leverage.sqrt() * gap);
        }
        match total.matrix.n_rows() {
            0 => total.matrix = other.matrix,
            _ => total.matrix.extend(other.matrix.values()),
        }
        if total.weight > 0.0 {
            total.matrix.extend(&between);
        }
        if total.matrix.n_rows() > total.n_features {
            total.matrix = linalg::triangular_factor(total.matrix.view(), total.n_features);
        }
        total.n_rows = total.n_rows.saturating_add(other.n_rows);
        total.weight += other.weight;
        total.epsilon = total.epsilon.max(other.epsilon);
        total.check().map(|()| total)
    }

    /// The mean of each column.
    pub fn mean(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.offset).map(|(origin, offset)| origin + offset).collect()
    }

    /// Whether it is small enough to keep in a model.
    pub(crate) fn is_kept(&self) -> bool {
        self.matrix.values().len() <= KEPT_VALUES
    }

    pub(crate) fn kept(self) -> Option<Self> {
        self.is_kept().then_some(self)
    }

    /// The length of each centred feature.
    pub(crate) fn spreads(&self) -> Vec<f64> {
        let (d, matrix) = (self.n_features, self.matrix.view());
        if self.noise.is_some() {
            return (0..d).map(|j| matrix.row(j)[j].max(0.0).sqrt()).collect();
        }
        let mut squares = vec![0.0; d];
        for row in matrix.rows() {
            squares.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
        }
        let spread = |(j, squares): (usize, f64)| match SAFE_SQUARES.contains(&squares) {
            true => squares.sqrt(),
            false => length(&matrix.column(j)),
        };
        squares.into_iter().enumerate().map(spread).collect()
    }

    /// For each feature, the length of the rounding errors in it: those of the input, and those of
    /// a factorisation in which its length is that given.
    pub(crate) fn resolutions(&self, lengths: &[f64]) -> Vec<f64> {
        let growth = 8.0 * f64::EPSILON * (self.n_rows.max(self.n_features) as f64).sqrt();
        let sizes = self.spreads().into_iter().zip(self.mean());
        let of_input =
            sizes.map(|(spread, mean)| self.epsilon * spread.hypot(self.weight.sqrt() * mean));
        of_input.zip(lengths).map(|(input, length)| input + growth * length).collect()
    }

    /// The product of feature `i` and column `j >= i`, about the mean if `is_centred`, or else zero.
    pub(crate) fn product(&self, i: usize, j: usize, is_centred: bool) -> f64 {
        let mean = |j: usize| self.origin[j] + self.offset[j];
        self.matrix.row(i)[j] + if is_centred { 0.0 } else { self.weight * mean(i) * mean(j) }
    }

    /// The products of the features plus `ridge` I, factorised. `None` for a root, or if singular.
    pub(crate) fn factored(&self, is_centred: bool, ridge: f64) -> Option<Factored> {
        self.factored_among(&(0..self.n_features).collect::<Vec<_>>(), is_centred, ridge)
    }

    /// As [`factored`](Self::factored), for some `features` in rising order.
    pub(crate) fn factored_among(
        &self,
        features: &[usize],
        is_centred: bool,
        ridge: f64,
    ) -> Option<Factored> {
        let (side, noise) = (features.len(), self.noise.as_ref()?);
        let lengths: Vec<f64> =
            (0..self.n_features).map(|j| (self.product(j, j, is_centred) + ridge).sqrt()).collect();
        (side > 0 && features.iter().all(|&j| lengths[j].is_normal())).then_some(())?;
        let scales: Vec<f64> = features.iter().map(|&j| lengths[j].recip()).collect();
        let cholesky = Cholesky::new(Matrix::from_fn(side, side, |a, b| match b.cmp(&a) {
            std::cmp::Ordering::Greater => {
                self.product(features[a], features[b], is_centred) * scales[a] * scales[b]
            }
            order => order.is_eq().into(),
        }))?;
        let least = cholesky.least_eigenvalue();
        let worst = |errors: Vec<f64>| {
            features.iter().zip(&scales).fold(0.0, |most, (&j, s)| (errors[j] * s).max(most))
        };
        let rounding = worst(noise.iter().map(|noise| noise.sqrt()).collect()).powi(2);
        Some(Factored {
            error: rounding.max(4.0 * f64::EPSILON) * (side as f64).sqrt() / least,
            has_full_rank: least.sqrt() > 4.0 * worst(self.resolutions(&lengths)),
            least,
            cholesky,
            scales,
        })
    }

    /// As a root. What the rounding of products has hidden is left out of it.
    pub(crate) fn into_root(self) -> Result<Self> {
        let Some(noise) = &self.noise else { return Ok(self) };
        let (d, spreads) = (self.n_features, self.spreads());
        let varied: Vec<usize> = (0..d).filter(|&j| spreads[j].powi(2) > 2.0 * noise[j]).collect();
        let scaled = |i: usize, j: usize| self.matrix.row(i.min(j))[i.max(j)] / spreads[i];
        let side = varied.len();
        let unit =
            Matrix::from_fn(side, side, |a, b| scaled(varied[a], varied[b]) / spreads[varied[b]]);
        let mut spectrum = linalg::eigen(unit.view())?;
        let rounding = varied.iter().map(|&j| noise[j] / spreads[j].powi(2)).fold(0.0, f64::max);
        let floor =
            rounding * spectrum.values.first().map_or(0.0, |first| first + (side as f64).sqrt());
        spectrum.vectors.truncate(spectrum.values.partition_point(|&value| value > floor));
        // With S the spreads and S⁻¹ C S⁻¹ = V Λ Vᵀ, the root is √Λ Vᵀ S beside Vᵀ S⁻¹ c / √Λ.
        let across = Matrix::from_fn(side, self.origin.len() - d, |a, t| scaled(varied[a], d + t));
        let (vectors, serial) = (spectrum.vectors.view(), Context::with_threads(1));
        let targets = linalg::product(Strided::of(vectors), Strided::of(across.view()), serial)?;
        let mut matrix = Matrix::from_fn(vectors.n_rows(), self.origin.len(), |_, _| 0.0);
        for (i, (row, value)) in matrix.chunks_mut(1).zip(&spectrum.values).enumerate() {
            varied
                .iter()
                .zip(vectors.row(i))
                .for_each(|(&j, v)| row[j] = value.sqrt() * v * spreads[j]);
            add_scaled(&mut row[d..], value.sqrt().recip(), targets.row(i));
        }
        Ok(Self { matrix, noise: None, ..self })
    }
}
