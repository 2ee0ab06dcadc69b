//! A list with an item for each feature, in which the empty columns of a sparse table share one.
//!
//! Nearly all the columns of hashed text are empty. Each then costs four bytes that are never
//! written, in place of an item of its own.

use std::ops::{Index, IndexMut};

use crate::{Result, memory};

pub(crate) struct ByFeature<T> {
    items: Vec<T>,
    /// The index of each feature's item. It is empty if each has its own.
    indices: Vec<u32>,
}

impl<T> ByFeature<T> {
    /// An item for each feature in turn.
    pub fn new(items: Vec<T>) -> Self {
        Self { items, indices: Vec::new() }
    }

    /// The first of `items` is shared by all of `n_features` but the listed `features`, which have
    /// the others in turn.
    pub fn sharing_first(items: Vec<T>, features: &[u32], n_features: usize) -> Result<Self> {
        let mut indices = memory::zeros(n_features)?;
        for (&feature, index) in features.iter().zip(1..) {
            indices[feature as usize] = index;
        }
        Ok(Self { items, indices })
    }

    /// Other `items`, each of which takes the place of one of [`items`](Self::items).
    pub fn with_items<U>(&self, items: Vec<U>) -> Result<ByFeature<U>> {
        Ok(ByFeature { items, indices: memory::copy(&self.indices)? })
    }

    /// Each item once.
    pub fn items(&self) -> &[T] {
        &self.items
    }

    /// The number of features.
    pub fn len(&self) -> usize {
        if self.indices.is_empty() { self.items.len() } else { self.indices.len() }
    }

    #[inline(always)]
    pub fn get(&self, feature: usize) -> Option<&T> {
        self.items.get(self.index_of(feature))
    }

    #[inline(always)]
    fn index_of(&self, feature: usize) -> usize {
        self.indices.get(feature).map_or(feature, |&index| index as usize)
    }
}

impl<T> Index<usize> for ByFeature<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, feature: usize) -> &T {
        &self.items[self.index_of(feature)]
    }
}

impl<T> IndexMut<usize> for ByFeature<T> {
    fn index_mut(&mut self, feature: usize) -> &mut T {
        let index = self.index_of(feature);
        &mut self.items[index]
    }
}
