//! Scalers, which bring each column to a common scale by a shift and a factor.
//!
//! A fit takes one pass over the values, and ignores NaN. A transform takes another, and keeps NaN.
//! Both compute in `f64`, so `f32` data with a large offset loses nothing but the final rounding.
//!
//! ```
//! use mlrs::preprocessing::scaling::{min_max, standard};
//! use mlrs::{Context, Data, MatrixView};
//!
//! let x = Data::from(MatrixView::new(&[1.0, 10.0, 3.0, 50.0], 2, 2)?);
//! let ctx = Context::default();
//!
//! let model = standard::fit(x, None, &standard::Params::default(), ctx)?;
//! assert_eq!(model.transform::<f64>(x, ctx)?.values(), [-1.0, -1.0, 1.0, 1.0]);
//!
//! let model = min_max::fit(x, &min_max::Params::default(), ctx)?;
//! assert_eq!(model.transform::<f64>(x, ctx)?.values(), [0.0, 0.0, 1.0, 1.0]);
//! # Ok::<(), mlrs::Error>(())
//! ```

pub(crate) mod apply;
pub mod min_max;
pub(crate) mod spread;
pub mod standard;
mod strips;
