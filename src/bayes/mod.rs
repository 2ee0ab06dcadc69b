//! Naive Bayes classifiers, and AODE, which relaxes their assumption of independence.
//!
//! Naive Bayes takes P(class, x) = P(class) Πⱼ P(xⱼ | class). The kinds differ in P(xⱼ | class):
//!
//! | module | a feature is | input |
//! | --- | --- | --- |
//! | [`gaussian`] | a real number, normal within each class | dense |
//! | [`multinomial`] | a count, such as that of a word in a document | dense or sparse |
//! | [`complement`] | a count; it suits unbalanced classes | dense or sparse |
//! | [`bernoulli`] | present or absent | dense or sparse |
//! | [`categorical`] | one of a set of categories | dense |
//! | [`aode`] | a category that may depend on one other feature | dense |
//!
//! Each has a `Params`, a `fit`, and a `Model` with `predict` and `predict_proba`. A NaN is a
//! missing value, and is left out of both fitting and prediction.
//!
//! Labels number the classes from zero, and the largest must be below the number of rows. A row's
//! weight counts as that many copies of it. Every `fit` fails if the labels or the weights do not
//! match the rows, if a weight is negative or all are zero, or if a value is infinite.

// Each kind is built from three steps, which the bindings call one by one. One pass over the rows
// gives sufficient `statistics`, which add up across batches. From those come the parameters, and
// from the parameters each row's `joint_log_proba` with each class.

mod absence;
pub mod aode;
pub mod bernoulli;
pub mod categorical;
pub(crate) mod categories;
pub mod complement;
pub(crate) mod counts;
mod densities;
pub mod gaussian;
pub(crate) mod labels;
pub mod multinomial;
pub(crate) mod prediction;
mod prior;
pub(crate) mod smoothing;
#[cfg(test)]
mod tests;

pub use prior::Prior;
