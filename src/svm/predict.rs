//! Prediction with a fitted kernel model.
//!
//! A machine's decision value is Σ β K(support vector, query) + b. Each kernel value is computed
//! once, in tiles, and feeds every machine that uses that support vector, so a query costs
//! O(n_support d). A linear machine with weights on the features predicts from those, in O(d).

use std::ops::Range;

use super::formula::Formula;
use super::kernel::Kernel;
use super::kernel_matrix::{KernelMatrix, MAX_COLUMNS, PackedColumns, StripScratch};
use super::model::{ModelView, dense_coef};
use super::one_vs_one::{machine_index, one_vs_rest_scores, vote};
use super::platt::{Sigmoid, couple_pairs};
use super::strips::Strips;
use crate::data::{RowSelection, Weights, typed};
use crate::error::{check_overflow, require, require_size};
use crate::parallel::chunks;
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result, Rows, memory};

/// The tolerance for a decision value, which decides whether kernel values may be computed in
/// `f32`. It is the solver's default tolerance.
const DECISION_TOL: f64 = 1e-3;

/// So few queries do not fill a SIMD vector, and the threads divide the support vectors instead.
const FEW_QUERIES: usize = 4;

/// For few queries of this many dense features, preparing the support vectors for the tiled product
/// takes longer than the [`Formula`] does. The value is a heuristic.
const MIN_FORMULA_WIDTH_FOR_FEW: usize = 64;

/// So it does at this width, if either side has at most so many rows. At 5,000 and 40,000 features,
/// the two took the same time somewhere between 60 and 150 rows.
const MIN_FORMULA_WIDTH: usize = 4096;
const MAX_FORMULA_ROWS: usize = 64;

/// Finding a weight among sparse ones costs as much as making this many of them dense. A heuristic.
const SEARCH_COST: usize = 32;

// The sizes below are heuristics, and none of them affects the result.

/// The support vectors in one task when there are few queries: four strips.
const VECTORS_PER_TASK: usize = 96;

/// The support vectors between two checks for Ctrl-C: forty strips.
const VECTORS_PER_CHECK: usize = 960;

/// About the most decision values that one task sums, so that they stay near the processor's cache.
const MAX_SUMS_PER_TASK: usize = 1 << 20;

/// A task takes a multiple of this many queries, which fills whole SIMD vectors.
const QUERY_ALIGNMENT: usize = 16;

/// How the decision values are computed.
enum Method<'a> {
    /// From a linear machine's weights on the features.
    Weights(Data<'a>),
    Formula(Formula<'a>),
    Tiles(KernelMatrix<'a>),
}

impl ModelView<'_> {
    /// For each row, the class with the most votes, and of those that tie, the first.
    pub fn predict_class(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        let classes = self.map_decisions(x, 1, ctx, |decisions, out| {
            out[0] = vote(decisions, self.n_classes());
        })?;
        Ok(classes.into_values())
    }

    /// For each row, the decision value of each machine. For a regressor, that is the prediction.
    pub fn decision_values(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.map_decisions(x, self.n_machines(), ctx, |decisions, out| {
            out.copy_from_slice(decisions);
        })
    }

    /// For each row, a score for each class: see [`one_vs_rest_scores`].
    pub fn class_scores(&self, x: Data, ctx: Context) -> Result<Matrix<f64>> {
        self.map_decisions(x, self.n_classes(), ctx, one_vs_rest_scores)
    }

    /// For each row, the probability of each class, given a sigmoid for each machine.
    pub fn probabilities(
        &self,
        x: Data,
        sigmoids: &[Sigmoid],
        ctx: Context,
    ) -> Result<Matrix<f64>> {
        require_size("the number of sigmoids", sigmoids.len(), self.n_machines())?;
        self.map_decisions(x, self.n_classes(), ctx, |decisions, out| {
            couple_pairs(decisions, sigmoids, out);
        })
    }

    fn check_queries(&self, x: Data, ctx: Context) -> Result<()> {
        self.kernel.check(x)?;
        x.check_queries(self.support_vectors.n_cols(), ctx)?;
        let last = self.support.iter().max().map_or(0, |&row| row as usize);
        let is_in_range = self.kernel != Kernel::Precomputed || last < x.n_cols();
        require(is_in_range, "support_", "a list of training rows", last)
    }

    /// For each row of `x`, the `n_outputs` results that `finish` makes from its decision values.
    fn map_decisions<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        n_outputs: usize,
        ctx: Context,
        finish: impl Fn(&[f64], &mut [T]) + Sync,
    ) -> Result<Matrix<T>> {
        self.check()?;
        self.check_queries(x, ctx)?;

        let n_queries = x.n_rows();
        let n_machines = self.n_machines();
        let search_work = SEARCH_COST * n_queries * x.row_cost();
        let is_made_dense =
            |coef: &Data| coef.is_f32() || (coef.is_sparse() && x.n_cols() < search_work);
        let dense = self.coef.filter(is_made_dense).map(dense_coef).transpose()?;
        let method = match dense.as_ref().map(|dense| dense.view().into()).or(self.coef) {
            Some(coef) => Method::Weights(coef),
            None => self.kernel_method(x),
        };

        let work_per_query = match &method {
            Method::Weights(_) => n_machines * x.row_cost(),
            Method::Formula(_) => self.support.len() * x.n_cols(),
            Method::Tiles(matrix) => matrix.work(self.support.len()),
        };
        let ctx = ctx.for_work(n_queries.max(FEW_QUERIES) * (work_per_query + 4 * n_machines));
        let task_size = n_queries
            .div_ceil(2 * ctx.threads())
            .min(MAX_SUMS_PER_TASK / n_machines)
            .next_multiple_of(QUERY_ALIGNMENT)
            .clamp(QUERY_ALIGNMENT, MAX_COLUMNS);

        let mut results = Matrix::for_results(n_queries, n_outputs)?;
        let tasks = chunks(n_queries, task_size).zip(results.chunks_mut(task_size));
        ctx.for_each_with(tasks, StripScratch::default, |scratch, (queries, out)| {
            // A row for each machine, and a column for each query.
            let what = "The table of class pairs";
            let mut sums = Matrix::zeros(n_machines, queries.len(), what, "Use fewer classes.")?;
            match &method {
                &Method::Weights(rows) if suits_formula(rows, x) => {
                    let formula = Formula { kernel: Kernel::Linear, rows, queries: x, origin: &[] };
                    sums = formula.table(queries, ctx)?;
                }
                Method::Weights(coef) => add_linear_terms(*coef, x, queries, &mut sums),
                Method::Formula(formula) => {
                    self.add_table(formula.table(queries, ctx)?.values(), &mut sums);
                }
                Method::Tiles(matrix) => {
                    self.add_kernel_terms(matrix, x, queries, &mut sums, scratch, ctx)?;
                }
            }

            let mut decisions = vec![0.0; n_machines];
            for (query, out) in out.chunks_exact_mut(n_outputs).enumerate() {
                let machines = sums.view().rows().zip(self.intercepts);
                for (decision, (sums, intercept)) in decisions.iter_mut().zip(machines) {
                    *decision = sums[query] + intercept;
                }
                check_overflow("A decision value", &decisions)?;
                finish(&decisions, out);
            }
            Ok(())
        })?;
        Ok(results)
    }

    fn kernel_method<'a>(&'a self, x: Data<'a>) -> Method<'a> {
        let vectors = self.support_vectors;
        let kernel = if self.kernel == Kernel::Linear { Kernel::DOT_PRODUCT } else { self.kernel };
        if suits_formula(vectors, x) && kernel != Kernel::Precomputed {
            return Method::Formula(Formula { kernel, rows: vectors, queries: x, origin: &[] });
        }

        let sensitivity = vector::max_abs(self.dual_coef.values()) / DECISION_TOL;
        // A one-class machine's decision values have no unit, and may be far below that tolerance.
        let is_one_class = self.dual_coef.values().iter().all(|&beta| beta > 0.0);
        let allow_f32 = x.is_f32() && vectors.is_f32() && !is_one_class;
        Method::Tiles(KernelMatrix::new(kernel, vectors, Weights::UNIT, sensitivity, allow_f32))
    }

    /// The support vectors, as rows of the kernel matrix.
    fn kernel_rows(&self) -> RowSelection<'_> {
        match self.kernel {
            Kernel::Precomputed => RowSelection::List(self.support),
            _ => RowSelection::Range(0..self.support.len()),
        }
    }

    /// Adds Σ β K to `sums`, which has a row for each machine and a column for each query.
    fn add_kernel_terms(
        &self,
        matrix: &KernelMatrix,
        x: Data,
        queries: Range<usize>,
        sums: &mut Matrix<f64>,
        scratch: &mut StripScratch,
        ctx: Context,
    ) -> Result<()> {
        let columns = matrix.pack_columns(x, RowSelection::Range(queries), scratch);
        // This tests the size of the whole call, and not of this task. A small call is one task on
        // the calling thread, whereas a worker that began a parallel loop would wait for itself.
        if x.n_rows() <= FEW_QUERIES {
            return self.add_kernel_terms_for_few(matrix, &columns, sums, ctx);
        }

        let vectors = self.kernel_rows();
        for range in chunks(vectors.len(), VECTORS_PER_CHECK) {
            ctx.check_interrupt()?;
            let rows = Strips::unloaded(vectors.slice(range.clone()));
            matrix.for_each_strip(&rows, &columns, scratch, &mut |offset, strip| {
                vectorized!(_simd => self.add_strip(range.start + offset, strip, sums));
            });
        }
        Ok(())
    }

    /// Adds the terms of a `strip` of kernel values, whose rows begin at support vector `first`.
    #[inline(always)]
    fn add_strip(&self, first: usize, strip: MatrixView<f64>, sums: &mut Matrix<f64>) {
        let mut class_end = 0;
        for (class, &count) in self.n_support.iter().enumerate() {
            let class_start = class_end;
            class_end += count;
            let vectors = first.max(class_start)..(first + strip.n_rows()).min(class_end);
            if vectors.is_empty() {
                continue;
            }
            for (row, betas) in self.dual_coef.rows().enumerate() {
                let sums = sums.row_mut(machine_index(class, row, self.n_classes()));
                for vector in vectors.clone().filter(|&vector| betas[vector] != 0.0) {
                    let beta = betas[vector];
                    for (sum, value) in sums.iter_mut().zip(strip.row(vector - first)) {
                        *sum += beta * value;
                    }
                }
            }
        }
    }

    /// As [`Self::add_kernel_terms`], but with the support vectors divided among the threads.
    fn add_kernel_terms_for_few(
        &self,
        matrix: &KernelMatrix,
        queries: &PackedColumns,
        sums: &mut Matrix<f64>,
        ctx: Context,
    ) -> Result<()> {
        let n_queries = sums.n_cols();
        let vectors = self.kernel_rows();
        let mut kernel = memory::zeros(vectors.len() * n_queries)?;
        let outputs = kernel.chunks_mut(VECTORS_PER_TASK * n_queries);
        let tasks = chunks(vectors.len(), VECTORS_PER_TASK).zip(outputs);
        ctx.for_each_with(tasks, StripScratch::default, |scratch, (range, out)| {
            let rows = Strips::unloaded(vectors.slice(range));
            matrix.for_each_strip(&rows, queries, scratch, &mut |offset, strip| {
                let out_rows = out[offset * n_queries..].chunks_exact_mut(n_queries);
                for (out, row) in out_rows.zip(strip.rows()) {
                    out.iter_mut().zip(row).for_each(|(out, value)| *out = *value);
                }
            });
            Ok(())
        })?;
        self.add_table(&kernel, sums);
        Ok(())
    }

    /// Adds the terms of a table of `kernel` values, which has a row for each support vector.
    ///
    /// They are added in the same order as in `add_strip`, so that the same kernel values give a
    /// query the same bits alone as among others.
    fn add_table(&self, kernel: &[f64], sums: &mut Matrix<f64>) {
        let n_queries = sums.n_cols();
        let mut class_starts = vec![0];
        for (class, count) in self.n_support.iter().enumerate() {
            class_starts.push(class_starts[class] + count);
        }

        for query in 0..n_queries {
            let values = Vec::from_iter(kernel.iter().skip(query).step_by(n_queries).copied());
            let mut add_classes = |row: usize, classes: Range<usize>| {
                for class in classes {
                    let vectors = class_starts[class]..class_starts[class + 1];
                    let betas = &self.dual_coef.row(row)[vectors.clone()];
                    let terms = betas.iter().zip(&values[vectors]).map(|(beta, k)| beta * k);
                    let sum = &mut sums.row_mut(machine_index(class, row, self.n_classes()))[query];
                    *sum = terms.fold(*sum, |sum, term| sum + term);
                }
            };
            // The coefficients are read along their rows, in which the classes up to the row's own
            // index are the first of their pairs.
            let rows = 0..self.dual_coef.n_rows();
            rows.clone().for_each(|row| add_classes(row, 0..row + 1));
            rows.for_each(|row| add_classes(row, row + 1..self.n_classes()));
        }
    }
}

/// Whether the products of some `rows` with the `queries` are best computed by the [`Formula`].
fn suits_formula(rows: Data, queries: Data) -> bool {
    let is_few = queries.n_rows() <= FEW_QUERIES;
    let min_width = if is_few { MIN_FORMULA_WIDTH_FOR_FEW } else { MIN_FORMULA_WIDTH };
    let is_dense = !rows.is_sparse() && !queries.is_sparse();
    is_dense
        && queries.n_cols() >= min_width
        && rows.n_rows().min(queries.n_rows()) <= MAX_FORMULA_ROWS
}

/// Adds the dot product of each machine's row of `coef` with each query to `sums`.
fn add_linear_terms(coef: Data, x: Data, queries: Range<usize>, sums: &mut Matrix<f64>) {
    if let Data::F64(Rows::Dense(coef)) = coef {
        return typed!(x, x => vectorized!(simd => add_dots(simd, coef, x, queries, sums)));
    }
    for (machine, sums) in sums.chunks_mut(1).enumerate() {
        let weight = |column: usize| typed!(coef, coef => coef.row(machine).get(column));
        for (sum, query) in sums.iter_mut().zip(queries.clone()) {
            typed!(x, x => x.row(query).for_each(|column, value| *sum += value * weight(column)));
        }
    }
}

#[inline(always)]
fn add_dots<S: Simd, T: Float>(
    simd: S,
    coef: MatrixView<f64>,
    x: Rows<T>,
    queries: Range<usize>,
    sums: &mut Matrix<f64>,
) {
    for (sums, weights) in sums.chunks_mut(1).zip(coef.rows()) {
        for (sum, query) in sums.iter_mut().zip(queries.clone()) {
            *sum += x.row(query).dot(simd, weights);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::svm::one_vs_one::{coefficient_row, pairs};
    use crate::testing::{self, Hazard};

    #[test]
    fn decision_values_match_the_sum_over_support_vectors() {
        let kernel = Kernel::Gaussian { gamma: 0.2 };
        let class_ranges = [0..11, 11..11, 11..20, 20..31];
        let n_support = class_ranges.clone().map(|range| range.len());
        let support: Vec<u32> = (0..31).collect();
        let vectors = testing::table(Hazard::WildRow, 31, 5, 1);
        let dual_coef = testing::table(Hazard::Ties, 3, 31, 2);
        let intercepts = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6];

        let naive_decision = |query: &[f64], i: usize, j: usize| -> f64 {
            let terms = [(i, j), (j, i)].into_iter().flat_map(|(own, other)| {
                let betas = dual_coef.row(coefficient_row(own, other));
                class_ranges[own].clone().map(|v| betas[v] * kernel.naive(vectors.row(v), query))
            });
            terms.sum()
        };

        // Up to `FEW_QUERIES` take a path of their own.
        for n_queries in [3, 19] {
            let queries = testing::table(Hazard::WildRow, n_queries, 5, 3);
            let mut expected = Vec::new();
            for query in queries.view().rows() {
                let machines = pairs(4).zip(intercepts);
                expected.extend(machines.map(|((i, j), b)| naive_decision(query, i, j) + b));
            }

            for (stored, x) in testing::layouts(&vectors).iter().zip(testing::layouts(&queries)) {
                let model = ModelView {
                    kernel,
                    support: &support,
                    support_vectors: stored.view(),
                    n_support: &n_support,
                    dual_coef: dual_coef.view(),
                    coef: None,
                    intercepts: &intercepts,
                };
                let found = model.decision_values(x.view(), Context::with_threads(1)).unwrap();
                let tolerance = if x.view().is_f32() { 1e-5 } else { 1e-11 };
                testing::assert_close(found.values(), &expected, tolerance);
            }
        }
    }
}
