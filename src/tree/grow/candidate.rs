//! A split as the searches find it, before it is turned into one that a tree can store.

/// A candidate for a node's split.
pub(crate) struct SplitCandidate {
    pub feature: usize,
    /// The decrease in weighted impurity. It is discounted for a column of many categories.
    pub gain: f64,
    pub kind: SplitKind,
}

/// How a candidate divides the rows.
pub(crate) enum SplitKind {
    /// Between two ranks of a numeric feature. Without a `threshold`, it lies midway between them.
    Ranks { split: KeySplit, threshold: Option<f64> },
    /// At a value of a numeric feature. Missing values have a side only if the node has any.
    Threshold { threshold: f64, missing_left: Option<bool> },
    /// Into two sets of categories.
    Subset(SubsetSplit),
    /// Into a child for each of these categories, which are in increasing order.
    Multiway(Vec<u32>),
}

/// A split of a node's samples between two consecutive keys.
#[derive(Clone, Copy)]
pub(crate) struct KeySplit {
    pub gain: f64,
    /// The largest key that goes left.
    pub last_left: u32,
    /// The smallest key that goes right.
    pub first_right: u32,
    /// Whether missing values go left, if the node has any.
    pub missing_left: Option<bool>,
    /// Under a monotonic constraint, the midpoint of the predictions of the two sides.
    pub mid_prediction: f64,
}

impl KeySplit {
    /// A split that has no side for missing values, and no monotonic constraint.
    #[inline(always)]
    pub fn between(last_left: u32, first_right: u32, gain: f64) -> Self {
        Self { gain, last_left, first_right, missing_left: None, mid_prediction: 0.0 }
    }

    /// The split as a candidate, given the feature whose ranks the keys are.
    #[inline(always)]
    pub fn on_feature(self, feature: usize) -> SplitCandidate {
        let kind = SplitKind::Ranks { split: self, threshold: None };
        SplitCandidate { feature, gain: self.gain, kind }
    }
}

/// A split of the categories that a node has into two sets.
pub(crate) struct SubsetSplit {
    pub gain: f64,
    /// The `n_left` categories that go left, and then the others.
    pub categories: Vec<u32>,
    pub n_left: usize,
}

impl SubsetSplit {
    /// The split as a candidate, with its gain multiplied by `discount`.
    #[inline(always)]
    pub fn on_feature(self, feature: usize, discount: f64) -> SplitCandidate {
        SplitCandidate { feature, gain: discount * self.gain, kind: SplitKind::Subset(self) }
    }
}

/// What the search of one feature found in a node.
pub(crate) enum FeatureOutcome {
    /// All the samples have the same value.
    Constant,
    /// The feature varies, but no split satisfies the constraints, or none that could be the best.
    NoValidSplit,
    /// The feature's categories have no significant effect, so it does not count towards
    /// `max_features`. It has a split only if the guard on categories tolerates one.
    NotSignificant(Option<SplitCandidate>),
    Split(SplitCandidate),
}

impl FeatureOutcome {
    /// The outcome for a feature that varies, given its best valid split.
    #[inline(always)]
    pub fn of(best: Option<SplitCandidate>) -> Self {
        best.map_or(Self::NoValidSplit, Self::Split)
    }
}
