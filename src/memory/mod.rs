//! Fallible allocation, for every array whose size grows with the data.
//!
//! When memory runs out, `vec!`, `collect`, `to_vec` and `push` abort the process; or the system
//! grants the request, and kills the process when it touches the pages. Their twins here fail with
//! [`Error::Memory`](crate::Error::Memory) instead. A request is first compared with the [`limit`]
//! of the machine and its control groups, and then put to the allocator. A small request costs a
//! few comparisons more than it does in the standard library.
//!
//! | to allocate | use |
//! | --- | --- |
//! | in a function that returns `Result` | [`zeros`], [`collect`], [`push`] and so on, with `?` |
//! | in one that cannot | the same, inside [`or_unwind`] |
//! | an array that may be much larger than the input | [`matrix_of_zeros`], whose error names it |
//! | inside a dependency | [`ensure_room`] beforehand |
//! | a short list | the standard library; in the extension module, `headroom` covers it |

mod checks;
#[cfg(all(feature = "python", target_os = "linux"))]
mod headroom;
mod limit;
mod unwind;
mod vec;

pub(crate) use checks::{can_allocate, check_headroom, ensure_room, ensure_room_to_sort};
pub(crate) use unwind::{catch, or_unwind};
pub(crate) use vec::{
    collect, concat, copy, extend, filled, matrix_of_zeros, prefer_huge_pages, push, release,
    reserve, resize, try_collect, with_capacity, zeros,
};
