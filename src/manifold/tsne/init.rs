//! The embedding from which descent starts.

use crate::error::{check_finite, require, require_size};
use crate::rng::Rng;
use crate::{Matrix, MatrixView, Result, memory};

/// The standard deviation of a start. It is small, so that rows can pass one another at first.
pub(super) const INITIAL_SPREAD: f64 = 1e-4;

/// A principal coordinate is clipped at [`MAX_DEVIATION`] times the deviation from the median that
/// this fraction of the rows stay within. For normal data that is 16 standard deviations.
const BULK_FRACTION: f64 = 0.9;
const MAX_DEVIATION: f64 = 10.0;

/// Where the rows start.
#[derive(Debug, Clone, Copy)]
pub enum Init<'a> {
    /// At small random positions.
    Random,
    /// At their principal coordinates, shrunk. This keeps more of the global layout (Kobak and
    /// Linderman, 2021). An axis that is missing, or on which most rows are equal, is random.
    Principal(MatrixView<'a, f64>),
    /// At these positions.
    Given(MatrixView<'a, f64>),
}

impl Init<'_> {
    pub(super) fn embedding(self, n: usize, dimension: usize, seed: u64) -> Result<Matrix<f32>> {
        let mut embedding = Matrix::zeros(n, dimension, "The embedding", "Use fewer components.")?;
        let mut rng = Rng::new(seed);
        embedding.values_mut().fill_with(|| (INITIAL_SPREAD * rng.normal()) as f32);

        let (Self::Principal(start) | Self::Given(start)) = self else { return Ok(embedding) };
        require_size("the number of rows of init", start.n_rows(), n)?;
        check_finite("init", start.values())?;
        if let Self::Principal(_) = self {
            let n_axes = start.n_cols();
            require(n_axes <= dimension, "the width of init", "at most n_components", n_axes)?;
            write_principal(start, &mut embedding)?;
        } else {
            require_size("the number of columns of init", start.n_cols(), dimension)?;
            let pairs = embedding.values_mut().iter_mut().zip(start.values());
            pairs.for_each(|(out, &value)| *out = value as f32);
        }
        Ok(embedding)
    }
}

/// Writes each axis that has a spread, in the unit that gives the first the [`INITIAL_SPREAD`].
fn write_principal(coordinates: MatrixView<f64>, embedding: &mut Matrix<f32>) -> Result<()> {
    let mut first_spread = None;
    for axis in 0..coordinates.n_cols() {
        // Without clipping, one wild row would set the unit, and the rest would start at one point.
        let mut values = coordinates.column(axis);
        let median = quantile(values.iter().copied(), 0.5)?;
        let bulk = quantile(values.iter().map(|value| (value - median).abs()), BULK_FRACTION)?;
        if !bulk.is_normal() {
            continue;
        }
        for value in &mut values {
            *value = ((*value - median) / bulk).clamp(-MAX_DEVIATION, MAX_DEVIATION);
        }

        let mean_square = values.iter().map(|v| v * v).sum::<f64>() / values.len() as f64;
        let unit = *first_spread.get_or_insert(bulk * mean_square.sqrt());
        let factor = INITIAL_SPREAD * (bulk / unit).min(MAX_DEVIATION);
        for (position, value) in embedding.chunks_mut(1).zip(values) {
            position[axis] = (factor * value) as f32;
        }
    }
    Ok(())
}

fn quantile(values: impl Iterator<Item = f64>, fraction: f64) -> Result<f64> {
    let mut values = memory::collect(values)?;
    let rank = (fraction * (values.len() - 1) as f64) as usize;
    Ok(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
