//! Projects categories on the first principal component of their class probabilities or means
//! (Coppersmith, Hong and Hosking, 1999), by power iteration.
//!
//! The table of categories by classes is held as a list of entries. So its size, and the cost of a
//! step, are never much more than the number of samples.

use crate::rng::Rng;
use crate::tree::grow::search::NodeView;
use crate::{Result, memory};

/// A heuristic limit on the power iteration. Further steps matter only where the first two
/// components are about as good as each other.
const MAX_STEPS: usize = 16;

/// A heuristic tolerance. A smaller turn of the axis reorders only categories that are nearly
/// alike.
const TOLERANCE: f64 = 1e-3;

/// A table with more entries checks for cancellation at each step. It is a heuristic.
const MAX_UNCHECKED_ENTRIES: usize = 4096;

/// Part of the sum in one slot of a category's bin.
struct TableEntry {
    category: u32,
    slot: u32,
    amount: f64,
}

/// The coordinate of each category on the component, given the category of each sample.
pub(super) fn project(node: NodeView, categories: &[u32], n_categories: usize) -> Result<Vec<f64>> {
    let NodeView { stats, samples, ctx, .. } = node;
    let mut weights: Vec<f64> = memory::zeros(n_categories)?;
    for (sample, &category) in samples.iter().zip(categories) {
        weights[category as usize] += sample.weight;
    }
    let entries = tabulate(node, categories, n_categories)?;

    let mut rng = Rng::new(0);
    let mut axis = memory::collect(stats.totals.iter().map(|_| rng.uniform() - 0.5))?;
    let mut coordinates: Vec<f64> = memory::zeros(n_categories)?;
    let mut next_axis: Vec<f64> = memory::zeros(axis.len())?;

    for _ in 0..MAX_STEPS {
        if entries.len() > MAX_UNCHECKED_ENTRIES {
            ctx.check_interrupt()?;
        }

        // Project the categories on the axis.
        coordinates.fill(0.0);
        for entry in &entries {
            coordinates[entry.category as usize] += entry.amount * axis[entry.slot as usize];
        }
        let mean = coordinates.iter().sum::<f64>() / stats.weight;
        for (coordinate, weight) in coordinates.iter_mut().zip(&weights) {
            *coordinate = *coordinate / weight - mean;
        }

        // Multiply by the transposed table. The coordinates are centred, so it need not be.
        next_axis.fill(0.0);
        for entry in &entries {
            next_axis[entry.slot as usize] += entry.amount * coordinates[entry.category as usize];
        }
        let max_magnitude =
            next_axis.iter().fold(f64::MIN_POSITIVE, |max, value| value.abs().max(max));
        next_axis.iter_mut().for_each(|value| *value /= max_magnitude);

        if next_axis.iter().zip(&axis).all(|(new, old)| (new - old).abs() < TOLERANCE) {
            break;
        }
        std::mem::swap(&mut axis, &mut next_axis);
    }
    Ok(coordinates)
}

/// An entry for each cell of the table, or for each target of each sample, whichever are fewer.
fn tabulate(node: NodeView, categories: &[u32], n_categories: usize) -> Result<Vec<TableEntry>> {
    let NodeView { stats, samples, .. } = node;
    let slots = stats.target_slots();
    let n_targets = samples.len() * stats.n_outputs;
    let is_dense = n_categories.saturating_mul(slots.len()) <= n_targets;
    let mut entries =
        memory::with_capacity(if is_dense { n_categories * slots.len() } else { n_targets })?;

    if is_dense {
        for category in 0..n_categories as u32 {
            let cell = |slot: usize| TableEntry { category, slot: slot as u32, amount: 0.0 };
            entries.extend(slots.clone().map(cell));
        }
    }

    for (sample, &category) in samples.iter().zip(categories) {
        stats.for_each_contribution(sample, |slot, amount| {
            if !slots.contains(&slot) {
                return;
            }
            if is_dense {
                entries[category as usize * slots.len() + slot - slots.start].amount += amount;
            } else {
                entries.push(TableEntry { category, slot: slot as u32, amount });
            }
        });
    }
    entries.retain(|entry| entry.amount != 0.0);
    Ok(entries)
}
