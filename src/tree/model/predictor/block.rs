//! Takes a block of rows, dense or sparse, down some of the packed trees.

use std::ops::Range;

use super::encoding::EncodedValue;
use super::inputs::Inputs;
use super::interleaved::{DenseRows, WalkScratch};
use super::node::Leaf;
use super::packing::PackedTrees;
use super::scalar::SharedRows;
use crate::data::{RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::load_then_store;
use crate::{Data, Float, MatrixView, Result, Rows, memory};

/// Trees are taken together until there are this many walks. It is a heuristic: enough to fill the
/// groups of the later rounds, and few enough that the walks stay in the first-level cache.
const WALKS_PER_BATCH: usize = 256;

/// Fewer walks than this are taken one at a time, since a group would be nearly all padding.
const MIN_INTERLEAVED_WALKS: usize = 3;

/// Sparse rows are written out together until they have this many values, which stay in the
/// second-level cache. It is a heuristic.
const VALUES_PER_SPARSE_GROUP: usize = 1 << 15;

/// Clearing a stored value by itself costs about as much as filling this many with zeros. It is a
/// heuristic.
const ZEROS_PER_STORED_VALUE: usize = 8;

/// One thread's buffers.
#[derive(Default)]
pub(super) struct BlockScratch {
    walks: WalkScratch,
    /// All the rows of a dense block, or the current group of a sparse one.
    encoded: Vec<EncodedValue>,
    /// The current group of a sparse block's rows, written out. Between groups it is all zeros.
    written_rows: Vec<f64>,
}

/// The event that a row, or a fraction of it, has reached a leaf.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    /// The row's index within its block.
    pub row: usize,
    pub tree: usize,
    pub leaf: Leaf,
    pub fraction: f64,
}

/// Consecutive rows of a matrix, checked and ready to be walked.
pub(super) struct Block<'a> {
    packed: &'a PackedTrees,
    /// If the rows are sparse, the inputs that `packed` reads in place of their features.
    inputs: Option<&'a Inputs>,
    x: Data<'a>,
    pub rows: Range<usize>,
    has_nan: bool,
    scratch: &'a mut BlockScratch,
}

impl<'a> Block<'a> {
    /// Some `rows` of `x`, which hold no NaN unless `has_nan`. `inputs` are given if `x` is sparse.
    #[inline(always)]
    pub fn new(
        packed: &'a PackedTrees,
        inputs: Option<&'a Inputs>,
        x: Data<'a>,
        rows: Range<usize>,
        has_nan: bool,
        scratch: &'a mut BlockScratch,
    ) -> Result<Self> {
        let n_encoded = packed.encoder.columns().len();
        if inputs.is_some() {
            let n_rows = sparse_group_len(packed).min(rows.len());
            memory::resize(&mut scratch.written_rows, n_rows * packed.n_features, 0.0)?;
            memory::resize(&mut scratch.encoded, n_rows * n_encoded, EncodedValue::default())?;
        } else if n_encoded > 0 {
            memory::resize(&mut scratch.encoded, rows.len() * n_encoded, EncodedValue::default())?;
            let out = &mut scratch.encoded;
            typed!(x, x => packed.encoder.encode_rows(dense_view(packed, x, rows.clone()), out));
        }
        Ok(Self { packed, inputs, x, rows, has_nan, scratch })
    }

    /// The selection of every row of the block.
    #[inline(always)]
    pub fn all_rows(&self) -> RowSelection<'static> {
        RowSelection::Range(0..self.rows.len())
    }

    /// Takes each of the selected `rows` of the block down each of `trees`, and reports every leaf
    /// that is reached. For any one row the trees come in order, so sums over them are repeatable.
    #[inline(always)]
    pub fn traverse(
        &mut self,
        rows: &RowSelection,
        trees: Range<usize>,
        shared_rows: SharedRows,
        on_arrival: impl FnMut(Arrival),
    ) {
        let traversal = Traversal { packed: self.packed, trees, shared_rows };
        typed!(self.x, x => self.traverse_typed(x, rows, &traversal, on_arrival));
    }

    #[inline(always)]
    fn traverse_typed<T: Float>(
        &mut self,
        x: Rows<T>,
        rows: &RowSelection,
        traversal: &Traversal,
        mut on_arrival: impl FnMut(Arrival),
    ) {
        let BlockScratch { walks, encoded, written_rows } = &mut *self.scratch;
        let packed = self.packed;
        let encoder = &packed.encoder;
        let n_encoded = encoder.columns().len();
        let has_nan = self.has_nan;

        let Some(inputs) = self.inputs else {
            let values = dense_view(packed, x, self.rows.clone());
            let encoded = MatrixView::from_prefix(encoded, self.rows.len(), n_encoded);
            return traversal.run(DenseRows { values, encoded, has_nan }, rows, walks, on_arrival);
        };

        let width = packed.n_features;
        for positions in chunks(rows.len(), sparse_group_len(packed)) {
            let group = rows.slice(positions);
            let sparse_rows = || group.iter().map(|row| x.row(self.rows.start + row));
            let written = &mut written_rows[..group.len() * width];
            for (row, out) in sparse_rows().zip(written.chunks_exact_mut(width)) {
                inputs.scatter(row, out, |value| value);
            }
            let values = MatrixView::from_prefix(written, group.len(), width);
            encoder.encode_rows(values, &mut encoded[..group.len() * n_encoded]);
            let encoded = MatrixView::from_prefix(encoded, group.len(), n_encoded);

            traversal.run(
                DenseRows { values, encoded, has_nan },
                &RowSelection::Range(0..group.len()),
                walks,
                #[inline(always)]
                |arrival| on_arrival(Arrival { row: group.get(arrival.row), ..arrival }),
            );

            for (row, out) in sparse_rows().zip(written.chunks_exact_mut(width)) {
                if width <= ZEROS_PER_STORED_VALUE * row.values().len() {
                    out.fill(0.0);
                } else {
                    inputs.scatter(row, out, |_| 0.0);
                }
            }
        }
    }
}

/// The most sparse rows that are written out together.
#[inline(always)]
fn sparse_group_len(packed: &PackedTrees) -> usize {
    (VALUES_PER_SPARSE_GROUP / packed.n_features).clamp(1, WALKS_PER_BATCH)
}

/// Some rows of `x`, which is dense.
#[inline(always)]
fn dense_view<'a, T: Float>(
    packed: &PackedTrees,
    x: Rows<'a, T>,
    rows: Range<usize>,
) -> MatrixView<'a, T> {
    MatrixView::from_prefix(x.values(rows.clone()), rows.len(), packed.n_features)
}

/// The trees to walk, and how.
struct Traversal<'a> {
    packed: &'a PackedTrees,
    trees: Range<usize>,
    shared_rows: SharedRows,
}

impl Traversal<'_> {
    /// Interleaves what walks it can, and finishes the others one at a time.
    #[inline(always)]
    fn run<T: Float>(
        &self,
        x: DenseRows<T>,
        rows: &RowSelection,
        scratch: &mut WalkScratch,
        mut on_arrival: impl FnMut(Arrival),
    ) {
        let packed = self.packed;
        let n_rows = rows.len();
        let has_enough_walks = n_rows * self.trees.len() >= MIN_INTERLEAVED_WALKS;

        for batch in chunks(self.trees.len(), WALKS_PER_BATCH.div_ceil(n_rows)) {
            let batch = self.trees.start + batch.start..self.trees.start + batch.end;
            let mut ends: &[u32] = &[];
            if has_enough_walks {
                ends = packed.walk_interleaved(x, rows, batch.clone(), scratch);
            }

            for tree in batch {
                let packed_tree = &packed.trees[tree];
                let ends = ends.split_off(..n_rows).filter(|_| x.can_interleave(packed_tree));
                match ends {
                    // Without general splits, every walk has ended at a leaf.
                    Some(ends) if !packed_tree.has_general_nodes => load_then_store(
                        n_rows,
                        |index| (rows.get(index), packed.leaf(ends[index])),
                        #[inline(always)]
                        |(row, leaf)| on_arrival(Arrival { row, tree, leaf, fraction: 1.0 }),
                    ),
                    _ => self.finish_walks(x.values, rows, tree, ends, &mut on_arrival),
                }
            }
        }
    }

    /// Walks each of `rows` down `tree` by itself, from its entry in `starts` or else from the
    /// root.
    #[inline(always)]
    fn finish_walks<T: Float>(
        &self,
        x: MatrixView<T>,
        rows: &RowSelection,
        tree: usize,
        starts: Option<&[u32]>,
        on_arrival: &mut impl FnMut(Arrival),
    ) {
        let root = self.packed.trees[tree].root;
        for (index, row) in rows.iter().enumerate() {
            let values = x.row(row);
            self.packed.walk_from(
                tree,
                starts.map_or(root, |starts| starts[index]),
                self.shared_rows,
                |feature| values[feature].f64(),
                |leaf, fraction| on_arrival(Arrival { row, tree, leaf, fraction }),
            );
        }
    }
}
