//! The rows of a chunk, grouped by their nearest centre so far.
//!
//! A group knows its *radius*, the distance to its farthest row, so one comparison can rule out all
//! of it. A row that goes to a new centre is dropped from its old group when that is next read.

use super::MAX_CHUNK_ROWS;
use crate::simd::for_each_bit;
use crate::{Result, memory};

const WORD_BITS: usize = u64::BITS as usize;

pub(super) struct Groups {
    /// Each row's nearest centre.
    labels: Vec<u32>,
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
}

impl Groups {
    /// No groups yet, for a chunk of `n_rows`.
    pub fn new(n_rows: usize) -> Result<Self> {
        Ok(Self { labels: memory::zeros(n_rows)?, groups: Vec::new(), members: Vec::new() })
    }

    /// Moves the rows at some `positions` to the group of a new centre.
    pub fn add(&mut self, label: u32, positions: impl Iterator<Item = usize>) -> Result<()> {
        let start = self.members.len();
        memory::extend(&mut self.members, positions.map(|position| position as u16))?;
        let added = &self.members[start..];
        added.iter().for_each(|&position| self.labels[usize::from(position)] = label);

        self.groups.retain(|group| group.len > 0);
        let len = added.len() as u32;
        let group = Group { label, start: start as u32, len, squared_radius: f64::INFINITY };
        memory::push(&mut self.groups, group)
    }

    /// Calls `visit`, in order, with each position whose value in `squared_distances` is above its
    /// centre's in `limits`.
    pub fn for_each_beyond(
        &mut self,
        limits: &[f64],
        squared_distances: &[f64],
        mut visit: impl FnMut(usize),
    ) {
        let mut is_beyond = [0u64; MAX_CHUNK_ROWS / WORD_BITS];
        let labels = &self.labels[..];
        for group in &mut self.groups {
            let limit = limits[group.label as usize];
            if group.squared_radius <= limit {
                continue;
            }

            let members = &mut self.members[group.start as usize..][..group.len as usize];
            let mut n_kept = 0;
            let mut squared_radius = 0.0;
            for index in 0..members.len() {
                let position = usize::from(members[index]);
                if labels[position] != group.label {
                    continue;
                }
                members[n_kept] = position as u16;
                n_kept += 1;
                let squared = squared_distances[position];
                squared_radius = if squared > squared_radius { squared } else { squared_radius };
                is_beyond[position / WORD_BITS] |=
                    u64::from(squared > limit) << (position % WORD_BITS);
            }
            group.len = n_kept as u32;
            group.squared_radius = squared_radius;
        }

        for (index, &word) in is_beyond[..labels.len().div_ceil(WORD_BITS)].iter().enumerate() {
            for_each_bit(word, |bit| visit(index * WORD_BITS + bit));
        }
    }
}
