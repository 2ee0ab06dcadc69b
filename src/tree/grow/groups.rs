//! The rows of a node grouped by their level in one column, with the lone levels pooled.
//!
//! A level is *lone* if only one of the node's rows has it. Such rows are the best guide to new rows of
//! levels that the node never saw, and those go with the missing values. So lone levels become missing.
//!
//! It is a counting sort over the levels that are present, and costs O(rows) however many there are.

use super::node::NodeSample;
use super::ranks::Keys;
use crate::{Result, memory};

/// One thread's buffers.
#[derive(Default)]
pub(super) struct Groups {
    /// For each level, its number of rows and then its next place. Between calls, all are zero.
    counters: Vec<u32>,
    /// The levels that have a group, with the missing one last.
    levels: Vec<u32>,
    /// The index in the node of each row, a group at a time.
    indices: Vec<u32>,
    /// Where each group starts among those, and where the last one ends.
    starts: Vec<u32>,
    /// The levels that the node had, the missing one apart.
    pub n_levels: usize,
    pub n_lone: usize,
}

impl Groups {
    /// Groups the rows that have `keys`, and makes the keys of lone levels missing.
    pub fn pool(&mut self, keys: &mut Keys) -> Result<()> {
        let Keys { keys, missing, .. } = keys;
        let missing = *missing;
        let Self { counters, levels, indices, starts, .. } = self;
        let most_groups = keys.len().min(missing as usize) + 1;
        if counters.len() <= missing as usize {
            memory::resize(counters, missing as usize + 1, 0)?;
        }
        memory::resize(indices, keys.len(), 0)?;
        levels.clear();
        memory::reserve(levels, most_groups)?;
        starts.clear();
        memory::reserve(starts, most_groups + 1)?;

        for &key in &*keys {
            if counters[key as usize] == 0 && key != missing {
                levels.push(key);
            }
            counters[key as usize] += 1;
        }
        self.n_levels = levels.len();
        levels.retain(|&level| counters[level as usize] > 1);
        self.n_lone = self.n_levels - levels.len();
        if self.n_lone > 0 {
            for key in keys.iter_mut().filter(|key| **key != missing) {
                if counters[*key as usize] == 1 {
                    counters[*key as usize] = 0;
                    *key = missing;
                }
            }
            counters[missing as usize] += self.n_lone as u32;
        }
        if counters[missing as usize] > 0 {
            levels.push(missing);
        }

        let mut start = 0;
        for &level in &*levels {
            starts.push(start);
            start += std::mem::replace(&mut counters[level as usize], start);
        }
        starts.push(start);
        for (&key, index) in keys.iter().zip(0..) {
            indices[counters[key as usize] as usize] = index;
            counters[key as usize] += 1;
        }
        levels.iter().for_each(|&level| counters[level as usize] = 0);
        Ok(())
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.levels.len()
    }

    /// The rows of each group, among the node's `samples`.
    pub fn rows<'s>(
        &'s self,
        samples: &'s [NodeSample],
    ) -> impl Iterator<Item = impl Iterator<Item = &'s NodeSample> + Clone> {
        self.starts.windows(2).map(move |ends| {
            let indices = &self.indices[ends[0] as usize..ends[1] as usize];
            indices.iter().map(move |&index| &samples[index as usize])
        })
    }
}
