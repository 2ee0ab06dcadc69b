//! The textbook's O(n³) loop, against which the tests check every method.

use super::dendrogram::Dendrogram;
use super::linkage::Linkage;
use crate::Matrix;

pub(super) const LINKAGES: [Linkage; 7] = [
    Linkage::Single,
    Linkage::Complete,
    Linkage::Average,
    Linkage::Weighted,
    Linkage::Ward,
    Linkage::Centroid,
    Linkage::Median,
];

/// Replays the merges of `dendrogram`, and asserts that each joins two closest clusters at their
/// distance. That accepts every way of breaking ties.
#[track_caller]
pub(super) fn assert_is_greedy(dendrogram: &Dendrogram, linkage: Linkage, distances: &Matrix<f64>) {
    let n = distances.n_rows();
    assert_eq!(dendrogram.n_leaves(), n);
    let power = if linkage.is_geometric() { 2 } else { 1 };
    let mut table = vec![vec![0.0; 2 * n]; 2 * n];
    for (out, row) in table.iter_mut().zip(distances.view().rows()) {
        out.iter_mut().zip(row).for_each(|(out, distance)| *out = distance.powi(power));
    }
    let mut sizes = vec![1.0; n];
    let mut active: Vec<usize> = (0..n).collect();

    for (merge, new) in dendrogram.linkage_matrix().rows().zip(n..) {
        let mut min = f64::INFINITY;
        for (index, &i) in active.iter().enumerate() {
            min = active[..index].iter().fold(min, |min, &j| min.min(table[i][j]));
        }
        let a = merge[0] as usize;
        let b = merge[1] as usize;
        for found in [table[a][b], merge[2].powi(power)] {
            assert!((found - min).abs() <= 1e-9 * min + 1e-12, "{linkage:?}: {found}, not {min}");
        }

        let size = sizes[a] + sizes[b];
        assert_eq!(merge[3], size);
        active.retain(|&cluster| cluster != a && cluster != b);
        for &c in &active {
            let [ac, bc, ab] = [table[a][c], table[b][c], table[a][b]];
            let [na, nb, nc] = [sizes[a], sizes[b], sizes[c]];
            table[new][c] = match linkage {
                Linkage::Single => ac.min(bc),
                Linkage::Complete => ac.max(bc),
                Linkage::Average => (na * ac + nb * bc) / size,
                Linkage::Weighted => (ac + bc) / 2.0,
                Linkage::Ward => ((na + nc) * ac + (nb + nc) * bc - nc * ab) / (size + nc),
                Linkage::Centroid => (na * ac + nb * bc) / size - na * nb * ab / (size * size),
                Linkage::Median => (ac + bc) / 2.0 - ab / 4.0,
            }
            .max(0.0);
            table[c][new] = table[new][c];
        }
        active.push(new);
        sizes.push(size);
    }
}
