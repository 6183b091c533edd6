//! A hub's neighbours in order of height, so that a search need not measure them all.
//!
//! A height is the distance between two centres times a factor that merges only raise. So once the
//! hub's centre has moved by some *drift*, the height to a neighbour that has not changed is at
//! least the ranked one less the drift times the factor.
//!
//! What a search measures becomes a new layer, whose drift starts at 0, and layers of like size
//! are united (the logarithmic method of Bentley and Saxe, 1980). Neighbours with one centre and
//! one weight, as in the flat parts of an image, are measured once for all.

use super::centroids::Centroids;

/// Covers the rounding of heights and of the drift.
const ROUND_UP: f64 = 1.0 + 1e-11;
/// A smaller layer saves less than finding its drift costs.
const LEAST_LAYER: usize = 4;

/// A cluster as it was when it was measured. They are ordered by score, and then by age.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Neighbor {
    pub(super) score: f64,
    /// Its number in the dendrogram, which changes when it merges.
    pub(super) node: u32,
    pub(super) id: u32,
}

impl Neighbor {
    pub(super) const NONE: Self = Self { score: f64::INFINITY, node: u32::MAX, id: 0 };

    pub(super) fn offer(&mut self, other: Self) {
        if other < *self {
            *self = other;
        }
    }
}

pub(super) struct Ranking<C: Centroids> {
    /// The oldest and largest first.
    layers: Vec<Layer<C>>,
    /// How many neighbours it holds, of which some may have changed.
    pub(super) len: usize,
}

struct Layer<C: Centroids> {
    /// The hub's centre when the layer was made.
    center: C::Center,
    tiers: Vec<Tier>,
}

/// Neighbours whose factors are within a factor of two, with the nearest last.
struct Tier {
    greatest_factor: f64,
    entries: Vec<Equals>,
}

struct Equals {
    first: Neighbor,
    others: Vec<Neighbor>,
}

impl<C: Centroids> Ranking<C> {
    pub(super) fn new() -> Self {
        Self { layers: Vec::new(), len: 0 }
    }

    pub(super) fn into_ids(self) -> impl Iterator<Item = u32> {
        let entries = self.layers.into_iter().flat_map(Layer::into_entries);
        entries.flat_map(|equals| equals.others.into_iter().chain([equals.first])).map(|one| one.id)
    }

    /// Adds neighbours that have just been measured. Returns the nearest of all that have not
    /// changed, and how many were measured to find it.
    pub(super) fn search(
        &mut self,
        (centroids, hub): (&C, u32),
        added: impl Iterator<Item = Neighbor>,
        has_changed: impl Fn(Neighbor) -> bool,
    ) -> (Neighbor, usize) {
        let mut fresh: Vec<_> = added.map(|first| Equals { first, others: Vec::new() }).collect();
        let mut nearest = Neighbor::NONE;
        fresh.iter().for_each(|equals| nearest.offer(equals.first));
        self.len += fresh.len();
        let mut renew = |mut equals: Equals| {
            while has_changed(equals.first) {
                self.len -= 1;
                equals.first = equals.others.pop()?;
            }
            equals.first.score = centroids.score(hub, equals.first.id);
            Some(equals)
        };
        for layer in self.layers.iter_mut().rev() {
            let drift = centroids.key_to(hub, &layer.center).sqrt();
            for Tier { greatest_factor, entries } in &mut layer.tiers {
                let reach = |nearest: Neighbor| nearest.score.sqrt() + drift * *greatest_factor;
                while let Some(equals) =
                    entries.pop_if(|last| last.first.score.sqrt() <= reach(nearest) * ROUND_UP)
                {
                    fresh.extend(renew(equals).inspect(|equals| nearest.offer(equals.first)));
                }
            }
        }
        while let Some(layer) =
            self.layers.pop_if(|last| last.len() <= LEAST_LAYER.max(fresh.len()))
        {
            fresh.extend(layer.into_entries().filter_map(&mut renew));
        }
        let n_measured = fresh.len();
        self.layers.push(Layer::new(centroids, hub, fresh));
        (nearest, n_measured)
    }
}

impl<C: Centroids> Layer<C> {
    fn new(centroids: &C, hub: u32, entries: Vec<Equals>) -> Self {
        let factor = |id| (centroids.weight(hub) + centroids.weight(id)).sqrt().recip();
        let rank = |equals: Equals| {
            let Neighbor { score, id, .. } = equals.first;
            ((factor(id).to_bits() >> 52, score.to_bits()), equals)
        };
        let mut ranked: Vec<_> = entries.into_iter().map(rank).collect();
        ranked.sort_by_key(|entry| std::cmp::Reverse(entry.0));
        for tied in ranked.chunk_by_mut(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            tied.sort_by_cached_key(|(_, equals)| centroids.fingerprint(equals.first.id));
        }
        ranked.dedup_by(|(rank, later), (kept_rank, kept)| {
            let (a, b) = (kept.first.id, later.first.id);
            let is_equal = rank == kept_rank
                && centroids.weight(a) == centroids.weight(b)
                && centroids.key(a, b) == 0.0;
            if is_equal {
                if kept.others.len() < later.others.len() {
                    std::mem::swap(kept, later);
                }
                kept.others.push(later.first);
                kept.others.append(&mut later.others);
            }
            is_equal
        });
        let (mut tiers, mut last_exponent) = (Vec::<Tier>::new(), None);
        for ((exponent, _), equals) in ranked {
            if last_exponent.replace(exponent) != Some(exponent) {
                tiers.push(Tier { greatest_factor: 0.0, entries: Vec::new() });
            }
            let tier = tiers.last_mut().expect("a tier was started");
            tier.greatest_factor = tier.greatest_factor.max(factor(equals.first.id));
            tier.entries.push(equals);
        }
        Self { center: centroids.center(hub), tiers }
    }

    fn len(&self) -> usize {
        self.tiers.iter().map(|tier| tier.entries.len()).sum()
    }

    fn into_entries(self) -> impl Iterator<Item = Equals> {
        self.tiers.into_iter().flat_map(|tier| tier.entries)
    }
}
