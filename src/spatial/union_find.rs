//! Disjoint sets (union-find), with union by size and path halving.
//!
//! Both operations take amortised time that is all but constant (Tarjan and van Leeuwen, 1984).

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Result, memory};

/// A partition of `0..n`. Each set is named by one of its members, its *root*.
pub(crate) struct UnionFind {
    parents: Vec<u32>,
    /// At each root, the size of its set.
    sizes: Vec<u32>,
}

impl UnionFind {
    /// `n` sets of one member each.
    pub fn new(n: usize) -> Result<Self> {
        Ok(Self { parents: memory::collect(0..n as u32)?, sizes: memory::filled(1, n)? })
    }

    /// The root of the set that holds `member`.
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let grandparent = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    /// Joins the sets of `a` and `b`, and returns the new root, or `None` if they were one set.
    pub fn union(&mut self, a: u32, b: u32) -> Option<u32> {
        let a = self.find(a);
        let b = self.find(b);
        if a == b {
            return None;
        }

        let (larger, smaller) = if self.size(a) < self.size(b) { (b, a) } else { (a, b) };
        self.parents[smaller as usize] = larger;
        self.sizes[larger as usize] += self.size(smaller);
        Some(larger)
    }

    /// The size of the set whose root is `root`.
    pub fn size(&self, root: u32) -> u32 {
        self.sizes[root as usize]
    }
}

/// Disjoint sets that several threads may join at once (Anderson and Woll, 1991).
///
/// A parent is always a lower member of the same set, so a stale read is still an ancestor, and the
/// root of each final set is its lowest member whatever the order of the unions.
pub(crate) struct SharedUnionFind {
    parents: Vec<AtomicU32>,
}

impl SharedUnionFind {
    /// `n` sets of one member each.
    pub fn new(n: usize) -> Result<Self> {
        Ok(Self { parents: memory::collect((0..n as u32).map(AtomicU32::new))? })
    }

    /// The root of the set that holds `member`. Another thread may join it to a lower one at once.
    #[inline]
    pub fn find(&self, mut member: u32) -> u32 {
        loop {
            let parent = self.parents[member as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.parents[member as usize].store(grandparent, Relaxed);
            member = grandparent;
        }
    }

    /// Whether `a` and `b` are known to be in one set.
    #[inline]
    pub fn are_joined(&self, a: u32, b: u32) -> bool {
        self.find(a) == self.find(b)
    }

    /// Puts `member` in the set of the lower `root`. It must be alone, and no other thread's.
    #[inline]
    pub fn adopt(&self, root: u32, member: u32) {
        self.parents[member as usize].store(root, Relaxed);
    }

    /// Joins the sets of `a` and `b`.
    #[inline]
    pub fn union(&self, a: u32, b: u32) {
        loop {
            let roots = [self.find(a), self.find(b)];
            let low = roots[0].min(roots[1]);
            let high = roots[0].max(roots[1]);
            let parent = &self.parents[high as usize];
            if low == high || parent.compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Rng;

    #[test]
    fn sets_match_those_found_by_relabelling() {
        let n = 40;
        let mut rng = Rng::new(0);
        let mut sets = UnionFind::new(n).unwrap();
        let mut labels: Vec<usize> = (0..n).collect();
        for _ in 0..2 * n {
            let a = rng.below(n);
            let b = rng.below(n);
            let kept = labels[a];
            let removed = labels[b];
            labels.iter_mut().filter(|label| **label == removed).for_each(|label| *label = kept);

            assert_eq!(sets.union(a as u32, b as u32).is_some(), kept != removed);
            let root = sets.find(a as u32);
            let size = labels.iter().filter(|&&label| label == kept).count();
            assert_eq!(sets.size(root) as usize, size);
            for (member, &label) in labels.iter().enumerate() {
                assert_eq!(sets.find(member as u32) == root, label == kept);
            }
        }
    }
}
