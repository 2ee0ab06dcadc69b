//! Vector kernels, for an instruction set that is chosen when the program runs.
//!
//! A kernel is a function that is generic over a [`Simd`] token, and is entered through
//! `vectorized!(simd => kernel(simd, ...))`. The macro compiles it once for each instruction set.
//! A plain loop can be entered in the same way, to let the compiler vectorise it for that set.
//!
//! The kernel and all that its hot loop calls, closures too, must be `#[inline(always)]`. Whatever
//! is not inlined is silently compiled for the baseline. For the same reason, a parallel loop
//! enters `vectorized!` inside each task and not around the loop.
//!
//! | file | job |
//! | --- | --- |
//! | `dispatch` | detects the instruction set, and enters code compiled for it |
//! | `register` | the native vector type, with its loads and stores |
//! | `vector`, `math` | dot products, norms, sums and extrema of slices; exp and log |
//! | `term` | what a dot product or a distance adds up for each feature |
//! | `product`, `masked` | small matrix products; `masked` skips the zeros of one operand |
//! | `sort` | a sorting network for eight lists at once |
//! | `bits`, `unroll`, `cache` | loops over bit masks, unrolled loops, and prefetch and alignment |

mod bits;
mod cache;
pub(crate) mod dispatch;
pub(crate) mod masked;
pub(crate) mod math;
pub(crate) mod product;
mod register;
pub(crate) mod sort;
pub(crate) mod term;
mod unroll;
pub(crate) mod vector;

pub(crate) use bits::{for_each_bit, for_each_equal, for_each_where, set_bits};
pub(crate) use cache::{Aligned, prefetch, prefetch_all, prefetch_line};
pub use dispatch::level_name;
pub(crate) use dispatch::vectorized;
pub(crate) use fearless_simd::prelude::*;
pub(crate) use register::{Vector, lanes, load, load_f64, native_lanes, splat, store};
pub(crate) use unroll::{load_then_store, specialize_short_len};
