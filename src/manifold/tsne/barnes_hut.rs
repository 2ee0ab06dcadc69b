//! The divergence with sparse affinities, and repulsion from a tree (van der Maaten, 2014).
//!
//! A gradient costs one pass over the affinities, and one tree built and traversed.

use std::iter::once;
use std::ops::Range;

use super::affinities::Conditional;
use super::descent::Objective;
use super::kernel::{LANES, Lanes, Student, squared_distance, squared_norms, sum_lanes};
use super::orthant_tree::OrthantTree;
use super::repulsion::{POINT_WORK, Repulsion, repel};
use crate::parallel::chunks;
use crate::simd::{Simd, SimdBase, prefetch_all, vectorized};
use crate::{Context, Csr, CsrView, MatrixView, Result, memory};

/// The rows in one task: some ten microseconds at the default perplexity.
const TASK_ROWS: usize = 128;

/// The affinities seldom fit in cache, so they are fetched this many rows ahead. A heuristic.
const PREFETCH_ROWS: usize = 4;

/// A smaller joint affinity is dropped. It could not change an `f32` sum, and its products might be
/// subnormal, which is slow.
const MIN_AFFINITY: f32 = 1e-24;

/// The objective of an embedding in `D` dimensions.
pub(super) struct BarnesHut<const D: usize> {
    /// P. Each row is padded with zeros to whole vectors.
    affinities: Csr<f32>,
    /// Σ p log p.
    negative_entropy: f64,
    angle: f64,
    tree: OrthantTree<D>,
    repulsions: Vec<Repulsion<D>>,
}

/// An item of the first loop of a gradient. The tree is built while other threads attract.
enum Task<'a, const D: usize> {
    Build(&'a mut OrthantTree<D>),
    Attract(Range<usize>, &'a mut [[f32; D]]),
}

impl<const D: usize> BarnesHut<D> {
    pub fn new(conditional: Conditional, angle: f64, ctx: Context) -> Result<Self> {
        let n = conditional.neighbors.n_rows();
        let affinities = symmetrize(conditional, ctx)?;
        let positive = affinities.view().values().iter().filter(|&&p| p > 0.0);
        Ok(Self {
            negative_entropy: positive.map(|&p| f64::from(p * p.ln())).sum(),
            affinities,
            angle,
            tree: OrthantTree::default(),
            repulsions: memory::filled(Repulsion { force: [0.0; D], similarity: 0.0 }, n)?,
        })
    }

    /// Σ p log decay over row `i`.
    fn mean_log_decay(&self, points: &[[f32; D]], i: usize) -> f64 {
        let (neighbors, affinities) = self.affinities.view().row(i);
        let term = |(&j, &p): (&u32, &f32)| {
            let decay = Student::new(D).decay(squared_distance(&points[i], &points[j as usize]));
            f64::from(p * (decay as f32).ln())
        };
        neighbors.iter().zip(affinities).map(term).sum()
    }
}

impl<const D: usize> Objective for BarnesHut<D> {
    fn step_work(&self) -> usize {
        self.repulsions.len() * POINT_WORK
    }

    fn gradient(
        &mut self,
        embedding: MatrixView<f32>,
        exaggeration: f64,
        gradient: &mut [f32],
        ctx: Context,
    ) -> Result<()> {
        let points = embedding.values().as_chunks::<D>().0;
        let gradient = gradient.as_chunks_mut::<D>().0;
        let ctx = ctx.for_work(self.step_work());
        let joint = self.affinities.view();
        let angle = self.angle;

        let batches = chunks(points.len(), TASK_ROWS).zip(gradient.chunks_mut(TASK_ROWS));
        let attractions = batches.map(|(rows, out)| Task::Attract(rows, out));
        let tasks = once(Task::Build(&mut self.tree)).chain(attractions);
        ctx.for_each_with(tasks, Vec::new, |gathered, task| match task {
            Task::Build(tree) => tree.rebuild(points, angle, ctx),
            Task::Attract(rows, out) => {
                vectorized!(simd => attract(simd, joint, points, rows, gathered, out));
                Ok(())
            }
        })?;
        let total_similarity = repel(&self.tree, &mut self.repulsions, ctx)?;

        let factor = Student::new(D).gradient_factor();
        let pull = (factor * exaggeration) as f32;
        let push = (factor / total_similarity) as f32;
        for (i, repulsion) in self.tree.order().zip(&self.repulsions) {
            for (value, force) in gradient[i].iter_mut().zip(repulsion.force) {
                *value = pull * *value - push * force;
            }
        }
        Ok(())
    }

    fn divergence(&mut self, embedding: MatrixView<f32>, ctx: Context) -> Result<f64> {
        let points = embedding.values().as_chunks::<D>().0;
        let ctx = ctx.for_work(self.step_work());
        self.tree.rebuild(points, self.angle, ctx)?;
        let total_similarity = repel(&self.tree, &mut self.repulsions, ctx)?;
        let sums = ctx.map(chunks(points.len(), TASK_ROWS), |rows| {
            Ok(rows.map(|i| self.mean_log_decay(points, i)).sum::<f64>())
        })?;
        let mean_log_similarity = Student::new(D).exponent() * sums.iter().sum::<f64>();
        Ok((self.negative_entropy - mean_log_similarity + total_similarity.ln()).max(0.0))
    }
}

/// Sets `out` to Σ p × decay × offset for some `rows`. `gathered` is scratch.
#[inline(always)]
fn attract<S: Simd, const D: usize>(
    simd: S,
    joint: CsrView<f32>,
    points: &[[f32; D]],
    rows: Range<usize>,
    gathered: &mut Vec<[f32; D]>,
    out: &mut [[f32; D]],
) {
    for (i, out) in rows.zip(out) {
        let upcoming = joint.row((i + PREFETCH_ROWS).min(points.len() - 1));
        prefetch_all(upcoming.0);
        prefetch_all(upcoming.1);

        // Copying whole points is faster than a gather instruction for each axis.
        let (neighbors, affinities) = joint.row(i);
        if gathered.len() < neighbors.len() {
            memory::or_unwind(memory::resize(gathered, neighbors.len(), [0.0; D]));
        }
        let copies = gathered.as_chunks_mut::<LANES>().0;
        for (copies, neighbors) in copies.iter_mut().zip(neighbors.as_chunks::<LANES>().0) {
            for (copy, &j) in copies.iter_mut().zip(neighbors) {
                *copy = points[j as usize];
            }
        }

        let mut forces = [Lanes::splat(simd, 0.0); D];
        for (others, affinities) in copies.iter().zip(affinities.chunks_exact(LANES)) {
            let mut offsets = by_axis(simd, others);
            for (offset, own) in offsets.iter_mut().zip(points[i]) {
                *offset = Lanes::splat(simd, own) - *offset;
            }
            let decays = Student::new(D).decays(simd, squared_norms(&offsets));
            let strengths = Lanes::from_slice(simd, affinities) * decays;
            for (force, offset) in forces.iter_mut().zip(offsets) {
                *force += strengths * offset;
            }
        }
        for (out, force) in out.iter_mut().zip(forces) {
            *out = sum_lanes(simd, force);
        }
    }
}

/// A vector of the `points` for each axis.
#[inline(always)]
fn by_axis<S: Simd, const D: usize>(simd: S, points: &[[f32; D]; LANES]) -> [Lanes<S>; D] {
    let values = points.as_flattened();
    let mut axes = [Lanes::from_slice(simd, &values[..LANES]); D];
    if let [x, y] = axes.as_mut_slice() {
        // The compiler does not find these two shuffles by itself.
        let second = Lanes::from_slice(simd, &values[LANES..]);
        *y = simd.unzip_high_f32x16(*x, second);
        *x = simd.unzip_low_f32x16(*x, second);
    } else {
        for (axis, lanes) in axes.iter_mut().enumerate() {
            *lanes = Lanes::from_fn(
                simd,
                #[inline(always)]
                |lane| points[lane][axis],
            );
        }
    }
    axes
}

/// The joint affinities (p(j | i) + p(i | j)) / 2 n, with each row padded to whole vectors.
fn symmetrize(conditional: Conditional, ctx: Context) -> Result<Csr<f32>> {
    let n = conditional.neighbors.n_rows();
    let mut outgoing = Csr::empty(n);
    for i in 0..n {
        conditional.row(i).for_each(|(j, p)| outgoing.push(j, (p / (2 * n) as f64) as f32));
        outgoing.end_row();
    }
    drop(conditional);
    ctx.check_interrupt()?;
    let incoming = outgoing.view().transposed();

    let mut joint = Csr::empty(n);
    let mut sums: Vec<f32> = memory::zeros(n)?;
    for i in 0..n {
        if i.is_multiple_of(TASK_ROWS) {
            ctx.check_interrupt()?;
        }
        let both = [outgoing.view().row(i), incoming.view().row(i)];
        let entries = || both.iter().flat_map(|&(columns, values)| columns.iter().zip(values));
        entries().for_each(|(&j, p)| sums[j as usize] += p);

        // A mutual neighbour is met twice, and its sum is taken the first time.
        let mut len = 0usize;
        for (&j, _) in entries() {
            let sum = std::mem::take(&mut sums[j as usize]);
            if sum >= MIN_AFFINITY {
                joint.push(j as usize, sum);
                len += 1;
            }
        }
        (len..len.next_multiple_of(LANES)).for_each(|_| joint.push(i, 0.0));
        joint.end_row();
    }
    Ok(joint)
}
