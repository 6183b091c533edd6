//! Linkage on a whole square matrix, in O(n²) time.
//!
//! Columns are never written, which would miss the cache in every row. A merge rewrites the row of
//! the union alone. Just before another row is used, it copies its entries for the unions that have
//! formed since, and are still there. Those are few, since most unions soon merge again.

use super::schedule::{Clusters, Near, Pair, Schedule};
use super::{Join, LinkageMethod};
use crate::Result;
use crate::kernel::first_least_sum;
use crate::metric::{Dataset, Geometry, Space};
use crate::run::{Run, rows_per_block};

/// Whether the rows are few enough. The dearer a distance, the more it saves to compute each once,
/// unless the rival strategy `filters` them in batches.
pub(super) fn suits(len: usize, cost: usize, filters: bool) -> bool {
    let most = 1400 + cost * if filters { 2 } else { 8 };
    len <= (60 + 170 * cost).min(most).min(Dataset::MOST_TABULATED)
}

/// The matrix that [`join_all`] takes. `keys` is a space of the squared distances, if there is one.
pub(super) fn tabulate(
    dataset: &Dataset,
    (space, keys): (&dyn Space, Option<Geometry>),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<f64>> {
    if let Some(keys) = keys.filter(|_| method.is_euclidean()) {
        return dataset.tabulate(&keys, run);
    }
    let mut values = dataset.tabulate(space, run)?;
    if method.is_euclidean() {
        run.for_each(values.chunks_mut(1 << 16), |part| part.iter_mut().for_each(|x| *x *= *x))?;
    }
    Ok(values)
}

/// `values` holds the distances of [`LinkageMethod::update`] among clusters of the given sizes.
pub(super) fn join_all(
    mut values: Vec<f64>,
    sizes: Vec<f64>,
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let len = sizes.len();
    run.phase("merging", len - 1);
    values.iter_mut().step_by(len + 1).for_each(|own| *own = f64::INFINITY);
    let mut square = Square {
        method,
        values,
        sizes,
        masks: vec![0.0; len],
        unions: Vec::with_capacity(len / 2),
        updated: vec![0; len],
        n_merges: 0,
    };
    Ok(method.in_heights(Schedule::new(&mut square, len, run).one_by_one(method)?))
}

/// A cluster's name is its row and its column. Times count merges.
struct Square {
    method: LinkageMethod,
    values: Vec<f64>,
    sizes: Vec<f64>,
    /// Infinity for the clusters that are gone, whose entries are left as they were, and else 0.
    masks: Vec<f64>,
    /// The clusters that merges made, with their times, oldest first.
    unions: Vec<(u32, u32)>,
    /// When each row was last up to date.
    updated: Vec<u32>,
    n_merges: u32,
}

impl Square {
    #[inline]
    fn catch_up(&mut self, id: usize) {
        let (len, since) =
            (self.sizes.len(), std::mem::replace(&mut self.updated[id], self.n_merges));
        let values = &mut self.values[..];
        for &(union, _) in self.unions.iter().rev().take_while(|&&(_, time)| time > since) {
            values[id * len + union as usize] = values[union as usize * len + id];
        }
    }

    /// For a row that is up to date.
    #[inline]
    fn nearest(&self, id: usize) -> Near {
        let len = self.sizes.len();
        let (id, distance) = first_least_sum([&self.values[id * len..][..len], &self.masks]);
        Near { id: id as u32, distance }
    }
}

impl Clusters for Square {
    fn search(&mut self, ids: &[u32], found: &mut [Near], run: &Run) -> Result<()> {
        ids.iter().for_each(|&id| self.catch_up(id as usize));
        if let ([id], [near]) = (ids, &mut *found) {
            *near = self.nearest(*id as usize);
            return Ok(());
        }
        let step = rows_per_block(self.sizes.len());
        run.for_each(ids.chunks(step).zip(found.chunks_mut(step)), |(ids, found)| {
            ids.iter().zip(found).for_each(|(&id, near)| *near = self.nearest(id as usize));
        })
    }

    fn merge(&mut self, pairs: &[Pair], _: &Run) -> Result<()> {
        for &Pair { kept, absorbed, distance } in pairs {
            let (len, [a, b]) = (self.sizes.len(), [kept as usize, absorbed as usize]);
            self.catch_up(a);
            self.catch_up(b);
            let rows = self.values.get_disjoint_mut([a, b].map(|id| id * len..(id + 1) * len));
            let [from_a, from_b] = rows.expect("a cluster does not merge with itself");
            let sizes = &mut self.sizes;
            self.method.update((from_a, sizes[a]), (from_b, sizes[b]), distance, sizes);
            sizes[a] += sizes[b];
            self.masks[b] = f64::INFINITY;
            self.n_merges += 1;
            self.updated[a] = self.n_merges;
            self.unions.retain(|&(union, _)| union != kept && union != absorbed);
            self.unions.push((kept, self.n_merges));
        }
        Ok(())
    }
}
