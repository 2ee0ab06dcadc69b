//! The exact search of a large node by branch and bound, for a series of squared-error trees.
//!
//! Each numeric column of n rows is cut once into about √n bins of consecutive ranks. A node sums
//! its samples into those bins, or subtracts its sibling's sums from its parent's, as histogram
//! boosting does. The sums give the gain of every split between two bins, and an upper bound on the
//! gain of any split inside one. Only the few bins whose bound reaches the best gain are then swept
//! row by row, in an order that was sorted once. So the split is the one that the other searches
//! would find, at about the cost of a histogram.
//!
//! The bins take up to 6 bytes for each value, and one tree does not repay making them.
//!
//! | file | job |
//! | --- | --- |
//! | `column` | cuts one column into bins |
//! | `table` | the bins of each row, and the summing of a node's histogram |
//! | `screen` | the bounds, and the sweep of the bins that they do not rule out |

mod column;
mod screen;
mod table;

pub(super) use screen::Screen;
pub(super) use table::BinnedTable;
