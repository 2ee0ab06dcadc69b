//! Splits on categorical features. docs/categories.md describes them for users.
//!
//! | file | job |
//! | --- | --- |
//! | `subsets` | the best subset of categories, under any criterion |
//! | `small_histogram` | the same, faster, in the usual case |
//! | `projection` | an order for many categories of many classes or outputs |
//! | `guard` | keeps features of many categories from fitting noise |
//! | `significance` | the guard's test of whether the categories matter |
//! | `groups`, `duplicates` | samples grouped by category, and repeated rows, for that test |

mod duplicates;
mod groups;
mod guard;
mod projection;
mod significance;
mod small_histogram;
mod subsets;

pub(super) use duplicates::RowHashes;
pub(super) use guard::{CategoryGuard, GuardScratch, Permission};
pub(super) use small_histogram::SmallHistogram;
pub(super) use subsets::{SubsetScratch, best_subset};
