//! Products with the orthogonal factor Q of a factorisation, which is stored as Householder vectors.
//!
//! The reflections of a panel of vectors V are applied together, as I - V T⁻¹ Vᵀ (Joffrain and
//! others, 2006), so the work is in matrix products: about 2 m multiply-adds for each reflection
//! and vector of m entries. Threads divide the vectors between them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_scratch as apply_panel_scratch,
    apply_block_householder_on_the_left_in_place_with_conj as apply_panel,
};
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::reborrow::ReborrowMut;
use faer::{Accum, Conj, Mat, MatMut, MatRef, Par};

use super::backend::{MEMORY_ADVICE, column_bands, for_products, prepare_thread};
use crate::parallel::chunks;
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The reflections that are applied together. Wider panels make faster matrix products, and spend
/// more on T. A heuristic.
const PANEL_WIDTH: usize = 64;

/// The bounds on the vectors of a task, within which there are [`TASKS`] tasks. A larger one packs
/// each panel for more vectors. Heuristics.
const MIN_TASK_VECTORS: usize = 32;
const MAX_TASK_VECTORS: usize = 128;
const TASKS: usize = 16;

/// Q = H₀ H₁ ⋯, where Hⱼ = I - v vᵀ / τ.
#[derive(Clone, Copy)]
pub(super) struct Reflectors<'a> {
    /// Each v is a column. It is implicitly zero above the diagonal, and 1 on it.
    pub vectors: MatRef<'a, f64>,
    /// Each τ, which is infinite for a reflection that does nothing.
    pub taus: &'a [f64],
}

impl Reflectors<'_> {
    /// Replaces each column of `target` with Q times it.
    pub fn apply(self, target: MatMut<f64>, ctx: Context) -> Result<()> {
        let (n_rows, n_vectors) = target.shape();
        if n_vectors == 0 {
            return Ok(());
        }
        let panel_work = n_rows * self.taus.len() * PANEL_WIDTH;
        let panels = chunks(self.taus.len(), PANEL_WIDTH);
        let panels = for_products(ctx, panel_work).map(panels, |panel| {
            prepare_thread(panel_work)?;
            let vectors = self.vectors.get(panel.start.., panel.clone());
            Ok((vectors, t_factor(vectors, &self.taus[panel])))
        })?;

        let task_vectors = n_vectors.div_ceil(TASKS).next_multiple_of(8);
        let task_vectors = task_vectors.clamp(MIN_TASK_VECTORS, MAX_TASK_VECTORS);
        let work = (n_rows * n_vectors).saturating_mul(self.taus.len());
        for_products(ctx, work).for_each(column_bands(target, task_vectors), |(_, mut band)| {
            let mut buffer = workspace(n_rows, PANEL_WIDTH.min(self.taus.len()), band.ncols())?;
            for (vectors, t) in panels.iter().rev() {
                ctx.check_interrupt()?;
                let rows = band.rb_mut().get_mut(n_rows - vectors.nrows().., ..);
                let stack = MemStack::new(&mut buffer);
                apply_panel(*vectors, t.as_ref(), Conj::No, rows, Par::Seq, stack);
            }
            Ok(())
        })
    }

    /// Q times each row of `vectors`, which has an entry for each reflection, and is zero beyond.
    pub fn apply_thin(self, vectors: MatrixView<f64>, ctx: Context) -> Result<Matrix<f64>> {
        let len = self.vectors.nrows();
        let count = vectors.n_rows();
        let mut products = Matrix::zeros(count, len, "A factorisation", MEMORY_ADVICE)?;
        for (product, vector) in products.chunks_mut(1).zip(vectors.rows()) {
            product[..vector.len()].copy_from_slice(vector);
        }
        self.apply(MatMut::from_column_major_slice_mut(products.values_mut(), len, count), ctx)?;
        Ok(products)
    }
}

/// The memory that faer needs to apply a panel of this `width` to a matrix of this shape.
pub(super) fn workspace(n_rows: usize, width: usize, n_cols: usize) -> Result<MemBuffer> {
    prepare_thread(n_rows * n_cols * width)?;
    let layout = apply_panel_scratch::<f64>(n_rows, width, n_cols);
    memory::ensure_room(layout.size_bytes() as f64, "A factorisation", MEMORY_ADVICE)?;
    Ok(MemBuffer::new(layout))
}

/// The upper triangular T of a panel: Vᵀ V above the diagonal, and the `taus` on it.
fn t_factor(vectors: MatRef<f64>, taus: &[f64]) -> Mat<f64> {
    use BlockStructure::{
        Rectangular, StrictTriangularUpper, UnitTriangularLower, UnitTriangularUpper,
    };

    let width = taus.len();
    let mut t = Mat::from_fn(width, width, |i, j| if i == j { taus[i] } else { 0.0 });
    let (top, bottom) = vectors.split_at_row(width);
    for (part, transposed_structure, structure) in
        [(top, UnitTriangularUpper, UnitTriangularLower), (bottom, Rectangular, Rectangular)]
    {
        triangular::matmul(
            t.as_mut(),
            StrictTriangularUpper,
            Accum::Add,
            part.transpose(),
            transposed_structure,
            part,
            structure,
            1.0,
            Par::Seq,
        );
    }
    t
}
