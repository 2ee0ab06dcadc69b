//! The scalers and TF-IDF: fit, and transform the same rows.

use criterion::Criterion;
use linfa_preprocessing::linear_scaling::{LinearScaler, LinearScalerParams};
use linfa_preprocessing::tf_idf_vectorization::TfIdfVectorizer;
use linfa08::prelude::*;
use mlrs::preprocessing::scaling::{min_max, standard};
use mlrs::text::tfidf::{self, Weighting};
use mlrs::text::{Alphabet, Analyzer, Learner, Selection, Texts, Tokenizer, Unit};
use mlrs::{Context, Matrix};
use ndarray::Array1;

use crate::Contest;
use crate::data::Blobs;

pub fn bench(criterion: &mut Criterion) {
    let data = Blobs::new(200_000, 32, 8);
    let x = data.mlrs();
    let ctx = Context::default();

    let contest = Contest::new(criterion, "standard scaler 200000x32", "mean square");
    let work = || standard::fit(x, None, &Default::default(), ctx)?.transform(x, ctx);
    scale(contest, &data, work, LinearScaler::standard());

    let contest = Contest::new(criterion, "min-max scaler 200000x32", "mean square");
    let work = || min_max::fit(x, &Default::default(), ctx)?.transform(x, ctx);
    scale(contest, &data, work, LinearScaler::min_max());

    vectorize(Contest::new(criterion, "tfidf 5000x100 words", "sum of weights"));
}

fn scale(
    mut contest: Contest,
    data: &Blobs,
    work: impl Fn() -> mlrs::Result<Matrix<f64>>,
    peer: LinearScalerParams<f64>,
) {
    let mean_square =
        |values: Vec<f64>| values.iter().map(|v| v * v).sum::<f64>() / values.len() as f64;
    contest.enter("mlrs", || work().unwrap().into_values(), mean_square);

    // linfa scales in place, so it takes a copy to leave X as it was.
    let set = DatasetBase::from(data.linfa());
    let work = || peer.fit(&set).unwrap().transform(set.records().clone());
    contest.enter("linfa", work, |scaled| mean_square(scaled.into_iter().collect()));
}

/// The rows are not normalised, since linfa's cannot be.
fn vectorize(mut contest: Contest) {
    // Numbers that are spread log-normally make a few words common, and most of them rare.
    let word = |value: &f64| format!("w{} ", (100.0 * value.exp()) as u32);
    let documents: Vec<String> =
        Blobs::new(5000, 100, 8).rows().map(|row| row.iter().map(word).collect()).collect();

    let ctx = Context::default();
    let work = || -> mlrs::Result<Vec<f64>> {
        let unit = Unit::Word { tokenizer: Tokenizer::WordRuns { min_chars: 2 }, stop_words: None };
        let analyzer = Analyzer::new(Alphabet::new(true).into(), unit, 1..=1)?;
        let mut learner = Learner::default();
        learner.add(&analyzer, &Texts::from_strings(&documents)?, ctx)?;
        let (_, counts) = learner.finish(&Selection::default(), ctx)?;

        let frequencies = counts.document_frequencies(ctx)?;
        let idf = tfidf::inverse_frequencies(&frequencies, documents.len(), true)?;
        let weighting = Weighting { sublinear: false, idf: Some(&idf), norm: None };
        Ok(counts.into_weights(false, &weighting, ctx)?.values)
    };
    contest.enter("mlrs", || work().unwrap(), |weights| weights.iter().sum());

    let texts = Array1::from(documents.clone());
    let work = || TfIdfVectorizer::default().fit(&texts).unwrap().transform(&texts).unwrap();
    contest.enter("linfa", work, |weights| weights.data().iter().sum());
}
