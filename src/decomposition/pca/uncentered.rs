//! Statistics about zero, from which PCA's solvers give the SVD of X itself.
//!
//! Xᵀ X is the scatter about the mean m, plus n m mᵀ. That is the scatter of some n + 1 rows whose
//! mean is zero: one more, because centring costs a degree of freedom.

use crate::linalg::statistics::{Centering, SufficientStatistics};
use crate::simd::vector::add_scaled;
use crate::{Result, memory};

/// Statistics whose scatter about their mean is that of the given ones about the `centering`.
pub(super) fn recentered(
    mut statistics: SufficientStatistics,
    centering: Centering,
) -> Result<SufficientStatistics> {
    if centering == Centering::AboutMean {
        return Ok(statistics);
    }

    let root_weight = statistics.total_weight.sqrt();
    let mean_row = (0..statistics.n_features).map(|j| root_weight * statistics.mean(j));
    let mean_row = memory::collect(mean_row)?;
    if let Some(errors) = &mut statistics.gram_errors {
        for (j, (error, &value)) in errors.iter_mut().zip(&mean_row).enumerate() {
            add_scaled(&mut statistics.scatter.row_mut(j)[j..], value, &mean_row[j..]);
            *error += f64::EPSILON * value * value;
        }
    } else {
        statistics.scatter.extend(&mean_row);
    }

    statistics.n_samples += 1;
    statistics.origin.fill(0.0);
    statistics.mean_offset.fill(0.0);
    statistics.check()?;
    Ok(statistics)
}
