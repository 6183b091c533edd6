//! Neighbours of sparse rows through an inverted index, with the prefix and norm filters of
//! AllPairs (Bayardo, Ma and Srikant, 2007) and L2AP (Anastasiu and Karypis, 2014).
//!
//! Two rows are near only if their *overlap* over shared columns is a large part of their sizes.
//! Columns are taken from the rarest to the commonest, and a row's *tail* at a column is the norm
//! of what it stores from there on. A search has three steps, each of which only rules points out:
//!
//! 1. Overlaps in the *rare* columns are added up, and the tails bound the rest.
//! 2. Points first met in a common column are bounded by the two tails there. The search stops at
//!    the column where its own tail is too short, so the longest lists are seldom read.
//! 3. Points that share nothing are as far as their sizes make them, and are taken by size.
//!
//! The points that remain are measured exactly.

use std::ops::Range;

use super::radius::Visitor;
use super::top_k::TopK;
use super::{Hit, Neighbor, Pass, Query, Ties, Workload};
use crate::kernel::BLOCK;
use crate::metric::{Space, SparseSpace, Threshold, all};
use crate::run::{Run, lock, split_by_lengths};
use crate::{Result, SparseRows, bits, memory};

/// A column is common if one point in this many stores it. Adding up more columns costs longer
/// lists, and fewer leave looser bounds.
const COMMON_ONE_IN: usize = 16;

pub(super) struct Inverted<'s> {
    space: &'s SparseSpace<'s>,
    pub(super) rows: Vec<u32>,
    pub(super) points: Vec<u32>,
    /// For each column, how many points store it.
    counts: Vec<u32>,
    /// The count from which a column is common.
    common_from: u32,
    /// For each column, the points that can be found through it, and their values. They ascend in
    /// an index for a radius, and otherwise those of a common column come by falling tail.
    postings: SparseRows<'static>,
    /// For each posting, its point's tail: there, or after the rare columns if it is one of them.
    tails: Vec<f64>,
    /// For each posting, [`Term::later`], or the signature of all common columns if it is rare.
    signatures: Vec<u64>,
    /// The points by rising size, and the stretches of those that are equally far from any row.
    by_size: Vec<u32>,
    equal_sizes: Vec<Range<usize>>,
    /// Scratch as long as the points is too dear to make for every task.
    spare: std::sync::Mutex<Vec<Scratch>>,
}

/// One stored value of a row.
#[derive(Clone, Copy, Default)]
struct Term {
    column: u32,
    value: f64,
    tail: f64,
    /// A bit for each later column, at a hashed place.
    later: u64,
}

#[derive(Default)]
struct Scratch {
    terms: Vec<Term>,
    overlaps: Vec<f64>,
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
    fn drain(&mut self, mut take: impl FnMut(u32, u64)) {
        self.blocks.drain(..).for_each(|at| take(at, std::mem::take(&mut self.met[at as usize])));
    }
}

/// What a search is for.
trait Goal {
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

fn hashed(column: u32) -> u64 {
    1 << (column.wrapping_mul(0x9E37_79B1) >> 26)
}

impl<'s> Inverted<'s> {
    /// An index for a radius serves no larger one.
    pub(super) fn new(space: &'s SparseSpace<'s>, workload: Workload, run: &Run) -> Result<Self> {
        let (matrix, sizes) = (&space.points.matrix, &space.points.sizes);
        let (len, n_stored) = (matrix.n_rows(), matrix.values().len());
        let scratch = 9.0 * len as f64 * run.n_threads() as f64;
        memory::require(88.0 * n_stored as f64 + 28.0 * len as f64 + scratch, "an inverted index")?;
        run.phase("indexing the columns", 0);
        let mut counts = vec![0; matrix.n_columns()];
        matrix.columns().iter().for_each(|&column| counts[column as usize] += 1);
        let (common_from, reach) = match workload {
            Workload::Nearest(_) => ((len / COMMON_ONE_IN).max(8) as u32, f64::INFINITY),
            Workload::Radius(radius) => (0, radius),
        };
        let mut by_size = all(len);
        by_size.sort_by_key(|&point| space.size_class(sizes[point as usize]).to_bits());
        let class = |&point: &u32| space.size_class(sizes[point as usize]);
        let mut end = 0;
        let equal_sizes = by_size.chunk_by(|a, b| class(a) == class(b)).map(|equal| {
            end += equal.len();
            end - equal.len()..end
        });
        let mut index = Self {
            space,
            rows: all(space.n_rows()),
            points: all(len),
            counts,
            common_from,
            postings: SparseRows::trusted(vec![0], vec![], vec![], 0),
            tails: Vec::new(),
            signatures: Vec::new(),
            equal_sizes: equal_sizes.collect(),
            by_size,
            spare: Default::default(),
        };
        index.post(space.threshold(reach), run)?;
        Ok(index)
    }

    /// Lists each point under the columns at which its tail can still meet the threshold.
    fn post(&mut self, threshold: Threshold, run: &Run) -> Result<()> {
        let side = &*self.space.points;
        let of_points = |points: &[u32]| {
            let (mut terms, mut posted) = (Vec::new(), Vec::new());
            for &point in points {
                let (n_rare, rest) = self.order(side.matrix.entries(point as usize), &mut terms);
                terms[..n_rare].iter_mut().for_each(|term| (term.tail, term.later) = rest);
                let size = side.sizes[point as usize];
                let common =
                    terms[n_rare..].iter().take_while(|term| threshold.admits(size, term.tail));
                posted.extend(terms[..n_rare].iter().chain(common).map(|&term| (point, term)));
            }
            posted
        };
        let parts = run.map(self.points.chunks(1 << 12), of_points)?;
        let mut lengths = vec![0; self.counts.len()];
        parts.iter().flatten().for_each(|(_, term)| lengths[term.column as usize] += 1);
        let ends = lengths.iter().scan(0, |end, length| {
            *end += length;
            Some(*end)
        });
        let starts: Vec<usize> = [0].into_iter().chain(ends).collect();
        let (mut next, mut all) =
            (starts.clone(), vec![(0, Term::default()); starts[lengths.len()]]);
        for (point, term) in parts.into_iter().flatten() {
            all[next[term.column as usize]] = (point, term);
            next[term.column as usize] += 1;
        }
        let lists = split_by_lengths(&mut all, &lengths);
        let by_tail: Vec<_> = lists.filter(|list| self.is_by_tail(list.len())).collect();
        run.for_each(by_tail.into_iter(), |list| {
            list.sort_unstable_by_key(|(point, term)| (!term.tail.to_bits(), *point));
        })?;
        (self.tails, self.signatures) = all.iter().map(|(_, term)| (term.tail, term.later)).unzip();
        let (points, values): (Vec<_>, Vec<_>) =
            all.iter().map(|(at, term)| (*at, term.value)).unzip();
        self.postings = SparseRows::trusted(starts, points, values, self.points.len());
        Ok(())
    }

    fn is_by_tail(&self, n_postings: usize) -> bool {
        self.common_from > 0 && n_postings >= self.common_from as usize
    }

    /// Puts a row's terms in the order of the search. Returns how many are rare, and the tail and
    /// the signature of the others.
    fn order(
        &self,
        entries: impl Iterator<Item = (u32, f64)>,
        terms: &mut Vec<Term>,
    ) -> (usize, (f64, u64)) {
        let count = |term: &Term| self.counts[term.column as usize];
        terms.clear();
        terms.extend(entries.map(|(column, value)| Term { column, value, tail: 0.0, later: 0 }));
        terms.sort_unstable_by_key(|term| u64::from(count(term)) << 32 | u64::from(term.column));
        let (mut size, mut later) = (0.0, 0);
        for term in terms.iter_mut().rev() {
            size += self.space.size_of(term.value);
            (term.tail, term.later) = (self.space.norm_of(size), later);
            later |= hashed(term.column);
        }
        let n_rare = terms.partition_point(|term| count(term) < self.common_from);
        (
            n_rare,
            terms
                .get(n_rare)
                .map_or((0.0, 0), |term| (term.tail, term.later | hashed(term.column))),
        )
    }

    fn with_scratch<T>(&self, work: impl FnOnce(&mut Scratch) -> Result<T>) -> Result<T> {
        let mut scratch = lock(&self.spare).pop().unwrap_or_default();
        scratch.met.resize(self.points.len().div_ceil(BLOCK), 0);
        scratch.overlaps.resize(if self.common_from > 0 { self.points.len() } else { 0 }, 0.0);
        let outcome = work(&mut scratch)?;
        lock(&self.spare).push(scratch);
        Ok(outcome)
    }

    /// Offers every point from `first` on that may be within the goal's limit, and maybe others.
    fn search(&self, row: usize, first: u32, goal: &mut impl Goal, scratch: &mut Scratch) {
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
        Scratch { overlaps, candidates, .. }: &mut Scratch,
    ) -> f64 {
        const CHUNK: usize = 32;
        let (space, overlaps) = (self.space, &mut overlaps[..]);
        for term in terms {
            let postings = self.postings.row(term.column as usize);
            space.overlaps(term.value, postings, |point, overlap| overlaps[point] += overlap);
        }
        let merit =
            |&(most, point): &(f64, u32)| most - threshold.slope * space.size_of_point(point);
        let (mut least, mut due) = (threshold.overlap(size), n_wanted.saturating_mul(2));
        let margin = space.most_overlap(rest, rest) + 1e-6 * size;
        let mut kept = [(0.0, 0); CHUNK];
        for span in terms.iter().map(|term| self.postings.span(term.column as usize)) {
            for (points, first) in
                self.postings.columns()[span.clone()].chunks(CHUNK).zip(span.step_by(CHUNK))
            {
                let mut len = 0;
                let mut keep = |candidate: (f64, u32)| {
                    kept[len % CHUNK] = candidate;
                    len += usize::from(merit(&candidate) >= least);
                };
                let found =
                    points.iter().map(|&at| (std::mem::take(&mut overlaps[at as usize]), at));
                if rest == 0.0 {
                    found.for_each(keep);
                } else {
                    let bounds = self.tails[first..].iter().zip(&self.signatures[first..]);
                    for ((found, point), (tail, signature)) in found.zip(bounds) {
                        let shared =
                            u64::from(signature & common != 0).wrapping_neg() & tail.to_bits();
                        keep((found + space.most_overlap(rest, f64::from_bits(shared)), point));
                    }
                }
                if len > 0 {
                    candidates.extend_from_slice(&kept[..len]);
                }
                if candidates.len() >= due {
                    let by_merit = |a: &(f64, u32), b: &(f64, u32)| merit(b).total_cmp(&merit(a));
                    least = least.max(
                        merit(candidates.select_nth_unstable_by(n_wanted - 1, by_merit).1) - margin,
                    );
                    candidates.retain(|candidate| merit(candidate) >= least);
                    due = 2 * candidates.len() + CHUNK / 2;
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

    /// See [`Index::nearest_outside`](super::Index::nearest_outside).
    pub(super) fn nearest(
        &self,
        pass: &Pass,
        queries: &[(usize, Query)],
        answer: &mut dyn FnMut(usize, &mut [Neighbor], f64),
        run: &Run,
    ) -> Result<()> {
        let (space, found) = (self.space, TopK::new(pass.k));
        let mut goal = Nearest { space, pass, row: 0, query: Query::ANY, found };
        self.with_scratch(|scratch| {
            for &(row, query) in queries {
                run.confirm()?;
                (goal.row, goal.query) = (row, query);
                goal.found.clear(pass.k);
                self.search(row, 0, &mut goal, scratch);
                scratch.drain(|_, _| ());
                let found = goal.found.neighbors(pass, &mut goal.query.limit);
                if matches!(pass.ties, Ties::FirstFound) {
                    found.sort_unstable_by_key(Neighbor::order);
                }
                answer(row, found, goal.query.limit);
            }
            Ok(())
        })
    }

    /// See [`Index::radius`](super::Index::radius).
    pub(super) fn radius(
        &self,
        rows: &[u32],
        radius: f64,
        visitor: &mut dyn Visitor,
        run: &Run,
    ) -> Result<()> {
        let n_blocks = self.points.len().div_ceil(BLOCK);
        let Some(first) = (0..n_blocks).find(|&block| !visitor.skips(block)) else { return Ok(()) };
        let mut candidates = Vec::new();
        self.with_scratch(|scratch| {
            for (at, &row) in rows.iter().enumerate() {
                run.confirm()?;
                self.search(row as usize, (first * BLOCK) as u32, &mut Within(radius), scratch);
                scratch.drain(|block, points| candidates.push((block, at as u32, points)));
            }
            Ok(())
        })?;
        candidates.sort_unstable();
        let mut hits = Vec::new();
        for alike in candidates.chunk_by(|a, b| a.0 == b.0) {
            let block = alike[0].0 as usize;
            if visitor.skips(block) {
                continue;
            }
            run.confirm()?;
            hits.clear();
            let all = alike.iter().map(|&(_, row, points)| Hit { row: row as usize, points });
            hits.extend(all.filter(|hit| visitor.wants(hit.row, block)));
            visitor.narrow(block * BLOCK, &mut hits);
            hits.retain_mut(|Hit { row, points }| {
                let distance =
                    |lane| self.space.distance(rows[*row] as usize, block * BLOCK + lane);
                *points = bits::retain(*points, |lane| distance(lane) <= radius);
                *points != 0
            });
            visitor.visit(block * BLOCK, &hits);
        }
        Ok(())
    }
}

/// The candidates are left marked as met, and measured later.
struct Within(f64);

impl Goal for Within {
    fn limit_from(&self, _: u32) -> f64 {
        self.0.next_up()
    }

    fn offer(&mut self, _: u32) {}
}

struct Nearest<'a> {
    space: &'a SparseSpace<'a>,
    pass: &'a Pass<'a>,
    row: usize,
    query: Query,
    found: TopK,
}

impl Goal for Nearest<'_> {
    fn n_wanted(&self) -> usize {
        self.pass.k + 1
    }

    /// Measuring a point mostly waits for its row, and these reads all wait at the same time.
    fn prepare(&self, candidates: &[(f64, u32)]) {
        let touch = |&(_, point): &(f64, u32)| {
            let (columns, values) = self.space.points.matrix.row(point as usize);
            let ends = [values.first(), values.last()].map(|end| end.map_or(0, |x| x.to_bits()));
            u64::from(columns.last().copied().unwrap_or(0)) ^ ends[0] ^ ends[1]
        };
        std::hint::black_box(candidates.iter().map(touch).fold(0, |a, b| a ^ b));
    }

    fn settle(&mut self) -> f64 {
        self.found.neighbors(self.pass, &mut self.query.limit);
        self.limit_from(0)
    }

    fn limit_from(&self, point: u32) -> f64 {
        let limit = self.found.limit_from(point, self.query.limit);
        // No weight is below the row's own core distance.
        if limit > self.query.core { limit } else { -1.0 }
    }

    fn offer(&mut self, point: u32) {
        let (Self { pass, query, .. }, at) = (&*self, point as usize);
        let core = pass.cores.map_or(0.0, |cores| cores.of_point[at]).max(query.core);
        let limit = self.limit_from(point);
        if core >= limit || (query.skip.0..=query.skip.1).contains(&pass.components[at]) {
            return;
        }
        let weight = self.space.distance(self.row, at).max(core);
        if weight < limit {
            self.found.offer([Neighbor { weight, point }], self.pass, &mut self.query.limit);
        }
    }
}
