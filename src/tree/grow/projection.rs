//! Categories projected on the first principal component of their class shares or means (Coppersmith,
//! Hong and Hosking, 1999), by power iteration.
//!
//! The table of categories by classes is held as its entries, so it is never much larger than the rows.

use super::scan::Search;
use crate::rng::Rng;
use crate::{Result, memory};

/// Further steps matter only where the first two components are about as good as each other.
const MOST_STEPS: usize = 16;

/// A smaller turn of the axis reorders only categories that are nearly alike.
const SETTLED: f64 = 1e-3;

/// Part of what a category has at one place of its bin.
struct Entry {
    category: u32,
    place: u32,
    amount: f64,
}

/// The coordinate of each of `n` categories, given the category of each row.
pub(super) fn project(search: Search, categories: &[u32], n: usize) -> Result<Vec<f64>> {
    let Search { stats, samples, ctx, .. } = search;
    let mut weights: Vec<f64> = memory::zeros(n)?;
    for (sample, &category) in samples.iter().zip(categories) {
        weights[category as usize] += sample.weight;
    }
    let entries = tabulate(search, categories, n)?;
    let mut rng = Rng::new(0);
    let mut axis = memory::collect(stats.totals.iter().map(|_| rng.uniform() - 0.5))?;
    let mut coordinates: Vec<f64> = memory::zeros(n)?;
    let mut next: Vec<f64> = memory::zeros(axis.len())?;
    for _ in 0..MOST_STEPS {
        if entries.len() > 4096 {
            ctx.check_interrupt()?;
        }
        coordinates.fill(0.0);
        for entry in &entries {
            coordinates[entry.category as usize] += entry.amount * axis[entry.place as usize];
        }
        let mean = coordinates.iter().sum::<f64>() / stats.weight;
        for (coordinate, weight) in coordinates.iter_mut().zip(&weights) {
            *coordinate = *coordinate / weight - mean;
        }
        // The coordinates are centred, so the table itself need not be.
        next.fill(0.0);
        for entry in &entries {
            next[entry.place as usize] += entry.amount * coordinates[entry.category as usize];
        }
        let greatest = next.iter().fold(f64::MIN_POSITIVE, |most, value| value.abs().max(most));
        next.iter_mut().for_each(|value| *value /= greatest);
        if next.iter().zip(&axis).all(|(new, old)| (new - old).abs() < SETTLED) {
            break;
        }
        std::mem::swap(&mut axis, &mut next);
    }
    Ok(coordinates)
}

/// An entry for each cell of the table, or for each target of each row, whichever are fewer.
fn tabulate(search: Search, categories: &[u32], n: usize) -> Result<Vec<Entry>> {
    let Search { stats, samples, .. } = search;
    let places = stats.target_places();
    let n_targets = samples.len() * stats.n_outputs;
    let is_dense = n.saturating_mul(places.len()) <= n_targets;
    let mut entries = memory::with_capacity(if is_dense { n * places.len() } else { n_targets })?;
    if is_dense {
        for category in 0..n as u32 {
            let cell = |place: usize| Entry { category, place: place as u32, amount: 0.0 };
            entries.extend(places.clone().map(cell));
        }
    }
    for (sample, &category) in samples.iter().zip(categories) {
        stats.spread(sample, |place, amount| {
            if !places.contains(&place) {
                return;
            }
            if is_dense {
                entries[category as usize * places.len() + place - places.start].amount += amount;
            } else {
                entries.push(Entry { category, place: place as u32, amount });
            }
        });
    }
    entries.retain(|entry| entry.amount != 0.0);
    Ok(entries)
}
