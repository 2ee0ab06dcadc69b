//! The change of coordinates that makes `f32` dot products usable as bounds on distances.
//!
//! The rounding error of |x|² + |q|² - 2 x·q grows with the norms, so points are centred on an
//! origin inside the data. They are then scaled by a power of two, which is exact, so that a
//! typical coordinate is near 1 and far from the ends of `f32`'s range. The origin and the scale
//! are medians, which an outlier does not move.

use crate::data::block::{Block, LoadMode};
use crate::data::{RowSelection, Weights, median, origin};
use crate::float::power_of_two_scale;
use crate::simd::vector;
use crate::spatial::points::{inverse_norms, load_points};
use crate::{Context, Data, Float, Metric, Result, memory};

/// Maps a point p to (p - origin) × scale.
pub(super) struct Rescaling {
    pub metric: Metric,
    origin: Vec<f64>,
    pub scale: f64,
    /// Under the cosine, the factor that brings each training row to unit norm, or 0 if it has
    /// none.
    pub inverse_norms: Option<Vec<f64>>,
}

impl Rescaling {
    pub fn new(x: Data, metric: Metric, ctx: Context) -> Result<Self> {
        let inverse_norms = inverse_norms(x, metric, ctx)?;

        let mut sample = Block::default();
        load_points(&mut sample, x, &RowSelection::List(&x.representative_rows()), metric, false);
        let origin = origin::of(sample.dense().into(), Weights::UNIT);

        let mut offsets = memory::zeros(x.n_cols())?;
        let max_offset = |point: &[f64]| {
            offsets.copy_from_slice(point);
            vector::add_scaled(&mut offsets, -1.0, &origin);
            vector::max_abs(&offsets)
        };
        let scale = power_of_two_scale(median(sample.dense().rows().map(max_offset).collect()));
        Ok(Self { metric, origin, scale, inverse_norms })
    }

    /// Loads the training rows `selection` into `out`, rescaled and with their squared norms.
    pub fn load_rows<C: Float>(&self, x: Data, selection: &RowSelection, out: &mut Block<C>) {
        let origin = &self.origin[..];
        let scale = self.scale;
        let reading = match &self.inverse_norms {
            Some(factors) => LoadMode::Weighted { factors, origin, scale },
            None => LoadMode::Dense { origin: Some(origin), scale },
        };
        out.load(x, selection, reading);
        out.compute_squared_norms();
    }

    /// Does the same for `queries`, which are [points](crate::spatial::points) already.
    pub fn load_queries<C: Float>(&self, queries: &Block<f64>, out: &mut Block<C>) {
        let reading = LoadMode::Dense { origin: Some(&self.origin), scale: self.scale };
        out.load(queries.dense().into(), &RowSelection::Range(0..queries.n_rows()), reading);
        out.compute_squared_norms();
    }
}
