//! Learning a vocabulary and counting its terms, in one pass over the documents.
//!
//! Each thread numbers the terms that it meets in a table of its own, and counts by those numbers.
//! At the end the tables are merged in the order of the terms, so the result does not depend on
//! which thread met which document. The time is linear in the text, plus that of sorting the
//! distinct terms. No document is kept.

use std::ops::Range;
use std::sync::Mutex;

use super::analyzer::{Analyzer, Scratch};
use super::block::{Block, RowCounter};
use super::counts::Counts;
use super::merge::merge;
use super::selection::{Selection, Shard};
use super::texts::Texts;
use super::vocabulary::{Keys, Vocabulary};
use crate::parallel::lock;
use crate::{Context, Result, memory};

/// Takes documents in batches, and then gives their terms and counts.
#[derive(Default)]
pub struct Learner {
    /// The workers that no thread is using.
    idle: Mutex<Vec<Worker>>,
    n_documents: usize,
}

#[derive(Default)]
struct Worker {
    vocabulary: Vocabulary,
    blocks: Vec<Block>,
    counter: RowCounter,
    scratch: Scratch,
    keys: Keys,
}

impl Learner {
    /// Counts the terms of more documents. After an error, the learner is of no further use.
    pub fn add(&mut self, analyzer: &Analyzer, documents: &Texts, ctx: Context) -> Result<()> {
        ctx.for_work(documents.work()).for_each(documents.tasks().into_iter(), |rows| {
            let idle = lock(&self.idle).pop();
            let mut worker = idle.unwrap_or_default();
            worker.count(analyzer, documents, rows.clone(), ctx)?;
            let block = worker.counter.take_block(self.n_documents + rows.start)?;
            memory::push(&mut worker.blocks, block)?;
            lock(&self.idle).push(worker);
            Ok(())
        })?;
        self.n_documents += documents.len();
        Ok(())
    }

    /// The selected terms in the order of their code points, and their counts.
    pub fn finish(self, selection: &Selection, ctx: Context) -> Result<(Texts, Counts)> {
        let workers = std::mem::take(&mut *lock(&self.idle));
        let (lists, blocks): (Vec<_>, Vec<_>) =
            workers.into_iter().map(|w| (w.vocabulary.into_terms(), w.blocks)).unzip();
        let merged = merge(&lists, ctx)?;
        drop(lists);

        let shards = blocks.into_iter().zip(merged.ranks);
        let shards = shards.map(|(blocks, ranks)| Shard { blocks, ranks }).collect();
        let (kept, counts) = selection.apply(shards, merged.terms.len(), ctx)?;
        if kept.len() == merged.terms.len() {
            return Ok((merged.terms, counts));
        }
        let mut terms = Texts::default();
        kept.iter().try_for_each(|&rank| terms.push(merged.terms.get(rank as usize)))?;
        Ok((terms, counts))
    }
}

impl Worker {
    fn count(
        &mut self,
        analyzer: &Analyzer,
        documents: &Texts,
        rows: Range<usize>,
        ctx: Context,
    ) -> Result<()> {
        let Self { vocabulary, counter, scratch, keys, .. } = self;
        for row in rows {
            analyzer.for_each_group(documents.get(row), scratch, ctx, |text, spans| {
                counter.track(vocabulary.len() + spans.len())?;
                vocabulary.add_all(text, spans, keys, |term| counter.count(term))
            })?;
            counter.end_row()?;
        }
        Ok(())
    }
}
