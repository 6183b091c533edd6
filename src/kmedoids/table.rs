//! A float32 table of lower bounds on all distances, and the prices of swaps under it.
//!
//! It is cut into *strips* of 64 candidates. One pass down a strip prices the swaps of all its
//! candidates with all medoids, in a few vector instructions for each row.

use fearless_simd::prelude::*;

use crate::kernel::tile::load;
use crate::kernel::{Aligned, BLOCK, dispatch};

/// The distances between one row and the candidates of a strip.
pub(super) type Line = [f32; BLOCK];

pub(super) struct Table {
    values: Aligned<f32>,
    /// Each row's weight, and then zeros up to a whole strip.
    weights: Vec<f32>,
    len: usize,
}

/// Each row's distances to its two nearest medoids, and its cluster, up to a whole strip.
pub(super) struct Nearest {
    pub(super) firsts: Vec<f32>,
    pub(super) seconds: Vec<f32>,
    pub(super) clusters: Vec<u32>,
}

impl Nearest {
    /// No medoids yet.
    pub(super) fn none(len: usize) -> Self {
        let far = vec![f32::INFINITY; len.next_multiple_of(BLOCK)];
        Self { clusters: vec![0; far.len()], firsts: far.clone(), seconds: far }
    }
}

/// For each candidate of a strip, its best swap.
pub(super) struct Prices {
    /// What the rows nearer to it than to any medoid save.
    pub(super) gains: Line,
    /// What the other rows of the cluster then lose with their medoid.
    pub(super) losses: Line,
    pub(super) clusters: [u32; BLOCK],
}

impl Table {
    /// Zeros, for rows of these weights.
    pub(super) fn new(weights: &[f64]) -> Self {
        let (len, padded) = (weights.len(), weights.len().next_multiple_of(BLOCK));
        let mut weights: Vec<f32> = weights.iter().map(|&weight| weight as f32).collect();
        weights.resize(padded, 0.0);
        Self { values: Aligned::new((padded + 1) * padded), weights, len }
    }

    pub(super) fn n_strips(&self) -> usize {
        self.weights.len() / BLOCK
    }

    /// The lines of a strip. A spare one keeps a row's lines from sharing their cache sets.
    fn stride(&self) -> usize {
        self.weights.len() + 1
    }

    pub(super) fn strips_mut(&mut self) -> std::slice::ChunksExactMut<'_, Line> {
        let stride = self.stride();
        self.values.as_chunks_mut().0.chunks_exact_mut(stride)
    }

    #[inline(always)]
    fn strips(&self) -> std::slice::ChunksExact<'_, Line> {
        self.values.as_chunks().0.chunks_exact(self.stride())
    }

    /// `losses` is scratch, with a line for each cluster.
    pub(super) fn prices(&self, strip: usize, nearest: &Nearest, losses: &mut [f32]) -> Prices {
        let lines = &self.strips().nth(strip).expect("the strip exists")[..self.len];
        losses.fill(0.0);
        dispatch!(simd => prices(simd, lines, &self.weights, nearest, losses.as_chunks_mut().0))
    }

    /// The rows' nearest of some medoids.
    pub(super) fn nearest(&self, medoids: &[u32]) -> Nearest {
        let mut nearest = Nearest::none(self.len);
        self.update(&mut nearest, medoids, 0, medoids[0]);
        nearest
    }

    /// Follows a swap, after which `cluster` has another medoid than `gone`.
    pub(super) fn update(&self, nearest: &mut Nearest, medoids: &[u32], cluster: u32, gone: u32) {
        dispatch!(simd => for (strip, lines) in self.strips().enumerate() {
            update(simd, (lines, strip * BLOCK), nearest, medoids, cluster, gone);
        })
    }

    /// The gain and the loss of one swap.
    pub(super) fn price(&self, candidate: u32, cluster: u32, nearest: &Nearest) -> (f32, f32) {
        dispatch!(simd => self.price_with(simd, candidate as usize, cluster, nearest))
    }

    #[inline(always)]
    fn price_with<S: Simd>(
        &self,
        simd: S,
        candidate: usize,
        cluster: u32,
        nearest: &Nearest,
    ) -> (f32, f32) {
        let zero = S::f32s::splat(simd, 0.0);
        let (mut gain, mut loss) = (zero, zero);
        for (strip, lines) in self.strips().enumerate() {
            let (line, part) = (&lines[candidate], strip * BLOCK..(strip + 1) * BLOCK);
            let (firsts, seconds) = (&nearest.firsts[part.clone()], &nearest.seconds[part.clone()]);
            let (clusters, weights) = (&nearest.clusters[part.clone()], &self.weights[part]);
            for at in (0..BLOCK).step_by(S::f32s::LEN) {
                let kept = floats(simd, line, at).min(floats(simd, seconds, at));
                let change = (kept - floats(simd, firsts, at)) * floats(simd, weights, at);
                let is_member = load::<S, S::u32s>(simd, &clusters[at..]).simd_eq(cluster);
                gain -= change.min(zero);
                loss += is_member.select(change.max(zero), zero);
            }
        }
        (gain.reduce_sum(), loss.reduce_sum())
    }

    pub(super) fn cost(&self, nearest: &Nearest) -> f64 {
        let costs = nearest.firsts.iter().zip(&self.weights).map(|(first, weight)| first * weight);
        costs.map(f64::from).sum()
    }
}

#[inline(always)]
fn floats<S: Simd>(simd: S, values: &[f32], at: usize) -> S::f32s {
    load(simd, &values[at..])
}

#[inline(always)]
fn prices<S: Simd>(
    simd: S,
    lines: &[Line],
    weights: &[f32],
    nearest: &Nearest,
    losses: &mut [Line],
) -> Prices {
    let (zero, lanes) = (S::f32s::splat(simd, 0.0), S::f32s::LEN);
    // The narrowest vectors need all of these.
    let mut gains = [zero; BLOCK / 4];
    let to_medoids = nearest.firsts.iter().zip(&nearest.seconds).zip(&nearest.clusters);
    for ((line, &weight), ((&first, &second), &cluster)) in
        lines.iter().zip(weights).zip(to_medoids)
    {
        let (losses, weight) = (&mut losses[cluster as usize], S::f32s::splat(simd, weight));
        for (vector, gain) in gains[..BLOCK / lanes].iter_mut().enumerate() {
            let at = vector * lanes;
            let change = floats(simd, line, at).min(second) - first;
            *gain = change.min(zero).mul_add(weight, *gain);
            let loss = change.max(zero).mul_add(weight, floats(simd, losses, at));
            loss.store_slice(&mut losses[at..at + lanes]);
        }
    }
    let mut best = Prices { gains: [0.0; BLOCK], losses: [0.0; BLOCK], clusters: [0; BLOCK] };
    for (vector, &gain) in gains[..BLOCK / lanes].iter().enumerate() {
        let at = vector * lanes;
        let (mut least, mut cheapest) = (zero + f32::INFINITY, S::u32s::splat(simd, 0));
        for (losses, cluster) in losses.iter().zip(0u32..) {
            let loss = floats(simd, losses, at);
            cheapest = loss.simd_lt(least).select(S::u32s::splat(simd, cluster), cheapest);
            least = least.min(loss);
        }
        (zero - gain).store_slice(&mut best.gains[at..at + lanes]);
        least.store_slice(&mut best.losses[at..at + lanes]);
        cheapest.store_slice(&mut best.clusters[at..at + lanes]);
    }
    best
}

/// [`Table::update`] for the rows of one strip, which start at `start`. Where none had the medoid
/// that is gone among its nearest two, only the new one is looked at.
#[inline(always)]
fn update<S: Simd>(
    simd: S,
    (lines, start): (&[Line], usize),
    nearest: &mut Nearest,
    medoids: &[u32],
    cluster: u32,
    gone: u32,
) {
    let (far, lanes) = (S::f32s::splat(simd, f32::INFINITY), S::f32s::LEN);
    for at in (0..BLOCK).step_by(lanes) {
        let part = start + at..start + at + lanes;
        let mut first = floats(simd, &nearest.firsts, part.start);
        let mut second = floats(simd, &nearest.seconds, part.start);
        let mut clusters: S::u32s = load(simd, &nearest.clusters[part.start..]);
        let mut offered = cluster..cluster + 1;
        if floats(simd, &lines[gone as usize], at).simd_le(second).any_true() {
            (first, second, offered) = (far, far, 0..medoids.len() as u32);
        }
        for cluster in offered {
            let distance = floats(simd, &lines[medoids[cluster as usize] as usize], at);
            clusters = distance.simd_lt(first).select(S::u32s::splat(simd, cluster), clusters);
            (first, second) = (first.min(distance), second.min(first.max(distance)));
        }
        first.store_slice(&mut nearest.firsts[part.clone()]);
        second.store_slice(&mut nearest.seconds[part.clone()]);
        clusters.store_slice(&mut nearest.clusters[part]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::at_every_level;

    #[test]
    fn prices_are_the_changes_in_cost() {
        // Small whole numbers keep every sum exact.
        let (len, distance) = (70, |a: usize, b: usize| ((a * b + 3) * a.abs_diff(b) % 23) as f32);
        let weights: Vec<f64> = (0..len).map(|row| (1 + row % 3) as f64).collect();
        let mut table = Table::new(&weights);
        for (strip, lines) in table.strips_mut().enumerate() {
            for (row, line) in lines[..len].iter_mut().enumerate() {
                *line = std::array::from_fn(|lane| distance(row, strip * BLOCK + lane));
            }
        }
        let cost = |medoids: [u32; 3]| -> f64 {
            let least =
                |row| medoids.map(|to| distance(row, to as usize)).into_iter().reduce(f32::min);
            (0..len).map(|row| weights[row] * f64::from(least(row).unwrap())).sum()
        };
        at_every_level(|| {
            let (medoids, mut nearest) = ([4, 66, 9], table.nearest(&[4, 30, 9]));
            table.update(&mut nearest, &medoids, 1, 30);
            assert_eq!(table.cost(&nearest), cost(medoids));
            for row in 0..len {
                let change = |cluster: u32| {
                    let mut swapped = medoids;
                    swapped[cluster as usize] = row as u32;
                    (cost(swapped) - cost(medoids)) as f32
                };
                let prices = table.prices(row / BLOCK, &nearest, &mut [0.0; 3 * BLOCK]);
                let (lane, best) = (row % BLOCK, change(0).min(change(1)).min(change(2)));
                assert_eq!(prices.losses[lane] - prices.gains[lane], best);
                let (gain, loss) = table.price(row as u32, prices.clusters[lane], &nearest);
                assert_eq!(loss - gain, best);
            }
        });
    }
}
