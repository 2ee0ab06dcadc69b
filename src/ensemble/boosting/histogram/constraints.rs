//! Which features a node may split on, and the bounds that a split leaves for its children.

use super::gain::Bounds;
use super::layout::Layout;
use super::params::{HistogramParams, Interactions};
use crate::rng::Rng;
use crate::{Result, memory};

/// For each column, whether a node may split on it; `None` if it may split on all.
///
/// `path` has the distinct columns of the splits above the node. The columns that the interaction
/// constraints leave are thinned to a fraction `max_features` by a generator that `rng` makes.
pub(super) fn allowed_columns(
    layout: &Layout,
    params: &HistogramParams,
    path: &[usize],
    rng: impl FnOnce() -> Rng,
) -> Result<Option<Vec<bool>>> {
    let interacting = match &params.interactions {
        Some(interactions) => interacting_columns(interactions, path, layout.n_columns)?,
        None => None,
    };
    if params.max_features >= 1.0 {
        return Ok(interacting);
    }

    let columns = layout.features().map(|feature| feature.column);
    let columns = columns.filter(|&column| interacting.as_ref().is_none_or(|own| own[column]));
    let mut columns = memory::collect(columns)?;
    rng().shuffle(&mut columns);
    let n_drawn = (params.max_features * columns.len() as f64).ceil() as usize;
    mask_of(&columns[..n_drawn], layout.n_columns).map(Some)
}

fn interacting_columns(
    interactions: &Interactions,
    path: &[usize],
    n_columns: usize,
) -> Result<Option<Vec<bool>>> {
    let groups = match interactions {
        Interactions::AtMost(count) if path.len() < *count => return Ok(None),
        Interactions::AtMost(_) => return mask_of(path, n_columns).map(Some),
        Interactions::Groups(_) if path.is_empty() => return Ok(None),
        Interactions::Groups(groups) => groups,
    };

    let is_grouped = mask_of(groups.iter().flatten(), n_columns)?;
    if !is_grouped[path[0]] {
        return memory::collect(is_grouped.iter().map(|grouped| !grouped)).map(Some);
    }
    let holds_path = |group: &&Vec<usize>| path.iter().all(|column| group.contains(column));
    mask_of(groups.iter().filter(holds_path).flatten(), n_columns).map(Some)
}

fn mask_of<'a>(columns: impl IntoIterator<Item = &'a usize>, len: usize) -> Result<Vec<bool>> {
    let mut mask = memory::zeros(len)?;
    columns.into_iter().for_each(|&column| mask[column] = true);
    Ok(mask)
}

/// The bounds of the two children of a split on a feature with this monotonic `direction`. No leaf
/// of one child may pass the midpoint of the children's `values`, so none passes a leaf of the
/// other.
pub(super) fn child_bounds(parent: Bounds, direction: i8, values: [f64; 2]) -> [Bounds; 2] {
    let midpoint = values[0].midpoint(values[1]);
    let below = Bounds { upper: midpoint, ..parent };
    let above = Bounds { lower: midpoint, ..parent };
    match direction {
        0 => [parent; 2],
        1.. => [below, above],
        _ => [above, below],
    }
}
