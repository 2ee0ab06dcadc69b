//! What a search finds for one row.

/// A row's nearest centre, with bounds on its distances to the centres.
///
/// A distance here is the root of [`Metric::squared_norm`](crate::Metric::squared_norm), which
/// obeys the triangle inequality wherever the metric allows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nearest {
    pub label: u32,
    /// The centre `label` is no farther than this.
    pub upper: f64,
    /// No other centre is nearer than this.
    pub lower: f64,
}
