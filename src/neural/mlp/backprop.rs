//! One batch's gradient, in two parallel loops.
//!
//! In the first, each thread takes some rows forward through the layers and their errors back. In
//! the second, each takes a *slab* of a layer's weights, sums its gradient over all the rows, and
//! uses it while it is still in cache. So no whole gradient is ever stored, and no sum depends on
//! how the rows were shared out.

use std::ops::Range;
use std::sync::Mutex;

use super::Params;
use super::targets::{Examples, Head};
use crate::data::{Row, RowSelection, typed};
use crate::neural::activation::with_draws;
use crate::neural::grid::{Grid, add_masked, add_products, add_scaled};
use crate::neural::{Activation, Span};
use crate::parallel::{chunks, lock};
use crate::rng::Rng;
use crate::simd::product::padded;
use crate::simd::{masked, vector, vectorized};
use crate::{Context, Data, Float, Result};

/// The inputs whose weights make a slab: whole tiles and whole vectors. 48 was a tenth slower.
const SLAB: usize = 96;

/// Below this share of nonzeros in X, skipping the zeros beats whole tiles.
const SKIP_BELOW: f64 = 0.55;

/// One thread's rows of a batch.
#[derive(Default)]
struct Shard<T> {
    /// The places of its rows in the batch.
    places: Range<usize>,
    /// The input to each layer.
    inputs: Vec<Grid<T>>,
    /// The gradient of the loss in each layer's sums.
    errors: Vec<Grid<T>>,
    head: Head,
}

/// Part of a layer, with its gradient.
pub(super) struct Slab<'a, T> {
    /// Rows of the layer's grid, with their padding.
    pub weights: &'a mut [T],
    pub gradient: &'a [T],
}

/// How hidden units are dropped in one batch.
#[derive(Clone, Copy)]
pub(super) struct Dropout {
    pub kept: f64,
    pub seed: u64,
}

pub(super) struct Network<T> {
    pub layers: Vec<Grid<T>>,
    /// For each layer but the first, each slab transposed: the weights by which errors go back.
    mirrors: Vec<Vec<Grid<T>>>,
    /// For each layer and slab, the sum of its squared weights when the last gradient was taken.
    squares: Vec<Vec<f64>>,
    shards: Vec<Shard<T>>,
    /// Space for the gradients of the slabs in hand.
    spare: Mutex<Vec<Grid<T>>>,
    activation: Activation,
    span: Span,
    alpha: f64,
    /// Whether the first layer skips the zeros of its inputs.
    skips_zeros: bool,
}

/// The rows of a layer's grid, in slabs. The biases are in the last.
fn slabs<T>(layer: &Grid<T>) -> impl ExactSizeIterator<Item = Range<usize>> + use<T> {
    chunks(layer.n_rows, SLAB)
}

/// The slabs of tables that are shaped as the layers are, in the order of [`Network::descend`].
pub(super) fn slabs_of<T: Float>(tables: &mut [Grid<T>]) -> impl Iterator<Item = &mut [T]> {
    tables.iter_mut().flat_map(|table| {
        let size = SLAB * table.pitch;
        table.values_mut().chunks_mut(size)
    })
}

impl<T: Float> Network<T> {
    pub fn new(layers: Vec<Grid<T>>, x: Data, params: &Params) -> Result<Self> {
        let mirror = |(place, layer): (usize, &Grid<T>)| {
            let size = |rows: Range<usize>| rows.end.min(layer.n_rows - 1) - rows.start;
            slabs(layer)
                .map(|rows| Grid::zeros(if place == 0 { 0 } else { layer.n_cols }, size(rows)))
                .collect()
        };
        let mut network = Self {
            skips_zeros: params.span.low == 0.0
                && layers[0].n_cols >= masked::WIDTH * padded::<T>(1)
                && x.density() < SKIP_BELOW,
            mirrors: layers.iter().enumerate().map(mirror).collect::<Result<_>>()?,
            squares: layers.iter().map(|layer| vec![0.0; slabs(layer).len()]).collect(),
            layers,
            shards: Vec::new(),
            spare: Mutex::default(),
            activation: params.activation,
            span: params.span,
            alpha: params.alpha,
        };
        network.refresh();
        Ok(network)
    }

    /// To be called after the layers have been written from outside.
    pub fn refresh(&mut self) {
        for (layer, mirrors) in self.layers.iter().zip(&mut self.mirrors) {
            for (weights, mirror) in layer.values().chunks(SLAB * layer.pitch).zip(mirrors) {
                mirror.reflect(weights, layer.pitch);
            }
        }
    }

    pub fn is_finite(&self) -> bool {
        self.layers
            .iter()
            .all(|layer| layer.values().iter().fold(true, |all, w| all & w.is_finite()))
    }

    /// The number of weights, with their padding.
    pub fn len(&self) -> usize {
        self.layers.iter().map(|layer| layer.values().len()).sum()
    }

    pub fn n_outputs(&self) -> usize {
        self.layers[self.layers.len() - 1].n_cols
    }

    /// |W|², as it was when the last gradient was taken.
    pub fn squared_length(&self) -> f64 {
        self.squares.iter().flatten().sum()
    }

    /// Makes room for batches of `size` rows, and returns the context that can keep busy with them.
    pub fn prepare<'a>(&mut self, size: usize, ctx: Context<'a>) -> Result<Context<'a>> {
        let ctx = ctx.for_work((size + 16).saturating_mul(self.len()) * size_of::<T>() / 8);
        let widths: usize = self.layers.iter().map(|layer| layer.n_cols).sum();
        Grid::<T>::zeros(size, widths)?;
        let grids = || self.layers.iter().map(|_| Grid::default()).collect();
        let shard = |_| Shard { inputs: grids(), errors: grids(), ..Default::default() };
        // Very large batches go in more shards, which keeps each one's rows in cache.
        self.shards = (0..ctx.threads().min(size.div_ceil(6)).max(size / 256)).map(shard).collect();
        let widest = self.layers.iter().map(|layer| layer.n_cols).max().unwrap_or(0);
        self.spare = Mutex::new(
            (0..ctx.threads()).map(|_| Grid::zeros(SLAB, widest)).collect::<Result<_>>()?,
        );
        Ok(ctx)
    }

    /// Takes `rows` forward, and calls `finish` on each shard, whose last errors are still scores.
    fn spread(
        &mut self,
        examples: &Examples,
        rows: &RowSelection,
        dropout: Option<Dropout>,
        finish: impl Fn(&mut Shard<T>, &RowSelection, &[Vec<Grid<T>>]) + Sync,
        ctx: Context,
    ) -> Result<()> {
        let Self { layers, mirrors, shards, activation, span, skips_zeros, .. } = self;
        let x = examples.x;
        let size = rows.len().div_ceil(shards.len()).next_multiple_of(6);
        for (i, shard) in shards.iter_mut().enumerate() {
            shard.places = rows.len().min(i * size)..rows.len().min((i + 1) * size);
        }
        ctx.for_each(shards.iter_mut().take(rows.len().div_ceil(size)), |shard| {
            let rows = rows.slice(shard.places.clone());
            let Shard { inputs, errors, .. } = &mut *shard;
            for (place, layer) in layers.iter().enumerate() {
                let (before, after) = inputs.split_at_mut(place + 1);
                let outputs = after.first_mut().unwrap_or(&mut errors[place]);
                outputs.repeat(rows.len(), layer.biases());
                if place == 0 && span.stays_sparse(x) {
                    outputs.add_rows(x, &rows, layer.weights());
                } else {
                    if place == 0 {
                        before[0].load(x, &rows, *span);
                    }
                    let pitch = outputs.pitch;
                    match place == 0 && *skips_zeros {
                        true => add_masked(
                            outputs.values_mut(),
                            pitch,
                            before[0].view(),
                            layer.weights(),
                        ),
                        false => outputs.add_product(before[place].view(), layer.weights()),
                    }
                }
                if place + 1 < layers.len() {
                    activation.apply(outputs.values_mut());
                    if let Some(dropout) = dropout {
                        dropout.apply(outputs, &rows, place);
                    }
                }
            }
            finish(shard, &rows, mirrors);
            Ok(())
        })
    }

    fn used_shards(shards: &[Shard<T>]) -> impl Iterator<Item = &Shard<T>> + Clone {
        shards.iter().filter(|shard| !shard.places.is_empty())
    }

    /// Calls `each` with each of the `rows` and the network's scores for it, in order.
    pub fn predict(
        &mut self,
        examples: &Examples,
        rows: &RowSelection,
        mut each: impl FnMut(usize, &[T]),
        ctx: Context,
    ) -> Result<()> {
        self.spread(examples, rows, None, |_, _, _| {}, ctx)?;
        for shard in Self::used_shards(&self.shards) {
            let scores = &shard.errors[self.layers.len() - 1];
            shard
                .places
                .clone()
                .enumerate()
                .for_each(|(i, place)| each(rows.get(place), scores.row(i)));
        }
        Ok(())
    }

    /// The weighted loss of `rows`. Leaves the errors of that loss over `total` for [`Self::descend`].
    pub fn backpropagate(
        &mut self,
        examples: &Examples,
        rows: &RowSelection,
        total: f64,
        dropout: Option<Dropout>,
        ctx: Context,
    ) -> Result<f64> {
        let activation = self.activation;
        let kept = dropout.map_or(1.0, |dropout| dropout.kept);
        let back = |Shard { inputs, errors, head, .. }: &mut Shard<T>,
                    rows: &RowSelection,
                    mirrors: &[Vec<Grid<T>>]| {
            head.differentiate(&mut errors[mirrors.len() - 1], examples, rows, total);
            for place in (1..mirrors.len()).rev() {
                let (below, above) = errors.split_at_mut(place);
                let below = &mut below[place - 1];
                let inputs = &inputs[place];
                below.reshape(rows.len(), inputs.n_cols);
                below.values_mut().fill(T::zero());
                for (slab, mirror) in
                    mirrors[place].iter().enumerate().filter(|(_, m)| m.n_cols > 0)
                {
                    let out = &mut below.values_mut()[slab * SLAB..];
                    add_products(out, inputs.pitch, [(above[0].view(), mirror.view())].into_iter());
                }
                activation.chain(inputs.values(), below.values_mut(), kept);
            }
        };
        self.spread(examples, rows, dropout, back, ctx)?;
        Ok(Self::used_shards(&self.shards).flat_map(|shard| &shard.head.losses).sum())
    }

    /// Calls `step` with each slab, its gradient on the last batch, and the next of `states`. The
    /// gradient has `decay` times that of the penalty.
    pub fn descend<S: Send>(
        &mut self,
        examples: &Examples,
        rows: &RowSelection,
        decay: f64,
        states: impl Iterator<Item = S> + Send,
        step: impl Fn(Slab<T>, S) + Sync,
        ctx: Context,
    ) -> Result<()> {
        let Self { layers, mirrors, squares, shards, spare, span, alpha, skips_zeros, .. } = self;
        let shards = Self::used_shards(shards);
        let decay = T::of(decay * *alpha);
        let places = layers.iter_mut().enumerate().flat_map(|(place, layer)| {
            let fan_in = layer.n_rows - 1;
            let size = SLAB * layer.pitch;
            let inputs = slabs(layer).map(move |rows| (place, rows.start..rows.end.min(fan_in)));
            inputs.zip(layer.values_mut().chunks_mut(size))
        });
        let others = mirrors.iter_mut().flatten().zip(squares.iter_mut().flatten()).zip(states);
        ctx.for_each(places.zip(others), |(((place, inputs), weights), ((mirror, squares), state))| {
            let errors = shards.clone().map(|shard| &shard.errors[place]);
            let Some(&Grid { n_cols, pitch, .. }) = errors.clone().next() else { return Ok(()) };
            let mut grid = lock(spare).pop().unwrap_or_default();
            grid.reshape(weights.len() / pitch, n_cols);
            let (gradient, biases) = grid.values_mut().split_at_mut(inputs.len() * pitch);
            let penalised = &weights[..gradient.len()];
            *squares = vectorized!(simd => {
                gradient.iter_mut().zip(penalised).for_each(|(slope, &weight)| *slope = decay * weight);
                vector::dot(simd, penalised, penalised).f64()
            });
            if place == 0 && span.stays_sparse(examples.x) {
                shards.clone().for_each(|shard| add_sparse(examples, rows, shard, inputs.clone(), gradient));
            } else if !inputs.is_empty() {
                let sources = shards.clone().map(|shard| shard.inputs[place].view().transposed().rows(inputs.clone()));
                let pairs = sources.zip(errors.clone().map(Grid::view));
                match place == 0 && *skips_zeros {
                    true => pairs.for_each(|(left, right)| add_masked(gradient, pitch, left, right)),
                    false => add_products(gradient, pitch, pairs),
                }
            }
            biases.fill(T::zero());
            errors.for_each(|errors| errors.add_column_sums(biases));
            step(Slab { weights, gradient: grid.values() }, state);
            mirror.reflect(weights, pitch);
            lock(spare).push(grid);
            Ok(())
        })
    }
}

impl Dropout {
    /// Each row has a stream of its own, so it does not matter which thread has it.
    fn apply<T: Float>(self, outputs: &mut Grid<T>, rows: &RowSelection, layer: usize) {
        let kept = self.kept as f32;
        let boost = T::of(self.kept.recip());
        for (row, i) in outputs.rows_mut().zip(rows.iter()) {
            let mut rng = Rng::new(Rng::derive(Rng::derive(self.seed, layer), i));
            with_draws(
                row,
                &mut rng,
                |value, draw| if draw < kept { value * boost } else { T::zero() },
            );
        }
    }
}

/// Adds a shard's share of the gradient of the first layer's weights for some sparse `columns`.
fn add_sparse<T: Float>(
    examples: &Examples,
    rows: &RowSelection,
    shard: &Shard<T>,
    columns: Range<usize>,
    gradient: &mut [T],
) {
    let errors = &shard.errors[0];
    typed!(examples.x, x => vectorized!(_simd => for (i, place) in shard.places.clone().enumerate() {
        let Row::Sparse(stored, values) = x.row(rows.get(place)) else { continue };
        let first = stored.partition_point(|&j| (j as usize) < columns.start);
        for (&j, value) in stored[first..].iter().zip(&values[first..]).take_while(|(j, _)| (**j as usize) < columns.end) {
            add_scaled(&mut gradient[(j as usize - columns.start) * errors.pitch..], T::of(value.f64()), errors.row(i));
        }
    }));
}
