//! Placing new rows in a fixed embedding (Poličar, Stražar and Zupan, 2021).
//!
//! Each row minimises its own divergence, Σ p log(p / q) over the training rows, so its position
//! does not depend on the rows that come with it. It starts at the best position among its
//! neighbours', and takes gradient steps with backtracking. A step costs one traversal of the tree,
//! or with the exact method one pass over the embedding.

use super::affinities::{calibrate, neighbors_for, searcher};
use super::kernel::{Student, squared_distance};
use super::orthant_tree::OrthantTree;
use super::params::Method;
use crate::error::{require, require_size};
use crate::parallel::chunks;
use crate::spatial::distances::check_none_infinite;
use crate::{Context, Data, Matrix, MatrixView, Result, WeightedMetric};

/// A new row has at most this perplexity, which is openTSNE's default. It needs only its place
/// among its closest neighbours, since the layout is settled.
const MAX_PERPLEXITY: f64 = 5.0;

/// Descent stops after this many trials, or at a step this short. The kernel's width is 1.
const MAX_TRIALS: usize = 50;
const MIN_STEP: f64 = 1e-3;

/// The rows in one task, and the rough cost of one in multiply-adds.
const TASK_ROWS: usize = 8;
const ROW_WORK: usize = 50_000;

/// Calls its second argument with the position and mass of each body that repels a point.
type Bodies<'a> = dyn Fn(&[f32], &mut dyn FnMut(&[f32], f64)) + Sync + 'a;

/// The parts of a [`Model`](super::Model) that place new rows, borrowed. They may come from
/// anywhere, so they are checked.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'a> {
    pub embedding: MatrixView<'a, f32>,
    pub perplexity: f64,
    pub method: Method,
}

/// The divergence of one row at some position, up to a constant, and a step that should lower it.
struct Trial {
    divergence: f64,
    step: Vec<f64>,
}

impl Placement<'_> {
    /// See [`Model::transform`](super::Model::transform).
    pub fn transform(
        &self,
        x: Data,
        queries: Data,
        metric: Option<WeightedMetric>,
        ctx: Context,
    ) -> Result<Matrix<f32>> {
        let n = self.embedding.n_rows();
        let dimension = self.embedding.n_cols();
        Data::from(self.embedding).check_finite("embedding_", ctx)?;
        self.method.check(dimension)?;
        require(self.perplexity > 0.0, "perplexity", "above 0", self.perplexity)?;
        if metric.is_some() {
            require_size("the number of training rows", x.n_rows(), n)?;
        }

        let perplexity = self.perplexity.min(MAX_PERPLEXITY);
        let k = neighbors_for(perplexity).min(n);
        let searcher = searcher(x, n, metric, ctx)?;
        let (distances, neighbors) = searcher.k_nearest(x, Some(queries), k, ctx)?;
        check_none_infinite(distances.values())?;
        let bodies = self.bodies(ctx)?;

        let n_queries = queries.n_rows();
        let mut positions = Matrix::for_results(n_queries, dimension)?;
        let tasks = chunks(n_queries, TASK_ROWS).zip(positions.chunks_mut(TASK_ROWS));
        ctx.for_work(n_queries * ROW_WORK).for_each(tasks, |(rows, out)| {
            for (i, out) in rows.zip(out.chunks_exact_mut(dimension)) {
                let anchors = neighbors.row(i).iter().map(|&j| self.embedding.row(j as usize));
                let anchors: Vec<&[f32]> = anchors.collect();
                // A training row keeps the position that the fit gave it.
                if distances.row(i)[0] == 0.0 {
                    out.copy_from_slice(anchors[0]);
                    continue;
                }
                let mut affinities = distances.row(i).to_vec();
                calibrate(&mut affinities, perplexity)?;
                let kernel = Student::new(dimension);
                let row = NewRow { kernel, anchors, affinities, bodies: bodies.as_ref() };
                out.copy_from_slice(&row.place());
            }
            Ok(())
        })?;
        Ok(positions)
    }

    fn bodies(&self, ctx: Context) -> Result<Box<Bodies<'_>>> {
        match (self.method, self.embedding.n_cols()) {
            (Method::BarnesHut { angle }, 1) => self.bodies_of_tree::<1>(angle, ctx),
            (Method::BarnesHut { angle }, 2) => self.bodies_of_tree::<2>(angle, ctx),
            (Method::BarnesHut { angle }, _) => self.bodies_of_tree::<3>(angle, ctx),
            (Method::Exact, _) => {
                Ok(Box::new(|_, visit| self.embedding.rows().for_each(|point| visit(point, 1.0))))
            }
        }
    }

    fn bodies_of_tree<const D: usize>(&self, angle: f64, ctx: Context) -> Result<Box<Bodies<'_>>> {
        let mut tree = OrthantTree::<D>::default();
        tree.rebuild(self.embedding.values().as_chunks().0, angle, ctx.serial())?;
        Ok(Box::new(move |position, visit| {
            let mut index = 0;
            while let Some(cell) = tree.cells.get(index) {
                index += 1;
                if squared_distance(position, &cell.center_of_mass) >= cell.far_squared.into() {
                    visit(&cell.center_of_mass, cell.range().len() as f64);
                    index += cell.n_descendants as usize;
                } else if cell.n_descendants == 0 {
                    tree.points[cell.range()].iter().for_each(|point| visit(point, 1.0));
                }
            }
        }))
    }
}

/// The problem of placing one row.
struct NewRow<'a> {
    kernel: Student,
    /// The positions of its neighbours.
    anchors: Vec<&'a [f32]>,
    affinities: Vec<f64>,
    bodies: &'a Bodies<'a>,
}

impl NewRow<'_> {
    fn place(&self) -> Vec<f32> {
        let starts = self.anchors.iter().map(|&anchor| (self.attraction_cost(anchor), anchor));
        let start = starts.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a neighbour");
        let mut position = start.1.to_vec();
        let mut best = self.try_at(&position);

        for _ in 0..MAX_TRIALS {
            if best.step.iter().all(|step| step.abs() < MIN_STEP) {
                break;
            }
            let moved = position.iter().zip(&best.step).map(|(from, &step)| from + step as f32);
            let moved: Vec<f32> = moved.collect();
            let trial = self.try_at(&moved);
            if trial.divergence < best.divergence {
                position = moved;
                best = trial;
            } else {
                best.step.iter_mut().for_each(|step| *step /= 4.0);
            }
        }
        position
    }

    /// -Σ p log similarity.
    fn attraction_cost(&self, position: &[f32]) -> f64 {
        let log_decay = |anchor| self.kernel.decay(squared_distance(position, anchor)).ln();
        let terms = self.anchors.iter().zip(&self.affinities).map(|(a, p)| p * log_decay(a));
        -self.kernel.exponent() * terms.sum::<f64>()
    }

    fn try_at(&self, position: &[f32]) -> Trial {
        let mut step = vec![0.0; position.len()];
        let add_offset = |step: &mut [f64], strength: f64, body: &[f32]| {
            for (step, (own, other)) in step.iter_mut().zip(position.iter().zip(body)) {
                *step += strength * f64::from(own - other);
            }
        };

        let mut total_similarity = 0.0;
        (self.bodies)(position, &mut |body, mass| {
            let decay = self.kernel.decay(squared_distance(position, body));
            let similarity = mass * self.kernel.similarity(decay);
            total_similarity += similarity;
            add_offset(&mut step, similarity * decay, body);
        });
        step.iter_mut().for_each(|step| *step /= total_similarity);

        // Dividing by the total pull gives the step to the minimum of a quadratic bound on the
        // attraction.
        let mut total_pull = 0.0;
        for (anchor, p) in self.anchors.iter().zip(&self.affinities) {
            let pull = p * self.kernel.decay(squared_distance(position, anchor));
            total_pull += pull;
            add_offset(&mut step, -pull, anchor);
        }
        step.iter_mut().for_each(|step| *step /= total_pull);
        Trial { divergence: self.attraction_cost(position) + total_similarity.ln(), step }
    }
}
