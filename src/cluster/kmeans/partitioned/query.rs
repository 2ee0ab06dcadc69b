//! What the driver asks of the partitions, what they answer, and how answers are merged.
//!
//! Answers travel between processes, so their shapes are checked before they are used.

use crate::cluster::kmeans::means::ClusterSums;
use crate::cluster::kmeans::problem::zero_centers;
use crate::cluster::kmeans::ranking::{RankedRow, keep_top};
use crate::error::{require, require_size};
use crate::{Error, Matrix, Result, memory};

/// A question about the rows, each of which is assigned to the nearest of some centres.
pub(crate) enum Query {
    /// Asks for a [`Summary`] of the clusters.
    Summary { centers: Matrix<f64> },
    /// Asks for the [`TopRows`]: up to `count` rows of positive weight.
    TopRows { centers: Matrix<f64>, count: usize, ranking: Ranking },
}

/// Which rows a [`Query::TopRows`] asks for.
#[derive(Clone, Copy)]
pub(crate) enum Ranking {
    /// The farthest from their centres, but none that lies on its centre.
    Farthest,
    /// A sample in proportion to weight.
    SampleByWeight { seed: u64 },
    /// A sample in proportion to weight times squared distance to the nearest centre.
    SampleByCost { seed: u64 },
}

/// The answer of one or more consecutive partitions to the [`Query`] of the same name.
pub(crate) enum Answer {
    Summary(Summary),
    TopRows(TopRows),
}

impl Answer {
    /// The answer for these rows and the `later` ones together.
    pub fn merge(self, later: Self) -> Result<Self> {
        match (self, later) {
            (Self::Summary(first), Self::Summary(later)) => first.merge(&later).map(Self::Summary),
            (Self::TopRows(first), Self::TopRows(later)) => first.merge(&later).map(Self::TopRows),
            _ => Err(wrong_kind_of_answer()),
        }
    }
}

pub(super) fn wrong_kind_of_answer() -> Error {
    Error::Input("A partition answered a different query from the one it was asked.".into())
}

/// All that an iteration of Lloyd's algorithm needs to know of the rows.
pub(crate) struct Summary {
    pub sums: ClusterSums,
    /// The number of rows of positive weight in each cluster.
    pub sizes: Vec<usize>,
    /// The weighted sum of the squared distances.
    pub inertia: f64,
    /// A hash of the labels of the rows of positive weight.
    pub fingerprint: u64,
}

impl Summary {
    /// Fails unless this describes `k` clusters in `d` dimensions.
    pub(super) fn check_shape(&self, k: usize, d: usize) -> Result<()> {
        for table in [&self.sums.sums, &self.sums.errors] {
            require_size("the number of clusters in an answer", table.n_rows(), k)?;
            require_size("the number of sums for a cluster", table.n_cols(), d + 1)?;
        }
        require_size("the number of clusters in an answer", self.sizes.len(), k)
    }

    fn merge(mut self, later: &Self) -> Result<Self> {
        let k = self.sizes.len();
        let d = self.sums.sums.n_cols().saturating_sub(1);
        self.check_shape(k, d)?;
        later.check_shape(k, d)?;

        self.sums.merge(&later.sums);
        for (size, later_size) in self.sizes.iter_mut().zip(&later.sizes) {
            *size += later_size;
        }
        self.inertia += later.inertia;
        self.fingerprint ^= later.fingerprint;
        Ok(self)
    }
}

/// The rows with the largest keys, largest first and on a tie in row order. Each list has one entry
/// for each of them.
pub(crate) struct TopRows {
    /// The number of rows that was asked for. There may be fewer.
    pub count: usize,
    pub keys: Vec<f64>,
    /// The index of each row among those of all partitions.
    pub indices: Vec<usize>,
    /// The nearest centre of each row.
    pub labels: Vec<u32>,
    pub weights: Vec<f64>,
    /// The rows themselves, dense.
    pub values: Matrix<f64>,
}

impl TopRows {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// Fails unless the lists agree in length, and the rows have `d` features.
    pub(super) fn check_shape(&self, d: usize) -> Result<()> {
        for len in [self.indices.len(), self.labels.len(), self.weights.len(), self.values.n_rows()]
        {
            require_size("the number of rows in an answer", len, self.len())?;
        }
        require_size("the number of features in an answer", self.values.n_cols(), d)
    }

    /// Fails unless every label is that of one of `k` centres.
    pub(super) fn check_labels(&self, k: usize) -> Result<()> {
        self.labels.iter().try_for_each(|&label| {
            require((label as usize) < k, "a label in an answer", "that of a centre", label)
        })
    }

    fn merge(self, later: &Self) -> Result<Self> {
        let d = self.values.n_cols();
        self.check_shape(d)?;
        later.check_shape(d)?;

        // The rows are numbered through both answers, so that a tie goes to the earlier one.
        let keys = self.keys.iter().chain(&later.keys);
        let mut top = memory::collect(keys.zip(0..).map(|(&key, row)| RankedRow { key, row }))?;
        keep_top(&mut top, self.count);
        let sources = top.iter().map(|ranked| match ranked.row.checked_sub(self.len()) {
            None => (&self, ranked.row),
            Some(position) => (later, position),
        });

        let mut values = zero_centers(top.len(), d)?;
        for (merged, (answer, i)) in sources.clone().enumerate() {
            values.row_mut(merged).copy_from_slice(answer.values.row(i));
        }
        Ok(Self {
            count: self.count,
            keys: memory::collect(top.iter().map(|ranked| ranked.key))?,
            indices: memory::collect(sources.clone().map(|(answer, i)| answer.indices[i]))?,
            labels: memory::collect(sources.clone().map(|(answer, i)| answer.labels[i]))?,
            weights: memory::collect(sources.map(|(answer, i)| answer.weights[i]))?,
            values,
        })
    }
}
