//! Distances from sparse rows to centres, which are stored column by column.
//!
//! A stored value costs one vector multiply-add across the centres, or less in a column that few
//! of them have. Labels are filtered so in float32. Close calls are decided in float64 from the
//! row's own columns, and the closest as for dense rows, with ties to the lowest centre.

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::Simd;

use super::centers::{Entry, Squares, TASK_VALUES, each};
use super::rows::Compact;
use crate::error::ensure;
use crate::kernel::centers::sparse::{Lane, two_least};
use crate::kernel::centers::{Span, prefetch};
use crate::kernel::{Aligned, PADDING, dispatch, larger};
use crate::run::{Run, split_by_lengths, starts};
use crate::{Result, memory};

/// A column is written out if at least one centre in this many has it.
const FULL_SHARE: usize = 12;
/// Among more contenders, those that share no column with the row are ranked by their length alone,
/// without the rounding that their dense distances would have.
const MAX_CONTENDERS: usize = 32;
/// Below this share of the squared lengths, a distance from products has lost too many digits.
const CANCELLED: f64 = 1e-2;
/// How many stored values ahead the centres' columns are fetched.
const LEAD: usize = 12;

/// Rows and centres, for one pair at a time.
pub(super) struct Pairs<'c> {
    rows: &'c Compact<'c>,
    centers: &'c [Vec<Entry>],
    squares: Vec<Squares>,
}

fn squares_of(center: &[Entry]) -> Squares {
    Squares::of(center.iter().map(|entry| entry.1))
}

impl<'c> Pairs<'c> {
    pub(super) fn new(rows: &'c Compact, centers: &'c [Vec<Entry>]) -> Self {
        Self { rows, centers, squares: centers.iter().map(|center| squares_of(center)).collect() }
    }

    /// One squared distance, right to rounding however long the vectors are.
    pub(super) fn distance(&self, row: usize, id: usize) -> f64 {
        let (center, squares) = (&self.centers[id], self.squares[id]);
        let pairs = self.rows.matrix.entries(row).map(|(column, x)| {
            let found = center.binary_search_by_key(&column, |entry| entry.0);
            (x, found.map_or(0.0, |at| center[at].1))
        });
        let distance = squares.distance(1.0, pairs);
        if distance > 1e-12 * squares.high {
            return distance;
        }
        self.rows.dense_distance(&Vec::from_iter(self.rows.matrix.entries(row)), center)
    }
}

/// Centres times `scale`, ready for one row after another.
pub(super) struct Index<'c, T> {
    pairs: Pairs<'c>,
    scale: f64,
    /// The scaled squared lengths, and infinity in the padding.
    norms: Vec<T>,
    /// Each column's number in `full` or its start in `listed`, and how many centres have it.
    places: Vec<(u32, u32)>,
    /// Columns of this many centres are in `full`, and the others in `listed`.
    least_full: u32,
    full: Aligned<T>,
    listed: Vec<(u32, T)>,
}

impl<'c, T: Lane> Index<'c, T> {
    fn with_scale(
        rows: &'c Compact,
        centers: &'c [Vec<Entry>],
        scale: f64,
        run: &Run,
    ) -> Result<Self> {
        let stride = centers.len().next_multiple_of(PADDING);
        let least_full = stride.div_ceil(FULL_SHARE) as u32;
        let n_values: usize = centers.iter().map(Vec::len).sum();
        ensure!(
            n_values < 1 << 32,
            "the centres have {n_values} non-zero values, but the limit is 2^32"
        );
        // Each task takes some columns of every centre. How many changes nothing in the index.
        let mut places = vec![(0_u32, 0); rows.matrix.n_columns()];
        let n_parts = (n_values / TASK_VALUES.max(16 * centers.len())).min(4 * run.n_threads() - 3);
        let step = places.len().div_ceil(n_parts.max(1)).max(1);
        let part_of = |id: usize, part: usize| {
            let start = |part| centers[id].partition_point(|at| (at.0 as usize) < part * step);
            let entries = centers[id][start(part)..start(part + 1)].iter();
            entries.map(move |&(column, value)| (column as usize - part * step, value))
        };
        let sizes = run.map(places.chunks_mut(step).enumerate(), |(part, places)| {
            (0..centers.len()).flat_map(|id| part_of(id, part)).for_each(|at| places[at.0].1 += 1);
            let (mut n_full, mut n_listed) = (0, 0);
            for (start, count) in places {
                let is_full = *count >= least_full;
                // A list fills from its end.
                n_listed += if is_full { 0 } else { *count };
                *start = if is_full { n_full } else { n_listed };
                n_full += u32::from(is_full);
            }
            (n_full as usize * stride, n_listed as usize)
        })?;
        let (full_sizes, listed_sizes): (Vec<usize>, Vec<usize>) = sizes.into_iter().unzip();
        let (n_full, n_listed) =
            (full_sizes.iter().sum::<usize>(), listed_sizes.iter().sum::<usize>());
        let bytes = (n_full + 2 * n_listed) * size_of::<T>();
        memory::require(bytes as f64, "an index of the centres")?;
        let (mut full, mut listed) = (Aligned::new(n_full), vec![(0, T::default()); n_listed]);
        let (full_starts, listed_starts) = (starts(&full_sizes), starts(&listed_sizes));
        // Zero must mean that the centre lacks the column.
        let tiny = T::from_f64(if size_of::<T>() == 4 { 1e-37 } else { 1e-300 });
        let outs = split_by_lengths(&mut full, &full_sizes)
            .zip(split_by_lengths(&mut listed, &listed_sizes));
        let parts = places.chunks_mut(step).zip(outs).enumerate();
        run.try_for_each(
            parts,
            || (),
            |(), (part, (places, (full, listed)))| {
                for id in 0..centers.len() {
                    run.confirm()?;
                    for (column, value) in part_of(id, part) {
                        let ((start, count), value) =
                            (&mut places[column], T::from_f64(value * scale));
                        if *count >= least_full {
                            full[*start as usize * stride + id] =
                                if value == T::default() { tiny } else { value };
                        } else {
                            *start -= 1;
                            listed[*start as usize] = (id as u32, value);
                        }
                    }
                }
                let before = [listed_starts[part], full_starts[part] / stride];
                for (start, count) in places {
                    *start += before[usize::from(*count >= least_full)] as u32;
                }
                Ok(())
            },
        )?;
        let pairs = Pairs { rows, centers, squares: each(centers, squares_of, run)? };
        let mut norms = vec![T::from_f64(f64::INFINITY); stride];
        for (norm, squares) in norms.iter_mut().zip(&pairs.squares) {
            *norm = T::from_f64(squares.total() * scale * scale);
        }
        Ok(Self { pairs, scale, norms, places, least_full, full, listed })
    }

    /// Where a column is in `full`, or else in `listed`.
    #[inline(always)]
    fn place(&self, column: u32) -> (bool, Range<usize>) {
        let (start, count) = self.places[column as usize];
        let (is_full, start, stride) = (count >= self.least_full, start as usize, self.norms.len());
        let ranges = (start * stride..(start + 1) * stride, start..start + count as usize);
        (is_full, select_unpredictable(is_full, ranges.0, ranges.1))
    }

    /// Writes the scaled squared distances from a row, less its own squared length.
    #[inline(always)]
    fn score<S: Simd>(&self, simd: S, row: usize, scores: &mut [T]) {
        let matrix = &self.pairs.rows.matrix;
        scores.copy_from_slice(&self.norms);
        for (at, (column, value)) in matrix.span(row).zip(matrix.entries(row)) {
            if let Some(&[near, .., far]) = matrix.columns().get(at + LEAD..at + 3 * LEAD) {
                prefetch(&self.places[far as usize..][..0]);
                let (is_full, place) = self.place(near);
                let full = Span::of(&self.full[place.start.min(self.full.len())..]);
                let listed = Span::of(&self.listed[place.start.min(self.listed.len())..]);
                select_unpredictable(is_full, full, listed).prefetch_start(3);
            }
            let (is_full, place) = self.place(column);
            let factor = T::from_f64(-2.0 * self.scale * value);
            if is_full {
                T::add_scaled(simd, scores, &self.full[place], factor);
            } else {
                T::add_listed(scores, &self.listed[place], factor);
            }
        }
    }
}

impl<'c> Index<'c, f64> {
    pub(super) fn for_distances(
        rows: &'c Compact,
        centers: &'c [Vec<Entry>],
        run: &Run,
    ) -> Result<Self> {
        Self::with_scale(rows, centers, 1.0, run)
    }

    /// Calls `visit` with each row and its squared distances to the centres.
    #[inline(always)]
    pub(super) fn distances(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
        let mut scores = Aligned::new(self.norms.len());
        dispatch!(simd => for row in rows {
            self.score(simd, row, &mut scores);
            let (norm, scores) = (self.pairs.rows.norm(row), &mut scores[..self.pairs.centers.len()]);
            for (id, (score, own)) in scores.iter_mut().zip(&self.norms).enumerate() {
                *score += norm;
                if *score < CANCELLED * (norm + own) {
                    *score = self.pairs.distance(row, id);
                }
            }
            visit(row, scores);
        })
    }
}

/// One thread's buffers for close calls.
#[derive(Default)]
struct Doubts {
    contenders: Vec<usize>,
    is_shared: Vec<bool>,
    distances: Vec<f64>,
    row: Vec<Entry>,
}

impl<'c> Index<'c, f32> {
    pub(super) fn for_labels(
        rows: &'c Compact,
        centers: &'c [Vec<Entry>],
        run: &Run,
    ) -> Result<Self> {
        let largest =
            |center: &[Entry]| center.iter().fold(0.0, |most, at| larger(at.1.abs(), most));
        let largest = each(centers, largest, run)?.into_iter().fold(1e-140, larger);
        Self::with_scale(rows, centers, largest.recip(), run)
    }

    /// Each row's nearest centre.
    pub(super) fn labels(&self, advances: bool, run: &Run) -> Result<Vec<i32>> {
        let (rows, k) = (self.pairs.rows, self.pairs.centers.len());
        let longest = f64::from(self.norms[..k].iter().copied().fold(0.0, f32::max));
        let mut by_length: Vec<usize> = (0..k).collect();
        if !rows.is_spherical {
            by_length.sort_by(|&a, &b| {
                self.pairs.squares[a].total().total_cmp(&self.pairs.squares[b].total())
            });
        }
        let (mut labels, (step, tasks)) = (vec![0; rows.len()], rows.tasks(k));
        run.try_for_each(
            labels.chunks_mut(step).zip(tasks),
            || (Aligned::<f32>::new(self.norms.len()), Doubts::default()),
            |(scores, doubts), (labels, part)| {
                run.advance(if advances { part.len() } else { 0 });
                dispatch!(simd => for (label, row) in labels.iter_mut().zip(part) {
                    if rows.lacks_direction(row) {
                        continue;
                    }
                    let norm = rows.norm(row) * self.scale * self.scale;
                    let mut limit = f32::INFINITY;
                    if norm < 1e30 {
                        self.score(simd, row, scores);
                        let (best, least, second) = two_least(simd, scores);
                        // No longer centre than this can be nearer than `best`.
                        let reach = longest.min(8.0 * norm + 2.0 * f64::from(self.norms[best]));
                        let rounding = (rows.matrix.span(row).len() + 6) as f64 * 1.3e-7;
                        let margin = rounding * (reach + 2.0 * (reach * norm).sqrt());
                        limit = least + (margin + 1e-12 * norm + 1e-30) as f32;
                        if second > limit {
                            *label = best as i32;
                            continue;
                        }
                    } else {
                        scores.fill(0.0);
                    }
                    if run.check().is_err() {
                        break;
                    }
                    self.list_contenders(row, (&scores[..k], limit), &by_length, doubts);
                    *label = self.decide(row, doubts) as i32;
                });
                run.confirm()
            },
        )?;
        Ok(labels)
    }

    /// Lists the centres that score at most `limit`, ascending.
    #[inline(always)]
    fn list_contenders(
        &self,
        row: usize,
        (scores, limit): (&[f32], f32),
        by_length: &[usize],
        Doubts { contenders, is_shared, .. }: &mut Doubts,
    ) {
        let k = scores.len();
        contenders.clear();
        if scores.iter().filter(|&&score| score <= limit).count() <= MAX_CONTENDERS {
            return contenders.extend((0..k).filter(|&id| scores[id] <= limit));
        }
        is_shared.clear();
        is_shared.resize(k, false);
        for &column in self.pairs.rows.matrix.row(row).0 {
            let (is_full, place) = self.place(column);
            if is_full {
                let values = is_shared.iter_mut().zip(&self.full[place]);
                values.for_each(|(is_shared, &value)| *is_shared |= value != 0.0);
            } else {
                self.listed[place].iter().for_each(|at| is_shared[at.0 as usize] = true);
            }
        }
        if let Some(&shortest) = by_length.iter().find(|&&id| !is_shared[id]) {
            is_shared[shortest] = true;
        }
        for (first, part) in (0..).step_by(32).zip(is_shared.chunks(32)) {
            if part.iter().fold(false, |any, &is_shared| any | is_shared) {
                let ids = first..first + part.len();
                contenders.extend(ids.filter(|&id| is_shared[id] && scores[id] <= limit));
            }
        }
    }

    fn decide(&self, row: usize, doubts: &mut Doubts) -> usize {
        let Doubts { contenders, distances, row: entries, .. } = doubts;
        if let [only] = contenders[..] {
            return only;
        }
        distances.clear();
        distances.extend(contenders.iter().map(|&id| self.pairs.distance(row, id)));
        let limit = distances.iter().copied().fold(f64::INFINITY, f64::min) * (1.0 + 1e-11);
        let mut distances = distances.iter();
        contenders.retain(|_| distances.next().is_some_and(|&distance| distance <= limit));
        if let [only] = contenders[..] {
            return only;
        }
        entries.clear();
        entries.extend(self.pairs.rows.matrix.entries(row));
        let exact =
            |&id: &usize| (self.pairs.rows.dense_distance(entries, &self.pairs.centers[id]), id);
        contenders.iter().map(exact).min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |best| best.1)
    }
}
