//! Fast prediction with an ensemble of trees.
//!
//! A naive walk down a tree mispredicts a branch at nearly every other node, and waits on two loads
//! at each. Here nodes are packed so that a step has no branch, and many walks are interleaved so
//! that their loads overlap. A row still costs the length of its path in each tree.
//!
//! | file | job |
//! | --- | --- |
//! | `node` | the 16-byte packed node |
//! | `listed` | the values of the leaves that a packed node cannot hold |
//! | `encoding` | recodes a row, so that subset splits and missing values need no branch either |
//! | `packing` | lays the trees out, and chooses how each is walked |
//! | `inputs` | the features that the trees read, for rows that have to be written out |
//! | `scalar` | one walk at a time, which can handle any split and any row |
//! | `interleaved` | many walks at a time |
//! | `block` | takes a block of dense or sparse rows down the trees |
//! | `scan` | for sums of small trees, a faster way than any walk: tests every split, on bytes |
//! | `vote` | stops the vote of a forest on each row that is decided |
//! | `predict` | threads, and the sums and means |

mod block;
mod encoding;
mod inputs;
mod interleaved;
mod listed;
mod node;
mod packing;
mod predict;
mod scalar;
mod scan;
mod vote;

pub use predict::Predictor;
