//! Exact keys of the few pairs that a filter has left open.

use super::Geometry;
use crate::Input;
use crate::data::dense::with_points;
use crate::kernel::Norm;
use crate::kernel::pair_keys::{AT_ONCE, squared_keys};

/// Measures from one row at a time, with the bits of [`Geometry::key`].
pub(crate) struct RowKeys<'g> {
    geometry: &'g Geometry<'g>,
    row: u32,
    own: Vec<f64>,
    /// Room for points that are not stored as floats.
    widened: Vec<f64>,
}

impl<'g> RowKeys<'g> {
    pub(crate) fn new(geometry: &'g Geometry<'g>) -> Self {
        Self { geometry, row: u32::MAX, own: Vec::new(), widened: Vec::new() }
    }

    /// The keys to the first [`AT_ONCE`] of some points. The next are fetched meanwhile.
    pub(crate) fn first(&mut self, row: u32, points: &[u32]) -> [f64; AT_ONCE] {
        let (Self { geometry, row: held, own, widened }, last) = (self, points.len() - 1);
        let (source, dims) = (&*geometry.points, geometry.points.dims());
        let ids: [usize; AT_ONCE] = std::array::from_fn(|at| points[at.min(last)] as usize);
        if geometry.norm != Norm::Squared {
            return std::array::from_fn(|at| {
                if at <= last { geometry.key(row as usize, ids[at]) } else { 0.0 }
            });
        }
        if std::mem::replace(held, row) != row {
            own.resize(dims, 0.0);
            geometry.rows.read(row as usize..row as usize + 1, own);
        }
        let Input::Dense(stored) = source.stored() else {
            widened.resize(AT_ONCE * dims, 0.0);
            let rows = widened.chunks_mut(dims).zip(ids).take(points.len());
            rows.for_each(|(out, id)| source.read(id..id + 1, out));
            let points = std::array::from_fn(|at| &widened[at * dims..][..dims]);
            return squared_keys(own, (points, points), None);
        };
        let maps = source.normalizers().map(|all| ids.map(|id| all[id].terms()));
        with_points!(stored, stored => {
            let next = |at| stored.row(points[last.min(AT_ONCE + at)] as usize);
            squared_keys(own, (ids.map(|id| stored.row(id)), std::array::from_fn(next)), maps.as_ref())
        })
    }

    /// Hands over the key to each of some points, in their order.
    #[inline]
    pub(crate) fn each(&mut self, row: u32, points: &[u32], mut take: impl FnMut(usize, f64)) {
        for first in (0..points.len()).step_by(AT_ONCE) {
            let keys = (first..points.len()).zip(self.first(row, &points[first..]));
            keys.for_each(|(at, key)| take(at, key));
        }
    }
}

impl Geometry<'_> {
    /// [`Self::key`] of some pairs of a row and a point. Those of one row should come together.
    pub(crate) fn keys_of_pairs(&self, pairs: &[(u32, u32)]) -> Vec<f64> {
        let (mut from, mut keys) = (RowKeys::new(self), Vec::with_capacity(pairs.len()));
        let points: Vec<u32> = pairs.iter().map(|pair| pair.1).collect();
        for alike in pairs.chunk_by(|a, b| a.0 == b.0) {
            from.each(alike[0].0, &points[keys.len()..][..alike.len()], |_, key| keys.push(key));
        }
        keys
    }
}
