//! The three steps of a search for one row.

use std::ops::Range;

use super::{Inverted, Term, hashed};
use crate::kernel::select::{FEW, MOST_RANKED, bound_on_kth, leading_bits, order_few, up_to};
use crate::kernel::{BLOCK, dispatch, larger};
use crate::metric::Threshold;
use crate::run::{blocks, lock};
use crate::{Result, bits};

/// Points whose overlaps are added up together: few enough to stay in the cache.
pub(super) const TILE: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Scratch {
    terms: Vec<Term>,
    /// The sums for one tile of points.
    overlaps: Vec<f64>,
    /// For each rare term, its postings in that tile, and the end of them all.
    spans: Vec<(Range<usize>, usize)>,
    /// The postings of the rare columns: each point, and by how much the most that it can overlap
    /// falls short of the part of the threshold that is due to its own size. Only the first posting
    /// of a point has its overlap.
    gathered: Vec<u32>,
    shortfalls: Vec<f32>,
    /// Points yet to be offered, each with the most that it can overlap.
    candidates: Vec<(f64, u32)>,
    /// A bit for each point that the search has met, and the words in which any is set.
    met: Vec<u64>,
    blocks: Vec<u32>,
}

impl Scratch {
    /// Whether this is the first meeting with a point.
    #[inline(always)]
    fn meet(&mut self, point: u32) -> bool {
        let (word, bit) = (&mut self.met[point as usize / BLOCK], 1 << (point as usize % BLOCK));
        if *word == 0 {
            self.blocks.push(point / BLOCK as u32);
        }
        std::mem::replace(word, *word | bit) & bit == 0
    }

    /// Makes candidates of the gathered points whose shortfall is in a range. `part_of` gives a
    /// point's part of the threshold.
    fn choose(&mut self, (above, most): (Option<f32>, f32), part_of: impl Fn(u32) -> f64) {
        let parts = self.shortfalls.as_chunks().0.iter().zip(self.gathered.chunks(BLOCK));
        dispatch!(simd => for (shortfalls, points) in parts {
            let passed = above.map_or(0, #[inline(always)] |above| up_to(simd, shortfalls, above));
            for lane in bits::ones(up_to(simd, shortfalls, most) & !passed & bits::lowest(points.len())) {
                let shortfall = f64::from(shortfalls[lane].next_down());
                self.candidates.push((part_of(points[lane]) - shortfall, points[lane]));
            }
        })
    }

    /// Hands over each block with the points met there, and forgets them.
    pub(super) fn drain(&mut self, mut take: impl FnMut(u32, u64)) {
        self.blocks.drain(..).for_each(|at| take(at, std::mem::take(&mut self.met[at as usize])));
    }
}

/// What a search is for.
pub(super) trait Goal {
    /// The distance that the points from this one on must be below.
    fn limit_from(&self, point: u32) -> f64;

    /// Takes a point that the bounds leave open, once.
    fn offer(&mut self, point: u32);

    /// About how many of the best points make the limit tight.
    fn n_wanted(&self) -> usize {
        usize::MAX
    }

    /// Hears of the candidates that are about to be offered.
    fn prepare(&self, _candidates: &[(f64, u32)]) {}

    /// The limit for all points, made as tight as the offers so far allow.
    fn settle(&mut self) -> f64 {
        self.limit_from(0)
    }
}

impl Inverted<'_> {
    pub(super) fn with_scratch<T>(
        &self,
        work: impl FnOnce(&mut Scratch) -> Result<T>,
    ) -> Result<T> {
        let mut scratch = lock(&self.spare).pop().unwrap_or_default();
        scratch.met.resize(self.points.len().div_ceil(BLOCK), 0);
        scratch.overlaps.resize(if self.common_from > 0 { TILE } else { 0 }, 0.0);
        let outcome = work(&mut scratch)?;
        lock(&self.spare).push(scratch);
        Ok(outcome)
    }

    /// Offers every point from `first` on that may be within the goal's limit, and maybe others.
    pub(super) fn search(
        &self,
        row: usize,
        first: u32,
        goal: &mut impl Goal,
        scratch: &mut Scratch,
    ) {
        let mut terms = std::mem::take(&mut scratch.terms);
        let (n_rare, rest) = self.order(self.space.rows.matrix.entries(row), &mut terms);
        let size = self.space.rows.sizes[row];
        self.search_rare((&terms[..n_rare], rest), size, goal, scratch);
        self.search_common(&terms[n_rare..], (size, first), goal, scratch);
        scratch.terms = terms;
        self.search_by_size(row, first, goal, scratch);
    }

    /// Until some points are measured there is no limit, so those that overlap most go first.
    fn search_rare(
        &self,
        terms: (&[Term], (f64, u64)),
        size: f64,
        goal: &mut impl Goal,
        scratch: &mut Scratch,
    ) {
        if terms.0.is_empty() {
            return;
        }
        let (threshold, n_wanted) = (self.space.threshold(goal.limit_from(0)), goal.n_wanted());
        let part_of = |point| threshold.slope * self.space.size_of_point(point);
        if self.space.has_unit_rows() {
            self.gather(terms, |_| threshold.slope, scratch);
        } else {
            self.gather(terms, part_of, scratch);
        }
        let mut first = -threshold.overlap(size) as f32;
        if n_wanted <= MOST_RANKED {
            first = first.min(dispatch!(simd => bound_on_kth(simd, &scratch.shortfalls, n_wanted)));
        }
        scratch.choose((None, first), part_of);
        self.offer_best_first(size, goal, scratch);
        // A lower limit only raises the slope, so the shortfalls stay lower bounds.
        let last = -self.space.threshold(goal.limit_from(0)).overlap(size) as f32;
        if last > first {
            scratch.choose((Some(first), last), part_of);
            self.offer_best_first(size, goal, scratch);
        }
    }

    /// Lists the postings of the rare columns, with their shortfalls in whole blocks.
    #[inline(never)]
    fn gather(
        &self,
        (terms, (rest, common)): (&[Term], (f64, u64)),
        part_of: impl Fn(u32) -> f64,
        Scratch { overlaps, spans, gathered, shortfalls, .. }: &mut Scratch,
    ) {
        let (space, listed) = (self.space, self.postings.columns());
        let overlaps = overlaps.first_chunk_mut::<TILE>().expect("some columns are rare");
        gathered.clear();
        shortfalls.clear();
        spans.clear();
        let all = terms.iter().map(|term| self.postings.span(term.column as usize));
        spans.extend(all.map(|all| (all.start..all.start, all.end)));
        for tile in blocks(self.points.len(), TILE) {
            for (term, (span, end)) in terms.iter().zip(spans.iter_mut()) {
                let (later, is_last) = (&listed[span.end..*end], tile.end == self.points.len());
                let count = if is_last {
                    later.len()
                } else {
                    later.partition_point(|&at| (at as usize) < tile.end)
                };
                *span = span.end..span.end + count;
                let postings = (&listed[span.clone()], &self.postings.values()[span.clone()]);
                space.overlaps(term.value, postings, |at, overlap| overlaps[at % TILE] += overlap);
            }
            for (span, _) in spans.iter() {
                let points = &listed[span.clone()];
                gathered.extend_from_slice(points);
                let mut shortfall = |point: u32| {
                    part_of(point) - std::mem::take(&mut overlaps[point as usize % TILE])
                };
                if rest > 0.0 {
                    let bounds =
                        self.signatures[span.clone()].iter().zip(&self.tails[span.clone()]);
                    shortfalls.extend(points.iter().zip(bounds).map(
                        |(&point, (signature, &tail))| {
                            (shortfall(point)
                                - f64::from(signature & common != 0)
                                    * space.most_overlap(rest, tail))
                                as f32
                        },
                    ));
                } else {
                    shortfalls.extend(points.iter().map(|&point| shortfall(point) as f32));
                }
            }
        }
        shortfalls.resize(gathered.len().next_multiple_of(BLOCK), f32::INFINITY);
    }

    /// Offers the scratch's candidates a few at a time, since the best rule out most of the others.
    #[inline(never)]
    fn offer_best_first(&self, size: f64, goal: &mut impl Goal, scratch: &mut Scratch) {
        let (space, mut candidates) = (self.space, std::mem::take(&mut scratch.candidates));
        let mut threshold = space.threshold(goal.limit_from(0));
        let mut n_wanted = goal.n_wanted();
        let size_of = |point: u32| space.size_of_point(point);
        while !candidates.is_empty() {
            let n_best = n_wanted.min(candidates.len());
            let key = |&(most, point): &(f64, u32)| larger(2.0 * size + size_of(point) - most, 0.0);
            if n_best < candidates.len() && candidates.len() <= FEW {
                dispatch!(simd => order_few(simd, &mut candidates, |own| leading_bits(key(own))));
            } else if n_best < candidates.len() {
                candidates.select_nth_unstable_by_key(n_best, |candidate| key(candidate).to_bits());
            }
            let may_do = |&(most, point): &(f64, u32), threshold: Threshold| {
                most >= threshold.overlap(size + size_of(point))
            };
            goal.prepare(&candidates[..n_best]);
            for candidate in &candidates[..n_best] {
                if may_do(candidate, threshold) && scratch.meet(candidate.1) {
                    goal.offer(candidate.1);
                }
            }
            threshold = space.threshold(goal.settle());
            let mut n_kept = 0;
            for at in n_best..candidates.len() {
                let candidate = candidates[at];
                candidates[n_kept] = candidate;
                n_kept += usize::from(may_do(&candidate, threshold));
            }
            candidates.truncate(n_kept);
            n_wanted = n_wanted.saturating_add(n_wanted / 2);
        }
        scratch.candidates = candidates;
    }

    #[inline(never)]
    fn search_common(
        &self,
        terms: &[Term],
        (size, first): (f64, u32),
        goal: &mut impl Goal,
        scratch: &mut Scratch,
    ) {
        let space = self.space;
        let (listed, values) = (self.postings.columns(), self.postings.values());
        for (at, term) in terms.iter().enumerate() {
            let threshold = space.threshold(goal.limit_from(0));
            if !threshold.admits(size, term.tail) {
                break;
            }
            let mut span = self.postings.span(term.column as usize);
            let is_by_tail = self.is_by_tail(span.len());
            if !is_by_tail {
                span.start += listed[span.clone()].partition_point(|&point| point < first);
            }
            let (own, least) =
                (space.norm_of_one(term.value), threshold.overlap(size + self.least_size()));
            for (posting, &tail) in span.clone().zip(&self.tails[span]) {
                if space.most_overlap(term.tail, tail) < least {
                    if is_by_tail { break } else { continue }
                }
                // Only the later columns that the point's signature has can be shared.
                let signature = self.signatures[posting] & term.later;
                let theirs = space.norm_of_one(values[posting]);
                let mut most = space.most_overlap(own, theirs);
                if signature != 0 {
                    let may_share = |later: &Term| {
                        f64::from(signature & hashed(later.column) != 0)
                            * space.size_of(later.value)
                    };
                    let shared = terms[at + 1..].iter().map(may_share).sum::<f64>();
                    most +=
                        space.most_overlap(space.norm_of(shared), space.norm_without(tail, theirs));
                }
                if most >= least {
                    scratch.candidates.push((most, listed[posting]));
                }
            }
            self.offer_best_first(size, goal, scratch);
        }
    }

    fn least_size(&self) -> f64 {
        self.space.size_class(self.space.points.sizes[self.by_size[0] as usize])
    }

    fn search_by_size(&self, row: usize, first: u32, goal: &mut impl Goal, scratch: &mut Scratch) {
        for equal in &self.equal_sizes {
            let points = &self.by_size[equal.clone()];
            let least = self.space.least_apart(row, points[0] as usize);
            if least >= goal.limit_from(0) {
                break;
            }
            for &point in &points[points.partition_point(|&point| point < first)..] {
                if least >= goal.limit_from(point) {
                    break;
                }
                if scratch.meet(point) {
                    goal.offer(point);
                }
            }
        }
        // A row that stores nothing shares nothing with itself, and is at 0 all the same.
        if self.space.is_among_rows() && row >= first as usize && scratch.meet(row as u32) {
            goal.offer(row as u32);
        }
    }
}
