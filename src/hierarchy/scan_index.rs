//! Quantised centres, scanned in tiles: the index for many dimensions, where boxes rule nothing out.
//! A merge moves the last centre into the freed place, so a scan meets no gaps.
//!
//! Quantised centres at distance `r`, with errors `a` and `b`, are truly at least `r - a - b` apart.
//! For any `0 < t < 1` the square of that is at least `(1 - t) (r² - 2 (a² + b²) / t)`. So a
//! centre's error, and its spread too, can be added to its squared norm once, and the scan needs
//! no root.

use std::sync::Mutex;

use super::kernels::{Probe, QuantizedBlock, QuantizedProbes, lowest_within, next_block_in_reach};
use super::members::Gathered;
use super::schedule::Near;
use super::summaries::{Search, Summaries};
use crate::kernel::{BLOCK, Panel, dispatch};
use crate::quantize::{BlockTerms, Precision, Quantizer, Tally, Terms};
use crate::rng::Rng;
use crate::run::{Run, lock};
use crate::{Result, bits};

/// Any index measures about this many candidates in a search, as it closes in on the nearest.
const TRUE_CANDIDATES: usize = 12;
/// Searches before the precision is judged.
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
        for place in 0..len {
            index.store(place, summaries.probe(index.ids[place]));
            if place.is_multiple_of(BLOCK) {
                run.check()?;
            }
        }
        Ok(index)
    }

    pub(super) fn living(&self) -> Vec<u32> {
        self.ids.clone()
    }

    /// Whether measuring false candidates has cost more than a finer index would have.
    pub(super) fn is_too_coarse(&self) -> bool {
        let (tally, Quantizer { precision, origin, .. }) = (*lock(&self.tally), &self.quantizer);
        tally.pairs >= LEAST_SEARCHES * self.ids.len()
            && precision.is_too_coarse(origin.len(), tally)
    }

    pub(super) fn merge(&mut self, kept: u32, absorbed: u32, union: Probe) {
        self.store(self.places[kept as usize] as usize, union);
        let (place, last) = (self.places[absorbed as usize] as usize, self.ids.len() - 1);
        let width = self.words.len() / self.ids.len();
        self.words.copy_within(last * width.., place * width);
        (self.ids[place], self.terms[place]) = (self.ids[last], self.terms[last]);
        self.publish(place, self.weight(last));
        self.ids.truncate(last);
        self.words.truncate(last * width);
    }

    fn store(&mut self, place: usize, cluster: Probe) {
        let width = self.words.len() / self.ids.len();
        let words = &mut self.words[place * width..][..width];
        let terms = self.quantizer.encode(&mut cluster.center.to_vec(), words);
        let spread = (cluster.spread * self.quantizer.scale.powi(2)).clamp(-1e30, 1e30);
        let error = 2.0 * f64::from(terms.error).powi(2) / self.tolerance();
        let norm = f64::from(terms.norm) + spread / (1.0 - self.tolerance()) - error;
        self.terms[place] = Terms { norm: (norm as f32).next_down(), ..terms };
        self.publish(place, cluster.weight as f32);
    }

    /// The `t` of the bound. It is tightest where `t` is the ratio of the errors to the distance.
    fn tolerance(&self) -> f64 {
        match self.quantizer.precision {
            Precision::Int7 => 0.025_f64.max(0.002 * (self.quantizer.origin.len() as f64).sqrt()),
            Precision::Int8 => 0.025,
            Precision::Int16 => 1e-3,
            Precision::Float32 => 1e-4,
        }
    }

    fn weight(&self, place: usize) -> f32 {
        self.blocks[place / BLOCK].weights[place % BLOCK]
    }

    /// Copies a place to the side of the lanes.
    fn publish(&mut self, place: usize, weight: f32) {
        let (width, precision) = (self.words.len() / self.ids.len(), self.quantizer.precision);
        let words = self.words[place * width..][..width].iter();
        self.panel.set(place, &words.map(|&word| precision.for_block(word)).collect::<Vec<_>>());
        let block = &mut self.blocks[place / BLOCK];
        block.terms.set(place % BLOCK, self.terms[place]);
        block.weights[place % BLOCK] = weight;
        self.places[self.ids[place] as usize] = place as u32;
    }

    /// Searches from at most [`BLOCK`] clusters.
    pub(super) fn search(
        &self,
        summaries: &Summaries,
        ids: &[u32],
        found: &mut [Near],
        scratch: &mut Gathered,
        run: &Run,
    ) {
        let (len, width) = (self.ids.len(), self.words.len() / self.ids.len());
        let places: Vec<usize> = ids.iter().map(|&id| self.places[id as usize] as usize).collect();
        let mut probes = QuantizedProbes {
            words: places.iter().map(|&at| &self.words[at * width..]).collect(),
            terms: places.iter().map(|&at| self.terms[at]).collect(),
            weights: places.iter().map(|&at| self.weight(at)).collect(),
            limits: vec![f32::INFINITY; ids.len()],
        };
        let mut searches: Vec<Search> = ids.iter().map(|&id| Search::new(id)).collect();
        let mut hits = vec![(0, [0.0; BLOCK]); ids.len()];
        let scale = self.quantizer.scale.powi(2) * ROUND_UP / (1.0 - self.tolerance());
        let mut n_exact = 0_usize;
        // Near clusters tend to have near places, and finding one early tightens the limit.
        let (start, n_blocks) = (places[0] / BLOCK, len.div_ceil(BLOCK));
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
                        n_exact += 1;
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
        tally.false_candidates += n_exact.saturating_sub(TRUE_CANDIDATES * ids.len());
    }
}
