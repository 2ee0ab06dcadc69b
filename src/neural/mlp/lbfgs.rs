//! Limited-memory BFGS (Liu and Nocedal, 1989) on all the rows, a batch at a time.
//!
//! The line search brackets a step that meets the weak Wolfe conditions, which asks for no
//! smoothness that a rectifier lacks (Lewis and Overton, 2013).

use std::collections::VecDeque;

use super::backprop::{Network, Slab, slabs_of};
use super::targets::Examples;
use super::{Params, Report};
use crate::data::RowSelection;
use crate::error::no_overflow;
use crate::simd::vector::{add_scaled, inner, inverse_length, scale};
use crate::{Context, Float, Result, memory};

const BATCH: usize = 512;

/// The steps remembered.
const MEMORY: usize = 10;

/// A step that gains less than this share of the objective ends the search, as in SciPy.
const LEAST_GAIN: f64 = 2.2e-9;

/// The weights, with their padding, and the objective and its gradient there.
#[derive(Clone, Default)]
struct Point {
    weights: Vec<f64>,
    gradient: Vec<f64>,
    value: f64,
    /// The value as it is reported.
    loss: f64,
}

struct Objective<'a, T> {
    network: &'a mut Network<T>,
    examples: Examples<'a>,
    rows: Vec<u32>,
    alpha: f64,
    evaluations: usize,
    ctx: Context<'a>,
}

impl<T: Float> Objective<'_, T> {
    fn load(&mut self, weights: &[f64]) {
        let places = self.network.layers.iter_mut().flat_map(|layer| layer.values_mut());
        places.zip(weights).for_each(|(place, &weight)| *place = T::of(weight));
        self.network.refresh();
    }

    /// Works out the rest of a `point` from its weights.
    fn evaluate(&mut self, point: &mut Point) -> Result<()> {
        self.load(&point.weights);
        self.evaluations += 1;
        let Self { network, examples, rows, .. } = self;
        let total: f64 = rows.iter().map(|&i| examples.weight(i as usize)).sum();
        let lengths: Vec<usize> = slabs_of(&mut network.layers).map(|slab| slab.len()).collect();
        point.gradient.fill(0.0);
        let ctx = self.ctx.spinning();
        let mut loss = 0.0;
        for (count, batch) in rows.chunks(BATCH).enumerate() {
            let batch = RowSelection::List(batch);
            loss += network.backpropagate(examples, &batch, total, None, ctx)?;
            let mut rest = &mut point.gradient[..];
            let sums = lengths.iter().map(|&len| rest.split_off_mut(..len).unwrap_or_default());
            let add = |slab: Slab<T>, sums: &mut [f64]| {
                sums.iter_mut().zip(slab.gradient).for_each(|(sum, slope)| *sum += slope.f64());
            };
            let decay = if count == 0 { total.recip() } else { 0.0 };
            network.descend(examples, &batch, decay, sums, add, ctx)?;
        }
        let penalty = 0.5 * self.alpha * self.network.squared_length();
        (point.value, point.loss) =
            ((loss + penalty) / total, (loss / self.examples.targets.divisor() + penalty) / total);
        Ok(())
    }

    /// Sets `next` to a lower point along `direction`, and returns whether there was one.
    fn search(&mut self, from: &Point, direction: &[f64], next: &mut Point) -> Result<bool> {
        const TRIES: usize = 30;
        let slope = inner(&from.gradient, direction);
        let mut low = 0.0;
        let mut high = f64::INFINITY;
        let mut step = 1.0;
        for tries in 1..=TRIES {
            next.weights.copy_from_slice(&from.weights);
            add_scaled(&mut next.weights, step, direction);
            self.evaluate(next)?;
            let falls = next.value <= from.value + 1e-4 * step * slope && next.value < from.value;
            if falls && (tries == TRIES || inner(&next.gradient, direction) >= 0.9 * slope) {
                return Ok(true);
            }
            *(if falls { &mut low } else { &mut high }) = step;
            // The least of the parabola through what is known, kept well inside the bracket.
            let parabola = -0.5 * slope * step * step / (next.value - from.value - step * slope);
            step = match (low, high) {
                (_, f64::INFINITY) => 4.0 * low,
                (0.0, _) => parabola.max(0.1 * high).min(0.5 * high),
                _ if tries + 1 == TRIES => low,
                _ => 0.5 * (low + high),
            };
        }
        Ok(false)
    }
}

/// A step, the change in the gradient over it, and their product.
type Pair = (Vec<f64>, Vec<f64>, f64);

/// Sets `direction` to -H `gradient` by the two-loop recursion; with no pairs, of unit length.
fn aim(pairs: &VecDeque<Pair>, gradient: &[f64], direction: &mut [f64]) {
    direction.copy_from_slice(gradient);
    let mut shares = [0.0; MEMORY];
    for ((step, change, product), share) in pairs.iter().zip(&mut shares).rev() {
        *share = inner(step, direction) / product;
        add_scaled(direction, -*share, change);
    }
    let length = pairs.back().map(|(_, change, product)| product / inner(change, change));
    scale(length.unwrap_or_else(|| inverse_length(gradient)), direction);
    for ((step, change, product), share) in pairs.iter().zip(shares) {
        add_scaled(direction, share - inner(change, direction) / product, step);
    }
    scale(-1.0, direction);
}

pub(super) fn train<T: Float>(
    network: &mut Network<T>,
    examples: Examples,
    max_evaluations: usize,
    params: &Params,
    ctx: Context,
) -> Result<Report> {
    let rows = examples.rows()?;
    let len = network.len();
    memory::ensure_room(
        8.0 * (2 * MEMORY + 5) as f64 * len as f64,
        "L-BFGS",
        "Use solver='adam'.",
    )?;
    let weights =
        memory::collect(network.layers.iter().flat_map(|layer| layer.values()).map(|w| w.f64()))?;
    let ctx = network.prepare(BATCH.min(rows.len()), ctx)?;
    let mut objective =
        Objective { network, examples, rows, alpha: params.alpha, evaluations: 0, ctx };
    let mut now = Point { weights, gradient: memory::zeros(len)?, ..Default::default() };
    objective.evaluate(&mut now)?;
    no_overflow("The loss", &[now.value, inner(&now.gradient, &now.gradient)])?;
    let mut next = Point { weights: memory::zeros(len)?, gradient: memory::zeros(len)?, ..now };
    let mut direction = memory::zeros(len)?;
    let mut pairs = VecDeque::new();
    let mut report = Report::default();
    loop {
        report.converged |= now.gradient.iter().all(|slope| slope.abs() <= params.tol);
        if report.converged
            || report.n_iter == params.max_iter
            || objective.evaluations >= max_evaluations
        {
            break;
        }
        aim(&pairs, &now.gradient, &mut direction);
        if !objective.search(&now, &direction, &mut next)? {
            // If even the steepest way is not down, this is as low as rounding and the kinks allow.
            report.converged = pairs.is_empty();
            pairs.clear();
            continue;
        }
        let oldest = if pairs.len() == MEMORY { pairs.pop_front() } else { None };
        let (mut step, mut change, _) = oldest.unwrap_or_default();
        for (out, new, old) in
            [(&mut step, &next.weights, &now.weights), (&mut change, &next.gradient, &now.gradient)]
        {
            memory::resize(out, len, 0.0)?;
            out.copy_from_slice(new);
            add_scaled(out, -1.0, old);
        }
        let product = inner(&step, &change);
        pairs.extend((product > 0.0).then_some((step, change, product)));
        report.converged = now.value - next.value <= LEAST_GAIN * now.value.max(1.0);
        std::mem::swap(&mut now, &mut next);
        report.n_iter += 1;
        report.losses.push(now.loss);
        ctx.advance(1.0 / params.max_iter as f64);
    }
    objective.load(&now.weights);
    if report.losses.is_empty() {
        report.losses.push(now.loss);
    }
    Ok(report)
}
