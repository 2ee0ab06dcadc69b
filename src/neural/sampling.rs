//! Random draws for whole rows of units: Bernoulli sampling, and dropout.

use super::padded::PaddedMatrix;
use crate::Float;
use crate::data::RowSelection;
use crate::rng::Rng;
use crate::simd::vectorized;

/// Replaces each probability with a draw of 0 or 1.
pub(super) fn sample_bernoulli<T: Float>(values: &mut [T], rng: &mut Rng) {
    let state = |p: T, draw: f32| if T::of(draw.into()) < p { T::one() } else { T::zero() };
    vectorized!(_simd => map_with_uniform(values, rng, state));
}

/// Inverted dropout for one batch (Srivastava and others, 2014). The units that are kept are scaled
/// up during training, so prediction needs no correction.
#[derive(Clone, Copy)]
pub(super) struct Dropout {
    pub keep_probability: f64,
    pub seed: u64,
}

impl Dropout {
    /// Drops units from the `outputs` of a `layer` for some `rows` of the data. Each row has its
    /// own random stream, so the result does not depend on which thread has it.
    pub fn apply<T: Float>(self, outputs: &mut PaddedMatrix<T>, rows: &RowSelection, layer: usize) {
        let threshold = self.keep_probability as f32;
        let scale = T::of(self.keep_probability.recip());
        let mask = |value: T, draw: f32| if draw < threshold { value * scale } else { T::zero() };
        for (units, row) in outputs.rows_mut().zip(rows.iter()) {
            let mut rng = Rng::new(Rng::derive_seed(Rng::derive_seed(self.seed, layer), row));
            vectorized!(_simd => map_with_uniform(units, &mut rng, mask));
        }
    }
}

/// Replaces each value with `f(value, draw)`, where the draw is uniform on [0, 1).
#[inline(always)]
fn map_with_uniform<T: Float>(values: &mut [T], rng: &mut Rng, f: impl Fn(T, f32) -> T) {
    // The random bits for a chunk are drawn first, so that the loop that uses them is vectorised.
    const CHUNK_LEN: usize = 64;
    for values in values.chunks_mut(CHUNK_LEN) {
        let mut bits = [0u64; CHUNK_LEN / 2];
        bits[..values.len().div_ceil(2)].fill_with(|| rng.next_u64());
        for (value, &bits) in values.iter_mut().zip(bytemuck::cast_slice::<_, u32>(&bits)) {
            // An `f32` holds 24 bits exactly.
            let draw = (bits >> 8) as i32 as f32 / (1 << 24) as f32;
            *value = f(*value, draw);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_on_as_often_as_their_probability_says() {
        const N: usize = 4001;
        for probability in [0.0, 0.2, 1.0] {
            let mut states = vec![probability; N];
            sample_bernoulli(&mut states, &mut Rng::new(1));

            let mean = states.iter().sum::<f64>() / N as f64;
            let standard_error = (probability * (1.0 - probability) / N as f64).sqrt();
            assert!(states.iter().all(|&state| state == 0.0 || state == 1.0));
            assert!((mean - probability).abs() <= 4.0 * standard_error);
        }
    }
}
