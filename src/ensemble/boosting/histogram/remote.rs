//! Grows trees on rows that are in other processes, from the sums of their histograms.

use super::binned::BinnedData;
use super::fixed_point::{Scales, Sums};
use super::gain::Objective;
use super::grower::{HistogramGrower, Workspace};
use super::layout::BinRow;
use super::output;
use super::params::HistogramParams;
use super::rows::{RowSplit, TreeRows};
use super::shards::Shards;
use super::shared_bins::{ColumnBins, layout_of};
use crate::ensemble::boosting::gradients::GradientTotals;
use crate::ensemble::boosting::leaf_values::{limit_steps, value_of};
use crate::ensemble::boosting::loss::Loss;
use crate::ensemble::boosting::query::{Answer, Channel, Question, Step};
use crate::tree::DecisionTree;
use crate::{Context, Result, memory};

pub(in crate::ensemble::boosting) struct RemoteGrower<'a> {
    /// Its data has the layout of the partitions, and no rows.
    grower: HistogramGrower<'a>,
    workspace: Workspace,
}

/// The root of a tree that the partitions have started.
pub(in crate::ensemble::boosting) struct Root {
    objective: Objective,
    sums: Sums,
    histogram: Vec<i64>,
}

impl<'a> RemoteGrower<'a> {
    /// Checks the settings, and has the partitions bin their rows.
    pub fn new(
        columns: &[ColumnBins],
        params: &'a HistogramParams,
        hessian_unit: f64,
        channel: &mut Channel,
    ) -> Result<Self> {
        let n_categories = memory::collect(columns.iter().map(|own| match own {
            ColumnBins::Counts(counts) => Some(counts.len() as u32),
            _ => None,
        }))?;
        params.check(columns.len(), &n_categories)?;

        let found = channel.ask(Question::Missing, columns.len(), 0)?.integers;
        let has_missing = memory::collect(found.iter().map(|&count| count > 0))?;
        let data = BinnedData::without_rows(layout_of(columns)?, has_missing)?;
        let grower = HistogramGrower::with_data(data, params, hessian_unit);
        Ok(Self { grower, workspace: Workspace::default() })
    }

    /// Starts the tree of one `score`. `totals` and `n_rows` are those of all partitions.
    pub fn start(
        &self,
        score: usize,
        totals: GradientTotals,
        n_rows: usize,
        channel: &mut Channel,
    ) -> Result<Root> {
        let GradientTotals { abs_gradient, hessian } = totals;
        channel.tell(Step::Root { score, n_rows, abs_gradient, hessian })?;
        let data = &self.grower.data;
        let Answer { mut integers, floats } = ask_histograms(channel, data, &[0])?;
        let root = integers.split_off(n_words(data));
        Ok(Root {
            objective: self.grower.objective(Scales::new(totals, n_rows), totals, || floats[0])?,
            sums: Sums { gradient: root[0], hessian_and_count: root[1] },
            histogram: integers,
        })
    }

    /// Grows the tree, and adds it, times the learning rate, to the partitions' scores.
    /// `common_weight` is the weight of every training row, if they are all the same.
    pub fn grow(
        &mut self,
        Root { objective, sums, histogram }: Root,
        seed: u64,
        common_weight: Option<f64>,
        (loss, learning_rate): (Loss, f64),
        channel: &mut Channel,
        ctx: Context,
    ) -> Result<DecisionTree> {
        let Self { grower, workspace } = self;
        let mut rows = RemoteRows { data: &grower.data, channel, fetched: vec![(0, histogram)] };
        let nodes = grower.grow_nodes(&mut rows, &objective, sums, seed, workspace, ctx)?;
        let order = output::preorder(&nodes)?;
        let is_leaf = |node: &usize| nodes[*node].first_child.is_none();
        let leaves = memory::collect(order.iter().copied().filter(is_leaf))?;

        let weights = match common_weight {
            Some(weight) => output::weights_from_counts(&objective, &nodes, weight)?,
            None => {
                let question = Question::LeafWeights { nodes: memory::copy(&leaves)? };
                let found = channel.ask(question, 0, leaves.len())?.floats;
                let mut weights = memory::zeros(nodes.len())?;
                leaves.iter().zip(found).for_each(|(&leaf, weight)| weights[leaf] = weight);
                weights
            }
        };
        let mut tree = output::build_tree(&grower.data.layout, &objective, &nodes, weights)?;
        limit_steps(&mut tree, loss, learning_rate)?;

        let built = tree.tree().nodes().zip(&order).filter(|(_, node)| is_leaf(node));
        let values = built.map(|(leaf, _)| learning_rate * value_of(leaf));
        let values = memory::collect(values)?;
        channel.tell(Step::Leaves { nodes: leaves, values })?;
        Ok(tree)
    }
}

/// The rows of one tree, in all partitions.
struct RemoteRows<'a, 'c> {
    data: &'a BinnedData,
    channel: &'a mut Channel<'c>,
    /// Nodes and their histograms, which have come before they were needed.
    fetched: Vec<(usize, Vec<i64>)>,
}

impl TreeRows for RemoteRows<'_, '_> {
    fn sums(&self) -> &[Sums] {
        &[]
    }

    fn split(&mut self, split: RowSplit, _shards: &mut Shards, _ctx: Context) -> Result<()> {
        let RowSplit { node, block, lane, sides } = split;
        self.channel.tell(Step::Split { node, block, lane, sides: memory::copy(sides)? })
    }

    fn expect_both(&mut self, nodes: [usize; 2]) -> Result<()> {
        let mut first = ask_histograms(self.channel, self.data, &nodes)?.integers;
        let second = first.split_off(n_words(self.data));
        self.fetched = Vec::from_iter(nodes.into_iter().zip([first, second]));
        Ok(())
    }

    fn prepare(&mut self, node: usize, shards: &mut Shards, _ctx: Context) -> Result<usize> {
        let words = match self.fetched.iter().position(|(own, _)| *own == node) {
            Some(index) => self.fetched.swap_remove(index).1,
            None => ask_histograms(self.channel, self.data, &[node])?.integers,
        };
        shards.receive(self.data, &words[..n_words(self.data)])?;
        Ok(0)
    }

    /// A histogram that is kept is one fewer to send.
    fn is_worth_keeping(&self, _n_rows: usize) -> bool {
        true
    }
}

/// The number of integers in a histogram.
fn n_words(data: &BinnedData) -> usize {
    data.layout.n_bin_rows() * size_of::<BinRow>() / size_of::<i64>()
}

fn ask_histograms(channel: &mut Channel, data: &BinnedData, nodes: &[usize]) -> Result<Answer> {
    let question = Question::Histograms { nodes: nodes.to_vec() };
    channel.ask(question, nodes.len() * n_words(data) + 2, 1)
}
