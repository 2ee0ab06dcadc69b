//! Persistent contrastive divergence (Tieleman, 2008).
//!
//! The gradient of the log-likelihood in W is the mean of vᵀ h over the data (the *positive phase*)
//! less its mean under the model (the *negative phase*). The second is estimated from Gibbs chains
//! that advance by one step with each batch. Their visible units are called *fantasies*.
//!
//! The fantasies and the batch are stacked into one matrix, so that one product serves both phases.
//! Threads divide the hidden units among them, in fixed blocks.

use std::ops::Range;

use super::model::{Model, ModelView};
use super::params::TrainingRun;
use crate::data::RowSelection;
use crate::neural::activation::Activation;
use crate::neural::input_range::InputRange;
use crate::neural::layer::Layer;
use crate::neural::padded::{PaddedMatrix, add_scaled};
use crate::neural::sampling::sample_bernoulli;
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::product::TILE_HEIGHT;
use crate::simd::vectorized;
use crate::{Context, Data, Error, Float, Matrix, MatrixView, Result, memory};

/// About this many hidden units make a block. The value is a heuristic: smaller blocks feed more
/// threads, but each adds a matrix of sums for the visible units.
const UNITS_PER_BLOCK: usize = 64;

/// The visible units whose weights are transposed together, and stay in cache meanwhile.
const TRANSPOSED_BAND: usize = 64;

/// Trains `model` and its `chains` further, on the rows of `x` in the order given.
pub(crate) fn train<T: Float>(
    model: ModelView<T>,
    chains: MatrixView<T>,
    x: Data,
    run: &TrainingRun,
    ctx: Context,
) -> Result<Model<T>> {
    x.check_queries(model.visible_biases.len(), ctx)?;
    let mut trainer = Trainer::new(model, chains, run.seed, ctx)?;
    let step_ctx = trainer.step_context(ctx);
    let mut batch = PaddedMatrix::default();
    for _ in 0..run.n_epochs {
        for rows in chunks(x.n_rows(), chains.n_rows()) {
            batch.load(x, &RowSelection::Range(rows), InputRange::UNIT);
            trainer.sample_fantasies();
            trainer.update(&batch, run.learning_rate, step_ctx)?;
        }
        ctx.report_progress(1.0 / run.n_epochs as f64);
    }
    trainer.to_model()
}

/// A machine in training. A step is [`Self::sample_fantasies`] followed by [`Self::update`].
pub(in crate::neural) struct Trainer<T> {
    blocks: Vec<HiddenBlock<T>>,
    visible_biases: Vec<T>,
    /// The visible units of each chain.
    pub fantasies: PaddedMatrix<T>,
    /// The fantasies, followed by the rows of the batch.
    visible: PaddedMatrix<T>,
    visible_transposed: PaddedMatrix<T>,
    /// The factor on each row of `visible` in the update: negative for fantasies, positive for
    /// data.
    row_factors: Vec<T>,
    rng: Rng,
}

impl<T: Float> Trainer<T> {
    pub fn new(
        model: ModelView<T>,
        chains: MatrixView<T>,
        seed: u64,
        ctx: Context,
    ) -> Result<Self> {
        model.check_with_chains(chains)?;
        let n_visible = model.visible_biases.len();
        let n_hidden = model.hidden_layer.biases.len();
        let n_chains = chains.n_rows();

        let n_blocks = n_hidden.div_ceil(UNITS_PER_BLOCK);
        let block_size = n_hidden.div_ceil(n_blocks).next_multiple_of(TILE_HEIGHT);
        let block = |units| {
            ctx.check_interrupt()?;
            HiddenBlock::new(model, chains, units, seed)
        };
        Ok(Self {
            blocks: chunks(n_hidden, block_size).map(block).collect::<Result<_>>()?,
            visible_biases: memory::copy(model.visible_biases)?,
            fantasies: PaddedMatrix::zeros(n_chains, n_visible)?,
            visible: PaddedMatrix::zeros(2 * n_chains, n_visible)?,
            visible_transposed: PaddedMatrix::zeros(n_visible, 2 * n_chains)?,
            row_factors: memory::with_capacity(2 * n_chains)?,
            rng: Rng::new(seed),
        })
    }

    /// `ctx`, with no more threads than one step can keep busy.
    pub fn step_context<'a>(&self, ctx: Context<'a>) -> Context<'a> {
        let n_weights: usize = self.blocks.iter().map(|block| block.weights.values().len()).sum();
        ctx.for_work(n_weights.saturating_mul(2 * self.fantasies.n_rows))
    }

    /// Draws the visible units of the chains, given their hidden units.
    pub fn sample_fantasies(&mut self) {
        self.fantasies.repeat_row(self.fantasies.n_rows, &self.visible_biases);
        vectorized!(_simd => add_visible_sums(&self.blocks, self.fantasies.values_mut()));
        Activation::Logistic.apply(self.fantasies.values_mut());
        self.fantasies.rows_mut().for_each(|row| sample_bernoulli(row, &mut self.rng));
    }

    /// Takes a gradient step that makes the `batch` more probable and the fantasies less so. It
    /// also draws the hidden units of the chains, given the fantasies.
    pub fn update(&mut self, batch: &PaddedMatrix<T>, rate: f64, ctx: Context) -> Result<()> {
        let Self { blocks, fantasies, visible, visible_transposed, row_factors, .. } = self;
        let n_chains = fantasies.n_rows;
        let n_visible = fantasies.n_cols;
        let n_rows = n_chains + batch.n_rows;

        row_factors.clear();
        row_factors.resize(n_chains, T::of(-rate / n_chains as f64));
        row_factors.resize(n_rows, T::of(rate / batch.n_rows as f64));

        visible.reshape(n_rows, n_visible);
        let (negative, positive) = visible.values_mut().split_at_mut(fantasies.values().len());
        negative.copy_from_slice(fantasies.values());
        positive.copy_from_slice(batch.values());
        visible_transposed.reshape(n_visible, n_rows);
        visible_transposed.fill_transposed(visible.values(), visible.stride);

        vectorized!(_simd => add_scaled_rows(visible, row_factors, &mut self.visible_biases));
        ctx.for_each(blocks.iter_mut(), |block| {
            block.update(visible, visible_transposed, row_factors);
            Ok(())
        })
    }

    /// The machine as it stands. Fails if a weight has overflowed.
    pub fn to_model(&self) -> Result<Model<T>> {
        // For each hidden unit, its block and its index in that block.
        let units: Vec<(&HiddenBlock<T>, usize)> = self
            .blocks
            .iter()
            .flat_map(|block| (0..block.biases.len()).map(move |index| (block, index)))
            .collect();
        let n_visible = self.visible_biases.len();
        let mut weights = Matrix::zeros(n_visible, units.len(), "The network", "Use fewer units.")?;
        for (band, out) in
            chunks(n_visible, TRANSPOSED_BAND).zip(weights.chunks_mut(TRANSPOSED_BAND))
        {
            for (unit, &(block, index)) in units.iter().enumerate() {
                let row = &block.weights.row(index)[band.clone()];
                out.chunks_exact_mut(units.len())
                    .zip(row)
                    .for_each(|(out, &weight)| out[unit] = weight);
            }
        }
        let biases: Vec<T> = units.iter().map(|&(block, index)| block.biases[index]).collect();
        let is_finite = |values: &[T]| values.iter().fold(true, |all, w| all & w.is_finite());
        if ![weights.values(), &biases, &self.visible_biases].into_iter().all(is_finite) {
            return Err(Error::Overflow { what: "A weight" });
        }

        let chains = Matrix::from_fn(self.fantasies.n_rows, units.len(), |chain, unit| {
            let (block, index) = units[unit];
            block.states.row(index)[chain]
        });
        Ok(Model {
            hidden_layer: Layer { weights, biases },
            visible_biases: memory::copy(&self.visible_biases)?,
            chains,
        })
    }
}

/// Some of the hidden units, with everything that a step needs for them.
struct HiddenBlock<T> {
    /// A row for each unit: a part of Wᵀ.
    weights: PaddedMatrix<T>,
    biases: Vec<T>,
    /// For each unit, its probability given each fantasy, and then given each row of the batch.
    probabilities: PaddedMatrix<T>,
    /// For each unit, its state in each chain.
    states: PaddedMatrix<T>,
    /// For each chain, this block's part of the weighted sums of the visible units.
    visible_sums: PaddedMatrix<T>,
    rng: Rng,
}

impl<T: Float> HiddenBlock<T> {
    fn new(
        model: ModelView<T>,
        chains: MatrixView<T>,
        units: Range<usize>,
        seed: u64,
    ) -> Result<Self> {
        let n_visible = model.visible_biases.len();
        let n_chains = chains.n_rows();
        let mut weights = PaddedMatrix::zeros(units.len(), n_visible)?;
        for band in chunks(n_visible, TRANSPOSED_BAND) {
            for (row, unit) in weights.rows_mut().zip(units.clone()) {
                for (weight, j) in row[band.clone()].iter_mut().zip(band.clone()) {
                    *weight = model.hidden_layer.weights.row(j)[unit];
                }
            }
        }

        let state = |index, chain| chains.row(chain)[units.start + index];
        let mut block = Self {
            weights,
            biases: model.hidden_layer.biases[units.clone()].to_vec(),
            probabilities: PaddedMatrix::zeros(units.len(), 2 * n_chains)?,
            states: PaddedMatrix::from_fn(units.len(), n_chains, state)?,
            visible_sums: PaddedMatrix::zeros(n_chains, n_visible)?,
            rng: Rng::stream(seed, units.start),
        };
        block.compute_visible_sums();
        Ok(block)
    }

    fn compute_visible_sums(&mut self) {
        self.visible_sums.values_mut().fill(T::zero());
        self.visible_sums.add_product(self.states.view().transposed(), self.weights.view());
    }

    /// This block's part of [`Trainer::update`].
    fn update(
        &mut self,
        visible: &PaddedMatrix<T>,
        visible_transposed: &PaddedMatrix<T>,
        row_factors: &[T],
    ) {
        let Self { weights, biases, probabilities, states, rng, .. } = self;
        probabilities.reshape(biases.len(), row_factors.len());
        probabilities.values_mut().fill(T::zero());
        for (row, &bias) in probabilities.rows_mut().zip(&*biases) {
            row.fill(bias);
        }
        probabilities.add_product(weights.view(), visible_transposed.view());
        Activation::Logistic.apply(probabilities.values_mut());

        for ((row, states), bias) in probabilities.rows_mut().zip(states.rows_mut()).zip(biases) {
            states.copy_from_slice(&row[..states.len()]);
            sample_bernoulli(states, rng);

            // With the factors applied, the steps in the bias and the weights are plain sums.
            for (probability, &factor) in row.iter_mut().zip(row_factors) {
                *probability *= factor;
            }
            *bias = row.iter().fold(*bias, |sum, &term| sum + term);
        }
        weights.add_product(probabilities.view(), visible.view());

        // The next step's fantasies need these, and the weights are still in cache.
        self.compute_visible_sums();
    }
}

#[inline(always)]
fn add_visible_sums<T: Float>(blocks: &[HiddenBlock<T>], sums: &mut [T]) {
    for block in blocks {
        add_scaled(sums, T::one(), block.visible_sums.values());
    }
}

#[inline(always)]
fn add_scaled_rows<T: Float>(rows: &PaddedMatrix<T>, factors: &[T], sums: &mut [T]) {
    for (i, &factor) in factors.iter().enumerate() {
        add_scaled(sums, factor, rows.row(i));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, Hazard};

    #[test]
    fn a_step_is_the_positive_phase_less_the_negative_phase() {
        // There are two blocks of hidden units, and the batch has fewer rows than there are chains.
        const N_HIDDEN: usize = UNITS_PER_BLOCK + 7;
        const RATE: f64 = 0.3;
        let ctx = Context::with_threads(1);
        let mut model = Model::<f64>::random(5, N_HIDDEN, 4, 0).unwrap();
        model.hidden_layer.weights = testing::table(Hazard::None, 5, N_HIDDEN, 1);
        let batch = PaddedMatrix::from_fn(3, 5, |i, j| ((i + j) % 3) as f64 / 2.0).unwrap();

        let mut trainer = Trainer::new(model.view(), model.chains.view(), 2, ctx).unwrap();
        trainer.sample_fantasies();
        trainer.update(&batch, RATE, ctx).unwrap();
        let found = trainer.to_model().unwrap();

        let mut expected = model.clone();
        for (rows, factor) in [(&batch, RATE / 3.0), (&trainer.fantasies, -RATE / 4.0)] {
            for visible in (0..rows.n_rows).map(|i| rows.row(i)) {
                add_scaled(&mut expected.visible_biases, factor, visible);
                for unit in 0..N_HIDDEN {
                    let term = |j: usize| visible[j] * model.hidden_layer.weights.row(j)[unit];
                    let step = factor * Activation::Logistic.naive((0..5).map(term).sum());
                    expected.hidden_layer.biases[unit] += step;
                    for (j, value) in visible.iter().enumerate() {
                        expected.hidden_layer.weights.row_mut(j)[unit] += step * value;
                    }
                }
            }
        }

        let Layer { weights, biases } = &expected.hidden_layer;
        testing::assert_close(found.hidden_layer.weights.values(), weights.values(), 1e-12);
        testing::assert_close(&found.hidden_layer.biases, biases, 1e-12);
        testing::assert_close(&found.visible_biases, &expected.visible_biases, 1e-12);
    }
}
