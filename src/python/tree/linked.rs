//! Trees that another library has grown.

use pyo3::prelude::*;

use super::fitted::Tree;
use super::problem::named_criterion;
use crate::python::convert::{NumpyMatrix, NumpyVector, matrix, optional_values, values};
use crate::python::runner::Runner;
use crate::tree::{DecisionTree, Linked};

/// The arrays of a [`Linked`] tree.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LinkedTree<'py> {
    n_features: usize,
    widths: Vec<usize>,
    criterion: String,
    rounds_to_f32: bool,
    children_left: NumpyVector<'py, i64>,
    children_right: NumpyVector<'py, i64>,
    features: NumpyVector<'py, i64>,
    thresholds: NumpyVector<'py, f64>,
    missing_go_to_left: NumpyVector<'py, u8>,
    categories: Option<NumpyVector<'py, u32>>,
    category_starts: Option<NumpyVector<'py, usize>>,
    n_samples: NumpyVector<'py, i64>,
    weights: NumpyVector<'py, f64>,
    impurities: NumpyVector<'py, f64>,
    values: NumpyMatrix<'py, f64>,
}

impl LinkedTree<'_> {
    fn view(&self) -> PyResult<Linked<'_>> {
        Ok(Linked {
            n_features: self.n_features,
            widths: &self.widths,
            criterion: named_criterion(&self.criterion)?,
            rounds_to_f32: self.rounds_to_f32,
            children_left: values(&self.children_left)?,
            children_right: values(&self.children_right)?,
            features: values(&self.features)?,
            thresholds: values(&self.thresholds)?,
            missing_go_to_left: values(&self.missing_go_to_left)?,
            categories: optional_values(&self.categories)?.unwrap_or_default(),
            category_starts: optional_values(&self.category_starts)?.unwrap_or_default(),
            n_samples: values(&self.n_samples)?,
            weights: values(&self.weights)?,
            impurities: values(&self.impurities)?,
            values: matrix(&self.values)?,
        })
    }
}

/// A tree that predicts as each of `trees` does.
#[pyfunction]
pub(super) fn from_linked(
    py: Python,
    trees: Vec<LinkedTree>,
    runner: Runner,
) -> PyResult<Vec<Tree>> {
    let views = trees.iter().map(LinkedTree::view).collect::<PyResult<Vec<_>>>()?;
    let built =
        runner.run(py, |ctx| ctx.map(views.iter(), |&view| DecisionTree::from_linked(view)))?;
    Ok(built.into_iter().map(Tree).collect())
}
