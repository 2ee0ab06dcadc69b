//! Class labels, which number the classes from zero.

use crate::data::Weights;
use crate::error::require;
use crate::{Error, Result, memory};

/// The number of classes: one more than the largest label. Fails if there are fewer than two.
pub(super) fn count_classes(labels: &[u32]) -> Result<usize> {
    let n_classes = labels.iter().max().map_or(0, |&last| last as usize + 1);
    require(n_classes <= labels.len(), "the number of classes", "at most that of rows", n_classes)?;
    if n_classes < 2 {
        return Err(Error::Input(
            "The number of classes has to be greater than one; got 1 class".into(),
        ));
    }
    Ok(n_classes)
}

/// For each class, its rows of positive weight. Fails unless two classes have such rows.
pub(super) fn rows_by_class(labels: &[u32], weights: Weights) -> Result<Vec<Vec<u32>>> {
    let mut classes = memory::filled(Vec::new(), count_classes(labels)?)?;
    for (row, &label) in labels.iter().enumerate() {
        if weights.get(row) > 0.0 {
            memory::push(&mut classes[label as usize], row as u32)?;
        }
    }

    if classes.iter().filter(|rows| !rows.is_empty()).count() < 2 {
        let message =
            "The number of classes has to be greater than one; got 1 class with positive weights";
        return Err(Error::Input(message.into()));
    }
    Ok(classes)
}
