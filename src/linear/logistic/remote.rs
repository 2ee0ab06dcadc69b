//! Logistic regression on rows that are held elsewhere, in parts.
//!
//! Newton's method runs in one place, and asks for what it needs. Each part [`answer`]s for its own
//! rows, and the answers are added up. No part remembers anything, so any may be asked again.

use super::loss::{Columns, LargeChanges};
use super::{Frame, Local, Loss, Model, Params, check_classes, newton};
use crate::data::{Weights, origin};
use crate::error::{require, same_size};
use crate::simd::vector::{add_scaled, inner};
use crate::{Context, Data, Matrix, Result, memory};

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
    /// What the test of stationarity is made from, for one score or for all.
    AbsoluteMoments(Option<usize>),
    /// How many significant probabilities this step changes much, and how many negligible ones.
    LargeChanges(Vec<f64>),
    /// Another query, with negligible probabilities taken to be zero.
    WithoutNegligible(Box<Query>),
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

/// Checks a part, and returns the weight of each class in it, and its origin. All parts can use that
/// if they are dense, and otherwise in the columns where no part's origin is zero.
pub fn survey(part: Part, n_classes: usize, ctx: Context) -> Result<(Vec<f64>, Vec<f64>)> {
    let Part { x, labels, weights } = part;
    x.check("X", ctx)?;
    let weights = Weights::of_batch(weights, x.n_rows())?;
    let totals = weights.by_class(labels, x.n_rows(), Some(n_classes))?;
    Ok((totals, origin::of(x, weights)))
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
    let weights = Weights::of_batch(weights, x.n_rows())?;
    let frame = Frame::new(x.n_cols(), n_classes, || origin.to_vec(), params)?;
    weights.by_class(labels, x.n_rows(), Some(n_classes))?;
    same_size("the number of features of X", x.n_cols(), origin.len())?;
    same_size("the number of weights", point.len(), frame.k.saturating_mul(x.n_cols() + 1))?;
    let mut loss = Local::new(frame.design(x), labels, weights, frame.k, ctx)?;
    let value = loss.move_to(point)?;
    respond(&mut loss, value, query, ctx)
}

/// The answer of a `loss` whose current point has this `value`.
fn respond(loss: &mut Local, value: f64, query: &Query, ctx: Context) -> Result<Vec<f64>> {
    let len = loss.k() * loss.width();
    match query {
        Query::Gradient => {
            let mut sums = loss.gradient()?;
            memory::push(&mut sums, value).map(|()| sums)
        }
        Query::Product(vector) => same_size("the length of the vector", vector.len(), len)
            .and_then(|()| loss.product(vector)),
        &Query::Block(a, b) => {
            require(a.max(b) < loss.k(), "a score", "one that the model has", a.max(b))?;
            loss.block((a, b), false, ctx).map(Matrix::into_values)
        }
        Query::Moments => loss.moments(false),
        &Query::AbsoluteMoments(class) => {
            let score = class.unwrap_or(0);
            require(score < loss.k(), "a score", "one that the model has", score)?;
            loss.absolute_moments(class)
        }
        Query::LargeChanges(direction) => {
            same_size("the length of the vector", direction.len(), len)?;
            loss.aim(direction)?;
            let changes = loss.large_changes()?;
            Ok(vec![changes.significant as f64, changes.negligible as f64])
        }
        Query::WithoutNegligible(query) => {
            loss.drop_negligible();
            respond(loss, value, query, ctx)
        }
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
    let mut loss = Remote {
        ask,
        k: frame.k,
        width: origin.len() + 1,
        origin: &frame.origin,
        start: Vec::new(),
        direction: Vec::new(),
        point: Vec::new(),
        gradient: Vec::new(),
        drops_negligible: false,
    };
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
    origin: &'a [f64],
    /// Where the line starts.
    start: Vec<f64>,
    direction: Vec<f64>,
    point: Vec<f64>,
    gradient: Vec<f64>,
    drops_negligible: bool,
}

impl Remote<'_> {
    fn ask(&self, query: Query, len: usize) -> Result<Vec<f64>> {
        let query =
            if self.drops_negligible { Query::WithoutNegligible(query.into()) } else { query };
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

    fn origin(&self, column: usize) -> f64 {
        self.origin[column]
    }

    fn holds_hessian(&self) -> bool {
        self.width <= BLOCK_WIDTH
    }

    fn epsilon(&self) -> f64 {
        f64::EPSILON
    }

    fn move_to(&mut self, weights: &[f64]) -> Result<f64> {
        self.start = memory::copy(weights)?;
        self.advance(0.0)
    }

    fn aim(&mut self, direction: &[f64]) -> Result<()> {
        self.start = memory::copy(&self.point)?;
        self.direction = memory::copy(direction)?;
        Ok(())
    }

    fn advance(&mut self, step: f64) -> Result<f64> {
        self.drops_negligible = false;
        self.point = memory::copy(&self.start)?;
        add_scaled(&mut self.point, step, &self.direction);
        self.gradient = self.ask(Query::Gradient, self.point.len() + 1)?;
        Ok(self.gradient.swap_remove(self.point.len()))
    }

    fn slope(&self) -> f64 {
        inner(&self.gradient, &self.direction)
    }

    fn large_changes(&self) -> Result<LargeChanges> {
        let counts = self.ask(Query::LargeChanges(memory::copy(&self.direction)?), 2)?;
        Ok(LargeChanges { significant: counts[0] as usize, negligible: counts[1] as usize })
    }

    fn drop_negligible(&mut self) {
        self.drops_negligible = true;
    }

    fn absolute_moments(&self, class: Option<usize>) -> Result<Vec<f64>> {
        self.ask(Query::AbsoluteMoments(class), 2 * self.width + 1)
    }

    fn gradient(&self) -> Result<Vec<f64>> {
        memory::copy(&self.gradient)
    }

    fn product(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.ask(Query::Product(memory::copy(vector)?), vector.len())
    }

    fn block(&self, (a, b): (usize, usize), _: bool, _: Context) -> Result<Matrix<f64>> {
        Matrix::new(self.ask(Query::Block(a, b), self.width.pow(2))?, self.width, self.width)
    }

    fn moments(&self, _: bool) -> Result<Vec<f64>> {
        self.ask(Query::Moments, 2 * self.point.len())
    }

    fn by_columns(&mut self) -> Result<Option<Columns<'_>>> {
        Ok(None)
    }
}
