//! The one interface to neighbour search. Its queries are in `knn`, `nearest` and `radius`.
//!
//! An index orders the rows and the points as it likes; a *position* is an index into that order.
//! It compares *keys*: the reduced distances of a [`Geometry`](crate::metric::Geometry), or the
//! distances of a space that has none. A *region* is a node of the tree, or a block of the scan.

use std::sync::Arc;

use super::inverted::Inverted;
use super::scan::Scan;
use super::{KdTree, STRIP, Workload, plan};
use crate::Result;
use crate::kernel::Norm;
use crate::metric::{Finish, SPHERE_RESOLUTION, Space};
use crate::run::Run;

pub(crate) struct Index<'s> {
    pub(super) space: &'s dyn Space,
    pub(super) strategy: Strategy<'s>,
}

pub(super) enum Strategy<'s> {
    Tree(Trees),
    Scan(Scan<'s>),
    Inverted(Inverted<'s>),
}

pub(super) struct Trees {
    pub(super) points: Arc<KdTree>,
    /// Absent when the rows are the points.
    pub(super) rows: Option<KdTree>,
    pub(super) norm: Norm,
}

impl Trees {
    pub(super) fn of_rows(&self) -> &KdTree {
        self.rows.as_ref().unwrap_or(&self.points)
    }
}

impl<'s> Index<'s> {
    /// Prepares to search among the rows of a space, of which there must be some.
    pub(crate) fn among(space: &'s dyn Space, workload: Workload, run: &Run) -> Result<Self> {
        Self::new(space, true, workload, run)
    }

    /// Prepares to search the points of a space for its rows. There must be some of both.
    pub(crate) fn between(space: &'s dyn Space, workload: Workload, run: &Run) -> Result<Self> {
        Self::new(space, false, workload, run)
    }

    fn new(space: &'s dyn Space, is_among: bool, workload: Workload, run: &Run) -> Result<Self> {
        // Rows without a direction are out of reach, whether they are at 1 or farther.
        let space = match (space.with_zero_rows(), workload) {
            (Some(geometry), Workload::Radius(..1.0)) => geometry,
            _ => space,
        };
        Ok(Self { space, strategy: plan::choose(space, is_among, workload, run)? })
    }

    /// The tree of the points and its norm, for walks of the caller's own.
    pub(crate) fn tree(&self) -> Option<(&KdTree, Norm)> {
        match &self.strategy {
            Strategy::Tree(trees) => Some((&trees.points, trees.norm)),
            Strategy::Scan(_) | Strategy::Inverted(_) => None,
        }
    }

    /// The point at each position.
    pub(crate) fn point_ids(&self) -> &[u32] {
        match &self.strategy {
            Strategy::Tree(trees) => &trees.points.ids,
            Strategy::Scan(scan) => &scan.points,
            Strategy::Inverted(inverted) => &inverted.points,
        }
    }

    /// The row at each position.
    pub(crate) fn row_ids(&self) -> &[u32] {
        match &self.strategy {
            Strategy::Tree(trees) => &trees.of_rows().ids,
            Strategy::Scan(scan) => scan.rows(),
            Strategy::Inverted(inverted) => &inverted.rows,
        }
    }

    /// Rows in a task: more share what they learn, fewer keep all threads busy.
    pub(crate) fn task_size(&self) -> usize {
        let strips = if self.tree().is_some() { self.row_ids().len() / (256 * STRIP) } else { 1 };
        STRIP * strips.clamp(1, 16)
    }

    /// The distance that a key stands for.
    #[inline]
    pub(crate) fn distance(&self, key: f64) -> f64 {
        self.space.geometry().map_or(key, |geometry| geometry.key_to_distance(key))
    }

    /// The largest key whose distance is at most `radius`.
    pub(crate) fn largest_key_within(&self, radius: f64) -> f64 {
        self.space.geometry().map_or(radius, |geometry| geometry.largest_key_within(radius))
    }

    /// A key just above all that round to the same distance as this one.
    #[inline]
    pub(crate) fn past_ties(&self, key: f64) -> f64 {
        let Some(geometry) = self.space.geometry() else { return key.next_up() };
        let least = if geometry.finish == Finish::Halve { SPHERE_RESOLUTION } else { 0.0 };
        (key * (1.0 + 1e-12)).max(least).next_up()
    }

    /// Distances in the order of rows, from a key for each position.
    pub(crate) fn distances_by_row(&self, keys: &[f64]) -> Vec<f64> {
        let mut distances = vec![0.0; keys.len()];
        self.row_ids().iter().zip(keys).for_each(|(&row, &key)| distances[row as usize] = key);
        if let Some(geometry) = self.space.geometry() {
            geometry.keys_to_distances(&mut distances);
        }
        distances
    }
}
