//! A list of whole numbers, each in as few bytes as the largest needs.

use crate::{Result, memory};

const WORD_BYTES: usize = size_of::<u32>();

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Narrow {
    /// The numbers in little-endian order, padded so that a whole word can be read at the last.
    bytes: Vec<u8>,
    /// The bytes of a number: 1, 2 or 4.
    width: usize,
    /// The bits that a number has in a word.
    mask: u32,
}

impl Narrow {
    /// `len` zeros, each of which can be set to any number up to `max`.
    pub fn zeros(len: usize, max: u32) -> Result<Self> {
        let width = match max {
            ..0x100 => 1,
            0x100..0x1_0000 => 2,
            _ => 4,
        };
        let bytes = memory::zeros(len * width + WORD_BYTES - width)?;
        Ok(Self { bytes, width, mask: u32::MAX >> (8 * (WORD_BYTES - width)) })
    }

    /// This takes no branch on the width.
    #[inline(always)]
    pub fn get(&self, index: usize) -> u32 {
        let word = self.bytes[index * self.width..].first_chunk().expect("the index is in range");
        u32::from_le_bytes(*word) & self.mask
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, number: u32) {
        match self.width {
            1 => self.bytes[index] = number as u8,
            2 => self.bytes.as_chunks_mut().0[index] = (number as u16).to_le_bytes(),
            _ => self.bytes.as_chunks_mut().0[index] = number.to_le_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_number_fits_at_every_width() -> Result<()> {
        for max in [255, 256, 65_535, 65_536, u32::MAX] {
            let mut numbers = Narrow::zeros(3, max)?;
            numbers.set(2, max);
            numbers.set(1, 1);
            assert_eq!([0, 1, 2].map(|index| numbers.get(index)), [0, 1, max]);
        }
        Ok(())
    }
}
