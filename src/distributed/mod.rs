//! Fits over blocks of rows that are elsewhere: on disk, in other processes, on other machines.
//!
//! This module does the computing, and leaves the transport to its caller. [`encode`] and
//! [`decode`] turn summaries, cuts and reports into bytes and back.
//!
//! - Every fit starts from the merged [`BlockSummary`] of all blocks.
//! - k-means, fuzzy c-means and mixtures run their ordinary loops in a [`Coordinator`], whose
//!   requests each [`Block`] answers.
//! - DBSCAN moves the rows into [`Cells`], labels the [`CellRows`] and calls [`join_cells`].
//! - BIRCH needs nothing more than [`BirchTree::merge`](crate::BirchTree::merge).

mod block;
mod cells;
mod coordinator;
mod dbscan;
mod messages;
mod summary;
mod wire;

pub use block::{Block, BlockOptions, Responder};
pub use cells::{CellCopies, CellCut, Cells, cell_part};
pub use coordinator::Coordinator;
pub use dbscan::{CellLabels, CellReport, CellRows, check_dbscan_options, join_cells};
pub use messages::merge_replies;
pub use summary::BlockSummary;
pub use wire::{decode, encode};
