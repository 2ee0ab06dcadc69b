//! The Newton step under an L1 penalty (Yuan, Ho and Lin, 2012): coordinate descent on
//! gradient·δ + ½ δᵀ (H + l2) δ + l1 |weights + δ|₁.

use super::penalty::{Penalty, shrink};
use crate::linalg::Cholesky;
use crate::linalg::givens::RFactor;
use crate::rng::Rng;
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, CsrView, Matrix, Result, memory};

/// H, with its product with the δ so far.
pub(crate) trait Curvature {
    /// The most sweeps over the coordinates; more are worth while where they are cheap.
    const SWEEPS: usize;

    /// Whether H may be so ill-conditioned that no weight can move alone. Sweeps then only choose
    /// the signs, and leaps do the work.
    fn is_stiff(&self) -> bool {
        false
    }

    fn diagonal(&self, j: usize) -> f64;
    /// (H δ)_j.
    fn product(&self, j: usize) -> f64;
    /// Records that δ_j has grown by `change`.
    fn shift(&mut self, j: usize, change: f64);
    /// Solves (H + l2) x = `b` in the rows and columns `free` alone, if that part of H is at hand.
    fn solve_part(
        &self,
        _free: &[usize],
        _penalty: Penalty,
        _b: &[f64],
    ) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
}

/// H as a matrix.
pub(crate) struct Held {
    full: Matrix<f64>,
    product: Vec<f64>,
    is_stiff: bool,
}

impl Held {
    pub fn new(upper: &Matrix<f64>, is_stiff: bool) -> Result<Self> {
        let mut full = Matrix::new(memory::copy(upper.values())?, upper.n_rows(), upper.n_cols())?;
        for i in 0..full.n_rows() {
            (0..i).for_each(|j| full.row_mut(i)[j] = upper.row(j)[i]);
        }
        Ok(Self { full, product: vec![0.0; upper.n_rows()], is_stiff })
    }
}

impl Curvature for Held {
    const SWEEPS: usize = 2000;

    fn is_stiff(&self) -> bool {
        self.is_stiff
    }

    fn solve_part(&self, free: &[usize], penalty: Penalty, b: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut system =
            Matrix::zeros(free.len(), free.len(), "The Hessian", "Use fewer features.")?;
        for (a, &j) in free.iter().enumerate() {
            let row = system.row_mut(a);
            row.iter_mut().zip(free).for_each(|(out, &other)| *out = self.full.row(j)[other]);
            // Along collinear columns, this leaves a long step that a zero cuts short.
            row[a] = row[a] * (1.0 + if self.is_stiff { 1e-14 } else { 1e-12 }) + penalty.on(j).1;
        }
        Ok(Cholesky::new(system).map(|factor| {
            let mut x = b.to_vec();
            factor.solve(&mut x);
            x
        }))
    }

    fn diagonal(&self, j: usize) -> f64 {
        self.full.row(j)[j]
    }

    fn product(&self, j: usize) -> f64 {
        self.product[j]
    }

    fn shift(&mut self, j: usize, change: f64) {
        self.product
            .iter_mut()
            .zip(self.full.row(j))
            .for_each(|(sum, value)| *sum += change * value);
    }
}

/// H as Rᵀ R, which has the digits that a far row takes from H itself.
pub(crate) struct Factored {
    /// The columns of R.
    columns: Matrix<f64>,
    /// R δ.
    image: Vec<f64>,
}

impl Factored {
    pub fn new(factor: &RFactor, ctx: Context) -> Result<Self> {
        let columns = factor.view().transposed_on(ctx)?;
        Ok(Self { image: vec![0.0; columns.n_cols()], columns })
    }
}

impl Curvature for Factored {
    const SWEEPS: usize = STIFF_SWEEPS;

    fn is_stiff(&self) -> bool {
        true
    }

    fn solve_part(&self, free: &[usize], penalty: Penalty, b: &[f64]) -> Result<Option<Vec<f64>>> {
        let mut factor = RFactor::new(free.len())?;
        for (a, &j) in free.iter().enumerate() {
            factor.add_to_diagonal(a, penalty.on(j).1);
        }
        for i in 0..self.image.len() {
            factor.add_row(&mut free.iter().map(|&j| self.columns.row(j)[i]).collect::<Vec<_>>());
        }
        let mut x = b.to_vec();
        factor.solve(&mut x);
        Ok(Some(x))
    }

    fn diagonal(&self, j: usize) -> f64 {
        inner(self.columns.row(j), self.columns.row(j))
    }

    fn product(&self, j: usize) -> f64 {
        inner(self.columns.row(j), &self.image)
    }

    fn shift(&mut self, j: usize, change: f64) {
        add_scaled(&mut self.image, change, self.columns.row(j));
    }
}

/// H as Aᵀ D A, from the columns of A.
pub(crate) struct Columns<'a> {
    columns: CsrView<'a, f64>,
    /// For each row: D, and D A δ.
    rows: Vec<(f64, f64)>,
}

impl<'a> Columns<'a> {
    pub fn new(columns: CsrView<'a, f64>, active: &[u32], curvatures: &[f64]) -> Result<Self> {
        let mut rows = memory::filled((0.0, 0.0), curvatures.len())?;
        active.iter().for_each(|&i| rows[i as usize].0 = curvatures[i as usize]);
        Ok(Self { columns, rows })
    }

    fn entries(&self, j: usize) -> impl Iterator<Item = (usize, f64)> + use<'a> {
        let (rows, values) = self.columns.row(j);
        rows.iter().map(|&i| i as usize).zip(values.iter().copied())
    }
}

impl Curvature for Columns<'_> {
    const SWEEPS: usize = 100;

    fn diagonal(&self, j: usize) -> f64 {
        self.entries(j).map(|(i, value)| self.rows[i].0 * value * value).sum()
    }

    fn product(&self, j: usize) -> f64 {
        self.entries(j).map(|(i, value)| self.rows[i].1 * value).sum()
    }

    fn shift(&mut self, j: usize, change: f64) {
        self.entries(j).for_each(|(i, value)| self.rows[i].1 += self.rows[i].0 * value * change);
    }
}

/// Leaps in a row, before the next sweep.
const MOST_LEAPS: usize = 8;

/// The most sweeps on a stiff Hessian, where each has leaps of its own.
const STIFF_SWEEPS: usize = 20;

/// The quadratic model, and a step δ on the way to its least point.
struct Model<'a, H> {
    hessian: H,
    gradient: &'a [f64],
    weights: &'a [f64],
    penalty: Penalty,
    /// Kept apart from the weights, since a far row feels changes that they would round away.
    step: Vec<f64>,
    /// Twice what the step gains.
    gain: f64,
}

impl<H: Curvature> Model<'_, H> {
    fn weight(&self, j: usize) -> f64 {
        self.weights[j] + self.step[j]
    }

    /// The derivative of the smooth part.
    fn slope(&self, j: usize) -> f64 {
        self.gradient[j] + self.hessian.product(j) + self.penalty.on(j).1 * self.step[j]
    }

    fn shift(&mut self, j: usize, change: f64) {
        self.hessian.shift(j, change);
        self.step[j] += change;
    }

    fn set_to_zero(&mut self, j: usize) {
        self.hessian.shift(j, -self.weight(j));
        self.step[j] = -self.weights[j];
    }

    /// Minimises over weight `j` alone, and returns twice the gain.
    fn descend(&mut self, j: usize, curvature: f64) -> f64 {
        let l1 = self.penalty.on(j).0;
        let weight = self.weight(j);
        let slope = self.slope(j);
        let best = shrink(curvature * weight - slope, l1);
        let mut change = 0.0;
        if curvature > 0.0 && best != 0.0 {
            change = -(slope + l1.copysign(best)) / curvature;
            self.shift(j, change);
        } else if weight != 0.0 && (curvature > 0.0 || l1 > 0.0) {
            change = -weight;
            self.set_to_zero(j);
        }
        curvature * change * change
    }

    /// Coordinates crawl along correlated columns. This moves the `free` weights together, towards
    /// their optimum with their signs as they are (Lee, Battle, Raina and Ng, 2007). Returns whether
    /// one of them reached zero first.
    fn leap(&mut self, free: &[usize]) -> Result<bool> {
        let l1 = |j: usize| self.penalty.on(j).0;
        let downhill = |&j: &usize| -self.slope(j) - l1(j).copysign(self.weight(j));
        let downhill = memory::collect(free.iter().map(downhill))?;
        let Some(changes) = self.hessian.solve_part(free, self.penalty, &downhill)? else {
            return Ok(false);
        };
        let reach = |(&j, &change): (&usize, &f64)| {
            let meets_zero = l1(j) > 0.0 && change * self.weight(j) < 0.0;
            if meets_zero { -self.weight(j) / change } else { f64::INFINITY }
        };
        let reaches = memory::collect(free.iter().zip(&changes).map(reach))?;
        let fraction = reaches.iter().copied().fold(1.0, f64::min);
        self.gain += fraction * (2.0 - fraction) * inner(&downhill, &changes);
        for ((&j, change), reach) in free.iter().zip(changes).zip(reaches) {
            if reach == fraction {
                self.set_to_zero(j);
            } else {
                self.shift(j, fraction * change);
            }
        }
        Ok(fraction < 1.0)
    }
}

/// δ. Only the weights that are not zero, or that the gradient would move, take part.
pub(crate) fn step<H: Curvature>(
    hessian: H,
    gradient: &[f64],
    weights: &[f64],
    penalty: Penalty,
    rng: &mut Rng,
    ctx: Context,
) -> Result<Vec<f64>> {
    let is_stiff = hessian.is_stiff();
    let can_move =
        |&j: &usize| is_stiff || weights[j] != 0.0 || gradient[j].abs() > penalty.on(j).0;
    let with_curvature = |j| (j, hessian.diagonal(j) + penalty.on(j).1);
    let mut movable = memory::collect((0..weights.len()).filter(can_move).map(with_curvature))?;
    let step = memory::zeros(weights.len())?;
    let mut model = Model { hessian, gradient, weights, penalty, step, gain: 0.0 };
    // A factorisation costs about as much as a sweep for every twenty weights.
    let period = if is_stiff { 1 } else { 5 + movable.len() / 20 };
    for sweep in 1..=if is_stiff { STIFF_SWEEPS } else { H::SWEEPS } {
        ctx.check()?;
        let before = model.gain;
        if sweep % period == 0 {
            for _ in 0..if is_stiff { movable.len() } else { MOST_LEAPS } {
                ctx.check()?;
                let free = movable.iter().map(|&(j, _)| j).filter(|&j| model.weight(j) != 0.0);
                if !model.leap(&memory::collect(free)?)? {
                    break;
                }
            }
        }
        if is_stiff && sweep > 1 && (model.gain - before) * 1e8 <= model.gain {
            break;
        }
        rng.shuffle(&mut movable);
        let gain: f64 = movable.iter().map(|&(j, curvature)| model.descend(j, curvature)).sum();
        model.gain += gain;
        if !is_stiff && gain * (H::SWEEPS as f64).powi(2) <= model.gain {
            break;
        }
    }
    Ok(model.step)
}
