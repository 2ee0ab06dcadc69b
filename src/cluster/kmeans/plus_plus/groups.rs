//! The rows of a chunk, grouped by their nearest centre so far.
//!
//! A group knows its *radius*, the distance to its farthest row, so one comparison can rule out all
//! of it. A row that goes to a new centre is dropped from its old group when that is next read.

use crate::simd::{for_each_bit, for_each_where};
use crate::{Result, memory};

/// The maximum number of rows in a chunk. A draw scans one chunk, so longer ones slow it down.
pub(super) const MAX_CHUNK_ROWS: usize = 4096;

const WORD_BITS: usize = u64::BITS as usize;

pub(super) struct Groups {
    /// The index of each row's group.
    group_of_row: Vec<u32>,
    groups: Vec<Group>,
    /// The positions in the chunk of each group's rows, one group after another.
    members: Vec<u16>,
}

struct Group {
    label: u32,
    /// Where its rows lie in [`Groups::members`].
    start: u32,
    len: u32,
    /// An upper bound on the squared distances from its rows to its centre.
    squared_radius: f64,
    /// Whether its rows have changed since its list and its radius were last brought up to date.
    is_stale: bool,
}

impl Groups {
    /// No groups yet, for a chunk of `n_rows`.
    pub fn new(n_rows: usize) -> Result<Self> {
        Ok(Self { group_of_row: memory::zeros(n_rows)?, groups: Vec::new(), members: Vec::new() })
    }

    /// Moves the rows at some `positions` to the group of a new centre.
    pub fn add(&mut self, label: u32, positions: impl Iterator<Item = usize>) -> Result<()> {
        let start = self.members.len();
        memory::extend(&mut self.members, positions.map(|position| position as u16))?;
        let index = self.groups.len() as u32;
        let len = (self.members.len() - start) as u32;
        let squared_radius = f64::INFINITY;
        let group = Group { label, start: start as u32, len, squared_radius, is_stale: true };
        memory::push(&mut self.groups, group)?;

        for &position in &self.members[start..] {
            let previous = std::mem::replace(&mut self.group_of_row[usize::from(position)], index);
            self.groups[previous as usize].is_stale = true;
        }
        Ok(())
    }

    /// Calls `visit`, in order, with each position whose value in `squared_distances` is above its
    /// centre's in `limits`.
    pub fn for_each_beyond(
        &mut self,
        limits: &[f64],
        squared_distances: &[f64],
        mut visit: impl FnMut(usize),
    ) {
        let mut reaching = Vec::new();
        for_each_where(
            self.groups.len(),
            |index| self.groups[index].squared_radius > limits[self.groups[index].label as usize],
            |index| reaching.push(index),
        );

        let mut is_beyond = [0u64; MAX_CHUNK_ROWS / WORD_BITS];
        for index in reaching {
            if self.groups[index].is_stale {
                self.refresh(index, squared_distances);
            }
            let Group { label, start, len, .. } = self.groups[index];
            let limit = limits[label as usize];
            for &position in &self.members[start as usize..][..len as usize] {
                let position = usize::from(position);
                let bit = u64::from(squared_distances[position] > limit);
                is_beyond[position / WORD_BITS] |= bit << (position % WORD_BITS);
            }
        }

        let n_words = squared_distances.len().div_ceil(WORD_BITS);
        for (index, &word) in is_beyond[..n_words].iter().enumerate() {
            for_each_bit(word, |bit| visit(index * WORD_BITS + bit));
        }
    }

    /// Drops the rows that have left the group with this `index`, and finds its radius.
    fn refresh(&mut self, index: usize, squared_distances: &[f64]) {
        let group = &mut self.groups[index];
        let members = &mut self.members[group.start as usize..][..group.len as usize];
        let mut n_kept = 0;
        let mut squared_radius = 0f64;
        for slot in 0..members.len() {
            let position = usize::from(members[slot]);
            if self.group_of_row[position] as usize == index {
                members[n_kept] = members[slot];
                n_kept += 1;
                squared_radius = squared_radius.max(squared_distances[position]);
            }
        }
        *group = Group { len: n_kept as u32, squared_radius, is_stale: false, ..*group };
    }
}
