//! The means of sparse rows, for the search: each cluster's sum, stored column by column.
//!
//! A frequent column holds one sum for each cluster. A rare one lists its values with their rows'
//! clusters. So a row meets every centre for little more than it would cost to meet a few, which
//! matters because the centres that share a row's rare columns need not be near its own.

mod changes;

use std::ops::Range;

use fearless_simd::Simd;

use super::source::SparseSource;
use crate::kernel::centers::prefetch;
use crate::kernel::centers::residuals::dot;
use crate::kernel::centers::sparse::{Clusters, Lane, two_least};
use crate::kernel::{Aligned, PADDING, dispatch, largest_magnitude};
use crate::kmeans::hartigan::{Blend, Change, Means, Member, Rival};
use crate::run::Run;
use crate::{Result, memory};

/// Centres are compared with each other after folding their columns into this many, with random
/// signs (Charikar, Chen and Farach-Colton, 2002). The most frequent do not meet each other.
const SKETCH_COLUMNS: usize = 2048;
/// The squared length in a lane without a cluster: far, but with room for a cost's arithmetic.
const NO_CLUSTER: f32 = 1e30;

/// A stored value, scaled for float32.
#[derive(Clone, Copy, Default)]
struct Term {
    /// The column's rank, by falling frequency.
    rank: u32,
    value: f32,
    /// In a rare column, its position in the list.
    position: u32,
}

/// What is known of a cluster's sum.
#[derive(Clone, Copy, Default)]
struct Total {
    weight: f64,
    squares: f64,
}

pub(super) struct SparseMeans<'a> {
    starts: &'a [usize],
    terms: Vec<Term>,
    is_spherical: bool,
    n_frequent: usize,
    /// The lanes of a frequent column. The last stands for no cluster.
    stride: usize,
    sums: Aligned<f32>,
    /// Where the list of each rare column starts.
    list_starts: Vec<usize>,
    /// Lanes and weighted values.
    lists: Vec<(u32, f32)>,
    /// The ranks that each task changes, which have about equally many values, and each rank's task.
    parts: Vec<Range<usize>>,
    part_of: Vec<u8>,
    sketch_width: usize,
    sketches: Vec<f32>,
    totals: Vec<Total>,
    /// See [`Clusters`].
    factors: Vec<f32>,
    norms: Vec<f32>,
}

impl<'a> SparseMeans<'a> {
    pub(super) fn new(source: &'a SparseSource, k: usize, run: &Run) -> Result<Self> {
        let (matrix, is_spherical) = (&source.rows.matrix, source.rows.is_spherical);
        let width = matrix.n_columns();
        memory::require(20.0 * (matrix.values().len() + width) as f64, "an index of X")?;
        let mut counts = vec![0_u32; width];
        matrix.columns().iter().for_each(|&column| counts[column as usize] += 1);
        let mut order: Vec<u32> = (0..width as u32).collect();
        run.sort_by(&mut order, |&a, &b| (counts[b as usize], a).cmp(&(counts[a as usize], b)))?;
        let least_frequent = (k / 4).max(4) as u32;
        let n_frequent = order.partition_point(|&column| counts[column as usize] >= least_frequent);
        let (mut ranks, mut list_starts) = (vec![0; width], vec![0]);
        for (rank, &column) in order.iter().enumerate() {
            ranks[column as usize] = rank as u32;
            if rank >= n_frequent {
                list_starts.push(list_starts[rank - n_frequent] + counts[column as usize] as usize);
            }
        }
        let (parts, part_of) = changes::parts(order.iter().map(|&column| counts[column as usize]));
        // A column that every row has may lie far from zero, which float32 could not resolve.
        let mut origins = vec![0.0; width];
        for (column, value) in matrix.entries(0).filter(|_| !is_spherical) {
            if counts[column as usize] as usize == matrix.n_rows() {
                origins[column as usize] = value;
            }
        }
        let stored = || matrix.columns().iter().map(|&column| column as usize).zip(matrix.values());
        let values: Vec<f64> = stored().map(|(column, value)| value - origins[column]).collect();
        let scale = if is_spherical { 1.0 } else { largest_magnitude(&values).max(1e-200).recip() };
        run.check()?;
        let term = |((column, _), value): ((usize, _), f64)| {
            counts[column] -= 1;
            Term { rank: ranks[column], value: (value * scale) as f32, position: counts[column] }
        };
        let sketch_width = width.next_power_of_two().clamp(4 * PADDING, SKETCH_COLUMNS);
        let mut means = Self {
            starts: matrix.starts(),
            terms: stored().zip(values).map(term).collect(),
            is_spherical,
            n_frequent,
            stride: PADDING,
            sums: Aligned::new(n_frequent * PADDING),
            lists: vec![(PADDING as u32 - 1, 0.0); list_starts[width - n_frequent]],
            list_starts,
            parts,
            part_of,
            sketch_width,
            sketches: vec![0.0; sketch_width],
            totals: vec![Total::default()],
            factors: Vec::new(),
            norms: Vec::new(),
        };
        means.refresh();
        Ok(means)
    }

    #[inline(always)]
    fn span(&self, row: u32) -> Range<usize> {
        self.starts[row as usize]..self.starts[row as usize + 1]
    }

    /// Where a column's values are listed, if it is rare.
    #[inline(always)]
    fn list(&self, rank: u32) -> Option<Range<usize>> {
        let at = (rank as usize).checked_sub(self.n_frequent)?;
        Some(self.list_starts[at]..self.list_starts[at + 1])
    }

    /// Starts fetching what the rows after position `at` will need.
    #[inline(always)]
    fn fetch_ahead(&self, at: usize, row_at: impl Fn(usize) -> Option<u32>) {
        if let Some(row) = row_at(at + 6) {
            prefetch(&self.starts[row as usize..][..0]);
        }
        if let Some(row) = row_at(at + 3) {
            prefetch(&self.terms[self.span(row)]);
        }
        let Some(row) = row_at(at + 1) else { return };
        for term in self.terms[self.span(row)].iter().take(32) {
            match self.list(term.rank) {
                Some(list) => prefetch(&self.lists[list]),
                None => prefetch(&self.sums[term.rank as usize * self.stride..][..1]),
            }
        }
    }

    /// Writes one member's products with the sums, and returns its squared length.
    #[inline(always)]
    fn multiply<S: Simd>(&self, simd: S, members: &[Member], at: usize, out: &mut [f32]) -> f32 {
        self.fetch_ahead(at, |at| members.get(at).map(|member| member.row));
        out.fill(0.0);
        let mut norm = 0.0;
        for &Term { rank, value, .. } in &self.terms[self.span(members[at].row)] {
            norm += value * value;
            if let Some(list) = self.list(rank) {
                f32::add_listed(out, &self.lists[list], value);
            } else {
                let sums = &self.sums[rank as usize * self.stride..][..self.stride];
                f32::add_scaled(simd, out, sums, value);
            }
        }
        norm
    }

    #[inline(always)]
    fn sketch(&self, cluster: usize) -> &[f32] {
        &self.sketches[cluster * self.sketch_width..][..self.sketch_width]
    }

    /// Makes the factors and the norms follow the totals.
    fn refresh(&mut self) {
        (self.factors, self.norms) = (vec![0.0; self.stride], vec![NO_CLUSTER; self.stride]);
        for (cluster, total) in self.totals.iter().enumerate() {
            let squares = total.squares.max(0.0);
            let least = (1e-6 * total.weight).max(1e-30);
            let divisor = least.max(if self.is_spherical { squares.sqrt() } else { total.weight });
            self.factors[cluster] = (-2.0 / divisor) as f32;
            self.norms[cluster] =
                if self.is_spherical { 1.0 } else { (squares / (divisor * divisor)) as f32 };
        }
    }
}

impl Means for SparseMeans<'_> {
    type Scratch = ();

    const MEETS_ALL: bool = true;

    fn n_candidates(&self) -> usize {
        64
    }

    fn pair_cost(&self) -> f64 {
        4.0 * (1 + self.terms.len() / self.starts.len()) as f64
    }

    fn scratch(&self) {}

    fn curvature(&self) -> f32 {
        f32::from(self.is_spherical)
    }

    fn concentration(&self, cluster: usize) -> f64 {
        let length = -2.0 / f64::from(self.factors[cluster]);
        if self.is_spherical { length / self.totals[cluster].weight } else { 1.0 }
    }

    fn compare(&self, members: &[Member], clusters: &[u32], (): &mut (), out: &mut [f32]) {
        let mut products = Aligned::new(self.stride);
        let rows = out.chunks_exact_mut(clusters.len().next_multiple_of(PADDING));
        dispatch!(simd => for (at, out) in rows.take(members.len()).enumerate() {
            let norm = self.multiply(simd, members, at, &mut products);
            for (out, id) in out.iter_mut().zip(clusters.iter().map(|&id| id as usize)) {
                *out = norm + self.norms[id] + self.factors[id] * products[id];
            }
        })
    }

    fn rivals(&self, members: &[Member], inverse_masses: &[f32], run: &Run) -> Result<Vec<Rival>> {
        let (k, stride) = (self.totals.len(), self.stride);
        let mut padded = inverse_masses.to_vec();
        padded.resize(stride, 0.0);
        let (factors, norms, curvature) = (&self.factors[..], &self.norms[..], self.curvature());
        let clusters = Clusters { factors, norms, inverse_masses: &padded, curvature };
        let mut rivals = vec![Rival::default(); members.len()];
        let step = ((1 << 20) / (self.pair_cost() as usize * (k + 64))).max(1);
        run.for_each(rivals.chunks_mut(step).zip(members.chunks(step)), |(rivals, members)| {
            let mut buffer = Aligned::new(2 * stride);
            let (distances, costs) = buffer.split_at_mut(stride);
            dispatch!(simd => for (at, (rival, member)) in rivals.iter_mut().zip(members).enumerate() {
                let (norm, own) = (self.multiply(simd, members, at, distances), member.cluster as usize);
                clusters.price(simd, (norm, member.weight), distances, costs);
                costs[own] = f32::INFINITY;
                let (best, cost, _) = two_least(simd, costs);
                let best = if cost < NO_CLUSTER / 4.0 && best < k { best } else { own };
                *rival = Rival {
                    cluster: best as u32,
                    distance: distances[best],
                    own_distance: distances[own],
                };
            })
        })?;
        Ok(rivals)
    }

    fn separations(&self, cluster: usize, others: &[u32], (): &mut (), out: &mut [f32]) {
        let (own, norm) = (self.sketch(cluster), self.norms[cluster]);
        dispatch!(simd => for (out, &other) in out.iter_mut().zip(others) {
            let factor = self.factors[other as usize];
            let product = dot(simd, own, self.sketch(other as usize)) * self.factors[cluster];
            *out = (norm + self.norms[other as usize] - 0.5 * product * factor).max(0.0);
        })
    }

    fn update(&mut self, changes: &[&[Change]], weights: &[f64], run: &Run) -> Result<()> {
        self.apply(changes, run)?;
        self.totals.iter_mut().zip(weights).for_each(|(total, &weight)| total.weight = weight);
        self.refresh();
        Ok(())
    }

    fn blend(&mut self, blends: &[Blend], run: &Run) -> Result<()> {
        self.regroup(blends, run)?;
        self.refresh();
        Ok(())
    }

    /// None: written out they could be far larger than the rows, and the members define them.
    fn centers(&self) -> Vec<f64> {
        Vec::new()
    }
}
