//! Fitted kernel machines, and their predictions.
//!
//! The kernel between each support vector and each query is computed once, in tiles, and feeds
//! every class pair that uses that vector: O(n_support d) for a query. A linear machine predicts
//! from its weights on the features, in O(d).

use std::ops::Range;

use super::Kernel;
use super::gram::{Gram, MOST_COLUMNS, Scratch};
use super::platt::{Sigmoid, couple};
use super::solver::Solution;
use crate::data::{RowSelection, Weights, typed};
use crate::error::{no_overflow, require, same_size};
use crate::parallel::chunks;
use crate::simd::{vector, vectorized};
use crate::{Context, Csr, Data, Error, Matrix, MatrixView, OwnedData, Result, memory};

/// The error that a decision value may have from being computed in `f32`, as [`Gram::new`] counts
/// it: the solver's default tolerance.
const PRECISION: f64 = 1e-3;

/// Up to this many queries do not fill a vector, so threads share the support vectors instead.
const FEW_QUERIES: usize = 4;

/// The pairs (i, j) with i < j, in the order that one-against-one machines are listed.
pub(super) fn pairs(n_classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..n_classes).flat_map(move |i| (i + 1..n_classes).map(move |j| (i, j)))
}

/// The row of [`Machine::coefficients`] in which class `own` keeps its machine against `other`.
pub(super) fn coefficient_row(own: usize, other: usize) -> usize {
    if other < own { other } else { other - 1 }
}

/// The outcome of [`svc::fit`](super::svc::fit) or [`svr::fit`](super::svr::fit), laid out as in
/// libsvm.
///
/// A classifier has a machine for each pair of classes i < j, in the order (0, 1), (0, 2), …,
/// whose decision value is positive for i. A regressor is one machine with one group of vectors.
#[derive(Debug, Clone, PartialEq)]
pub struct Machine {
    /// The kernel.
    pub kernel: Kernel,
    /// The training rows that are support vectors, class by class.
    pub support: Vec<u32>,
    /// Those rows; none for a precomputed kernel.
    pub vectors: OwnedData,
    /// How many of them each class has.
    pub group_sizes: Vec<usize>,
    /// A column for each support vector, with its β against each other class in turn.
    pub coefficients: Matrix<f64>,
    /// For a linear kernel, a row of weights on the features for each machine; sparse if the data was.
    /// They have digits that Σ β x lacks.
    pub weights: Option<OwnedData>,
    /// Each machine's b.
    pub intercepts: Vec<f64>,
    /// Each machine's sigmoid, if probabilities were asked for.
    pub sigmoids: Vec<Sigmoid>,
    /// Each machine's SMO steps.
    pub n_iter: Vec<u64>,
    /// Whether every machine reached the tolerance.
    pub converged: bool,
}

impl Machine {
    /// What prediction needs.
    pub fn expansion(&self) -> Expansion<'_> {
        Expansion {
            kernel: self.kernel,
            support: &self.support,
            vectors: self.vectors.view(),
            group_sizes: &self.group_sizes,
            coefficients: self.coefficients.view(),
            weights: self.weights.as_ref().map(OwnedData::view),
            intercepts: &self.intercepts,
        }
    }
}

/// The support vectors among `x`, as a [`Machine`] keeps them.
pub(super) fn support_vectors(kernel: Kernel, x: Data, support: &[u32]) -> Result<OwnedData> {
    x.copy_rows(if kernel == Kernel::Precomputed { &[] } else { support })
}

/// The weights of `solutions` on the features of `x`, as a [`Machine`] keeps them.
pub(super) fn stack_weights(
    kernel: Kernel,
    x: Data,
    solutions: &[Solution],
) -> Result<Option<OwnedData>> {
    if kernel != Kernel::Linear {
        return Ok(None);
    }
    let mut weights = Csr::empty(x.n_cols());
    for solution in solutions {
        let (columns, values) = solution.weights.view().row(0);
        weights.push_all(columns, values.iter().copied());
        weights.end_row();
    }
    Ok(Some(match x.is_sparse() {
        true => OwnedData::SparseF64(weights),
        false => OwnedData::DenseF64(dense_weights(weights.view().into())?),
    }))
}

fn dense_weights(weights: Data) -> Result<Matrix<f64>> {
    let mut table = Matrix::zeros(
        weights.n_rows(),
        weights.n_cols(),
        "The table of weights",
        "Use LinearSVC.",
    )?;
    for (machine, out) in table.chunks_mut(1).enumerate() {
        typed!(weights, rows => rows.row(machine).add_to(out, 1.0));
    }
    Ok(table)
}

/// The parts of a [`Machine`] that predict, borrowed from wherever they are kept.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "the fields are those of `Machine`")]
pub struct Expansion<'a> {
    pub kernel: Kernel,
    pub support: &'a [u32],
    pub vectors: Data<'a>,
    pub group_sizes: &'a [usize],
    pub coefficients: MatrixView<'a, f64>,
    pub weights: Option<Data<'a>>,
    pub intercepts: &'a [f64],
}

/// What [`Expansion::evaluate`] gives for each row.
#[derive(Debug, Clone, Copy)]
pub enum Output<'a> {
    /// The decision value of each machine; for a regressor, the prediction.
    Decisions,
    /// For each class, its votes plus a term within ±1/3 that grows with its decision values.
    Scores,
    /// For each class, its probability under these sigmoids.
    Probabilities(&'a [Sigmoid]),
}

impl Expansion<'_> {
    /// For each row, the class that wins most pairs, and of equals the first.
    pub fn predict(&self, x: Data, ctx: Context) -> Result<Vec<u32>> {
        let k = self.group_sizes.len();
        let winners = self.map_decisions(x, 1, ctx, |values, out| {
            let votes = tally(values, k, |value| if value > 0.0 { (1.0, 0.0) } else { (0.0, 1.0) });
            out[0] = vector::first_greatest(&votes) as u32;
        })?;
        Ok(winners.into_values())
    }

    /// The `output` for each row.
    pub fn evaluate(&self, x: Data, output: Output, ctx: Context) -> Result<Matrix<f64>> {
        let k = self.group_sizes.len();
        match output {
            Output::Decisions => {
                self.map_decisions(x, self.intercepts.len(), ctx, |values, out| {
                    out.copy_from_slice(values)
                })
            }
            Output::Scores => self.map_decisions(x, k, ctx, |values, out| {
                let votes =
                    tally(values, k, |value| if value < 0.0 { (0.0, 1.0) } else { (1.0, 0.0) });
                let leads = tally(values, k, |value| (value, -value));
                for ((out, votes), lead) in out.iter_mut().zip(votes).zip(leads) {
                    *out = votes + lead / (3.0 * (lead.abs() + 1.0));
                }
            }),
            Output::Probabilities(sigmoids) => {
                same_size("the number of sigmoids", sigmoids.len(), self.intercepts.len())?;
                self.map_decisions(x, k, ctx, |values, out| couple(values, sigmoids, out))
            }
        }
    }

    fn check(&self) -> Result<()> {
        let k = self.group_sizes.len();
        let n = self.support.len();
        let total = self.group_sizes.iter().fold(0, |sum: usize, &size| sum.saturating_add(size));
        require(k > 0, "the number of classes", "at least 1", k)?;
        same_size("the sum of n_support_", total, n)?;
        same_size("the number of columns of dual_coef_", self.coefficients.n_cols(), n)?;
        same_size("the number of rows of dual_coef_", self.coefficients.n_rows(), (k - 1).max(1))?;
        same_size("the length of intercept_", self.intercepts.len(), (k * (k - 1) / 2).max(1))?;
        if self.weights.is_some() != (self.kernel == Kernel::Linear) {
            return Err(Error::Input("A linear kernel has coef_, and no other has.".into()));
        }
        if let Some(weights) = self.weights {
            same_size("the number of rows of coef_", weights.n_rows(), self.intercepts.len())?;
            same_size("the number of features of coef_", weights.n_cols(), self.vectors.n_cols())?;
        }
        match self.kernel {
            Kernel::Precomputed => Ok(()),
            _ => same_size("the number of support vectors", self.vectors.n_rows(), n),
        }
    }

    /// Calls `f` with each machine, the run of `vectors` that it has from either class, and their β.
    #[inline(always)]
    fn for_each_run(&self, vectors: Range<usize>, mut f: impl FnMut(usize, Range<usize>, &[f64])) {
        let k = self.group_sizes.len();
        let mut end = 0;
        for (own, &size) in self.group_sizes.iter().enumerate() {
            end += size;
            let members = vectors.start.max(end - size)..vectors.end.min(end);
            if members.is_empty() {
                continue;
            }
            for (row, coefficients) in self.coefficients.rows().enumerate() {
                let (i, j) = if row < own { (row, own) } else { (own, row + 1) };
                let machine = i * (2 * k - i - 1) / 2 + j - i - 1;
                f(machine, members.clone(), &coefficients[members.clone()]);
            }
        }
    }

    /// A row of `width` results for each row of `x`, made by `finish` from its decision values.
    fn map_decisions<T: bytemuck::Zeroable + Send>(
        &self,
        x: Data,
        width: usize,
        ctx: Context,
        finish: impl Fn(&[f64], &mut [T]) + Sync,
    ) -> Result<Matrix<T>> {
        self.check()?;
        self.kernel.check(x)?;
        x.check_queries(self.vectors.n_cols(), ctx)?;
        let last = self.support.iter().max().map_or(0, |&row| row as usize);
        require(
            self.kernel != Kernel::Precomputed || last < x.n_cols(),
            "support_",
            "a list of training rows",
            last,
        )?;

        let n = x.n_rows();
        let machines = self.intercepts.len();
        let weights = self.weights.map(dense_weights).transpose()?;
        let gain = vector::greatest_size(self.coefficients.values()) / PRECISION;
        let gram = Gram::new(
            self.kernel,
            self.vectors,
            Weights::UNIT,
            gain,
            x.is_f32() && self.vectors.is_f32(),
        );
        let work = if weights.is_some() {
            machines * x.row_cost()
        } else {
            self.support.len() * gram.cost() / 4
        };
        let ctx = ctx.for_work(n.max(FEW_QUERIES) * (work + 4 * machines));
        // Fewer queries at a time if that feeds more threads, or keeps their sums near the cache.
        let size = n
            .div_ceil(2 * ctx.threads())
            .min((1 << 20) / machines)
            .next_multiple_of(16)
            .clamp(16, MOST_COLUMNS);
        let mut results = Matrix::for_results(n, width)?;
        ctx.for_each_with(
            chunks(n, size).zip(results.chunks_mut(size)),
            Scratch::default,
            |scratch, (queries, out)| {
                let count = queries.len();
                let mut sums = Matrix::zeros(
                    machines,
                    count,
                    "The table of class pairs",
                    "Use fewer classes.",
                )?;
                match &weights {
                    Some(weights) => add_linear(weights.view(), x, queries, &mut sums),
                    None => self.add_terms(&gram, x, queries, &mut sums, scratch, ctx)?,
                }
                let mut values = vec![0.0; machines];
                for (query, out) in out.chunks_exact_mut(width).enumerate() {
                    for ((value, sums), intercept) in
                        values.iter_mut().zip(sums.view().rows()).zip(self.intercepts)
                    {
                        *value = sums[query] + intercept;
                    }
                    no_overflow("A decision value", &values)?;
                    finish(&values, out);
                }
                Ok(())
            },
        )?;
        Ok(results)
    }

    /// Adds Σ β K to `sums`, which has a row for each machine and a column for each query.
    fn add_terms(
        &self,
        gram: &Gram,
        x: Data,
        queries: Range<usize>,
        sums: &mut Matrix<f64>,
        scratch: &mut Scratch,
        ctx: Context,
    ) -> Result<()> {
        let count = queries.len();
        let columns = gram.columns(x, RowSelection::Range(queries), scratch);
        let all = match self.kernel {
            Kernel::Precomputed => RowSelection::List(self.support),
            _ => RowSelection::Range(0..self.support.len()),
        };
        // Of the whole call, which is then one task on the calling thread. A helper that began a loop
        // would wait for itself.
        if x.n_rows() <= FEW_QUERIES {
            let mut kernel = memory::zeros(all.len() * count)?;
            let tasks = chunks(all.len(), 240).zip(kernel.chunks_mut(240 * count));
            ctx.for_each_with(tasks, Scratch::default, |scratch, (part, out)| {
                gram.strips(&all.slice(part), &columns, scratch, &mut |place, strip| {
                    for (out, row) in out[place * count..].chunks_exact_mut(count).zip(strip.rows())
                    {
                        out.iter_mut().zip(row).for_each(|(out, value)| *out = *value);
                    }
                });
                Ok(())
            })?;
            // In the same order as below, so that a row has the same bits alone as among others.
            self.for_each_run(0..all.len(), |machine, vectors, betas| {
                for (query, sum) in sums.row_mut(machine).iter_mut().enumerate() {
                    let values = kernel[vectors.start * count..].chunks_exact(count);
                    *sum = betas
                        .iter()
                        .zip(values)
                        .fold(*sum, |sum, (beta, row)| sum + beta * row[query]);
                }
            });
            return Ok(());
        }
        for part in chunks(all.len(), 960) {
            ctx.check()?;
            gram.strips(&all.slice(part.clone()), &columns, scratch, &mut |place, strip| {
                let first = part.start + place;
                vectorized!(_simd => self.for_each_run(first..first + strip.n_rows(), #[inline(always)] |machine, vectors, betas| {
                    for (vector, beta) in vectors.zip(betas).filter(|(_, beta)| **beta != 0.0) {
                        for (sum, value) in sums.row_mut(machine).iter_mut().zip(strip.row(vector - first)) {
                            *sum += beta * value;
                        }
                    }
                }));
            });
        }
        Ok(())
    }
}

fn add_linear(weights: MatrixView<f64>, x: Data, queries: Range<usize>, sums: &mut Matrix<f64>) {
    typed!(x, rows => vectorized!(simd => for (sums, weights) in sums.chunks_mut(1).zip(weights.rows()) {
        for (sum, query) in sums.iter_mut().zip(queries.clone()) {
            *sum += rows.row(query).dot(simd, weights);
        }
    }));
}

/// For each class, the total of what `shares` gives it from each of its pairs' decision values.
fn tally(values: &[f64], n_classes: usize, shares: impl Fn(f64) -> (f64, f64)) -> Vec<f64> {
    let mut totals = vec![0.0; n_classes];
    pairs(n_classes).zip(values).for_each(|((i, j), &value)| {
        let (first, second) = shares(value);
        totals[i] += first;
        totals[j] += second;
    });
    totals
}
