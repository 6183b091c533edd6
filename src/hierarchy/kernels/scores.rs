//! Scores of clusters that are given by their centres.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernel::larger;
use crate::kernel::norm::{Largest, Magnitudes};
use crate::kernel::quantized::{BlockTerms, Precision, Terms, lower_bounds};
use crate::kernel::quantized_products::{Product, dispatch_product};
use crate::kernel::tile::{FusedSquares, load};
use crate::kernel::{BLOCK, Block, Norm, Panel, Step, dispatch};

/// The places in a leaf of the tree of centres. More means fewer boxes, but more scores.
pub(crate) const LEAF: usize = 32;

/// The squared distance between two points, each given as rounded coordinates and then their
/// corrections.
#[inline(always)]
pub(crate) fn split_key(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_lows), (b, b_lows)) = (a.split_at(a.len() / 2), b.split_at(a.len() / 2));
    let whole = a.len() / 8 * 8;
    let difference = |k: usize| (a[k] - b[k]) + (a_lows[k] - b_lows[k]);
    let rest = Norm::Squared.of((whole..a.len()).map(difference));
    if whole == 0 { rest } else { rest + split_key_in_lanes([a, b, a_lows, b_lows]) }
}

fn split_key_in_lanes(parts: [&[f64]; 4]) -> f64 {
    let [a, b, a_lows, b_lows] = parts.map(|part| part.as_chunks::<8>().0);
    dispatch!(_ => {
        let mut sums = [0.0; 8];
        for ((a, b), (a_lows, b_lows)) in a.iter().zip(b).zip(a_lows.iter().zip(b_lows)) {
            for lane in 0..8 {
                let difference = (a[lane] - b[lane]) + (a_lows[lane] - b_lows[lane]);
                sums[lane] += difference * difference;
            }
        }
        sums.iter().sum()
    })
}

/// A cluster. The *score* of two is (the key of their centres + both spreads) / (both weights).
#[derive(Clone, Copy)]
pub(crate) struct Probe<'a> {
    pub(crate) center: &'a [f64],
    pub(crate) spread: f64,
    pub(crate) weight: f64,
}

impl Probe<'_> {
    /// A lower bound on the score with any cluster in a box: the low corner and the least spread,
    /// then the high corner and the greatest weight.
    #[inline(always)]
    pub(crate) fn box_score(self, norm: Norm, bounds: &[f64]) -> f64 {
        let dims = self.center.len();
        let (low, high) = bounds[..2 * dims + 2].split_at(dims + 1);
        let sides = self.center.iter().zip(low.iter().zip(high));
        let key = norm.of(sides.map(|(x, (low, high))| larger(larger(low - x, x - high), 0.0)));
        (key + low[dims] + self.spread) / (high[dims] + self.weight)
    }
}

/// The scores with a leaf's clusters, given a column for each coordinate, the spreads and the
/// weights.
#[inline(always)]
pub(crate) fn leaf_scores<S: Simd>(
    simd: S,
    norm: Norm,
    probe: Probe,
    leaf: &[[f64; LEAF]],
) -> [f64; LEAF] {
    let dims = probe.center.len();
    let (spreads, weights) = (&leaf[dims], &leaf[dims + 1]);
    let mut scores = [0.0; LEAF];
    for first in (0..LEAF).step_by(4 * S::f64s::LEN) {
        let mut keys = [S::f64s::splat(simd, 0.0); 4];
        for (column, &x) in leaf.iter().zip(probe.center) {
            let x = S::f64s::splat(simd, x);
            for (vector, key) in keys.iter_mut().enumerate() {
                let points = load(simd, &column[first + vector * S::f64s::LEN..]);
                *key = match norm {
                    Norm::Squared => FusedSquares.step(*key, x, points),
                    Norm::Sum => Magnitudes.step(*key, x, points),
                    Norm::Largest => Largest.step(*key, x, points),
                };
            }
        }
        for (vector, key) in keys.into_iter().enumerate() {
            let at = first + vector * S::f64s::LEN;
            let sum = key + load::<S, S::f64s>(simd, &spreads[at..]) + probe.spread;
            let score = sum / (load::<S, S::f64s>(simd, &weights[at..]) + probe.weight);
            score.store_slice(&mut scores[at..at + S::f64s::LEN]);
        }
    }
    scores
}

/// A block of rounded centres' terms and weights.
#[derive(Clone)]
pub(crate) struct QuantizedBlock {
    pub(crate) terms: BlockTerms,
    pub(crate) weights: [f32; BLOCK],
}

/// Rounded centres to search from, each with its weight and its limit on scores.
pub(crate) struct QuantizedProbes<'a> {
    pub(crate) words: Vec<&'a [u32]>,
    pub(crate) terms: Vec<Terms>,
    pub(crate) weights: Vec<f32>,
    pub(crate) limits: Vec<f32>,
}

/// Takes blocks from a range until one has a key of at most some probe's limit times both weights.
/// `hits` then has, for each probe, the mask of such lanes and their keys.
pub(crate) fn next_block_in_reach(
    precision: Precision,
    probes: &QuantizedProbes,
    blocks: (&Panel<u32>, &[QuantizedBlock], &mut Range<usize>),
    hits: &mut [(u64, [f32; BLOCK])],
) -> Option<usize> {
    #[inline(always)]
    fn sweep<S: Simd>(
        simd: S,
        product: &impl Product<S>,
        probes: &QuantizedProbes,
        (panel, blocks, range): (&Panel<u32>, &[QuantizedBlock], &mut Range<usize>),
        hits: &mut [(u64, [f32; BLOCK])],
    ) -> Option<usize> {
        let (terms, n_probes) = (&probes.terms[..], probes.terms.len());
        let (words, hits) = (&probes.words[..n_probes], &mut hits[..n_probes]);
        let (weights, limits) = (&probes.weights[..n_probes], &probes.limits[..n_probes]);
        hits.iter_mut().for_each(|hit| hit.0 = 0);
        for at in range {
            let (block, mut is_hit) = (&blocks[at], false);
            lower_bounds(
                simd,
                product,
                terms,
                #[inline(always)]
                |i| words[i],
                (Block { width: BLOCK, ..panel.block(at) }, &block.terms),
                #[inline(always)]
                |i, j, keys| {
                    let both = load::<S, S::f32s>(simd, &block.weights[j..]) + weights[i];
                    let lanes = keys.simd_le(both * limits[i]).to_bitmask();
                    if lanes != 0 {
                        keys.store_slice(&mut hits[i].1[j..j + S::f32s::LEN]);
                        hits[i].0 |= lanes << j;
                        is_hit = true;
                    }
                },
            );
            if is_hit {
                return Some(at);
            }
        }
        None
    }
    dispatch_product!(precision, simd, product => sweep(simd, product, probes, blocks, hits))
}
