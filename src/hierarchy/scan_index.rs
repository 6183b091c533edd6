//! Quantised centres, scanned in tiles: the index for many dimensions, where boxes rule nothing out.
//! A merge moves the last centre into the freed place, so a scan meets no gaps.
//!
//! Quantised centres at distance `r`, with errors `a` and `b`, are truly at least `r - a - b` apart.
//! For any `0 < t < 1` the square of that is at least `(1 - t) (r² - 2 (a² + b²) / t)`. So a
//! centre's error, and its spread too, can be added to its squared norm once, and the scan needs
//! no root.

use std::sync::Mutex;

use super::kernels::{QuantizedBlock, QuantizedProbes, lowest_within, next_block_in_reach};
use super::members::Gathered;
use super::schedule::{Near, Pair};
use super::summaries::{Search, Summaries};
use crate::kernel::{BLOCK, Panel, dispatch, put};
use crate::quantize::{BlockTerms, Precision, Quantizer, Tally, Terms};
use crate::rng::Rng;
use crate::run::{Run, lock, rows_per_block};
use crate::{Result, bits};

/// Any index measures about this many candidates in a search, as it closes in on the nearest.
const TRUE_CANDIDATES: usize = 12;
/// The precision is judged as if there had been at least so many searches.
const LEAST_SEARCHES: usize = 256;
/// Covers the float32 roundings in a score.
const ROUND_UP: f64 = 1.0 + 1e-5;

pub(super) struct ScanIndex {
    quantizer: Quantizer,
    /// By place: each quantised centre for the broadcast side of the tile, and again for the lanes.
    words: Vec<u32>,
    terms: Vec<Terms>,
    panel: Panel<u32>,
    blocks: Vec<QuantizedBlock>,
    /// The cluster in each place, and each cluster's place.
    ids: Vec<u32>,
    places: Vec<u32>,
    tally: Mutex<Tally>,
}

impl ScanIndex {
    pub(super) fn new(
        summaries: &Summaries,
        ids: Vec<u32>,
        precision: Precision,
        run: &Run,
    ) -> Result<Self> {
        let (len, dims) = (ids.len(), summaries.dims);
        let mut sample = Vec::new();
        Rng::new(0).spread(len, 63).for_each(|at| sample.extend(summaries.probe(ids[at]).center));
        let mut index = Self {
            quantizer: Quantizer::around(&sample, dims, precision),
            words: vec![0; len * precision.words(dims)],
            terms: vec![Terms::default(); len],
            panel: Panel::zeros(len, precision.words(dims)),
            blocks: vec![
                QuantizedBlock { terms: BlockTerms::ZERO, weights: [0.0; BLOCK] };
                len.div_ceil(BLOCK)
            ],
            places: vec![0; ids.iter().max().map_or(0, |&id| id as usize + 1)],
            ids,
            tally: Mutex::default(),
        };
        index.ids.iter().zip(0..).for_each(|(&id, place)| index.places[id as usize] = place);
        index.refresh((0..len).collect(), summaries, run)?;
        Ok(index)
    }

    pub(super) fn living(&self) -> Vec<u32> {
        self.ids.clone()
    }

    /// Whether measuring false candidates has cost more than a finer index would have.
    pub(super) fn is_too_coarse(&self) -> bool {
        let (tally, Quantizer { precision, origin, .. }) = (*lock(&self.tally), &self.quantizer);
        let pairs = tally.pairs.max(LEAST_SEARCHES * self.ids.len());
        precision.is_too_coarse(origin.len(), Tally { pairs, ..tally })
    }

    /// Follows merges that the summaries have made.
    pub(super) fn merge(&mut self, pairs: &[Pair], summaries: &Summaries, run: &Run) -> Result<()> {
        let mut stale = Vec::with_capacity(2 * pairs.len());
        for pair in pairs {
            let place = self.places[pair.absorbed as usize];
            self.places[self.ids[self.ids.len() - 1] as usize] = place;
            self.ids.swap_remove(place as usize);
            stale.push(place as usize);
        }
        stale.retain(|&place| place < self.ids.len());
        stale.extend(pairs.iter().map(|pair| self.places[pair.kept as usize] as usize));
        stale.sort_unstable();
        stale.dedup();
        self.refresh(stale, summaries, run)
    }

    /// Quantises the clusters in some places, which ascend.
    fn refresh(&mut self, places: Vec<usize>, summaries: &Summaries, run: &Run) -> Result<()> {
        let Self { quantizer, words, terms, panel, blocks, ids, .. } = self;
        let (precision, width) = (quantizer.precision, quantizer.precision.words(summaries.dims));
        let rows = words.chunks_mut(BLOCK * width).zip(terms.chunks_mut(BLOCK));
        let (mut storage, mut next) = (rows.zip(panel.blocks_mut().zip(blocks)), 0);
        let mut parts = Vec::new();
        for places in places.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            let skipped = places[0] / BLOCK - std::mem::replace(&mut next, places[0] / BLOCK + 1);
            parts.push((places, storage.nth(skipped).expect("each place has a block")));
        }
        let places_per_task = rows_per_block(16 * summaries.dims + 512);
        let step = (places_per_task * parts.len() / places.len().max(1)).max(1);
        run.for_each(parts.chunks_mut(step), |parts| {
            let (mut center, mut for_lanes) = (Vec::new(), Vec::new());
            for (places, ((words, terms), (panel, block))) in parts {
                for &place in &**places {
                    let (lane, cluster) = (place % BLOCK, summaries.probe(ids[place]));
                    let words = &mut words[lane * width..][..width];
                    cluster.center.clone_into(&mut center);
                    terms[lane] = encode(quantizer, (&mut center, cluster.spread), words);
                    block.terms.set(lane, terms[lane]);
                    block.weights[lane] = cluster.weight as f32;
                    for_lanes.clear();
                    for_lanes.extend(words.iter().map(|&word| precision.for_block(word)));
                    put(panel, lane, &for_lanes);
                }
            }
        })
    }

    fn weight(&self, place: usize) -> f32 {
        self.blocks[place / BLOCK].weights[place % BLOCK]
    }

    /// Searches from at most [`BLOCK`] clusters, starting near the cluster `guide`. Each search is
    /// the same whichever others it is made with.
    pub(super) fn search(
        &self,
        summaries: &Summaries,
        (ids, guide): (&[u32], u32),
        found: &mut [Near],
        scratch: &mut Gathered,
        run: &Run,
    ) {
        let (len, width) = (self.ids.len(), self.quantizer.precision.words(summaries.dims));
        let places: Vec<usize> = ids.iter().map(|&id| self.places[id as usize] as usize).collect();
        let mut probes = QuantizedProbes {
            words: places.iter().map(|&at| &self.words[at * width..]).collect(),
            terms: places.iter().map(|&at| self.terms[at]).collect(),
            weights: places.iter().map(|&at| self.weight(at)).collect(),
            limits: vec![f32::INFINITY; ids.len()],
        };
        let mut searches: Vec<Search> = ids.iter().map(|&id| Search::new(id)).collect();
        let mut hits = vec![(0, [0.0; BLOCK]); ids.len()];
        let scale = self.quantizer.scale.powi(2) * ROUND_UP / (1.0 - tolerance(&self.quantizer));
        let mut n_exact = vec![0_usize; ids.len()];
        // Near clusters tend to have near places, and finding one early tightens the limit.
        let (start, n_blocks) = (self.places[guide as usize] as usize / BLOCK, len.div_ceil(BLOCK));
        for mut blocks in [start..n_blocks, 0..start] {
            while let Some(block) = next_block_in_reach(
                self.quantizer.precision,
                &probes,
                (&self.panel, &self.blocks, &mut blocks),
                &mut hits,
            ) {
                let (first, weights) = (block * BLOCK, &self.blocks[block].weights);
                dispatch!(simd => for (i, (mask, sums)) in hits.iter().enumerate() {
                    let own = if places[i] / BLOCK == block { 1 << (places[i] % BLOCK) } else { 0 };
                    let mask = mask & !own & bits::lowest(BLOCK.min(len - first));
                    if mask == 0 {
                        continue;
                    }
                    let (search, mut scores) = (&mut searches[i], [f64::INFINITY; BLOCK]);
                    for lane in bits::ones(mask) {
                        let weights = f64::from(probes.weights[i] + weights[lane]);
                        scores[lane] = f64::from(sums[lane].max(0.0)) / (weights * scale);
                    }
                    while let Some(lane) = lowest_within(simd, &scores, search.limit) {
                        scores[lane] = f64::INFINITY;
                        summaries.offer(search, self.ids[first + lane], scratch, run);
                        n_exact[i] += 1;
                    }
                    probes.limits[i] = (search.limit * scale) as f32 + 1e-25;
                });
                if run.check().is_err() {
                    return;
                }
            }
        }
        found.iter_mut().zip(searches).for_each(|(near, search)| *near = search.best);
        let mut tally = lock(&self.tally);
        tally.pairs += ids.len() * len;
        tally.false_candidates +=
            n_exact.iter().map(|n| n.saturating_sub(TRUE_CANDIDATES)).sum::<usize>();
    }
}

/// The `t` of the bound. It is tightest where `t` is the ratio of the errors to the distance.
fn tolerance(quantizer: &Quantizer) -> f64 {
    match quantizer.precision {
        Precision::Int7 => 0.025_f64.max(0.002 * (quantizer.origin.len() as f64).sqrt()),
        Precision::Int8 => 0.025,
        Precision::Int16 => 1e-3,
        Precision::Float32 => 1e-4,
    }
}

/// Quantises a centre, with its spread and its error in its norm.
fn encode(quantizer: &Quantizer, (center, spread): (&mut [f64], f64), words: &mut [u32]) -> Terms {
    let terms = quantizer.encode(center, words);
    let spread = (spread * quantizer.scale.powi(2)).clamp(-1e30, 1e30);
    let error = 2.0 * f64::from(terms.error).powi(2) / tolerance(quantizer);
    let norm = f64::from(terms.norm) + spread / (1.0 - tolerance(quantizer)) - error;
    Terms { norm: (norm as f32).next_down(), ..terms }
}
