//! A fitted restricted Boltzmann machine: its features, its samples and its pseudo-likelihood.

use crate::data::typed;
use crate::error::{require, require_size};
use crate::neural::activation::Activation;
use crate::neural::forward::{MIN_ROWS_FOR_TILES, Stage, forward, run_stages};
use crate::neural::input_range::InputRange;
use crate::neural::layer::{Layer, LayerView, check_shapes};
use crate::neural::padded::PaddedMatrix;
use crate::neural::sampling::sample_bernoulli;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::math::{exp, ln_1p, map_in_place};
use crate::simd::{Simd, SimdBase, vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, memory};

/// The standard deviation of the initial weights, as in scikit-learn.
const INITIAL_WEIGHT_STD: f64 = 0.01;

/// A restricted Boltzmann machine, and the state of its Gibbs chains.
///
/// Its methods fail if `x` is not finite, or lacks a column for each visible unit.
#[derive(Debug, Clone, PartialEq)]
pub struct Model<T> {
    /// The weights W, and the hidden biases b.
    pub hidden_layer: Layer<T>,
    /// The visible biases a.
    pub visible_biases: Vec<T>,
    /// The hidden units of each persistent chain. A batch has as many rows as there are chains.
    pub chains: Matrix<T>,
}

impl<T: Float> Model<T> {
    /// An untrained machine, with small normal weights and zeros for all else.
    pub(crate) fn random(
        n_visible: usize,
        n_hidden: usize,
        n_chains: usize,
        seed: u64,
    ) -> Result<Self> {
        let mut rng = Rng::new(seed);
        let packed = PaddedMatrix::from_fn(n_visible + 1, n_hidden, |row, _| {
            let is_bias = row == n_visible;
            if is_bias { T::zero() } else { T::of(INITIAL_WEIGHT_STD * rng.normal()) }
        })?;
        Ok(Self {
            chains: Matrix::zeros(n_chains, n_hidden, "The chains", "Use smaller batches.")?,
            hidden_layer: Layer::unpack(&packed),
            visible_biases: memory::zeros(n_visible)?,
        })
    }

    pub(crate) fn view(&self) -> ModelView<'_, T> {
        ModelView { hidden_layer: self.hidden_layer.view(), visible_biases: &self.visible_biases }
    }

    /// Fails unless the shapes of the fields agree.
    pub(crate) fn check(&self) -> Result<()> {
        self.view().check_with_chains(self.chains.view())
    }

    /// For each row, the probability that each hidden unit is on.
    pub fn transform(&self, x: Data, ctx: Context) -> Result<Matrix<T>> {
        self.view().hidden_outputs(x, Activation::Logistic, ctx)
    }

    /// One step of Gibbs sampling from each row: it draws the hidden units given the row, and
    /// returns visible units drawn given those.
    pub fn gibbs(&self, x: Data, seed: u64, ctx: Context) -> Result<Matrix<T>> {
        self.view().gibbs(x, seed, ctx)
    }

    /// An estimate of each row's log pseudo-likelihood, from one visible unit chosen at random.
    pub fn score_samples(&self, x: Data, seed: u64, ctx: Context) -> Result<Vec<f64>> {
        x.check_queries(self.visible_biases.len(), ctx)?;
        let mut rng = Rng::new(seed);
        let flips = memory::collect((0..x.n_rows()).map(|_| rng.below(x.n_cols()) as u32))?;
        self.view().pseudo_likelihoods(x, &flips, ctx)
    }
}

/// The weights and biases of a [`Model`], borrowed.
#[derive(Clone, Copy)]
pub(crate) struct ModelView<'a, T> {
    pub hidden_layer: LayerView<'a, T>,
    pub visible_biases: &'a [T],
}

impl<T: Float> ModelView<'_, T> {
    /// Fails unless the shapes of the fields agree with one another, and with that of `chains`.
    pub fn check_with_chains(self, chains: MatrixView<T>) -> Result<()> {
        let n_hidden = check_shapes(self.visible_biases.len(), [self.hidden_layer])?;
        require_size("the width of the chains", chains.n_cols(), n_hidden)?;
        require(chains.n_rows() > 0, "batch_size", "at least 1", 0)
    }

    /// The layer from the hidden units to the visible ones: Wᵀ and a.
    pub fn visible_layer(self) -> Layer<T> {
        Layer {
            weights: self.hidden_layer.weights.transposed(),
            biases: memory::or_unwind(memory::copy(self.visible_biases)),
        }
    }

    fn hidden_outputs(self, x: Data, activation: Activation, ctx: Context) -> Result<Matrix<T>> {
        forward(x, InputRange::UNIT, &[self.hidden_layer], activation, activation, ctx)
    }

    /// As [`Model::gibbs`].
    pub fn gibbs(self, x: Data, seed: u64, ctx: Context) -> Result<Matrix<T>> {
        let n_visible = self.visible_biases.len();
        check_shapes(n_visible, [self.hidden_layer])?;
        let stage = |layer| Stage { layer, activation: Activation::Logistic, samples: true };
        if x.n_rows() >= MIN_ROWS_FOR_TILES {
            let visible_layer = self.visible_layer();
            let layers = [self.hidden_layer, visible_layer.view()];
            return run_stages(x, InputRange::UNIT, &layers, &[stage(0), stage(1)], seed, ctx);
        }

        // Transposing the weights would take longer than the step.
        let hidden = run_stages(x, InputRange::UNIT, &[self.hidden_layer], &[stage(0)], seed, ctx)?;
        let mut visible = Matrix::for_results(x.n_rows(), n_visible)?;
        for (states, sums) in hidden.view().rows().zip(visible.chunks_mut(1)) {
            vectorized!(simd => self.visible_sums(simd, states, sums));
        }
        Activation::Logistic.apply(visible.values_mut());
        sample_bernoulli(visible.values_mut(), &mut Rng::stream(seed, x.n_rows()));
        Ok(visible)
    }

    /// Sets `sums` to the weighted sums of the visible units, given the hidden `states`.
    #[inline(always)]
    fn visible_sums<S: Simd>(self, simd: S, states: &[T], sums: &mut [T]) {
        let units = self.hidden_layer.weights.rows().zip(self.visible_biases);
        for (sum, (weights, &bias)) in sums.iter_mut().zip(units) {
            *sum = bias + vector::dot(simd, weights, states);
        }
    }

    /// For each row, d ln P(v_j | the other visible units), where d is the number of visible units
    /// and j is the row's entry in `flips`.
    pub fn pseudo_likelihoods(self, x: Data, flips: &[u32], ctx: Context) -> Result<Vec<f64>> {
        // These are heuristics for dividing the work, and do not affect the result.
        const ROWS_PER_TASK: usize = 256;
        const WORK_PER_UNIT: usize = 16;

        let n_visible = self.visible_biases.len();
        let n_hidden = self.hidden_layer.biases.len();
        require_size("the number of features of X", x.n_cols(), n_visible)?;
        require_size("the number of units to flip", flips.len(), x.n_rows())?;
        let is_in_range = flips.iter().all(|&j| (j as usize) < n_visible);
        require(is_in_range, "each unit to flip", "a column of X", n_visible)?;

        let sums = self.hidden_outputs(x, Activation::Identity, ctx)?;
        let mut scores = memory::zeros(flips.len())?;
        let tasks = chunks(flips.len(), ROWS_PER_TASK).zip(scores.chunks_mut(ROWS_PER_TASK));
        let scratch = || vec![0.0; 2 * n_hidden];
        let ctx = ctx.for_work(WORK_PER_UNIT * sums.values().len());
        ctx.for_each_with(tasks, scratch, |scratch, (rows, scores)| {
            let (original, flipped) = scratch.split_at_mut(n_hidden);
            for (i, score) in rows.zip(scores) {
                let j = flips[i] as usize;
                let change = 1.0 - 2.0 * typed!(x, x => x.row(i).get(j));
                let weights = self.hidden_layer.weights.row(j);
                for (unit, (sum, weight)) in sums.row(i).iter().zip(weights).enumerate() {
                    original[unit] = sum.f64();
                    flipped[unit] = sum.f64() + change * weight.f64();
                }

                // The free energy is -a·v - Σ softplus(v W + b).
                let bias_term = change * self.visible_biases[j].f64();
                let energy_decrease = bias_term + sum_softplus(flipped) - sum_softplus(original);
                *score = -(n_visible as f64) * sum_softplus(&mut [energy_decrease]);
            }
            Ok(())
        })?;
        Ok(scores)
    }
}

/// Σ ln(1 + eˣ). It overwrites `values`.
fn sum_softplus(values: &mut [f64]) -> f64 {
    vectorized!(simd => softplus(simd, values));
    values.iter().sum()
}

#[inline(always)]
fn softplus<S: Simd>(simd: S, values: &mut [f64]) {
    map_in_place(
        simd,
        values,
        #[inline(always)]
        |x| x.max(0.0) + ln_1p::<S, f64>(simd, exp::<S, f64>(simd, -x.abs())),
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn a_gibbs_step_of_few_or_many_rows_follows_weights_that_leave_no_doubt() {
        // Hidden unit k copies visible unit k, and visible unit j then copies hidden unit j mod 2.
        let mut model = Model::<f64>::random(5, 2, 1, 0).unwrap();
        model.hidden_layer.weights = Matrix::from_fn(5, 2, |j, k| 200.0 * f64::from(j % 2 == k));
        model.hidden_layer.biases = vec![-100.0; 2];
        model.visible_biases = vec![-100.0; 5];

        for n_rows in [2, MIN_ROWS_FOR_TILES] {
            let x = Matrix::from_fn(n_rows, 5, |i, j| f64::from(j == i % 2));
            let expected = Matrix::from_fn(n_rows, 5, |i, j| f64::from(j % 2 == i % 2));
            assert_eq!(model.gibbs(x.view().into(), 1, Context::with_threads(1)), Ok(expected));
        }
    }

    #[test]
    fn the_pseudo_likelihood_matches_a_sum_over_all_hidden_states() {
        let mut model = Model::<f64>::random(3, 5, 1, 0).unwrap();
        model.hidden_layer.weights = testing::table(Hazard::None, 3, 5, 1);
        model.hidden_layer.biases = testing::table(Hazard::None, 1, 5, 2).into_values();
        model.visible_biases = vec![0.5, -1.0, 0.25];
        let Layer { weights, biases } = &model.hidden_layer;

        // The marginal probability of `visible`, up to the partition function.
        let marginal = |visible: &[f64]| -> f64 {
            let dot = |other: &dyn Fn(usize) -> f64| (0..3).map(|j| visible[j] * other(j)).sum();
            let joint = |hidden: u32| {
                let mut exponent: f64 = dot(&|j| model.visible_biases[j]);
                for unit in (0..5).filter(|unit| hidden >> unit & 1 == 1) {
                    exponent += biases[unit] + dot(&|j| weights.row(j)[unit]);
                }
                exponent.exp()
            };
            (0..32).map(joint).sum()
        };

        let x = Matrix::from_fn(8, 3, |i, j| (i >> j & 1) as f64);
        let flips: Vec<u32> = (0..8).map(|i| i % 3).collect();
        let conditional = |i: usize| {
            let flipped = i ^ (1 << flips[i]);
            marginal(x.row(i)) / (marginal(x.row(i)) + marginal(x.row(flipped)))
        };
        let expected: Vec<f64> = (0..8).map(|i| 3.0 * conditional(i).ln()).collect();
        let found =
            model.view().pseudo_likelihoods(x.view().into(), &flips, Context::with_threads(1));
        testing::assert_close(&found.unwrap(), &expected, 1e-12);
    }
}
