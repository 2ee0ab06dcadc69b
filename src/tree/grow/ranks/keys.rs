//! The keys of a node's samples in one feature: their ranks, or numbers that stand in for those.

use super::ranking::{ordered_bits, write_ranks};
use crate::{Result, memory};

/// A key for each sample of a node.
///
/// Where most samples have the same key, as in a sparse column, that key is *implicit* and only the
/// others are listed. A search then costs by the listed keys.
#[derive(Default)]
pub(crate) struct NodeKeys {
    /// The key of each sample, or if there is an `implicit` key, of each of `positions`.
    pub listed: Vec<u32>,
    /// If there is an `implicit` key, the positions of the samples that have another.
    pub positions: Vec<u32>,
    pub implicit: Option<u32>,
    /// The key of a missing value. All others are smaller.
    pub missing: u32,
    /// The scratch of [`rank`](Self::rank).
    pub sorted: Vec<(u64, u32)>,
}

impl NodeKeys {
    /// Keys that are all listed.
    pub fn new(listed: Vec<u32>, missing: u32) -> Self {
        Self { listed, missing, ..Self::default() }
    }

    /// Makes the keys the ranks of the samples' `values` among themselves.
    pub fn rank(&mut self, values: impl Iterator<Item = f64>) -> Result<()> {
        let Self { listed, sorted, .. } = self;
        sorted.clear();
        memory::extend(sorted, values.map(ordered_bits).zip(0..))?;
        sorted.sort_unstable_by_key(|&(bits, _)| bits);
        memory::resize(listed, sorted.len(), 0)?;
        self.missing = write_ranks(sorted, listed);
        self.implicit = None;
        Ok(())
    }

    /// The position of the sample whose key is `listed[entry]`.
    #[inline(always)]
    pub fn position(&self, entry: usize) -> usize {
        if self.implicit.is_some() { self.positions[entry] as usize } else { entry }
    }

    /// The implicit key, if any of the `n_samples` has it.
    #[inline(always)]
    pub fn implicit_in_use(&self, n_samples: usize) -> Option<u32> {
        self.implicit.filter(|_| self.listed.len() < n_samples)
    }

    /// Whether all of the `n_samples` have the same key.
    pub fn is_constant(&self, n_samples: usize) -> bool {
        let Some(&first) = self.listed.first() else { return true };
        // A chunk is compared without branches, so that the comparison is vectorised.
        let all_equal = |keys: &[u32]| keys.iter().fold(0, |bits, key| bits | (key ^ first)) == 0;
        self.listed.len() == n_samples && self.listed.chunks(32).all(all_equal)
    }

    /// Lists the key of each of the `n_samples`, so that none is implicit.
    pub fn list_all(&mut self, n_samples: usize) -> Result<()> {
        if let Some(implicit) = self.implicit.take() {
            let others = std::mem::replace(&mut self.listed, memory::filled(implicit, n_samples)?);
            for (&position, key) in self.positions.iter().zip(others) {
                self.listed[position as usize] = key;
            }
        }
        Ok(())
    }

    /// Replaces each key with 1 if it `goes_right`, and otherwise with 0.
    pub fn binarize(&mut self, goes_right: impl Fn(u32) -> bool) {
        self.listed.iter_mut().for_each(|key| *key = goes_right(*key).into());
        self.implicit = self.implicit.map(|key| goes_right(key).into());
        self.missing = 2;

        if let Some(implicit) = self.implicit {
            let mut keys = self.listed.iter();
            self.positions.retain(|_| keys.next() != Some(&implicit));
            self.listed.retain(|&key| key != implicit);
        }
    }
}
