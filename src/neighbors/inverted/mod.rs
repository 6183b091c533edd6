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

mod queries;
mod search;

use std::ops::Range;

use search::{Scratch, TILE};

use super::Workload;
use crate::kernel::dispatch;
use crate::kernel::select::{FEW, order_few};
use crate::metric::{Space, SparseSpace, Threshold, all};
use crate::run::{Groups, Run, split_by_lengths};
use crate::{Result, SparseRows, memory};

/// A column is common if one point in this many stores it. Adding up more columns costs longer
/// lists, and fewer leave looser bounds.
const COMMON_ONE_IN: usize = 16;
/// Points in a task of building the index.
const TASK: usize = 1 << 10;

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

fn hashed(column: u32) -> u64 {
    1 << (column.wrapping_mul(0x9E37_79B1) >> 26)
}

impl<'s> Inverted<'s> {
    /// An index for a radius serves no larger one.
    pub(super) fn new(space: &'s SparseSpace<'s>, workload: Workload, run: &Run) -> Result<Self> {
        let (matrix, sizes) = (&space.points.matrix, &space.points.sizes);
        let (len, n_stored) = (matrix.n_rows(), matrix.values().len());
        // One search can gather the postings of the longest row's columns.
        let starts = space.rows.matrix.starts();
        let longest = starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        let n_gathered = longest.saturating_mul(len / COMMON_ONE_IN + 8).min(n_stored);
        let scratch = (8 * TILE + len + 16 * n_gathered) as f64 * run.n_threads() as f64;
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
            let (mut terms, mut posted, mut ends) = (Vec::new(), Vec::new(), vec![0]);
            for &point in points {
                let (n_rare, rest) = self.order(side.matrix.entries(point as usize), &mut terms);
                terms[..n_rare].iter_mut().for_each(|term| (term.tail, term.later) = rest);
                let size = side.sizes[point as usize];
                let common =
                    terms[n_rare..].iter().take_while(|term| threshold.admits(size, term.tail));
                posted.extend(terms[..n_rare].iter().chain(common));
                ends.push(posted.len());
            }
            (posted, ends)
        };
        let parts = run.map(self.points.chunks(TASK), of_points)?;
        let pairs = |at: usize| {
            let (posted, ends): &(Vec<_>, Vec<usize>) = &parts[at / TASK];
            let own = posted[ends[at % TASK]..ends[at % TASK + 1]].iter();
            own.map(move |term: &Term| {
                (term.column, (at as u32, term.value, term.tail, term.later))
            })
        };
        let Groups { starts, values: mut all } =
            run.group((self.counts.len(), self.points.len(), None), pairs, "an inverted index")?;
        drop(parts);
        let lengths: Vec<usize> = starts.windows(2).map(|ends| ends[1] - ends[0]).collect();
        let lists = split_by_lengths(&mut all, &lengths);
        let by_tail: Vec<_> = lists.filter(|list| self.is_by_tail(list.len())).collect();
        run.for_each(by_tail.into_iter(), |list| {
            list.sort_unstable_by_key(|&(point, _, tail, _)| (!tail.to_bits(), point));
        })?;
        let finders = || Ok(all.iter().map(|posting| (posting.0, posting.1)).unzip());
        let bounds = || Ok(all.iter().map(|posting| (posting.2, posting.3)).unzip());
        let (points, values): (Vec<_>, Vec<_>);
        ((points, values), (self.tails, self.signatures)) =
            run.join(all.len() > 1 << 16, finders, bounds)?;
        self.postings = SparseRows::trusted(starts, points, values, self.points.len());
        Ok(())
    }

    fn is_by_tail(&self, n_postings: usize) -> bool {
        self.common_from > 0 && n_postings >= self.common_from as usize
    }

    /// Puts a row's terms in the order of the search: by count, and then by column. Returns how
    /// many are rare, and the tail and the signature of the others.
    fn order(
        &self,
        entries: impl Iterator<Item = (u32, f64)>,
        terms: &mut Vec<Term>,
    ) -> (usize, (f64, u64)) {
        let count = |term: &Term| self.counts[term.column as usize];
        terms.clear();
        terms.extend(entries.map(|(column, value)| Term { column, value, tail: 0.0, later: 0 }));
        if terms.len() <= FEW && self.points.len() < 1 << 27 {
            dispatch!(simd => order_few(simd, terms, |term| count(term) << 5));
        } else {
            terms.sort_by_key(count);
        }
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
}
