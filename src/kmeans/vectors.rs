//! Lists of centres or rows, as Lloyd's algorithm needs them however they are stored.

use std::ops::Deref;

use super::lloyd::normalize;
use crate::kernel::centers::squared_distance;

/// Vectors of `dims` columns each.
pub(crate) trait Vectors: Clone + Default + Sync + Deref<Target = [Self::Item]> {
    /// What the list is a slice of.
    type Item;
    /// What a vector is a slice of.
    type Entry: PartialEq;

    fn vector(&self, at: usize, dims: usize) -> &[Self::Entry];

    fn set_vector(&mut self, at: usize, vector: &[Self::Entry]);

    fn push_vector(&mut self, vector: &[Self::Entry]);

    /// Moves a vector `share` of the way to `target`, or away from it if that is negative.
    fn step(&mut self, at: usize, target: &[Self::Entry], share: f64);

    /// See [`normalize`].
    fn normalize(&mut self, at: usize, dims: usize) -> bool;

    fn squared_distance(a: &[Self::Entry], b: &[Self::Entry]) -> f64;
}

/// Row-major.
impl Vectors for Vec<f64> {
    type Item = f64;
    type Entry = f64;

    fn vector(&self, at: usize, dims: usize) -> &[f64] {
        &self[at * dims..][..dims]
    }

    fn set_vector(&mut self, at: usize, vector: &[f64]) {
        self[at * vector.len()..][..vector.len()].copy_from_slice(vector);
    }

    fn push_vector(&mut self, vector: &[f64]) {
        self.extend_from_slice(vector);
    }

    fn step(&mut self, at: usize, target: &[f64], share: f64) {
        for (value, target) in self[at * target.len()..].iter_mut().zip(target) {
            *value += (target - *value) * share;
        }
    }

    fn normalize(&mut self, at: usize, dims: usize) -> bool {
        normalize(&mut self[at * dims..][..dims])
    }

    fn squared_distance(a: &[f64], b: &[f64]) -> f64 {
        squared_distance(a, b)
    }
}
