//! The shape of a prediction.

use crate::error::require;
use crate::{Result, memory};

/// The most columns in a prediction. A packed leaf keeps its number of values in the 19 bits that
/// a NaN has to spare, and this is a round number below 2^19.
pub(super) const MAX_WIDTH: usize = 500_000;

/// What a tree or an ensemble predicts.
///
/// A prediction is a row of *columns*: one for each class of each output in turn, or one for each
/// numeric output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outputs {
    widths: Vec<usize>,
    are_classes: bool,
}

impl Outputs {
    /// Class labels, with the given number of classes in each output.
    ///
    /// # Errors
    /// If an output has no class, or the classes do not number from 1 to 500,000 in all.
    pub fn classes(n_classes: &[usize]) -> Result<Self> {
        check_width(n_classes.iter().copied().fold(0, usize::saturating_add))?;
        require(!n_classes.contains(&0), "the number of classes", "at least 1", 0)?;
        Ok(Self { widths: memory::copy(n_classes)?, are_classes: true })
    }

    /// Numbers, such as regression targets, boosting scores or path lengths.
    ///
    /// # Errors
    /// Unless `n_outputs` is from 1 to 500,000.
    pub fn values(n_outputs: usize) -> Result<Self> {
        check_width(n_outputs)?;
        Ok(Self { widths: memory::filled(1, n_outputs)?, are_classes: false })
    }

    /// Whether the outputs are class labels.
    pub fn are_classes(&self) -> bool {
        self.are_classes
    }

    /// The number of outputs.
    pub fn n_outputs(&self) -> usize {
        self.widths.len()
    }

    /// The number of columns of each output: its number of classes, or 1.
    pub fn widths(&self) -> &[usize] {
        &self.widths
    }

    /// The number of columns of all the outputs together.
    pub fn width(&self) -> usize {
        if self.are_classes { self.widths.iter().sum() } else { self.widths.len() }
    }

    /// Cuts a row of predictions into the columns of each output.
    pub(crate) fn split_row<'a>(&'a self, mut row: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
        self.widths.iter().map_while(move |&width| row.split_off(..width))
    }
}

fn check_width(width: usize) -> Result<()> {
    let is_in_range = (1..=MAX_WIDTH).contains(&width);
    require(is_in_range, "the number of classes or outputs", "from 1 to 500,000", width)
}
