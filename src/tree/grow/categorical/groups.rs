//! Groups the samples of a node by their category in one feature, and pools the singletons.
//!
//! A category is a *singleton* if only one sample of the node has it. Those samples are the best
//! guide to new rows of categories that the node never saw, and such rows go with the missing
//! values. So singletons are pooled with the missing values.
//!
//! It is a counting sort over the categories that are present, and costs O(samples) however many
//! there are.

use crate::tree::grow::ranks::NodeKeys;
use crate::tree::grow::sample::NodeSample;
use crate::{Result, memory};

/// One thread's buffers.
#[derive(Default)]
pub(super) struct CategoryGroups {
    /// For each category, its number of samples and then its next index in `positions`. Between
    /// calls, all are zero.
    counters: Vec<u32>,
    /// The categories that have a group, with the missing one last.
    categories: Vec<u32>,
    /// The position of each sample, a group at a time.
    positions: Vec<u32>,
    /// Where each group starts among those, and where the last one ends.
    starts: Vec<u32>,
    /// The categories that the node had, the missing one apart.
    pub n_categories: usize,
    /// How many of those had only one sample.
    pub n_singletons: usize,
}

impl CategoryGroups {
    /// Groups the samples that have `keys`, and makes the keys of singleton categories
    /// missing.
    pub fn group_and_pool(&mut self, keys: &mut NodeKeys) -> Result<()> {
        let NodeKeys { listed: keys, missing, .. } = keys;
        let missing = *missing;
        let Self { counters, categories, positions, starts, .. } = self;
        let max_groups = keys.len().min(missing as usize) + 1;
        if counters.len() <= missing as usize {
            memory::resize(counters, missing as usize + 1, 0)?;
        }
        memory::resize(positions, keys.len(), 0)?;
        categories.clear();
        memory::reserve(categories, max_groups)?;
        starts.clear();
        memory::reserve(starts, max_groups + 1)?;

        // Count the samples of each category.
        for &key in &*keys {
            if counters[key as usize] == 0 && key != missing {
                categories.push(key);
            }
            counters[key as usize] += 1;
        }

        // Pool the singletons with the missing values.
        self.n_categories = categories.len();
        categories.retain(|&category| counters[category as usize] > 1);
        self.n_singletons = self.n_categories - categories.len();
        if self.n_singletons > 0 {
            for key in keys.iter_mut().filter(|key| **key != missing) {
                if counters[*key as usize] == 1 {
                    counters[*key as usize] = 0;
                    *key = missing;
                }
            }
            counters[missing as usize] += self.n_singletons as u32;
        }
        if counters[missing as usize] > 0 {
            categories.push(missing);
        }

        // Sort the positions by group.
        let mut start = 0;
        for &category in &*categories {
            starts.push(start);
            start += std::mem::replace(&mut counters[category as usize], start);
        }
        starts.push(start);

        for (&key, position) in keys.iter().zip(0..) {
            positions[counters[key as usize] as usize] = position;
            counters[key as usize] += 1;
        }
        categories.iter().for_each(|&category| counters[category as usize] = 0);
        Ok(())
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.categories.len()
    }

    /// The members of each group, among the node's `samples`.
    pub fn samples<'s>(
        &'s self,
        samples: &'s [NodeSample],
    ) -> impl Iterator<Item = impl Iterator<Item = &'s NodeSample> + Clone> {
        self.starts.windows(2).map(move |ends| {
            let positions = &self.positions[ends[0] as usize..ends[1] as usize];
            positions.iter().map(move |&position| &samples[position as usize])
        })
    }
}
