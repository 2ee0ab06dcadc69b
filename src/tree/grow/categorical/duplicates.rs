//! Finds rows that are duplicates of others, as oversampling and careless joins make them.
//!
//! Duplicates share every category and agree in their target, so they would pass for evidence that
//! even an identifier matters. Rows are compared by a hash of 64 bits, at O(n d) and a sort.

use crate::data::typed;
use crate::rng::Rng;
use crate::tree::grow::sample::NodeSample;
use crate::{Data, Result, memory};

/// With fewer duplicates than one row in this many, their pairs decide nothing. It is a heuristic.
const ROWS_PER_DUPLICATE: usize = 50;

pub(super) struct Duplicates<'a> {
    x: Data<'a>,
    /// The first row of each set of equal ones, in order, with the sum of the hashes of its cells.
    originals: Vec<(u32, u64)>,
}

fn hash_of_cell(column: usize, value: f64) -> u64 {
    // The second round mixes the high bits, in which whole numbers differ, into the rest.
    Rng::derive_seed(Rng::derive_seed(value.to_bits(), 0), column)
}

/// What can be known of duplicates without the targets, and so serves a whole series of trees.
#[derive(Default)]
pub(crate) struct RowHashes {
    /// For each row, the sum of the hashes of its cells.
    hashes: Vec<u64>,
    /// The number of rows that have the hash of an earlier one.
    n_repeats: usize,
}

impl RowHashes {
    pub(super) fn new(x: Data) -> Result<Self> {
        let hash_of_row = |row: usize| {
            let mut hash = 0u64;
            let add = |column, value| hash = hash.wrapping_add(hash_of_cell(column, value));
            typed!(x, rows => rows.row(row).for_each(add));
            hash
        };
        let hashes = memory::collect((0..x.n_rows()).map(hash_of_row))?;

        let mut distinct = memory::copy(&hashes)?;
        distinct.sort_unstable();
        distinct.dedup();
        Ok(Self { n_repeats: hashes.len() - distinct.len(), hashes })
    }
}

impl<'a> Duplicates<'a> {
    /// `None` if hardly any of the `samples` is a duplicate, in its features and its first target.
    pub fn find(x: Data<'a>, hashes: &RowHashes, samples: &[NodeSample]) -> Result<Option<Self>> {
        let are_few = |n_duplicates: usize| ROWS_PER_DUPLICATE * n_duplicates < samples.len();
        if are_few(hashes.n_repeats) {
            return Ok(None);
        }
        let hashed = |sample: &NodeSample| {
            (hashes.hashes[sample.row as usize], sample.target.to_bits(), sample.row)
        };
        let mut rows = memory::collect(samples.iter().map(hashed))?;

        rows.sort_unstable();
        rows.dedup_by_key(|&mut (hash, target, _)| (hash, target));
        if are_few(samples.len() - rows.len()) {
            return Ok(None);
        }

        let mut originals = memory::collect(rows.into_iter().map(|(hash, _, row)| (row, hash)))?;
        originals.sort_unstable();
        Ok(Some(Self { x, originals }))
    }

    pub fn n_originals(&self) -> usize {
        self.originals.len()
    }

    pub fn is_original(&self, row: usize) -> bool {
        self.originals.binary_search_by_key(&(row as u32), |&(row, _)| row).is_ok()
    }

    /// Whether the other columns tell most distinct rows apart without this `feature`. If they do
    /// not, equal rows may well be separate observations of one category.
    pub fn are_distinct_without(&self, feature: usize) -> Result<bool> {
        let without = |&(row, hash): &(u32, u64)| {
            let value = typed!(self.x, rows => rows.row(row as usize).get(feature));
            hash.wrapping_sub(hash_of_cell(feature, value))
        };
        let mut hashes = memory::collect(self.originals.iter().map(without))?;
        hashes.sort_unstable();
        hashes.dedup();
        Ok(2 * hashes.len() > self.originals.len())
    }
}
