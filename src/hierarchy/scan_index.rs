//! Rounded centres, scanned in tiles: the index for many dimensions, where boxes rule nothing out.
//! A merge moves the last centre into the freed place, so a scan meets no gaps.
//!
//! Rounded centres at distance `r`, with slacks `a` and `b`, are truly at least `r - a - b` apart.
//! For any `0 < t < 1` the square of that is at least `(1 - t) (r² - 2 (a² + b²) / t)`. So a
//! centre's slack, and its spread too, can be added to its squared norm once, and the scan needs
//! no root.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::members::Gathered;
use super::schedule::Near;
use super::summaries::{Search, Summaries};
use crate::kernel::linkage::{
    Probe, RoundedBlock, RoundedProbes, lowest_within, next_block_in_reach,
};
use crate::kernel::{BLOCK, Panel, dispatch};
use crate::quantize::{BlockTerms, Precision, Quantizer, Terms};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, bits};

/// How many steps of the scan, on one word of one centre, cost as much as measuring one
/// coordinate exactly.
const EXACT_COST: i64 = 25;
/// Covers the float32 roundings in a score.
const ROUND_UP: f64 = 1.0 + 1e-5;

pub(super) struct ScanIndex {
    frame: Quantizer,
    /// By place: each rounded centre for the broadcast side of the tile, and again for the lanes.
    words: Vec<u32>,
    terms: Vec<Terms>,
    panel: Panel<u32>,
    blocks: Vec<RoundedBlock>,
    /// The cluster in each place, and each cluster's place.
    ids: Vec<u32>,
    places: Vec<u32>,
    /// What exact measurements have cost beyond what rounding has saved.
    loss: AtomicI64,
}

impl ScanIndex {
    /// Roughly the nanoseconds of a search.
    pub(super) fn cost(len: usize, words: usize) -> f64 {
        300.0 + len as f64 * (0.1 + 0.012 * words as f64)
    }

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
            frame: Quantizer::around(&sample, dims, precision),
            words: vec![0; len * precision.words(dims)],
            terms: vec![Terms::default(); len],
            panel: Panel::zeros(len, precision.words(dims)),
            blocks: vec![
                RoundedBlock { terms: BlockTerms::ZERO, weights: [0.0; BLOCK] };
                len.div_ceil(BLOCK)
            ],
            places: vec![0; ids.iter().max().map_or(0, |&id| id as usize + 1)],
            ids,
            loss: AtomicI64::new(0),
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
        self.loss.load(Relaxed) > 1000 * self.words.len() as i64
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
        let terms = self.frame.encode(&mut cluster.center.to_vec(), words);
        let spread = (cluster.spread * self.frame.scale.powi(2)).min(1e30);
        let slack = 2.0 * f64::from(terms.error).powi(2) / self.tolerance();
        let norm = f64::from(terms.norm) + spread / (1.0 - self.tolerance()) - slack;
        self.terms[place] = Terms { norm: (norm as f32).next_down(), ..terms };
        self.publish(place, cluster.weight as f32);
    }

    /// The `t` of the bound. It is tightest where `t` is the ratio of the slacks to the distance.
    fn tolerance(&self) -> f64 {
        match self.frame.precision {
            Precision::Int7 => 0.025_f64.max(0.002 * (self.frame.origin.len() as f64).sqrt()),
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
        let (width, precision) = (self.words.len() / self.ids.len(), self.frame.precision);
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
        let mut probes = RoundedProbes {
            words: places.iter().map(|&at| &self.words[at * width..]).collect(),
            terms: places.iter().map(|&at| self.terms[at]).collect(),
            weights: places.iter().map(|&at| self.weight(at)).collect(),
            limits: vec![f32::INFINITY; ids.len()],
        };
        let mut searches: Vec<Search> = ids.iter().map(|&id| summaries.start_search(id)).collect();
        let mut hits = vec![(0, [0.0; BLOCK]); ids.len()];
        let scale = self.frame.scale.powi(2) * ROUND_UP / (1.0 - self.tolerance());
        let mut n_exact = 0;
        // Near clusters tend to have near places, and finding one early tightens the limit.
        let (start, n_blocks) = (places[0] / BLOCK, len.div_ceil(BLOCK));
        for mut blocks in [start..n_blocks, 0..start] {
            while let Some(block) = next_block_in_reach(
                self.frame.precision,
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
        // Any index measures a dozen or so, and the next finer one scans about four times longer.
        let (n_searches, dims) = (ids.len() as i64, summaries.dims as i64);
        let wasted = EXACT_COST * (n_exact - 12 * n_searches) * (dims + 16);
        let loss = wasted - 4 * n_searches * (len * (width + 8)) as i64;
        self.loss.fetch_add(loss, Relaxed);
    }
}
