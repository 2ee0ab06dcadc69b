//! Stable sorts on several threads. A stable sort has one answer, so the number of threads does not
//! change it.
//!
//! In a counting sort, each thread counts the keys of one part of the input. The counts give every
//! part its own range of every bucket, which it then fills. That is O(n + buckets). A sample sort
//! (Frazer and McKellar, 1970) deals items in that way to buckets between splitters, and sorts each.

use std::marker::PhantomData;

use super::chunking::chunks;
use super::context::Context;
use crate::rng::Rng;
use crate::{Result, memory};

/// The rough cost of counting and moving one item, in multiply-adds.
const COST_PER_ITEM: usize = 8;

/// A part has at least this many items for each bucket, so that its counts are small beside it.
const MIN_ITEMS_PER_COUNT: usize = 2;

/// The buckets of a sample sort, and the sampled keys for each. Both are heuristics.
const N_BUCKETS: usize = 256;
const SAMPLES_PER_BUCKET: usize = 4;

/// Fewer items are sorted as one bucket, and more find their buckets in tasks of this many.
const ITEMS_PER_TASK: usize = 8192;

/// A slice that several threads write, each at indices of its own.
struct SharedSlice<'a, T> {
    start: *mut T,
    len: usize,
    borrowed: PhantomData<&'a mut [T]>,
}

#[allow(unsafe_code)]
// SAFETY: the only access is `write`, which moves a `T` to an index that is the thread's alone.
unsafe impl<T: Send> Sync for SharedSlice<'_, T> {}

impl<'a, T: Copy> SharedSlice<'a, T> {
    fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrowed: PhantomData }
    }

    /// # Safety
    ///
    /// No other thread may write at `index`.
    #[allow(unsafe_code)]
    #[inline(always)]
    unsafe fn write(&self, index: usize, value: T) {
        assert!(index < self.len);
        // SAFETY: the index is in the borrowed slice, and the caller has it to itself.
        unsafe { self.start.add(index).write(value) };
    }
}

impl Context<'_> {
    /// Sorts items by their `keys`, which are below `n_buckets`, and returns where each bucket
    /// starts, and where the last ends.
    ///
    /// An item is a pair, with a half for each of `outputs`. `items_from(first)` yields the items in
    /// order, from the index `first`.
    pub(crate) fn counting_sort<K, A, B, I>(
        self,
        keys: &[K],
        n_buckets: usize,
        items_from: impl Fn(usize) -> I + Sync,
        outputs: (&mut [A], &mut [B]),
    ) -> Result<Vec<usize>>
    where
        K: Copy + Into<u32> + Sync,
        A: Copy + Send,
        B: Copy + Send,
        I: Iterator<Item = (A, B)>,
    {
        let ctx = self.for_work(COST_PER_ITEM * keys.len());
        let n_parts = (keys.len() / (MIN_ITEMS_PER_COUNT * n_buckets + 1)).clamp(1, ctx.threads());
        let part_len = keys.len().div_ceil(n_parts).max(1);

        // A bucket's cursor is one place past its number, so the last part's end as the starts.
        let mut cursors = ctx.map(keys.chunks(part_len), |keys| {
            let mut counts = memory::zeros::<usize>(n_buckets + 1)?;
            keys.iter().for_each(|&key| counts[key.into() as usize + 1] += 1);
            Ok(counts)
        })?;
        let mut n_before = 0;
        for bucket in 1..=n_buckets {
            for counts in &mut cursors {
                n_before += std::mem::replace(&mut counts[bucket], n_before);
            }
        }

        let firsts = SharedSlice::new(outputs.0);
        let seconds = SharedSlice::new(outputs.1);
        ctx.for_each(chunks(keys.len(), part_len).zip(&mut cursors), |(part, cursors)| {
            let cursors = &mut cursors[1..];
            for (&key, (first, second)) in keys[part.clone()].iter().zip(items_from(part.start)) {
                let cursor = &mut cursors[key.into() as usize];
                #[allow(unsafe_code)]
                // SAFETY: the counts gave this part a range of its own for its items of this key.
                unsafe {
                    firsts.write(*cursor, first);
                    seconds.write(*cursor, second);
                }
                *cursor += 1;
            }
            Ok(())
        })?;
        cursors.pop().map_or_else(|| memory::zeros(n_buckets + 1), Ok)
    }

    /// Fills `out` with `item(index)` for each index of `keys`, in order of key. Returns the starts
    /// of the buckets, as [`counting_sort`](Self::counting_sort) does.
    pub(crate) fn group_by_key<K: Copy + Into<u32> + Sync, T: Copy + Send>(
        self,
        keys: &[K],
        n_buckets: usize,
        item: impl Fn(usize) -> T + Sync,
        out: &mut [T],
    ) -> Result<Vec<usize>> {
        let items_from = |first: usize| (first..).map(|index| (item(index), ()));
        self.counting_sort(keys, n_buckets, items_from, (out, &mut vec![(); keys.len()]))
    }

    /// A copy of `items` in order of `key`, in which equal keys keep their order.
    pub(crate) fn sorted_by_key<T: Copy + Send + Sync>(
        self,
        items: &[T],
        key: impl Fn(&T) -> u64 + Sync,
    ) -> Result<Vec<T>> {
        let mut sorted = memory::copy(items)?;
        if items.len() < ITEMS_PER_TASK {
            sorted.sort_by_key(key);
            return Ok(sorted);
        }

        let mut rng = Rng::new(0);
        let draw = |_| key(&items[rng.below(items.len())]);
        let mut sample: Vec<u64> = (0..N_BUCKETS * SAMPLES_PER_BUCKET).map(draw).collect();
        sample.sort_unstable();
        let splitters: [u64; N_BUCKETS] = std::array::from_fn(|i| sample[i * SAMPLES_PER_BUCKET]);

        let ctx = self.for_work(4 * COST_PER_ITEM * items.len());
        let mut buckets = memory::zeros::<u8>(items.len())?;
        let tasks = items.chunks(ITEMS_PER_TASK).zip(buckets.chunks_mut(ITEMS_PER_TASK));
        ctx.for_each(tasks, |(items, buckets)| {
            for (item, bucket) in items.iter().zip(buckets) {
                let key = key(item);
                *bucket = splitters[1..].partition_point(|&splitter| splitter <= key) as u8;
            }
            Ok(())
        })?;
        let starts = ctx.group_by_key(&buckets, N_BUCKETS, |index| items[index], &mut sorted)?;

        let mut rest = &mut sorted[..];
        let tasks = starts.windows(2).filter_map(|ends| rest.split_off_mut(..ends[1] - ends[0]));
        ctx.for_each(tasks, |bucket| {
            memory::ensure_room_to_sort(bucket)?;
            bucket.sort_by_key(&key);
            Ok(())
        })?;
        Ok(sorted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sorts_match_a_plain_stable_sort() {
        let mut rng = Rng::new(0);
        for (n, n_keys) in [(0, 3), (9, 40), (ITEMS_PER_TASK, 1), (80_001, 7), (80_001, 9000)] {
            let keys: Vec<u32> = (0..n).map(|_| rng.below(n_keys) as u32).collect();
            let indices: Vec<usize> = (0..n).collect();
            let mut expected = indices.clone();
            expected.sort_by_key(|&index| keys[index]);

            let ctx = Context::with_exactly(3);
            assert_eq!(ctx.sorted_by_key(&indices, |&i| keys[i].into()).unwrap(), expected);
            let mut grouped = vec![0; n];
            let starts = ctx.group_by_key(&keys, n_keys, |index| index, &mut grouped).unwrap();
            assert_eq!(grouped, expected);
            let start = |key: usize| expected.partition_point(|&i| (keys[i] as usize) < key);
            assert!(starts.into_iter().eq((0..=n_keys).map(start)));
        }
    }
}
