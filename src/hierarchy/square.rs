//! Linkage of few rows on their whole square matrix, in O(n²) time.
//!
//! A merge writes the union's row and column, and moves the last cluster into the freed ones, so
//! that a search is one sweep without gaps. Writing columns is cheap only while they are in cache.

use super::schedule::{Clusters, Near, Schedule};
use super::{Join, LinkageMethod};
use crate::Result;
use crate::kernel::first_least;
use crate::metric::{Dataset, Space, all};
use crate::run::Run;

/// Whether the rows are few enough. The dearer a distance, the more it saves to compute each once.
pub(super) fn suits(dataset: &Dataset, space: &dyn Space, method: LinkageMethod) -> bool {
    let cost = dataset.cost();
    space.n_rows() <= (80 + 80 * cost).min(450 + 10 * cost).min(Dataset::MOST_TABULATED)
        && method.check_scale(space).is_ok()
}

pub(super) fn join_all(
    dataset: &Dataset,
    (space, sizes): (&dyn Space, &[f64]),
    method: LinkageMethod,
    run: &Run,
) -> Result<Vec<Join>> {
    let len = sizes.len();
    let mut values = dataset.tabulate(space, run)?;
    if method.is_euclidean() {
        values.iter_mut().for_each(|value| *value *= *value);
    }
    values.iter_mut().step_by(len + 1).for_each(|own| *own = f64::INFINITY);
    let mut square =
        Square { values, method, places: all(len), ids: all(len), sizes: sizes.to_vec() };
    run.phase("merging", len - 1);
    Schedule::new(&mut square, len, run).on_distances(method)
}

struct Square {
    /// A row and a column for each place, with infinity on the diagonal.
    values: Vec<f64>,
    method: LinkageMethod,
    /// Each cluster's place, by name.
    places: Vec<u32>,
    /// Each place's cluster, and its size.
    ids: Vec<u32>,
    sizes: Vec<f64>,
}

impl Clusters for Square {
    fn search(&mut self, ids: &[u32], found: &mut [Near], _: &Run) -> Result<()> {
        for (near, &id) in found.iter_mut().zip(ids) {
            let start = self.places[id as usize] as usize * self.places.len();
            let (place, distance) = first_least(&self.values[start..][..self.ids.len()]);
            *near = Near { id: self.ids[place], distance };
        }
        Ok(())
    }

    fn merge(&mut self, a: u32, b: u32, distance: f64, _: &Run) -> Result<u32> {
        let (a, b) = (self.places[a as usize] as usize, self.places[b as usize] as usize);
        let (kept, freed, last) = (a.min(b), a.max(b), self.ids.len() - 1);
        let (stride, values, sizes) = (self.places.len(), &mut self.values[..], &mut self.sizes);
        let row = |place: usize| place * stride..place * stride + last + 1;
        let [union, other] = values.get_disjoint_mut([row(kept), row(freed)]).expect("two places");
        self.method.update((union, sizes[kept]), (other, sizes[freed]), distance, sizes);
        (union[freed], union[kept]) = (union[last], f64::INFINITY);
        values.copy_within(row(last), freed * stride);
        values[freed * stride + freed] = f64::INFINITY;
        values[freed * stride + kept] = values[kept * stride + freed];
        for place in 0..last {
            values[place * stride + kept] = values[kept * stride + place];
            values[place * stride + freed] = values[freed * stride + place];
        }
        sizes[kept] += sizes[freed];
        self.places[self.ids[last] as usize] = freed as u32;
        sizes.swap_remove(freed);
        self.ids.swap_remove(freed);
        Ok(self.ids[kept])
    }
}
