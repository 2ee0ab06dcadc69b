//! Logistic regression on rows that are held elsewhere, in parts.
//!
//! Newton's method runs in one place, and asks for what it needs. Each part [`answer`]s for its own
//! rows, and the answers are added up. No part remembers anything, so any may be asked again.

use super::loss::Columns;
use super::{Frame, Local, Loss, Model, Params, check_classes, newton};
use crate::data::{Weights, origin};
use crate::error::{require, same_size};
use crate::simd::vector::add_scaled;
use crate::{Context, Data, Matrix, Result};

/// The most columns for which a block of the Hessian is worth sending.
const BLOCK_WIDTH: usize = 512;

/// What is asked of the rows, at some weights.
#[derive(Debug, Clone, PartialEq)]
pub enum Query {
    /// The gradient, followed by the loss.
    Gradient,
    /// The Hessian times this.
    Product(Vec<f64>),
    /// The block of the Hessian for two scores.
    Block(usize, usize),
    /// What its diagonal is made from.
    Moments,
}

/// Puts a query, at some weights, to all parts, and returns the sum of their answers.
pub type Ask<'a> = dyn Fn(&[f64], Query) -> Result<Vec<f64>> + Sync + 'a;

/// Some of the rows.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "as `fit` takes them")]
pub struct Part<'a> {
    pub x: Data<'a>,
    pub labels: &'a [u32],
    pub weights: Option<&'a [f64]>,
}

/// Checks a part, and returns the weight of each class in it, and an origin that all parts can use.
pub fn survey(part: Part, n_classes: usize, ctx: Context) -> Result<(Vec<f64>, Vec<f64>)> {
    let Part { x, labels, weights } = part;
    x.check("X", ctx)?;
    let weights = Weights::of_batch(weights, x.n_rows())?;
    let totals = weights.by_class(labels, x.n_rows(), Some(n_classes))?;
    Ok((totals, if x.is_sparse() { vec![0.0; x.n_cols()] } else { origin::of(x, weights) }))
}

/// One part's answer. The classes, `origin` and `params` are those that [`fit`] was given.
pub fn answer(
    part: Part,
    (n_classes, origin, params): (usize, &[f64], &Params),
    point: &[f64],
    query: &Query,
    ctx: Context,
) -> Result<Vec<f64>> {
    let Part { x, labels, weights } = part;
    let (weights, frame) = (
        Weights::of_batch(weights, x.n_rows())?,
        Frame::new(x.n_cols(), n_classes, || origin.to_vec(), params)?,
    );
    weights.by_class(labels, x.n_rows(), Some(n_classes))?;
    same_size("the number of features of X", x.n_cols(), origin.len())?;
    same_size("the number of weights", point.len(), frame.k.saturating_mul(x.n_cols() + 1))?;
    let mut loss = Local::new(frame.design(x), labels, weights, frame.k, ctx)?;
    let value = loss.move_to(point)?;
    match query {
        Query::Gradient => Ok([loss.gradient()?, vec![value]].concat()),
        Query::Product(vector) => same_size("the length of the vector", vector.len(), point.len())
            .and_then(|()| loss.product(vector)),
        &Query::Block(a, b) => {
            require(a.max(b) < frame.k, "a score", "one that the model has", a.max(b))?;
            loss.block((a, b), false, ctx).map(Matrix::into_values)
        }
        Query::Moments => loss.moments(false),
    }
}

/// Fits the parts that `ask` reaches, given the sum of their class `totals` and one's `origin`.
pub fn fit(
    totals: &[f64],
    origin: &[f64],
    params: &Params,
    ask: &Ask,
    ctx: Context,
) -> Result<Model> {
    check_classes(totals)?;
    let frame = Frame::new(origin.len(), totals.len(), || origin.to_vec(), params)?;
    let (point, direction, gradient) = Default::default();
    let mut loss = Remote { ask, k: frame.k, width: origin.len() + 1, point, direction, gradient };
    let start = frame.start(&mut loss, totals, params)?;
    frame.model(
        newton::solve(&mut loss, start, frame.penalty, params, ctx.serial())?,
        totals.iter().sum(),
    )
}

struct Remote<'a> {
    ask: &'a Ask<'a>,
    k: usize,
    width: usize,
    point: Vec<f64>,
    direction: Vec<f64>,
    gradient: Vec<f64>,
}

impl Remote<'_> {
    fn ask(&self, query: Query, len: usize) -> Result<Vec<f64>> {
        let sums = (self.ask)(&self.point, query)?;
        same_size("the length of an answer", sums.len(), len).map(|()| sums)
    }
}

impl Loss for Remote<'_> {
    fn k(&self) -> usize {
        self.k
    }

    fn width(&self) -> usize {
        self.width
    }

    fn holds_hessian(&self) -> bool {
        self.width <= BLOCK_WIDTH
    }

    fn epsilon(&self) -> f64 {
        f64::EPSILON
    }

    fn move_to(&mut self, weights: &[f64]) -> Result<f64> {
        self.point = weights.to_vec();
        self.advance(0.0)
    }

    fn aim(&mut self, direction: &[f64]) -> Result<()> {
        self.direction = direction.to_vec();
        Ok(())
    }

    fn advance(&mut self, step: f64) -> Result<f64> {
        add_scaled(&mut self.point, step, &self.direction);
        self.gradient = self.ask(Query::Gradient, self.point.len() + 1)?;
        Ok(self.gradient.swap_remove(self.point.len()))
    }

    fn gradient(&self) -> Result<Vec<f64>> {
        Ok(self.gradient.clone())
    }

    fn product(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.ask(Query::Product(vector.to_vec()), vector.len())
    }

    fn block(&self, (a, b): (usize, usize), _: bool, _: Context) -> Result<Matrix<f64>> {
        Matrix::new(self.ask(Query::Block(a, b), self.width.pow(2))?, self.width, self.width)
    }

    fn moments(&self, _: bool) -> Result<Vec<f64>> {
        self.ask(Query::Moments, 2 * self.point.len())
    }

    fn by_columns(&mut self) -> Option<Columns<'_>> {
        None
    }
}
