//! Restricted Boltzmann machines, trained by persistent contrastive divergence (Tieleman, 2008).
//!
//! P(v, h) ∝ exp(v W h + a·v + b·h), over binary units. The gradient of the log-likelihood is the mean
//! of vᵀ h over the data less its mean over the model, and the second is taken from Gibbs chains that
//! go one step further with each batch. A row costs five multiply-adds for each weight.

use super::activation::sample;
use super::grid::{Grid, add_scaled};
use super::network::{check_chain, walk};
use super::{Activation, Layer, Span, forward};
use crate::data::{RowSelection, typed};
use crate::error::{require, same_size};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::{SimdBase, vectorized};
use crate::{Context, Data, Error, Float, Matrix, Result, memory};

/// About so many hidden units go to a thread at a time. Each such band costs a table of visible sums.
const BAND: usize = 64;

/// A machine, and the state of its chains.
#[derive(Debug, Clone, PartialEq)]
pub struct Rbm<T> {
    /// W and b.
    pub up: Layer<T>,
    /// a.
    pub visible_biases: Vec<T>,
    /// The hidden units of each chain. A batch has as many rows as there are chains.
    pub chains: Matrix<T>,
}

/// The settings of [`fit`], and of a [`belief`](super::belief) network's training.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Params {
    /// The length of a step, against the mean gradient of a batch.
    pub learning_rate: f64,
    /// The passes over the rows.
    pub epochs: usize,
    /// Seeds all draws.
    pub seed: u64,
}

impl<T: Float> Rbm<T> {
    /// Weights from a normal distribution of spread 0.01, and zeros for the rest.
    pub fn new(n_visible: usize, n_hidden: usize, n_chains: usize, seed: u64) -> Result<Self> {
        let mut rng = Rng::new(seed);
        let mut grid = Grid::zeros(n_visible + 1, n_hidden)?;
        grid.rows_mut()
            .take(n_visible)
            .for_each(|row| row.fill_with(|| T::of(0.01 * rng.normal())));
        let chains = Matrix::zeros(n_chains, n_hidden, "The chains", "Use smaller batches.")?;
        Ok(Self { up: Layer::of(&grid), visible_biases: memory::zeros(n_visible)?, chains })
    }

    /// Wᵀ and a.
    pub fn down(&self) -> Layer<T> {
        Layer {
            weights: self.up.weights.view().transposed(),
            biases: memory::or_unwind(memory::copy(&self.visible_biases)),
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let n_hidden = check_chain(self.visible_biases.len(), [self.up.view()])?;
        same_size("the width of the chains", self.chains.n_cols(), n_hidden)?;
        require(self.chains.n_rows() > 0, "batch_size", "at least 1", 0)
    }
}

/// Some hidden units, and all that a step needs for them.
struct Band<T> {
    /// A row for each unit.
    weights: Grid<T>,
    biases: Vec<T>,
    /// For each unit, its probability in each chain and then each row of data.
    hidden: Grid<T>,
    /// For each unit, its state in each chain.
    states: Grid<T>,
    /// For each chain, what those states send to the visible units.
    sent: Grid<T>,
    rng: Rng,
}

impl<T: Float> Band<T> {
    fn send(&mut self) {
        self.sent.values_mut().fill(T::zero());
        self.sent.add_product(self.states.view().transposed(), self.weights.view());
    }

    /// Learns from `visible` rows, each with the factor that its statistics have in the step.
    fn learn(&mut self, visible: &Grid<T>, transposed: &Grid<T>, factors: &[T]) {
        self.hidden.reshape(self.biases.len(), factors.len());
        self.hidden.values_mut().fill(T::zero());
        self.hidden.rows_mut().zip(&self.biases).for_each(|(row, &bias)| row.fill(bias));
        self.hidden.add_product(self.weights.view(), transposed.view());
        Activation::Logistic.apply(self.hidden.values_mut());
        for ((hidden, states), bias) in
            self.hidden.rows_mut().zip(self.states.rows_mut()).zip(&mut self.biases)
        {
            states.copy_from_slice(&hidden[..states.len()]);
            sample(states, &mut self.rng);
            hidden.iter_mut().zip(factors).for_each(|(p, &factor)| *p *= factor);
            *bias = hidden.iter().fold(*bias, |sum, &p| sum + p);
        }
        self.weights.add_product(self.hidden.view(), visible.view());
        self.send();
    }
}

/// A machine in training.
pub(super) struct Trainer<T> {
    bands: Vec<Band<T>>,
    visible_biases: Vec<T>,
    /// The visible units of the chains, as [`Self::dream`] left them.
    pub dreams: Grid<T>,
    /// The dreams and then the data, and the transpose of those.
    visible: Grid<T>,
    transposed: Grid<T>,
    factors: Vec<T>,
    rng: Rng,
}

impl<T: Float> Trainer<T> {
    pub fn new(rbm: &Rbm<T>, seed: u64, ctx: Context) -> Result<Self> {
        rbm.check()?;
        let d = rbm.visible_biases.len();
        let n_hidden = rbm.up.biases.len();
        let n_chains = rbm.chains.n_rows();
        let size = n_hidden.div_ceil(n_hidden.div_ceil(BAND)).next_multiple_of(6);
        let band = |units: std::ops::Range<usize>| {
            ctx.check()?;
            let mut band = Band {
                weights: Grid::from_fn(units.len(), d, |unit, j| {
                    rbm.up.weights.row(j)[units.start + unit]
                })?,
                biases: rbm.up.biases[units.clone()].to_vec(),
                hidden: Grid::zeros(units.len(), 2 * n_chains)?,
                states: Grid::from_fn(units.len(), n_chains, |unit, chain| {
                    rbm.chains.row(chain)[units.start + unit]
                })?,
                sent: Grid::zeros(n_chains, d)?,
                rng: Rng::stream(seed, units.start),
            };
            band.send();
            Ok(band)
        };
        Ok(Self {
            bands: chunks(n_hidden, size).map(band).collect::<Result<_>>()?,
            visible_biases: memory::copy(&rbm.visible_biases)?,
            dreams: Grid::zeros(n_chains, d)?,
            visible: Grid::zeros(2 * n_chains, d)?,
            transposed: Grid::zeros(d, 2 * n_chains)?,
            factors: memory::with_capacity(2 * n_chains)?,
            rng: Rng::new(seed),
        })
    }

    /// The context that a step can keep busy.
    pub fn context<'a>(&self, ctx: Context<'a>) -> Context<'a> {
        let weights: usize = self.bands.iter().map(|band| band.weights.values().len()).sum();
        ctx.for_work(weights.saturating_mul(2 * self.dreams.n_rows))
    }

    /// Draws the visible units of the chains from their hidden ones.
    pub fn dream(&mut self) {
        self.dreams.repeat(self.dreams.n_rows, &self.visible_biases);
        vectorized!(_simd => for band in &self.bands {
            add_scaled(self.dreams.values_mut(), T::one(), band.sent.values());
        });
        Activation::Logistic.apply(self.dreams.values_mut());
        self.dreams.rows_mut().for_each(|row| sample(row, &mut self.rng));
    }

    /// Makes `data` more probable and the dreams less, and draws the chains' hidden units.
    pub fn learn(&mut self, data: &Grid<T>, rate: f64, ctx: Context) -> Result<()> {
        let Self { bands, visible_biases, dreams, visible, transposed, factors, .. } = self;
        let n_chains = dreams.n_rows;
        let d = dreams.n_cols;
        factors.clear();
        factors.resize(n_chains, T::of(-rate / n_chains as f64));
        factors.resize(n_chains + data.n_rows, T::of(rate / data.n_rows as f64));
        visible.reshape(factors.len(), d);
        let (upper, lower) = visible.values_mut().split_at_mut(dreams.values().len());
        upper.copy_from_slice(dreams.values());
        lower.copy_from_slice(data.values());
        transposed.reshape(d, factors.len());
        transposed.reflect(visible.values(), visible.pitch);
        vectorized!(_simd => for (i, &factor) in factors.iter().enumerate() {
            add_scaled(visible_biases, factor, visible.row(i));
        });
        ctx.for_each(bands.iter_mut(), |band| {
            band.learn(visible, transposed, factors);
            Ok(())
        })
    }

    pub fn finish(&self) -> Result<Rbm<T>> {
        let units: Vec<_> = self
            .bands
            .iter()
            .flat_map(|band| (0..band.biases.len()).map(move |unit| (band, unit)))
            .collect();
        let weights = Matrix::from_fn(self.visible_biases.len(), units.len(), |j, h| {
            units[h].0.weights.row(units[h].1)[j]
        });
        let biases: Vec<T> = units.iter().map(|&(band, unit)| band.biases[unit]).collect();
        if ![weights.values(), &biases, &self.visible_biases]
            .iter()
            .all(|values| values.iter().all(|v| v.is_finite()))
        {
            return Err(Error::Overflow { what: "A weight" });
        }
        let chains = Matrix::from_fn(self.dreams.n_rows, units.len(), |chain, h| {
            units[h].0.states.row(units[h].1)[chain]
        });
        Ok(Rbm {
            up: Layer { weights, biases },
            visible_biases: memory::copy(&self.visible_biases)?,
            chains,
        })
    }
}

/// Trains a machine further, on rows of values from 0 to 1, in the order given.
pub fn fit<T: Float>(rbm: &Rbm<T>, x: Data, params: &Params, ctx: Context) -> Result<Rbm<T>> {
    x.check_queries(rbm.visible_biases.len(), ctx)?;
    let mut trainer = Trainer::new(rbm, params.seed, ctx)?;
    let mut data = Grid::default();
    for _ in 0..params.epochs {
        let steps = trainer.context(ctx);
        for rows in chunks(x.n_rows(), rbm.chains.n_rows()) {
            data.load(x, &RowSelection::Range(rows), Span::UNIT);
            trainer.dream();
            trainer.learn(&data, params.learning_rate, steps)?;
        }
        ctx.advance(1.0 / params.epochs as f64);
    }
    trainer.finish()
}

/// One step of Gibbs sampling from each row: hidden units drawn from it, and visible ones from those.
pub fn gibbs<T: Float>(rbm: &Rbm<T>, x: Data, seed: u64, ctx: Context) -> Result<Matrix<T>> {
    let steps = [0, 1].map(|layer| (layer, Activation::Logistic, true));
    walk(x, Span::UNIT, &[rbm.up.view(), rbm.down().view()], &steps, seed, ctx)
}

/// An estimate of each row's log pseudo-likelihood: d ln P(one unit | the others), for the unit that
/// `flips` names.
pub fn pseudo_likelihoods<T: Float>(
    rbm: &Rbm<T>,
    x: Data,
    flips: &[u32],
    ctx: Context,
) -> Result<Vec<f64>> {
    let up = rbm.up.view();
    let visible_biases = &rbm.visible_biases;
    let d = rbm.visible_biases.len();
    same_size("the number of features of X", x.n_cols(), d)?;
    same_size("the number of units to flip", flips.len(), x.n_rows())?;
    require(flips.iter().all(|&j| (j as usize) < d), "each unit to flip", "a column of X", d)?;
    let sums = forward(x, Span::UNIT, &[up], Activation::Identity, Activation::Identity, ctx)?;
    let softplus = |values: &mut [f64]| {
        vectorized!(simd => map_in_place(simd, values, #[inline(always)] |x| {
            x.max(0.0) + ln_1p::<_, f64>(simd, exp::<_, f64>(simd, -x.abs()))
        }));
        values.iter().sum::<f64>()
    };
    let mut out = memory::zeros(flips.len())?;
    let n_hidden = up.biases.len();
    let tasks = chunks(flips.len(), 256).zip(out.chunks_mut(256));
    ctx.for_work(16 * sums.values().len()).for_each_with(
        tasks,
        || vec![0.0; 2 * n_hidden],
        |both, (rows, out)| {
            for (i, out) in rows.zip(out) {
                let j = flips[i] as usize;
                let (own, flipped) = both.split_at_mut(n_hidden);
                let change = 1.0 - 2.0 * typed!(x, x => x.row(i).get(j));
                for (unit, (sum, weight)) in sums.row(i).iter().zip(up.weights.row(j)).enumerate() {
                    own[unit] = sum.f64();
                    flipped[unit] = sum.f64() + change * weight.f64();
                }
                // How much lower the free energy is with the unit flipped.
                let fall = change * visible_biases[j].f64() + softplus(flipped) - softplus(own);
                *out = -(d as f64) * softplus(&mut [fall]);
            }
            Ok(())
        },
    )?;
    Ok(out)
}
