//! The centres of clusters, for dense and for sparse rows.

use crate::hierarchy::LinkageMethod;
use crate::hierarchy::kernels::split_key;
use crate::hierarchy::summaries::{Summaries, weight_of_size};
use crate::{Result, SparseRows, memory};

/// Clusters whose squared height is the squared distance of their centres over both weights.
pub(super) trait Centroids: Sync {
    /// A copy of a centre.
    type Center: Send + Sync;

    fn center(&self, id: u32) -> Self::Center;

    /// The squared distance between two clusters' centres.
    fn key(&self, a: u32, b: u32) -> f64;

    /// The squared distance from a cluster's centre to a copy.
    fn key_to(&self, id: u32, center: &Self::Center) -> f64;

    /// Never rises in a merge.
    fn weight(&self, id: u32) -> f64;

    /// Equal for equal centres, and seldom otherwise.
    fn fingerprint(&self, id: u32) -> u64;

    /// About the number of values that a key with a cluster reads.
    fn cost(&self, id: u32) -> usize;

    /// Makes `kept` the union of itself and `absorbed`.
    fn merge(&mut self, kept: u32, absorbed: u32);

    fn score(&self, a: u32, b: u32) -> f64 {
        self.key(a, b) / (self.weight(a) + self.weight(b))
    }
}

fn mix(hash: u64, bits: u64) -> u64 {
    (hash.rotate_left(29) ^ bits).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Centroids for Summaries<'_> {
    type Center = Vec<f64>;

    fn center(&self, id: u32) -> Vec<f64> {
        self.split_center(id).to_vec()
    }

    #[inline(always)]
    fn key(&self, a: u32, b: u32) -> f64 {
        split_key(self.split_center(a), self.split_center(b))
    }

    fn key_to(&self, id: u32, center: &Vec<f64>) -> f64 {
        split_key(self.split_center(id), center)
    }

    #[inline(always)]
    fn weight(&self, id: u32) -> f64 {
        self.probe(id).weight
    }

    fn fingerprint(&self, id: u32) -> u64 {
        self.split_center(id).iter().map(|value| (value + 0.0).to_bits()).fold(0, mix)
    }

    fn cost(&self, _: u32) -> usize {
        self.dims
    }

    fn merge(&mut self, kept: u32, absorbed: u32) {
        Summaries::merge(self, kept, absorbed);
    }
}

/// Pairs of column and value, in order of column.
type Entries = Vec<(u32, f64)>;

/// A centre stores only the columns that its rows do, so all together never outgrow the input.
pub(super) struct SparseCentroids {
    method: LinkageMethod,
    centers: Vec<Entries>,
    /// Squared.
    norms: Vec<f64>,
    sizes: Vec<f64>,
}

impl SparseCentroids {
    pub(super) fn new(
        x: &SparseRows,
        (rows, sizes): (&[u32], &[f64]),
        method: LinkageMethod,
    ) -> Result<Self> {
        let needed = 48.0 * x.values().len() as f64 + 100.0 * rows.len() as f64;
        memory::require(needed, "the clusters' centres")?;
        let centers: Vec<Entries> =
            rows.iter().map(|&row| x.entries(row as usize).collect()).collect();
        let norms = centers.iter().map(|center| squared_norm(center)).collect();
        Ok(Self { method, centers, norms, sizes: sizes.to_vec() })
    }
}

fn squared_norm(center: &[(u32, f64)]) -> f64 {
    center.iter().map(|entry| entry.1 * entry.1).sum()
}

/// Visits the columns that either centre stores, in order, with both values.
fn for_each_column(
    mut a: &[(u32, f64)],
    mut b: &[(u32, f64)],
    mut visit: impl FnMut(u32, f64, f64),
) {
    while let Some(column) = a.first().into_iter().chain(b.first()).map(|entry| entry.0).min() {
        let take = |entries: &mut &[(u32, f64)]| match **entries {
            [(first, value), ..] if first == column => {
                *entries = &entries[1..];
                value
            }
            _ => 0.0,
        };
        visit(column, take(&mut a), take(&mut b));
    }
}

fn merged_key(a: &[(u32, f64)], b: &[(u32, f64)]) -> f64 {
    let mut key = 0.0;
    for_each_column(a, b, |_, x, y| key += (x - y) * (x - y));
    key
}

impl Centroids for SparseCentroids {
    type Center = Entries;

    fn center(&self, id: u32) -> Entries {
        self.centers[id as usize].clone()
    }

    /// A short centre is looked up in a much longer one, whose other columns count by its norm.
    fn key(&self, a: u32, b: u32) -> f64 {
        let mut pair = [a as usize, b as usize];
        pair.sort_by_key(|&id| self.centers[id].len());
        let [short, long] = pair.map(|id| &self.centers[id][..]);
        if long.len() > 8 * short.len() {
            let norm = self.norms[pair[1]];
            let (mut key, mut met, mut rest) = (0.0, 0.0, long);
            for &(column, x) in short {
                rest = &rest[rest.partition_point(|entry| entry.0 < column)..];
                let y = rest.first().filter(|entry| entry.0 == column).map_or(0.0, |entry| entry.1);
                (key, met) = (key + (x - y) * (x - y), met + y * y);
            }
            key += norm - met;
            // Otherwise the subtraction has lost digits.
            if key > 1e-2 * norm {
                return key;
            }
        }
        merged_key(short, long)
    }

    fn key_to(&self, id: u32, center: &Entries) -> f64 {
        merged_key(&self.centers[id as usize], center)
    }

    fn weight(&self, id: u32) -> f64 {
        weight_of_size(self.method, self.sizes[id as usize])
    }

    fn fingerprint(&self, id: u32) -> u64 {
        let entries = self.centers[id as usize].iter();
        entries.fold(0, |hash, &(column, value)| mix(mix(hash, column.into()), value.to_bits()))
    }

    fn cost(&self, id: u32) -> usize {
        8 * self.centers[id as usize].len()
    }

    fn merge(&mut self, kept: u32, absorbed: u32) {
        let (kept, absorbed) = (kept as usize, absorbed as usize);
        let size = self.sizes[kept] + self.sizes[absorbed];
        let share = if self.method.ignores_sizes() { 0.5 } else { self.sizes[absorbed] / size };
        let (other, mut union) = (std::mem::take(&mut self.centers[absorbed]), Vec::new());
        for_each_column(&self.centers[kept], &other, |column, x, y| {
            union.push((column, x + share * (y - x)));
        });
        (self.norms[kept], self.sizes[kept]) = (squared_norm(&union), size);
        self.centers[kept] = union;
    }
}
