//! Blocks of few bins that share their bytes, so that one update serves several features.
//!
//! In each lane, the bins of a bundle's blocks are the digits of one byte. Rows are summed into the
//! joint histogram of those bytes, and each block's own histogram is a margin of that. Eight
//! two-valued features, as one-hot columns are, then cost a row what one feature does.

use std::ops::Range;

use super::accumulate;
use super::binning::{MAX_BYTE_BINS, MISSING_BIN};
use super::layout::{BinRow, Block, LANES};
use super::storage::RowBins;
use crate::{Result, memory};

/// A joint histogram has at most one entry for this many rows of the data, since it is cleared and
/// summed for every node, however small. It is a heuristic.
const MIN_ROWS_PER_JOINT_BIN: usize = 32;

/// How one block's bins are written in a bundle's bytes.
#[derive(Debug, Clone, Copy)]
struct Digit {
    /// The bin that the digit 0 stands for. It is 1 if no row is in the missing bin.
    first_bin: usize,
    radix: usize,
}

pub(super) struct Bundle {
    /// Its blocks among those of the layout.
    pub blocks: Range<usize>,
    /// One for each block, the least significant first. Empty for a block that is by itself, whose
    /// bytes are its bins.
    digits: Vec<Digit>,
    /// The most lanes that any of its blocks uses.
    pub n_lanes: usize,
    /// Its joint histogram's range among those of all the bundles.
    pub joint_rows: Range<usize>,
}

impl Bundle {
    /// Bundles neighbouring blocks, given the bins of each. Returns the bundles and their bins.
    pub fn all_of(blocks: &[Block], block_bins: Vec<RowBins>) -> Result<(Vec<Self>, Vec<RowBins>)> {
        let mut bundles: Vec<Self> = Vec::new();
        let mut bundle_bins: Vec<RowBins> = Vec::new();
        for (index, (block, bins)) in blocks.iter().zip(block_bins).enumerate() {
            let last = bundles.last_mut().zip(bundle_bins.last_mut());
            if !last.is_some_and(|(last, own_bins)| last.absorb(own_bins, &bins, blocks)) {
                let start = bundles.last().map_or(0, |last| last.joint_rows.end);
                let single = Self {
                    blocks: index..index + 1,
                    digits: Vec::new(),
                    n_lanes: block.features.len(),
                    joint_rows: start..start + block.bin_rows.len(),
                };
                memory::push(&mut bundles, single)?;
                memory::push(&mut bundle_bins, bins)?;
            }
        }
        Ok((bundles, bundle_bins))
    }

    /// Takes in the next of the `blocks`, if there is room for it in a byte.
    fn absorb(&mut self, bins: &mut RowBins, next_bins: &RowBins, blocks: &[Block]) -> bool {
        let RowBins::Bytes { rows, n_lanes } = bins else { return false };
        let RowBins::Bytes { rows: next_rows, n_lanes: next_lanes } = next_bins else {
            return false;
        };
        let next_block = &blocks[self.blocks.end];
        let max_len = MAX_BYTE_BINS.min(rows.len() / MIN_ROWS_PER_JOINT_BIN);
        if (self.joint_rows.len() - 1) * (next_block.bin_rows.len() - 1) > max_len {
            return false;
        }

        let own_block = &blocks[self.blocks.start];
        let own = self.digits.is_empty().then(|| Digit::of(own_block, rows));
        let stride = own.map_or(self.joint_rows.len(), |digit| digit.radix);
        let digit = Digit::of(next_block, next_rows);
        if stride * digit.radix > max_len {
            return false;
        }

        // No byte carries into the next, so the eight lanes are one sum of whole words.
        let own_offset = own.map_or(0, |digit| digit.offset(*n_lanes));
        let next_offset = digit.offset(*next_lanes);
        for (word, &next_word) in rows.iter_mut().zip(next_rows) {
            let low = u64::from_le_bytes(*word) - own_offset;
            let high = u64::from_le_bytes(next_word) - next_offset;
            *word = (low + high * stride as u64).to_le_bytes();
        }
        *n_lanes = (*n_lanes).max(*next_lanes);
        self.digits.extend(own.into_iter().chain([digit]));
        self.n_lanes = *n_lanes;
        self.joint_rows.end = self.joint_rows.start + stride * digit.radix;
        self.blocks.end += 1;
        true
    }

    /// Given the side of each bin of `block`, sets `sides` to the side of each of the bundle's
    /// bytes.
    pub fn route(&self, block: usize, sides: &mut [u8]) {
        let position = block - self.blocks.start;
        let Some(&Digit { first_bin, radix }) = self.digits.get(position) else { return };
        let stride = self.digits[..position].iter().map(|digit| digit.radix).product();

        let mut by_bin = [0; MAX_BYTE_BINS];
        by_bin.copy_from_slice(&sides[..MAX_BYTE_BINS]);
        let by_digit = by_bin[first_bin..][..radix].iter().cycle();
        for (run, &side) in sides[..self.joint_rows.len()].chunks_mut(stride).zip(by_digit) {
            run.fill(side);
        }
    }

    /// The histograms of the blocks in turn, from the `joint` one. Both slices are scratch.
    ///
    /// The most significant digit's margin is summed first, and that digit is then folded away. So
    /// all the margins cost about as much as two do.
    #[inline(always)]
    pub fn margins<'a>(&self, joint: &'a mut [BinRow], out: &'a mut [BinRow]) -> &'a [BinRow] {
        if self.digits.is_empty() {
            return &joint[..self.joint_rows.len()];
        }
        let len = self.digits.iter().map(|digit| digit.first_bin + digit.radix).sum();
        let out = &mut out[..len];
        bytemuck::fill_zeroes(out);

        let mut joint = &mut joint[..self.joint_rows.len()];
        let mut end = len;
        for &Digit { first_bin, radix } in self.digits.iter().rev() {
            let stride = joint.len() / radix;
            for (sum, run) in out[end - radix..end].iter_mut().zip(joint.chunks_exact(stride)) {
                *sum = accumulate::total(run);
            }
            let (folded, rest) = joint.split_at_mut(stride);
            for run in rest.chunks_exact(stride) {
                accumulate::add(folded, run);
            }
            joint = folded;
            end -= first_bin + radix;
        }
        out
    }
}

impl Digit {
    fn of(block: &Block, rows: &[[u8; LANES]]) -> Self {
        let n_lanes = block.features.len();
        let has_missing = rows.iter().any(|row| row[..n_lanes].contains(&(MISSING_BIN as u8)));
        let first_bin = usize::from(!has_missing);
        Self { first_bin, radix: block.bin_rows.len() - first_bin }
    }

    /// The word that has `first_bin` in each of the first `n_lanes` lanes.
    fn offset(self, n_lanes: usize) -> u64 {
        let byte = |lane| if lane < n_lanes { self.first_bin as u8 } else { 0 };
        u64::from_le_bytes(std::array::from_fn(byte))
    }
}
