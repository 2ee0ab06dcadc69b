//! From merges to SciPy's linkage matrix, and from that to flat clusters.

use std::collections::BinaryHeap;

use super::{Linkage, OVERFLOW};
use crate::error::{require, same_size};
use crate::{Error, Matrix, MatrixView, Result, memory};

/// The merge of the clusters that hold two rows.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    pub a: u32,
    pub b: u32,
    /// What [`Linkage::height`] turns into the height.
    pub value: f64,
}

impl Merge {
    /// With `a` and `b` taken as places in `rows`.
    pub fn renamed(self, rows: &[u32]) -> Self {
        Self { a: rows[self.a as usize], b: rows[self.b as usize], ..self }
    }
}

/// Disjoint sets, by union by size and path halving.
pub(super) struct Sets {
    parents: Vec<u32>,
    sizes: Vec<u32>,
}

impl Sets {
    pub fn new(n: usize) -> Result<Self> {
        Ok(Self { parents: memory::collect(0..n as u32)?, sizes: memory::filled(1, n)? })
    }

    /// The member that stands for the set of `member`.
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let grandparent = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    /// Joins two sets, and returns the member that stands for both; `None` if they were one.
    pub fn join(&mut self, a: u32, b: u32) -> Option<u32> {
        let a = self.find(a);
        let b = self.find(b);
        let (large, small) = if self.size(a) < self.size(b) { (b, a) } else { (a, b) };
        (a != b).then(|| {
            self.parents[small as usize] = large;
            self.sizes[large as usize] += self.size(small);
            large
        })
    }

    /// The size of the set that `root` stands for.
    pub fn size(&self, root: u32) -> u32 {
        self.sizes[root as usize]
    }
}

/// The linkage matrix of `merges`, in their own order or `by_height`. For the latter, no merge may
/// be lower than one that it builds on.
pub(super) fn assemble(
    mut merges: Vec<Merge>,
    linkage: Linkage,
    by_height: bool,
) -> Result<Matrix<f64>> {
    let n = merges.len() + 1;
    if by_height {
        memory::ensure_room_to_sort(&merges)?;
        merges.sort_by(|a, b| a.value.total_cmp(&b.value));
    }
    let mut sets = Sets::new(n)?;
    let mut numbers = memory::collect(0..n as u32)?;
    let mut tree = Matrix::for_results(n - 1, 4)?;
    for ((merge, row), number) in merges.iter().zip(tree.chunks_mut(1)).zip(n as u32..) {
        let [a, b] = [merge.a, merge.b].map(|row| numbers[sets.find(row) as usize]);
        let root =
            sets.join(merge.a, merge.b).filter(|_| merge.value.is_finite()).ok_or(OVERFLOW)?;
        numbers[root as usize] = number;
        row.copy_from_slice(&[
            a.min(b).into(),
            a.max(b).into(),
            linkage.height(merge.value),
            sets.size(root).into(),
        ]);
    }
    Ok(tree)
}

/// The cluster of each row once all but the last `n_clusters - 1` merges of `tree` are made.
/// Clusters are numbered as scikit-learn numbers them.
pub fn cut(tree: MatrixView<f64>, n_clusters: usize) -> Result<Vec<i64>> {
    let n = tree.n_rows() + 1;
    check_tree(tree)?;
    require(n_clusters > 0, "n_clusters", "at least 1", n_clusters)?;
    if n_clusters > n {
        return Err(Error::Input(format!(
            "Cannot extract more clusters than samples: {n_clusters} clusters were given for a tree with {n} leaves."
        )));
    }
    flatten(tree, |cluster| cluster >= 2 * n - n_clusters)
}

/// The cluster of each row once every merge below `height` is made, but for those that build on one
/// that is not. Where heights can fall, a low merge may build on a higher one.
pub fn cut_at_height(tree: MatrixView<f64>, height: f64) -> Result<Vec<i64>> {
    let n = tree.n_rows() + 1;
    check_tree(tree)?;
    let mut is_split = memory::filled(false, 2 * n - 1)?;
    for cluster in n..2 * n - 1 {
        is_split[cluster] = tree.row(cluster - n)[2] >= height
            || children(tree, cluster).iter().any(|&child| is_split[child]);
    }
    flatten(tree, |cluster| is_split[cluster])
}

/// The two clusters that were merged into `cluster`.
fn children(tree: MatrixView<f64>, cluster: usize) -> [usize; 2] {
    let merge = tree.row(cluster - tree.n_rows() - 1);
    [merge[0] as usize, merge[1] as usize]
}

/// Fails unless each merge takes two earlier clusters that no other takes.
fn check_tree(tree: MatrixView<f64>) -> Result<()> {
    let n = tree.n_rows() + 1;
    same_size("the number of columns of the linkage matrix", tree.n_cols(), 4)?;
    let mut is_used = memory::filled(false, 2 * n - 1)?;
    for cluster in n..2 * n - 1 {
        for child in children(tree, cluster) {
            if child >= cluster || std::mem::replace(&mut is_used[child], true) {
                return Err(Error::Input(format!(
                    "Row {} of the linkage matrix does not continue a tree.",
                    cluster - n
                )));
            }
        }
    }
    Ok(())
}

/// Labels the rows by the largest clusters that are not split. The parent of a split cluster must be
/// split too, and no row may be.
fn flatten(tree: MatrixView<f64>, is_split: impl Fn(usize) -> bool) -> Result<Vec<i64>> {
    let n = tree.n_rows() + 1;
    // As in scikit-learn, the newest cluster is split first, and a label is an index in the heap.
    let entry = |cluster: usize| (is_split(cluster), cluster);
    let n_clusters = 1 + (n..2 * n - 1).filter(|&cluster| is_split(cluster)).count();
    let mut heap = BinaryHeap::from(memory::with_capacity(n_clusters)?);
    heap.push(entry(2 * n - 2));
    while let Some(&(true, newest)) = heap.peek() {
        let [first, second] = children(tree, newest);
        heap.push(entry(first));
        if let Some(mut top) = heap.peek_mut() {
            *top = entry(second);
        }
    }
    let mut labels = memory::zeros(2 * n - 1)?;
    heap.into_iter().zip(0..).for_each(|((_, cluster), label)| labels[cluster] = label);
    for cluster in (n..2 * n - 1).rev().filter(|&cluster| !is_split(cluster)) {
        children(tree, cluster).into_iter().for_each(|child| labels[child] = labels[cluster]);
    }
    labels.truncate(n);
    Ok(labels)
}
