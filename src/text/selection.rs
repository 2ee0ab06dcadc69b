//! Choosing the terms that become columns, by how frequent they are.

use std::cmp::Reverse;

use super::block::{Block, DROPPED};
use super::counts::{Counts, WORK_PER_ENTRY, n_entries};
use crate::{Context, Error, Result, memory};

/// A number of documents.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Frequency {
    /// So many documents.
    Count(u64),
    /// This fraction of all the documents.
    Fraction(f64),
}

impl Frequency {
    fn of(self, n_documents: usize) -> f64 {
        match self {
            Self::Count(count) => count as f64,
            Self::Fraction(fraction) => fraction * n_documents as f64,
        }
    }
}

/// Given how often each term occurs, the indices of the terms from the commonest down.
pub type Ranking<'a> = &'a (dyn Fn(Vec<u64>) -> Result<Vec<u32>> + Sync);

/// Which terms to keep. The default is all.
#[derive(Clone)]
pub struct Selection<'a> {
    /// A term must be in at least so many documents.
    pub min_df: Frequency,
    /// A term must be in at most so many documents.
    pub max_df: Frequency,
    /// Of those terms, only so many of the commonest are kept.
    pub max_features: Option<usize>,
    /// It decides among equally common terms. By default a tie goes to the earlier term.
    pub ranking: Ranking<'a>,
    /// Whether a term counts once in a document towards being the commonest.
    pub binary: bool,
}

impl Default for Selection<'_> {
    fn default() -> Self {
        Self {
            min_df: Frequency::Count(1),
            max_df: Frequency::Fraction(1.0),
            max_features: None,
            ranking: &commonest_then_earliest,
            binary: false,
        }
    }
}

fn commonest_then_earliest(counts: Vec<u64>) -> Result<Vec<u32>> {
    let mut order = memory::collect(0..counts.len() as u32)?;
    order.sort_unstable_by_key(|&term| (Reverse(counts[term as usize]), term));
    Ok(order)
}

/// Some documents whose terms are numbered in one way.
pub(crate) struct Shard {
    pub blocks: Vec<Block>,
    /// For each number, the term's index in the sorted list of all terms.
    pub ranks: Vec<u32>,
}

impl Selection<'_> {
    /// The ranks of the terms that are kept of `n_terms`, in ascending order, and their counts.
    pub(crate) fn apply(
        &self,
        mut shards: Vec<Shard>,
        n_terms: usize,
        ctx: Context,
    ) -> Result<(Vec<u32>, Counts)> {
        let work = shards.iter().map(|shard| n_entries(&shard.blocks)).sum::<usize>();
        let ctx = ctx.for_work(work * WORK_PER_ENTRY);
        let frequencies = totals(&shards, n_terms, true, ctx)?;
        let kept = self.choose(&shards, &frequencies, ctx)?;

        if kept.len() < n_terms {
            let mut columns = memory::filled(DROPPED, n_terms)?;
            for (column, &rank) in kept.iter().enumerate() {
                columns[rank as usize] = column as u32;
            }
            ctx.for_each(shards.iter_mut(), |shard| {
                shard.ranks.iter_mut().for_each(|rank| *rank = columns[*rank as usize]);
                Ok(())
            })?;
        }
        let tasks = memory::collect(shards.iter_mut().flat_map(|Shard { blocks, ranks }| {
            let columns = &ranks[..];
            blocks.iter_mut().map(move |block| (block, columns))
        }))?;
        ctx.for_each(tasks.into_iter(), |(block, columns)| {
            block.arrange(|term| columns[term as usize]);
            Ok(())
        })?;

        let mut blocks = memory::collect(shards.into_iter().flat_map(|shard| shard.blocks))?;
        blocks.sort_unstable_by_key(|block| block.first_row);
        let frequencies = memory::collect(kept.iter().map(|&rank| frequencies[rank as usize]))?;
        let counts = Counts { blocks, n_cols: kept.len(), document_frequencies: Some(frequencies) };
        Ok((kept, counts))
    }

    fn choose(&self, shards: &[Shard], frequencies: &[u64], ctx: Context) -> Result<Vec<u32>> {
        let refuse = |message: &str| Err(Error::Input(message.into()));
        if frequencies.is_empty() {
            return refuse("empty vocabulary; the documents have no terms, or only stop words.");
        }
        let blocks = shards.iter().flat_map(|shard| &shard.blocks);
        let n_documents = blocks.map(|block| block.row_ends.len()).sum();
        let allowed = self.min_df.of(n_documents)..=self.max_df.of(n_documents);
        if allowed.is_empty() {
            return refuse("max_df corresponds to < documents than min_df.");
        }

        let is_allowed = |&rank: &u32| allowed.contains(&(frequencies[rank as usize] as f64));
        let mut kept = memory::collect((0..frequencies.len() as u32).filter(is_allowed))?;
        if let Some(limit) = self.max_features.filter(|&limit| limit < kept.len()) {
            let counts = totals(shards, frequencies.len(), self.binary, ctx)?;
            let order =
                (self.ranking)(memory::collect(kept.iter().map(|&rank| counts[rank as usize]))?)?;
            kept = memory::collect(order.iter().take(limit).map(|&index| kept[index as usize]))?;
            kept.sort_unstable();
        }
        if kept.is_empty() {
            return refuse("After pruning, no terms remain. Lower min_df, or raise max_df.");
        }
        Ok(kept)
    }
}

/// By rank, how often each term occurs, or if `binary` in how many documents.
fn totals(shards: &[Shard], n_terms: usize, binary: bool, ctx: Context) -> Result<Vec<u64>> {
    let by_shard = ctx.map(shards.iter(), |shard| {
        let mut totals: Vec<u64> = memory::zeros(shard.ranks.len())?;
        for block in &shard.blocks {
            ctx.check_interrupt()?;
            for entry in &block.entries {
                totals[entry.term() as usize] += if binary { 1 } else { u64::from(entry.count()) };
            }
        }
        Ok(totals)
    })?;
    let mut totals: Vec<u64> = memory::zeros(n_terms)?;
    for (shard, part) in shards.iter().zip(by_shard) {
        ctx.check_interrupt()?;
        shard.ranks.iter().zip(part).for_each(|(&rank, total)| totals[rank as usize] += total);
    }
    Ok(totals)
}
