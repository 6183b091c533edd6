//! Core distances: for each row, the smallest radius whose rows make a [`Quorum`].

use super::{Index, Neighbor, Pass, Query, Ties, Workload, admit_zero_cores, kth_distances};
use crate::data::weights::Quorum;
use crate::kernel::nearest::PLACES;
use crate::metric::Space;
use crate::run::Run;
use crate::{Result, memory};

impl Index<'_> {
    /// For each position, its core key and `keep(nearest rows, core key, rest)`, where no other row
    /// has a key below `rest`. The nearest rows make its quorum, and number at least `least` if
    /// there are that many. `quorum` is in the order of the rows, of which there must be two.
    pub(crate) fn neighborhoods<T: Clone + Default + Send>(
        &self,
        quorum: &Quorum,
        least: usize,
        keep: impl Fn(&mut [Neighbor], f64, f64) -> T + Sync,
        run: &Run,
    ) -> Result<Vec<(f64, T)>> {
        let (quorum, n_others) = (&quorum.reordered(self.row_ids()), self.row_ids().len() - 1);
        let mut k = quorum.usual_neighbors().max(least).clamp(1, n_others);
        // A row whose neighbours weigh too little gets a negative core, and asks for more.
        let outcome = |at: usize, found: &mut [Neighbor], rest: f64| {
            let core = core_key(quorum, at, found, rest);
            let core = core.or((found.len() >= n_others).then_some(rest));
            core.map_or_else(|| (-1.0, T::default()), |core| (core, keep(found, core, rest)))
        };
        let mut all = self.knn(k, Ties::FirstFound, outcome, run)?;
        while quorum.shares.is_some() && k < n_others && all.iter().any(|one| one.0 < 0.0) {
            k = (3 * k).min(n_others);
            let bytes = 64.0 * super::STRIP as f64 * k as f64;
            memory::require(bytes, "a search for so many neighbours")?;
            let own = self.singletons(run)?;
            self.nearest_for_all(
                &Pass::new(k, &own),
                &mut all,
                |one, at| (one.0 < 0.0).then(|| Query::outside(at as u32)),
                |one, at, found, rest| *one = outcome(at, found, rest),
                run,
            )?;
        }
        Ok(all)
    }
}

/// The key at which a position and its nearest other rows make the quorum, if they do. No other row
/// is below `rest`.
fn core_key(quorum: &Quorum, at: usize, found: &mut [Neighbor], rest: f64) -> Option<f64> {
    if quorum.shares.is_none() {
        return Some(match quorum.usual_neighbors() {
            0 => 0.0,
            k if k >= found.len() => rest,
            k if found.len() <= PLACES && found.is_sorted_by_key(Neighbor::order) => {
                found[k - 1].weight
            }
            k => Neighbor::select(found, k - 1).weight,
        });
    }
    found.sort_unstable_by_key(Neighbor::order);
    quorum.radius(at, found.iter().map(|other| (other.point, other.weight)))
}

/// Each row's core distance. All rows together must make the quorum.
pub(crate) fn core_distances(space: &dyn Space, quorum: &Quorum, run: &Run) -> Result<Vec<f64>> {
    let k = quorum.usual_neighbors().min(space.n_rows() - 1);
    if quorum.shares.is_none() || k == 0 {
        return kth_distances(space, k, run);
    }
    if let Some(geometry) = space.with_zero_rows() {
        let mut cores = core_distances(geometry, quorum, run)?;
        if admit_zero_cores(geometry, &mut cores) {
            return Ok(cores);
        }
    }
    let index = Index::among(space, Workload::Nearest(k), run)?;
    let found = index.neighborhoods(quorum, 1, |_, _, _| (), run)?;
    Ok(index.distances_by_row(&found.into_iter().map(|one| one.0).collect::<Vec<_>>()))
}
