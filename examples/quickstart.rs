//! Clusters some generated points, reduces their dimension, and compares three classifiers on them.
//!
//! Run it with `cargo run --release --example quickstart`.

use mlrs::cluster::kmeans;
use mlrs::decomposition::pca::{self, Components};
use mlrs::ensemble::forest;
use mlrs::linear::logistic;
use mlrs::tree::{Problem, Targets};
use mlrs::{Context, Data, Matrix, MatrixView, Result, neighbors};

const N_FEATURES: usize = 6;
const N_CLASSES: usize = 3;

fn main() -> Result<()> {
    let (train_rows, train_labels) = generate(600, 1)?;
    let (test_rows, test_labels) = generate(300, 2)?;
    let train = Data::from(train_rows.view());
    let test = Data::from(test_rows.view());
    let ctx = Context::default(); // every core

    let clusters = kmeans::fit(train, None, &kmeans::Params::new(N_CLASSES), ctx)?;
    println!("K-means: inertia {:.1} after {} iterations", clusters.inertia, clusters.n_iter);

    // One model's output is the next one's input.
    let params = pca::Params { n_components: Components::Count(2), ..Default::default() };
    let pca = pca::fit(train, &params, ctx)?;
    println!("PCA: fractions of the variance {:.2?}", pca.explained_variance_ratio);
    let reduced_train = pca.transform::<f64>(train, ctx)?;
    let reduced_test = pca.transform::<f64>(test, ctx)?;
    let params = logistic::Params::default();
    let model = logistic::fit(reduced_train.view().into(), &train_labels, None, &params, ctx)?;
    let predicted = model.predict(reduced_test.view().into(), ctx)?;
    report("Logistic regression on two components", &predicted, &test_labels);

    let params = neighbors::Params { n_neighbors: 15, ..Default::default() };
    let model = neighbors::classifier::fit(train, &train_labels, &params, ctx)?;
    report("Nearest neighbours", &model.predict(test, ctx)?, &test_labels);

    // A tree can predict several outputs at once, so its labels are a matrix.
    let labels = MatrixView::new(&train_labels, train_labels.len(), 1)?;
    let targets = Targets::Classes { labels, n_classes: &[N_CLASSES] };
    let problem = Problem { x: train, n_categories: &[], targets, weights: None };
    let params = forest::Params { n_estimators: 30, ..Default::default() };
    let forest = forest::fit(problem, &params, ctx)?;
    report("Random forest", forest.predict_class(test, ctx)?.values(), &test_labels);
    println!("Feature importances: {:.2?}", forest.feature_importances(ctx)?);
    Ok(())
}

/// Rows of uniform noise, and their classes. A row of class c has 0.75 added to feature c, so the
/// classes overlap a little, and the last features say nothing about them.
fn generate(n_rows: usize, seed: u64) -> Result<(Matrix<f64>, Vec<u32>)> {
    // Knuth's 64-bit linear congruential generator, which spares the example a dependency.
    let mut state = seed;
    let mut uniform = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 11) as f64 / (1u64 << 53) as f64
    };

    let mut values = Vec::new();
    let mut labels = Vec::new();
    for class in (0..N_CLASSES).cycle().take(n_rows) {
        let mut row = [0.0; N_FEATURES].map(|_| uniform());
        row[class] += 0.75;
        values.extend(row);
        labels.push(class as u32);
    }
    Ok((Matrix::new(values, n_rows, N_FEATURES)?, labels))
}

/// Prints a classifier's accuracy, and fails if it is poor.
fn report(name: &str, predicted: &[u32], truth: &[u32]) {
    let n_correct = predicted.iter().zip(truth).filter(|(a, b)| a == b).count();
    let accuracy = n_correct as f64 / truth.len() as f64;
    println!("{name}: accuracy {accuracy:.3}");
    assert!(accuracy > 0.8);
}
