//! The two rules of early stopping, which are those of scikit-learn's two kinds of boosting.

use super::params::{EarlyStopping, Grower};

pub(super) struct Stopper {
    patience: usize,
    tol: f64,
    rule: Rule,
}

enum Rule {
    /// Stop when none of the last few losses improves on the one before them. It holds every loss,
    /// from that before the first stage on.
    SinceReference(Vec<f64>),
    /// Stop when a loss improves on none of the last few. It holds those.
    AgainstRecent(Vec<f64>),
}

impl Stopper {
    /// `earlier` has the loss before the first stage, and after each stage so far. `tol` is what
    /// counts as an improvement, in their units.
    pub fn new(settings: EarlyStopping, tol: f64, grower: &Grower, earlier: Vec<f64>) -> Self {
        let rule = match grower {
            Grower::Histogram(_) => Rule::SinceReference(earlier),
            Grower::Exact(_) => Rule::AgainstRecent(Vec::new()),
        };
        Self { patience: settings.n_iter_no_change, tol, rule }
    }

    /// Takes the loss after one more stage.
    pub fn should_stop(&mut self, loss: f64) -> bool {
        let improves = |new: f64, old: f64| new < old - self.tol;
        match &mut self.rule {
            Rule::SinceReference(losses) => {
                losses.push(loss);
                losses.len().checked_sub(self.patience.saturating_add(1)).is_some_and(|start| {
                    !losses[start + 1..].iter().any(|&new| improves(new, losses[start]))
                })
            }
            Rule::AgainstRecent(losses) => {
                let stops = losses
                    .len()
                    .checked_sub(self.patience)
                    .is_some_and(|start| !losses[start..].iter().any(|&old| improves(loss, old)));
                losses.push(loss);
                stops
            }
        }
    }
}
