//! Merging lists of terms into one sorted list without repeats, by a parallel sample sort.
//!
//! Splitters drawn from the terms cut their order into buckets that fit in cache. Equal terms fall
//! into one bucket, so each is sorted and rid of repeats by itself. A term is compared by its first
//! 16 bytes, which are carried with it, and is read only when those are equal.

use std::cmp::Ordering;

use super::texts::Texts;
use super::vocabulary::{MAX_TERMS, first_bytes};
use crate::error::require;
use crate::parallel::chunks;
use crate::{Context, Result, memory};

/// The mean number of terms in a bucket. It is a heuristic: they fit in the second-level cache.
const BUCKET_LEN: usize = 8192;
/// The terms that are sampled for each splitter, which evens out the buckets.
const OVERSAMPLING: usize = 8;
/// The work of sorting one term, in the units of `Context::for_work`. It is a rough estimate.
const WORK_PER_TERM: usize = 100;

pub(super) struct Merged {
    pub terms: Texts,
    /// For each list, the index in `terms` of each of its terms.
    pub ranks: Vec<Vec<u32>>,
}

/// A term of one of the lists.
#[derive(Clone, Copy)]
struct Item {
    prefix: [u64; 2],
    list: u32,
    index: u32,
}

impl Item {
    #[inline]
    fn new(lists: &[Texts], list: usize, index: usize) -> Self {
        let span = lists[list].span(index);
        let bytes = u128::from_be_bytes(first_bytes(&lists[list].bytes()[span.start..]));
        let prefix = bytes & !u128::MAX.checked_shr(8 * span.len().min(16) as u32).unwrap_or(0);
        let prefix = [(prefix >> 64) as u64, prefix as u64];
        Self { prefix, list: list as u32, index: index as u32 }
    }

    #[inline]
    fn term(self, lists: &[Texts]) -> &[u8] {
        lists[self.list as usize].get(self.index as usize)
    }

    #[inline(always)]
    fn compare(&self, other: &Self, lists: &[Texts]) -> Ordering {
        let wide = |item: &Self| u128::from(item.prefix[0]) << 64 | u128::from(item.prefix[1]);
        if wide(self) == wide(other) {
            self.term(lists).cmp(other.term(lists))
        } else {
            wide(self).cmp(&wide(other))
        }
    }
}

/// A sorted bucket: its distinct terms, and the list, index and rank among those of each item.
struct Bucket {
    terms: Texts,
    ranks: Vec<[u32; 3]>,
}

pub(super) fn merge(lists: &[Texts], ctx: Context) -> Result<Merged> {
    let ctx = ctx.for_work(lists.iter().map(Texts::len).sum::<usize>() * WORK_PER_TERM);
    let splitters = splitters(lists)?;
    let mut by_list = ctx.map(0..lists.len(), |list| distribute(lists, list, &splitters, ctx))?;
    let by_bucket = (0..splitters.len() + 1).map(|bucket| -> Vec<Vec<Item>> {
        by_list.iter_mut().map(|buckets| std::mem::take(&mut buckets[bucket])).collect()
    });
    let buckets = ctx.map(by_bucket, |parts| sort(memory::concat(&parts)?, lists))?;

    let n_terms: usize = buckets.iter().map(|bucket| bucket.terms.len()).sum();
    require(n_terms <= MAX_TERMS, "the number of terms", "below 2^31", n_terms)?;
    let mut terms = Texts::default();
    let mut ranks: Vec<Vec<u32>> =
        memory::try_collect(lists.iter().map(|list| memory::zeros(list.len())))?;
    for bucket in buckets {
        ctx.check_interrupt()?;
        for [list, index, rank] in bucket.ranks {
            ranks[list as usize][index as usize] = terms.len() as u32 + rank;
        }
        terms.append(&bucket.terms)?;
    }
    Ok(Merged { terms, ranks })
}

fn splitters(lists: &[Texts]) -> Result<Vec<Item>> {
    let mut sample = Vec::new();
    for (list, terms) in lists.iter().enumerate() {
        let indices = (0..terms.len()).step_by(BUCKET_LEN / OVERSAMPLING);
        memory::extend(&mut sample, indices.map(|index| Item::new(lists, list, index)))?;
    }
    sample.sort_unstable_by(|a, b| a.compare(b, lists));
    memory::collect(sample.into_iter().step_by(OVERSAMPLING).skip(1))
}

/// The terms of one list, by bucket.
fn distribute(
    lists: &[Texts],
    list: usize,
    splitters: &[Item],
    ctx: Context,
) -> Result<Vec<Vec<Item>>> {
    let mut buckets = memory::filled(Vec::new(), splitters.len() + 1)?;
    for indices in chunks(lists[list].len(), BUCKET_LEN) {
        ctx.check_interrupt()?;
        for item in indices.map(|index| Item::new(lists, list, index)) {
            let bucket = splitters.partition_point(|s| s.compare(&item, lists).is_le());
            memory::push(&mut buckets[bucket], item)?;
        }
    }
    Ok(buckets)
}

fn sort(mut items: Vec<Item>, lists: &[Texts]) -> Result<Bucket> {
    items.sort_unstable_by(|a, b| a.compare(b, lists));
    let mut terms = Texts::default();
    let mut ranks = memory::with_capacity(items.len())?;
    for equal in items.chunk_by(|a, b| a.compare(b, lists).is_eq()) {
        ranks.extend(equal.iter().map(|item| [item.list, item.index, terms.len() as u32]));
        terms.push(equal[0].term(lists))?;
    }
    Ok(Bucket { terms, ranks })
}
