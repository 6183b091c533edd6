//! Finding near rows: a k-d tree where boxes prune, and a tiled scan where they do not.

mod distinct;
mod kd_build;
mod kd_tree;
pub(crate) mod nearest;
mod scan;
pub(crate) mod spanning;

pub(crate) use distinct::Distinct;
pub(crate) use kd_tree::{KdTree, Packet};
pub(crate) use scan::{RadiusScan, STRIP, Strip};
