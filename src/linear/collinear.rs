//! Products of columns of which some are combinations of others, as one-hot columns are.
//!
//! Products cannot tell a small direction from none, so they only propose the combinations. A pass over
//! the rows then corrects those, and finds whether they hold to within the rounding of the input. The
//! shortest solution of the normal equation is that on the other columns, less its part in the null space.

use super::design::Design;
use super::scatter::{CLEARANCE, Factored, Sample, Scatter};
use crate::data::typed;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::vector::{add_scaled, inner, length};
use crate::{Context, Matrix, Result, linalg};

/// A column is proposed as a combination if the others leave less than this share of its square.
const LEAST_PIVOT: f64 = 1e-10;

/// The greatest ratio of the lengths of columns in combinations. The projection loses as many digits.
const MOST_RATIO: f64 = 1e4;

pub(crate) struct Collinear {
    /// Columns that span the rest.
    kept: Vec<usize>,
    /// Of their products.
    pub factored: Factored,
    /// Orthonormal rows: the null space, but for constant columns.
    null: Matrix<f64>,
}

impl Collinear {
    /// `None` unless the columns are independent ones whose factor `is_good`, and others that add nothing.
    pub fn find(
        products: &Scatter,
        sample: Sample,
        is_centred: bool,
        is_good: impl Fn(&Factored) -> bool,
        ctx: Context,
    ) -> Result<Option<Self>> {
        let (d, Some(noise)) = (products.n_features, &products.noise) else { return Ok(None) };
        let product = |i: usize, j: usize| products.product(i.min(j), i.max(j), is_centred);
        let varied: Vec<usize> = (0..d).filter(|&j| product(j, j) != 0.0).collect();
        if varied.is_empty() || varied.iter().any(|&j| LEAST_PIVOT * product(j, j) < noise[j]) {
            return Ok(None);
        }
        let lengths: Vec<f64> = (0..d).map(|j| product(j, j).sqrt()).collect();
        let scaled = |i: usize, j: usize| product(i, j) / lengths[i] / lengths[j];
        let unit = Matrix::from_fn(varied.len(), varied.len(), |a, b| scaled(varied[a], varied[b]));
        let is_kept = linalg::independent_columns(unit, LEAST_PIVOT);
        let those = |kept: bool| -> Vec<usize> {
            varied.iter().zip(&is_kept).filter(|(_, is)| **is == kept).map(|(&j, _)| j).collect()
        };
        let (kept, others) = (those(true), those(false));
        let factored = (kept.len() < d).then(|| products.factored_among(&kept, is_centred, 0.0));
        let Some(factored) = factored.flatten().filter(is_good) else { return Ok(None) };
        if !are_constant(products, sample, is_centred, &lengths, ctx)? {
            return Ok(None);
        }
        let mut found = Self { kept, factored, null: Matrix::from_fn(0, d, |_, _| 0.0) };
        if others.is_empty() {
            return Ok(Some(found));
        }

        let mut null = Matrix::from_fn(0, d, |_, _| 0.0);
        for &j in &others {
            let mut vector = found.solve((0..d).map(|i| -product(i, j) / lengths[j]).collect());
            vector[j] = lengths[j].recip();
            null.extend(&vector);
        }
        let origin = &products.origin[..d];
        let shifts: Vec<f64> = match is_centred {
            true => products.offset[..d].iter().map(|offset| -offset).collect(),
            false => origin.to_vec(),
        };
        let images = Design::about(sample.x, origin).shifted_images(
            null.view(),
            &shifts,
            sample.weights,
            ctx,
        )?;
        // By the finest column's rounding: a coarse one might hide a direction that the others resolve.
        let resolutions = products.resolutions(&lengths);
        let finest = varied.iter().fold(1e-6, |least, &j| (resolutions[j] / lengths[j]).min(least));
        let (spread, mut takes_part) = (found.factored.least.sqrt().recip(), vec![false; d]);
        for (vector, image) in null.chunks_mut(1).zip(images.view().rows()) {
            add_scaled(vector, -1.0, &found.solve(image.to_vec()));
            let sizes: Vec<f64> =
                vector.iter().zip(&lengths).map(|(v, length)| (v * length).abs()).collect();
            let rounding = finest * length(&sizes);
            // What is near the line between rounding and rank is left to a QR factor.
            if !inner(vector, image).abs().le(&(0.4 * rounding).powi(2)) {
                return Ok(None);
            }
            // A column that is in it only by rounding would, in very small units, seem to be most of it.
            for (takes_part, size) in takes_part.iter_mut().zip(sizes) {
                *takes_part |= size > (CLEARANCE * spread * rounding).min(1e-5);
            }
        }
        let parts: Vec<usize> = (0..d).filter(|&j| takes_part[j]).collect();
        let most = parts.iter().fold(0.0, |most, &j| lengths[j].max(most));
        if parts.iter().any(|&j| MOST_RATIO * lengths[j] < most) {
            return Ok(None);
        }
        let among = Matrix::from_fn(others.len(), parts.len(), |i, j| most * null.row(i)[parts[j]]);
        for (out, row) in null.chunks_mut(1).zip(linalg::orthonormal(among.view()).view().rows()) {
            out.fill(0.0);
            parts.iter().zip(row).for_each(|(&j, &value)| out[j] = value);
        }
        found.null = null;
        Ok(Some(found))
    }

    pub fn rank(&self) -> usize {
        self.kept.len()
    }

    /// The shortest β whose products with the columns are a `vector`, if any has them.
    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let mut part: Vec<f64> = self.kept.iter().map(|&j| vector[j]).collect();
        self.factored.solve(&mut part);
        vector.fill(0.0);
        self.kept.iter().zip(part).for_each(|(&j, value)| vector[j] = value);
        for row in self.null.view().rows() {
            let overlap = inner(row, &vector);
            add_scaled(&mut vector, -overlap, row);
        }
        vector
    }
}

/// Whether each column whose length is zero is so in truth, and not by underflow.
fn are_constant(
    products: &Scatter,
    sample: Sample,
    is_centred: bool,
    lengths: &[f64],
    ctx: Context,
) -> Result<bool> {
    if !lengths.contains(&0.0) {
        return Ok(true);
    }
    let (Sample { x, weights, .. }, origin) = (sample, &products.origin[..lengths.len()]);
    let design = if is_centred { Design::about(x, origin) } else { Design::plain(x, 0.0) };
    let parts = chunks(x.n_rows(), rows_per_task(x.row_cost()));
    let varies = ctx.for_work(x.n_rows() * x.row_cost()).map(parts, |part| {
        let mut varies = false;
        for i in part.filter(|&i| weights.get(i) > 0.0) {
            let note = |j: usize, value: f64| varies |= (lengths[j] == 0.0) & (value != 0.0);
            typed!(x, rows => design.for_each(rows.row(i), note));
        }
        Ok(varies)
    })?;
    Ok(!varies.contains(&true))
}
