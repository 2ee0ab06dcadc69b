//! Short stand-ins for long rows, whose distances are lower bounds on the true ones.
//!
//! A row's sketch is its coordinates along the leading principal axes, and the length of what they
//! leave. By Pythagoras and the triangle inequality, sketches are never farther apart than their
//! rows. That holds for any orthonormal axes, so rough ones from a sample cost speed at worst.

use std::ops::Range;

use super::screen::Frame;
use crate::data::RowSelection;
use crate::data::block::{Block, Packed, Reading};
use crate::parallel::chunks;
use crate::rng::Rng;
use crate::simd::{Aligned, vector, vectorized};
use crate::{Context, Data, Matrix, MatrixView, Result, linalg};

/// The rows that the axes come from. On images, four times as many pruned only a tenth more.
const SAMPLE: usize = 1024;

/// The longest sketch. On images, 48 to 96 were equally fast.
const MOST_WIDTH: usize = 64;

/// Measuring a pair that passes costs about as much as screening this many at full length.
const PASS_COST: f64 = 8.0;

pub(super) struct Sketch {
    axes: Packed<f64>,
    n_cols: usize,
    rows: Matrix<f32>,
}

impl Sketch {
    /// The sketch of `x`, or `None` if a trial says that it would not pay.
    pub fn new(x: Data, frame: &Frame, ctx: Context) -> Result<Option<Self>> {
        let n = x.n_rows();
        let d = x.n_cols();
        if n < 4 * SAMPLE || !(48..=16_384).contains(&d) {
            return Ok(None);
        }
        let width = MOST_WIDTH.min(d / 3 / 8 * 8);
        let mut rng = Rng::new(0);
        let picked: Vec<u32> =
            (0..SAMPLE).map(|i| (i * n / SAMPLE + rng.below(n / SAMPLE)) as u32).collect();
        let mut sample = Block::<f64>::default();
        let mut axes = Block::default();
        frame.read(x, &RowSelection::List(&picked), &mut sample);
        let found = linalg::leading_axes(sample.dense(), width - 1, &mut rng);
        if !found.values().iter().all(|value| value.is_finite()) {
            return Ok(None);
        }
        axes.load(found.view().into(), &RowSelection::Range(0..width - 1), Reading::PLAIN);
        let rows = Matrix::zeros(n, width, "The sketch of X", "Use fewer rows.")?;
        let mut sketch = Self { axes: Packed::new(&axes, false), n_cols: d, rows };
        if width as f64 + PASS_COST * sketch.share_passing(&sample) * d as f64 > 0.8 * d as f64 {
            return Ok(None);
        }
        let axes = &sketch.axes;
        let tasks = chunks(n, 48).zip(sketch.rows.chunks_mut(48));
        ctx.for_each_with(
            tasks,
            <(Block<f64>, Aligned<f64>)>::default,
            |(block, table), (rows, out)| {
                frame.read(x, &RowSelection::Range(rows), block);
                project(axes, block, table, out);
                Ok(())
            },
        )?;
        Ok(Some(sketch))
    }

    /// The share of `sample` that the sketch cannot tell from a row's nearest neighbour in it.
    fn share_passing(&self, sample: &Block<f64>) -> f64 {
        const TRIALS: usize = 16;
        let rows = sample.dense();
        let width = self.rows.n_cols();
        let mut sketches = vec![0.0; SAMPLE * width];
        project(&self.axes, sample, &mut Aligned::default(), &mut sketches);
        let mut passed = 0;
        vectorized!(simd => for i in (0..SAMPLE).step_by(SAMPLE / TRIALS) {
            let mut nearest = f64::INFINITY;
            for j in (0..SAMPLE).filter(|&j| j != i) {
                nearest = nearest.min(vector::squared_distance(simd, rows.row(i), rows.row(j)));
            }
            for other in sketches.chunks_exact(width) {
                passed += usize::from(f64::from(vector::squared_distance(simd, other, &sketches[i * width..][..width])) <= nearest);
            }
        });
        passed as f64 / (TRIALS * SAMPLE) as f64
    }

    /// How far rounding can move a sketch, relative to its length. The remainder is the root of a
    /// difference, so it errs by the root of that's error.
    pub fn error(&self) -> f64 {
        (64.0 * self.n_cols as f64 * f64::EPSILON).sqrt()
    }

    /// Reads the sketches of training rows.
    pub fn read(&self, rows: Range<usize>, block: &mut Block<f32>) {
        block.load(self.rows.view().into(), &RowSelection::Range(rows), Reading::PLAIN);
        block.measure();
    }

    /// Sketches `queries` into `block`.
    pub fn read_queries(&self, frame: &Frame, queries: &Block<f64>, block: &mut Block<f32>) {
        let n = queries.n_rows();
        let width = self.rows.n_cols();
        let mut framed = Block::default();
        frame.read_queries(queries, &mut framed);
        let mut sketches = vec![0.0; n * width];
        project(&self.axes, &framed, &mut Aligned::default(), &mut sketches);
        block.load(
            MatrixView::leading(&sketches, n, width).into(),
            &RowSelection::Range(0..n),
            Reading::PLAIN,
        );
        block.measure();
    }
}

fn project(axes: &Packed<f64>, rows: &Block<f64>, table: &mut Aligned<f64>, out: &mut [f32]) {
    let table = table.reserve(rows.n_rows() * axes.stride());
    let width = out.len() / rows.n_rows();
    axes.products(rows, table);
    vectorized!(simd => for ((along, norm), out) in table.chunks_exact(axes.stride()).zip(rows.norms()).zip(out.chunks_exact_mut(width)) {
        let along = &along[..width - 1];
        out.iter_mut().zip(along).for_each(|(out, &value)| *out = value as f32);
        out[width - 1] = (norm - vector::dot(simd, along, along)).abs().sqrt() as f32;
    });
}
