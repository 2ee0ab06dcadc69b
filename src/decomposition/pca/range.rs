//! Whether the solve that follows a batch can wait, which it can only if it will not fail.

use super::params::Params;
use crate::Result;
use crate::linalg::statistics::SufficientStatistics;

/// The magnitudes that are far enough from both ends of the range of a variance, whatever sums and
/// differences of them a merge takes.
const MODERATE: std::ops::Range<f64> = 1e-100..1e100;

/// Whether no variance can overflow or underflow, if these `statistics` are merged only with others
/// of which that is true. Fails if `params` do not suit them.
pub(crate) fn is_in_safe_range(statistics: &SufficientStatistics, params: &Params) -> Result<bool> {
    params.n_components.check(usize::MAX, statistics.n_features)?;
    let norms = statistics.centered_norms()?;
    let mut values = norms.iter().chain(&statistics.origin).chain(&statistics.mean_offset);
    Ok(values.all(|value| *value == 0.0 || MODERATE.contains(&value.abs())))
}
