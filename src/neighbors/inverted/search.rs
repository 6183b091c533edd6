//! The three steps of a search for one row.

use std::ops::Range;

use super::{Inverted, Term, hashed};
use crate::Result;
use crate::kernel::BLOCK;
use crate::metric::Threshold;
use crate::run::{blocks, lock};

/// Points whose overlaps are added up together: few enough to stay in the cache.
pub(super) const TILE: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Scratch {
    terms: Vec<Term>,
    /// The sums for one tile of points.
    overlaps: Vec<f64>,
    /// For each rare term, its postings in that tile, and the end of them all.
    spans: Vec<(Range<usize>, usize)>,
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

    /// Until some points are measured there is no limit, so a first try keeps only those that the
    /// overlaps put near the top. It is repeated if the limit then shows that it dropped too many.
    fn search_rare(
        &self,
        terms: (&[Term], (f64, u64)),
        size: f64,
        goal: &mut impl Goal,
        scratch: &mut Scratch,
    ) {
        for n_wanted in [goal.n_wanted(), usize::MAX] {
            let before = self.space.threshold(goal.limit_from(0));
            let least = self.gather(terms, (size, before), n_wanted, scratch);
            self.offer_best_first(size, goal, scratch);
            let after = self.space.threshold(goal.limit_from(0));
            if least <= before.overlap(size)
                || after.slope == before.slope && least <= after.overlap(size)
            {
                break;
            }
        }
    }

    /// Lists the points of the rare columns that meet the threshold and may be among the best
    /// `n_wanted`. Returns the *merit* that it asked of them: their overlap, less the part of the
    /// threshold that is due to their own size.
    #[inline(never)]
    fn gather(
        &self,
        (terms, (rest, common)): (&[Term], (f64, u64)),
        (size, threshold): (f64, Threshold),
        n_wanted: usize,
        Scratch { overlaps, candidates, spans, .. }: &mut Scratch,
    ) -> f64 {
        let (space, listed) = (self.space, self.postings.columns());
        let Some(overlaps) = overlaps.first_chunk_mut::<TILE>() else { return f64::NEG_INFINITY };
        let merit =
            |&(most, point): &(f64, u32)| most - threshold.slope * space.size_of_point(point);
        let (mut least, mut due) = (threshold.overlap(size), n_wanted.saturating_mul(2));
        let margin = space.most_overlap(rest, rest) + 1e-6 * size;
        let mut keep = |candidate: (f64, u32), least: &mut f64| {
            candidates.push(candidate);
            if candidates.len() >= due {
                let by_merit = |a: &(f64, u32), b: &(f64, u32)| merit(b).total_cmp(&merit(a));
                let last = candidates.select_nth_unstable_by(n_wanted - 1, by_merit).1;
                *least = least.max(merit(last) - margin);
                candidates.retain(|candidate| merit(candidate) >= *least);
                due = 2 * candidates.len();
            }
        };
        spans.clear();
        spans.extend(
            terms
                .iter()
                .map(|term| self.postings.span(term.column as usize))
                .map(|all| (all.start..all.start, all.end)),
        );
        for tile in blocks(self.points.len(), TILE) {
            for (term, (span, end)) in terms.iter().zip(spans.iter_mut()) {
                let later = &listed[span.end..*end];
                *span = span.end..span.end + later.partition_point(|&at| (at as usize) < tile.end);
                let postings = (&listed[span.clone()], &self.postings.values()[span.clone()]);
                space.overlaps(term.value, postings, |at, overlap| overlaps[at % TILE] += overlap);
            }
            for (span, _) in spans.iter() {
                for (posting, &point) in span.clone().zip(&listed[span.clone()]) {
                    let mut most = std::mem::take(&mut overlaps[point as usize % TILE]);
                    if rest > 0.0 {
                        let is_shared = self.signatures[posting] & common != 0;
                        most +=
                            f64::from(is_shared) * space.most_overlap(rest, self.tails[posting]);
                    }
                    if merit(&(most, point)) >= least {
                        keep((most, point), &mut least);
                    }
                }
            }
        }
        least
    }

    /// Offers the scratch's candidates a few at a time, since the best rule out most of the others.
    #[inline(never)]
    fn offer_best_first(&self, size: f64, goal: &mut impl Goal, scratch: &mut Scratch) {
        let (space, mut candidates) = (self.space, std::mem::take(&mut scratch.candidates));
        let mut threshold = space.threshold(goal.limit_from(0));
        let mut n_wanted = goal.n_wanted();
        let size_of = |point: u32| space.size_of_point(point);
        while !candidates.is_empty() {
            let n_others = candidates.len().saturating_sub(n_wanted);
            if n_others > 0 {
                let merit = |&(most, point): &(f64, u32)| most - size_of(point);
                candidates.select_nth_unstable_by(n_others, |a, b| merit(a).total_cmp(&merit(b)));
            }
            let may_do = |&(most, point): &(f64, u32), threshold: Threshold| {
                most >= threshold.overlap(size + size_of(point))
            };
            goal.prepare(&candidates[n_others..]);
            for candidate in &candidates[n_others..] {
                if may_do(candidate, threshold) && scratch.meet(candidate.1) {
                    goal.offer(candidate.1);
                }
            }
            threshold = space.threshold(goal.settle());
            let mut n_kept = 0;
            for at in 0..n_others {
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
