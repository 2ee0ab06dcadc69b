//! The nodes that rows pass through, from the leaves that they reach.
//!
//! A leaf's depth gives the length of its path, so the result is laid out first, and each path is
//! then written once, from the leaf up. The cost is that of the result.

use super::ancestry::Ancestry;
use super::decision_tree::DecisionTree;
use super::model::MAX_SIZE;
use crate::error::{require, require_size};
use crate::parallel::{chunks, rows_per_task};
use crate::{Context, MatrixView, Result, memory};

/// Rough costs of finding a path's length, and of writing one of its nodes, from which the threads
/// are chosen.
const WORK_PER_PATH: usize = 16;
const WORK_PER_NODE: usize = 8;

/// A CSR matrix with a column for each node of each tree, and a 1 where a row passes. Its types are
/// those that SciPy takes without a copy.
pub(crate) struct DecisionPaths {
    pub ones: Vec<i64>,
    pub indices: Vec<i32>,
    pub indptr: Vec<i64>,
    /// The first column of each tree, and then the number of columns.
    pub offsets: Vec<i64>,
}

/// What the paths in one tree are read from.
struct PathTracer<'a> {
    ancestries: &'a [Ancestry],
    /// See [`DecisionTree::node_ids`].
    node_ids: &'a [u32],
    first_column: u32,
}

impl PathTracer<'_> {
    /// The number of nodes from the root to `end`, unless there is no such node.
    #[inline(always)]
    fn path_len(&self, end: i64) -> Option<usize> {
        self.ancestries.get(end as usize).map(|ancestry| ancestry.depth as usize + 1)
    }

    /// Writes the columns of the path to `end` at the front of `out`, and returns their number.
    #[inline(always)]
    fn trace(&self, end: i64, out: &mut [i32]) -> usize {
        let mut node = end as usize;
        let path = &mut out[..=self.ancestries[node].depth as usize];
        for column in path.iter_mut().rev() {
            let id = if self.node_ids.is_empty() { node as u32 } else { self.node_ids[node] };
            *column = (self.first_column + id) as i32;
            node = self.ancestries[node].parent as usize;
        }
        path.len()
    }
}

/// The paths to `ends`, which has a column of nodes, numbered in preorder, for each of `trees`. The
/// result numbers them by their [ids](DecisionTree::node_ids).
pub(crate) fn decision_paths(
    trees: &[&DecisionTree],
    ends: MatrixView<i64>,
    ctx: Context,
) -> Result<DecisionPaths> {
    require(!trees.is_empty(), "the number of trees", "at least 1", 0)?;
    require_size("the number of leaves of a row", ends.n_cols(), trees.len())?;
    let mut tracers = memory::with_capacity(trees.len())?;
    let mut offsets = memory::with_capacity(trees.len() + 1)?;
    let mut n_nodes = 0;
    for tree in trees {
        ctx.check_interrupt()?;
        let ancestries = tree.ancestries()?;
        let first_column = n_nodes as u32;
        tracers.push(PathTracer { ancestries, node_ids: tree.node_ids(), first_column });
        offsets.push(n_nodes as i64);
        n_nodes += ancestries.len();
    }
    require(n_nodes < MAX_SIZE, "the size of a forest", "below 2^31", n_nodes)?;
    offsets.push(n_nodes as i64);

    let indptr = row_starts(&tracers, ends, ctx)?;
    let n_rows = ends.n_rows();
    let n_entries = indptr[n_rows] as usize;
    let what = "The table of decision paths";
    let advice = "Pass the rows in batches.";
    let mut ones = memory::matrix_of_zeros(n_entries, 1, what, advice)?;
    let mut indices = memory::matrix_of_zeros(n_entries, 1, what, advice)?;

    let mut free_ones = &mut ones[..];
    let mut free_indices = &mut indices[..];
    let task_rows = rows_per_task(WORK_PER_NODE * n_entries / n_rows.max(1));
    let tasks = chunks(n_rows, task_rows).map(|rows| {
        let own = ..(indptr[rows.end] - indptr[rows.start]) as usize;
        let room = free_ones.split_off_mut(own).zip(free_indices.split_off_mut(own));
        (rows, room.expect("there is room for every path"))
    });
    ctx.for_work(WORK_PER_NODE * n_entries).for_each(tasks, |(rows, (ones, indices))| {
        ones.fill(1);
        let mut n_written = 0;
        for row in rows {
            for (tracer, &end) in tracers.iter().zip(ends.row(row)) {
                n_written += tracer.trace(end, &mut indices[n_written..]);
            }
        }
        Ok(())
    })?;
    Ok(DecisionPaths { ones, indices, indptr, offsets })
}

/// Where the paths of each row start, and where the last ends. Fails if an end is not a node.
fn row_starts(tracers: &[PathTracer], ends: MatrixView<i64>, ctx: Context) -> Result<Vec<i64>> {
    let mut starts: Vec<i64> = memory::zeros(ends.n_rows() + 1)?;
    let row_cost = WORK_PER_PATH * tracers.len();
    let task_rows = rows_per_task(row_cost);
    let tasks = chunks(ends.n_rows(), task_rows).zip(starts[1..].chunks_mut(task_rows));
    ctx.for_work(ends.n_rows() * row_cost).for_each(tasks, |(rows, lens)| {
        for (row, len) in rows.zip(lens) {
            for (tracer, &end) in tracers.iter().zip(ends.row(row)) {
                let path_len = tracer.path_len(end);
                require(path_len.is_some(), "the end of a path", "a node", end)?;
                *len += path_len.unwrap_or(0) as i64;
            }
        }
        Ok(())
    })?;

    let mut total = 0;
    for start in &mut starts {
        total += *start;
        *start = total;
    }
    Ok(starts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::testing::{Hazard, table};
    use crate::tree::{self, Criterion, Params, Problem, Targets};

    #[test]
    fn a_path_has_the_nodes_whose_subtrees_hold_its_end() -> Result<()> {
        let ctx = Context::with_exactly(3);
        let x = table(Hazard::Ties, 70, 3, 0);
        let y = table(Hazard::None, 70, 1, 1);
        let targets = Targets::Values(y.view());
        let problem = Problem { x: x.view().into(), n_categories: &[], targets, weights: None };
        let grow = |max_depth| {
            let criterion = Criterion::SquaredError;
            tree::fit(problem, &Params { criterion, max_depth, ..Params::default() }, 0, ctx)
        };
        let stump = grow(1)?.with_node_ids(vec![0, 2, 1])?;
        let full = grow(usize::MAX)?;
        let trees = [&stump, &full];
        let ends =
            Matrix::from_fn(9000, 2, |row, tree| (row % trees[tree].tree().n_nodes()) as i64);

        let paths = decision_paths(&trees, ends.view(), ctx)?;
        assert_eq!(paths.offsets, [0, 3, 3 + full.tree().n_nodes() as i64]);
        assert_eq!(paths.ones, vec![1; paths.indices.len()]);
        for (ends, bounds) in ends.view().rows().zip(paths.indptr.windows(2)) {
            let mut expected = [&[0][..], &[0, 2], &[0, 1]][ends[0] as usize].to_vec();
            for node in full.tree().nodes() {
                if (node.index()..node.index() + node.subtree().len()).contains(&(ends[1] as _)) {
                    expected.push(3 + node.index() as i32);
                }
            }
            assert_eq!(paths.indices[bounds[0] as usize..bounds[1] as usize], expected);
        }
        for end in [-1, 3] {
            assert!(decision_paths(&[&stump], MatrixView::new(&[end], 1, 1)?, ctx).is_err());
        }
        Ok(())
    }
}
