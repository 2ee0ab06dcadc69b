//! The steps of a fit, from rows to an embedding.

use super::affinities::{Conditional, neighbors_for};
use super::barnes_hut::BarnesHut;
use super::descent::{Objective, minimize};
use super::exact::Exact;
use super::init::Init;
use super::model::Model;
use super::params::{Method, Params};
use crate::{Context, Data, Error, Result};

/// Embeds the rows of `x`.
///
/// # Errors
///
/// Fails if a parameter is out of range, `x` holds a value that is not finite or cannot be a
/// distance, the descent diverges, or memory is short.
pub fn fit(x: Data, init: Init, params: &Params, ctx: Context) -> Result<Model> {
    params.metric.map(|weighted| weighted.metric).unwrap_or_default().check_values(x, ctx)?;
    let n = x.n_rows();
    params.check(n)?;
    if params.metric.is_none() && x.n_cols() != n {
        let why = format!("X should be a square distance matrix, and is {n} x {}.", x.n_cols());
        return Err(Error::Input(why));
    }

    let mut embedding = init.embedding(n, params.n_components, params.seed)?;
    let mut objective = objective(x, params, ctx)?;
    let n_steps = minimize(objective.as_mut(), &mut embedding, params, ctx)?;
    Ok(Model {
        kl_divergence: objective.divergence(embedding.view(), ctx)?,
        embedding,
        n_steps,
        learning_rate: params.learning_rate_for(n),
        perplexity: params.perplexity,
        method: params.method,
    })
}

/// The divergence from the affinities of the rows of `x`.
pub(super) fn objective(x: Data, params: &Params, ctx: Context) -> Result<Box<dyn Objective>> {
    let n_others = x.n_rows() - 1;
    let k = match params.method {
        Method::BarnesHut { .. } => neighbors_for(params.perplexity).min(n_others),
        Method::Exact => n_others,
    };
    let affinities = Conditional::among(x, params.metric, k, params.perplexity, ctx)?;

    Ok(match (params.method, params.n_components) {
        (Method::Exact, _) => Box::new(Exact::new(&affinities, ctx)?),
        (Method::BarnesHut { angle }, 1) => Box::new(BarnesHut::<1>::new(affinities, angle, ctx)?),
        (Method::BarnesHut { angle }, 2) => Box::new(BarnesHut::<2>::new(affinities, angle, ctx)?),
        (Method::BarnesHut { angle }, _) => Box::new(BarnesHut::<3>::new(affinities, angle, ctx)?),
    })
}
