//! The fitted model: a tree of merges, and its cuts into flat clusters.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::linkage::Linkage;
use super::merge::Merge;
use crate::error::{require, require_size};
use crate::spatial::distances::DISTANCE_OVERFLOW;
use crate::spatial::spanning_tree::Edge;
use crate::spatial::union_find::UnionFind;
use crate::{Error, Matrix, MatrixView, Result, memory};

/// A row of a linkage matrix holds the two children, the height and the size.
const N_COLUMNS: usize = 4;
const HEIGHT_COLUMN: usize = 2;

/// The tree of merges that agglomerative clustering builds over n rows.
///
/// Its nodes are numbered as in SciPy: the leaves `0..n` are the rows, and merge `i` makes node
/// `n + i`.
#[derive(Debug, Clone, PartialEq)]
pub struct Dendrogram {
    matrix: Matrix<f64>,
}

impl Dendrogram {
    /// The tree of `merges`, which are made in the order given.
    pub(super) fn from_merges(merges: &[Merge], linkage: Linkage) -> Result<Self> {
        let n = merges.len() + 1;
        let mut clusters = UnionFind::new(n)?;
        // At the root of each set, the node that the cluster is.
        let mut nodes = memory::collect(0..n as u32)?;
        let mut matrix = Matrix::for_results(n - 1, N_COLUMNS)?;

        for ((merge, out), new_node) in merges.iter().zip(matrix.chunks_mut(1)).zip(n as u32..) {
            let roots = [clusters.find(merge.a), clusters.find(merge.b)];
            let [a, b] = roots.map(|root| nodes[root as usize]);
            let root = match clusters.union(roots[0], roots[1]) {
                Some(root) if merge.dissimilarity.is_finite() => root,
                _ => return Err(DISTANCE_OVERFLOW),
            };
            nodes[root as usize] = new_node;

            let height = linkage.height(merge.dissimilarity);
            let size = clusters.size(root);
            out.copy_from_slice(&[a.min(b).into(), a.max(b).into(), height, size.into()]);
        }
        Ok(Self { matrix })
    }

    /// The single-linkage tree of a minimum spanning tree, whose `edges` are in order of length.
    pub(crate) fn from_sorted_edges(edges: &[Edge]) -> Result<Self> {
        Self::from_merges(&memory::collect(edges.iter().map(|&edge| edge.into()))?, Linkage::Single)
    }

    /// The dendrogram of a matrix in the format of [`Dendrogram::linkage_matrix`].
    ///
    /// # Errors
    ///
    /// Fails unless it has four columns, and each row merges two earlier nodes that no other row
    /// merges.
    pub fn from_linkage_matrix(matrix: MatrixView<f64>) -> Result<Self> {
        require_size("the number of columns of the linkage matrix", matrix.n_cols(), N_COLUMNS)?;
        let n = matrix.n_rows() + 1;
        let mut has_parent = memory::filled(false, 2 * n - 1)?;
        for (i, merge) in matrix.rows().enumerate() {
            for &value in &merge[..2] {
                let child = value as usize;
                if child as f64 != value || child >= n + i || has_parent[child] {
                    let why = format!("Row {i} of the linkage matrix does not continue a tree.");
                    return Err(Error::Input(why));
                }
                has_parent[child] = true;
            }
        }
        let mut copy = Matrix::for_results(n - 1, N_COLUMNS)?;
        copy.values_mut().copy_from_slice(matrix.values());
        Ok(Self { matrix: copy })
    }

    /// The tree in SciPy's format. Row `i` describes merge `i`: the two nodes that it joins, its
    /// height, and the number of leaves below it.
    pub fn linkage_matrix(&self) -> MatrixView<'_, f64> {
        self.matrix.view()
    }

    /// The tree in SciPy's format, without a copy.
    pub fn into_linkage_matrix(self) -> Matrix<f64> {
        self.matrix
    }

    /// The number of rows that were clustered, n.
    pub fn n_leaves(&self) -> usize {
        self.matrix.n_rows() + 1
    }

    /// The height of each merge, in order. Heights can fall under centroid and median linkage, and
    /// under a connectivity constraint.
    pub fn heights(&self) -> impl ExactSizeIterator<Item = f64> {
        self.matrix.view().rows().map(|merge| merge[HEIGHT_COLUMN])
    }

    /// The cluster of each row once all but the last `n_clusters - 1` merges are made. Clusters are
    /// numbered as scikit-learn numbers them.
    ///
    /// # Errors
    ///
    /// Fails unless `n_clusters` is between 1 and the number of leaves.
    pub fn cut(&self, n_clusters: usize) -> Result<Vec<u32>> {
        let n = self.n_leaves();
        require(n_clusters > 0, "n_clusters", "at least 1", n_clusters)?;
        if n_clusters > n {
            return Err(Error::Input(format!(
                "Cannot extract more clusters than samples: {n_clusters} clusters were given for \
                 a tree with {n} leaves."
            )));
        }
        self.flat_clusters(|node| node >= 2 * n - n_clusters)
    }

    /// The cluster of each row once the merges below `height` are made. Where heights fall, a merge
    /// below `height` that builds on one at or above it is not made.
    ///
    /// # Errors
    ///
    /// Fails if `height` is NaN.
    pub fn cut_at_height(&self, height: f64) -> Result<Vec<u32>> {
        require(!height.is_nan(), "height", "a number", height)?;
        let mut is_split = memory::filled(false, self.n_nodes())?;
        for (node, merge_height) in self.inner_nodes().zip(self.heights()) {
            let [left, right] = self.children(node);
            is_split[node] = merge_height >= height || is_split[left] || is_split[right];
        }
        self.flat_clusters(|node| is_split[node])
    }

    fn n_nodes(&self) -> usize {
        2 * self.n_leaves() - 1
    }

    fn inner_nodes(&self) -> Range<usize> {
        self.n_leaves()..self.n_nodes()
    }

    fn children(&self, node: usize) -> [usize; 2] {
        let merge = self.matrix.row(node - self.n_leaves());
        [merge[0] as usize, merge[1] as usize]
    }

    /// Labels each row by its highest ancestor that is not split. The parent of a split node must
    /// be split too, and no leaf may be.
    fn flat_clusters(&self, is_split: impl Fn(usize) -> bool) -> Result<Vec<u32>> {
        // As in scikit-learn, the newest node is split first, and a label is an index in the heap.
        let n_clusters = 1 + self.inner_nodes().filter(|&node| is_split(node)).count();
        let entry = |node: usize| (is_split(node), node);
        let mut heap = BinaryHeap::from(memory::with_capacity(n_clusters)?);
        heap.push(entry(self.n_nodes() - 1));
        while let Some(&(true, newest)) = heap.peek() {
            let [left, right] = self.children(newest);
            heap.push(entry(left));
            if let Some(mut top) = heap.peek_mut() {
                *top = entry(right);
            }
        }

        let mut labels = memory::zeros(self.n_nodes())?;
        for ((_, node), label) in heap.into_iter().zip(0..) {
            labels[node] = label;
        }
        for node in self.inner_nodes().rev().filter(|&node| !is_split(node)) {
            for child in self.children(node) {
                labels[child] = labels[node];
            }
        }
        labels.truncate(self.n_leaves());
        Ok(labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dendrogram(merges: &[[f64; 4]]) -> Result<Dendrogram> {
        Dendrogram::from_linkage_matrix(MatrixView::new(merges.as_flattened(), merges.len(), 4)?)
    }

    #[test]
    fn a_cut_at_a_height_skips_a_low_merge_that_builds_on_a_high_one() {
        let merges = [[0.0, 1.0, 2.0, 2.0], [2.0, 4.0, 1.0, 3.0], [3.0, 5.0, 3.0, 4.0]];
        let tree = dendrogram(&merges).unwrap();
        assert_eq!(tree.cut(2).unwrap(), [0, 0, 0, 1]);
        assert_eq!(tree.cut_at_height(3.0), tree.cut(2));
        assert_eq!(tree.cut_at_height(1.5), tree.cut(4));
        assert_eq!(tree.cut_at_height(f64::INFINITY).unwrap(), [0; 4]);
        assert!(tree.cut(0).is_err() && tree.cut(5).is_err());
        assert!(tree.cut_at_height(f64::NAN).is_err());
    }

    #[test]
    fn a_matrix_that_is_not_a_tree_is_refused() {
        let with_child = |child| dendrogram(&[[1.0, 2.0, 1.0, 2.0], [child, 3.0, 2.0, 3.0]]);
        assert!(with_child(0.0).is_ok());
        for child in [1.0, 3.0, 4.0, -1.0, 0.5, f64::NAN] {
            assert!(with_child(child).is_err(), "{child}");
        }
    }
}
