//! One of DIANA's splits.
//!
//! Each row carries its sum of distances within its cluster. A move costs one row of distances,
//! which updates the sums to the splinter group; the two parts then inherit their sums. Ties go
//! to the lowest row, and values within the sums' rounding are tied.

use super::lookahead::{Guess, Pace, guess};
use super::splinter_kernels::{add_rows, first_at_least, update_differences};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::kernel::larger;
use crate::metric::{Packed, Space, all};
use crate::run::{Run, blocks};

/// The rounding in an inherited sum, as a share of the largest sum that it descends from.
const ROUNDING: f64 = 1e-13;
/// Sums are measured afresh once subtraction has left this share of them. Sums cannot shrink so
/// much often, and the rounding stays below `ROUNDING / LEAST_SHARE` of their size.
const LEAST_SHARE: f64 = 1e-3;
/// Values read by one task of a move: enough to hide the scheduling.
const VALUES_PER_TASK: usize = 1 << 15;
/// Moves whose distances are found together.
const TILE: usize = 8;

pub(super) struct Split {
    /// Each part's lowest row, ascending.
    pub(super) lowest: [u32; 2],
    /// At least the largest distance between the parts, and at most the diameter.
    pub(super) height: f64,
}

pub(super) struct Cluster {
    /// Ascending.
    rows: Vec<u32>,
    /// Each row's summed distance to the others.
    totals: Vec<f64>,
    /// The largest total when they were last measured.
    scale: f64,
}

impl Cluster {
    pub(super) fn whole(space: &dyn Space, run: &Run) -> Result<Self> {
        let rows = all(space.n_rows());
        let mut cluster = Self { totals: vec![0.0; rows.len()], rows, scale: 0.0 };
        cluster.measure(&*space.pack(&cluster.rows, run)?, |rows| run.advance(rows), run)?;
        Ok(cluster)
    }

    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    fn largest_total(&self) -> f64 {
        self.totals.iter().copied().fold(0.0, f64::max)
    }

    /// Sums the distances *to* each row, as moves read them: a given matrix may be slightly
    /// asymmetric, and what is subtracted later must be what was added.
    fn measure(
        &mut self,
        packed: &dyn Packed,
        done: impl Fn(usize) + Sync,
        run: &Run,
    ) -> Result<()> {
        const ROWS: usize = 16;
        let span = self.len().min(if self.len() < 1 << 14 { 128 } else { 256 });
        run.try_for_each(
            blocks(self.len(), span).zip(self.totals.chunks_mut(span)),
            || vec![0.0; ROWS * span],
            |tile, (points, totals)| {
                totals.fill(0.0);
                for rows in self.rows.chunks(ROWS) {
                    run.check()?;
                    packed.fill(rows, points.clone(), tile);
                    add_rows(&mut tile[..rows.len() * totals.len()], totals);
                }
                done(totals.len());
                Ok(())
            },
        )?;
        self.scale = self.largest_total();
        Ok(())
    }

    /// Records the split, and returns the parts that still need one.
    pub(super) fn split(
        mut self,
        space: &dyn Space,
        cost: usize,
        splits: &mut Vec<Split>,
        run: &Run,
    ) -> Result<Vec<Self>> {
        if let [a, b] = self.rows[..] {
            splits.push(Split { lowest: [a, b], height: space.distance(a as usize, b as usize) });
        }
        if self.len() <= 2 {
            return Ok(Vec::new());
        }
        let packed = space.pack(&self.rows, run)?;
        if self.largest_total() < LEAST_SHARE * self.scale {
            self.measure(&*packed, |_| (), run)?;
        }
        if self.scale == 0.0 {
            // Among equal rows the lowest leaves alone, every time.
            let peel = |pair: &[u32]| Split { lowest: [pair[0], pair[1]], height: 0.0 };
            splits.extend(self.rows.windows(2).map(peel));
            return Ok(Vec::new());
        }
        let (sums, height) = self.gather_splinter(space, &*packed, cost, run)?;
        let part = || Self { rows: Vec::new(), totals: Vec::new(), scale: self.scale };
        let mut parts = vec![part(), part()];
        for ((&row, &total), sum) in self.rows.iter().zip(&self.totals).zip(sums) {
            let has_moved = total == f64::NEG_INFINITY;
            let part = &mut parts[usize::from(has_moved)];
            part.rows.push(row);
            part.totals.push(if has_moved { sum } else { total - sum });
        }
        ensure_unchanged(parts.iter().all(|part| !part.rows.is_empty()))?;
        parts.sort_by_key(|part| part.rows[0]);
        splits.push(Split { lowest: [parts[0].rows[0], parts[1].rows[0]], height });
        parts.retain(|part| part.len() > 1);
        Ok(parts)
    }

    /// Moves rows, and marks them with a total of minus infinity. Returns each row's summed
    /// distance to them, and the largest distance seen.
    fn gather_splinter(
        &mut self,
        space: &dyn Space,
        packed: &dyn Packed,
        cost: usize,
        run: &Run,
    ) -> Result<(Vec<f64>, f64)> {
        let (len, rounding) = (self.len(), ROUNDING * self.scale);
        let (sums, differences) = (vec![0.0; len], vec![0.0; len]);
        let mut state =
            Moves { sums, differences, earlier: Vec::new(), n_moved: 0, rounding, cost };
        let mut mover = first_at_least(&self.totals, self.largest_total() - rounding).unwrap_or(0);
        let (mut farthest, mut pace) = (0.0_f64, Pace::new(len));
        while state.n_moved + 1 < len {
            self.totals[mover] = f64::NEG_INFINITY;
            let mut ahead = match pace.next(state.n_moved) {
                0 => Guess::default(),
                count => guess((space, &self.rows, &self.totals), &state, (mover, count), run)?,
            };
            let mut tops = self.try_moves(&mut state, packed, (mover, &ahead), run)?;
            let checks = ahead.moves.iter().zip(&tops.overall);
            let n_right = checks.take_while(|((_, tied), (_, others))| others < tied).count();
            if n_right < ahead.moves.len() {
                pace.slow_down(n_right);
                std::mem::swap(&mut state.sums, &mut state.earlier);
                ahead.moves.truncate(n_right);
                tops = self.try_moves(&mut state, packed, (mover, &ahead), run)?;
            }
            ahead.moves.iter().for_each(|&(at, _)| self.totals[at] = f64::NEG_INFINITY);
            state.n_moved += n_right + 1;
            farthest = tops.overall.iter().map(|top| top.0).fold(farthest, larger);
            let Some(tied) = state.tied_with(tops.overall[n_right].1, state.n_moved) else { break };
            let start = tops.first_reaching(tied);
            mover = start + first_at_least(&state.differences[start..], tied).unwrap_or(0);
        }
        Ok((state.sums, farthest))
    }

    /// Makes the move of `mover` and the guessed ones in one pass. Until the last, the candidates
    /// are left out of the greatest differences.
    fn try_moves(
        &self,
        state: &mut Moves,
        packed: &dyn Packed,
        (mover, ahead): (usize, &Guess),
        run: &Run,
    ) -> Result<Tops> {
        let guessed = ahead.moves.iter().map(|guessed| guessed.0);
        let movers: Vec<u32> =
            [mover].into_iter().chain(guessed.clone()).map(|at| self.rows[at]).collect();
        let factors: Vec<_> =
            (1..=movers.len()).map(|n| state.factors(state.n_moved + n)).collect();
        let (len, n_moves) = (self.len(), movers.len());
        let span =
            (VALUES_PER_TASK / state.cost.max(8) / n_moves.min(16)).next_multiple_of(64).max(64);
        let mut tops = vec![(0.0, 0.0); len.div_ceil(span) * n_moves];
        let Moves { sums, differences, earlier, .. } = state;
        if n_moves == 1 {
            let parts = differences.chunks_mut(span).zip(sums.chunks_mut(span)).zip(&mut tops);
            run.for_each(blocks(len, span).zip(parts), |(points, ((differences, sums), top))| {
                packed.fill(&movers, points.clone(), differences);
                *top = update_differences(differences, &self.totals[points], sums, factors[0]);
            })?;
            return Ok(Tops::new(tops, n_moves, span));
        }
        earlier.resize(len, 0.0);
        let parts =
            differences.chunks_mut(span).zip(sums.chunks_mut(span).zip(earlier.chunks_mut(span)));
        run.try_for_each(
            blocks(len, span).zip(parts).zip(tops.chunks_mut(n_moves)),
            || (vec![0.0; TILE * span], Vec::with_capacity(span)),
            |(tile, totals), ((points, (differences, (sums, earlier))), tops)| {
                let hide = |totals: &mut Vec<f64>, places: &mut dyn Iterator<Item = usize>| {
                    self.totals[points.clone()].clone_into(totals);
                    let inside = places.filter(|at| points.contains(at));
                    inside.for_each(|at| totals[at - points.start] = f64::NEG_INFINITY);
                };
                earlier.copy_from_slice(sums);
                let first = ahead.candidates.partition_point(|&at| at < points.start);
                let own = ahead.candidates[first..].iter().take_while(|&&at| at < points.end);
                hide(totals, &mut own.copied());
                for moves in blocks(n_moves, TILE) {
                    packed.fill(&movers[moves.clone()], points.clone(), tile);
                    for (at, distances) in moves.zip(tile.chunks_exact_mut(points.len())) {
                        if at + 1 == n_moves {
                            hide(totals, &mut guessed.clone());
                        }
                        tops[at] = update_differences(distances, totals, sums, factors[at]);
                        if at + 1 == n_moves {
                            differences.copy_from_slice(distances);
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(Tops::new(tops, n_moves, span))
    }
}

/// How far a split has come.
pub(super) struct Moves {
    /// Each row's summed distance to the splinter group.
    pub(super) sums: Vec<f64>,
    /// Each row's mean distance to the others that stay, less that to the group.
    pub(super) differences: Vec<f64>,
    /// The sums before the last pass, in case its guess was wrong.
    earlier: Vec<f64>,
    pub(super) n_moved: usize,
    rounding: f64,
    cost: usize,
}

impl Moves {
    /// What a row's total and its sum are multiplied by in its difference.
    pub(super) fn factors(&self, n_moved: usize) -> (f64, f64) {
        let by_total = 1.0 / self.sums.len().saturating_sub(n_moved + 1).max(1) as f64;
        (by_total, by_total + 1.0 / n_moved as f64)
    }

    /// The least difference that is tied with the greatest, unless that is too small for a move.
    pub(super) fn tied_with(&self, greatest: f64, n_moved: usize) -> Option<f64> {
        let rounding = self.rounding * self.factors(n_moved).0;
        (greatest > rounding && n_moved + 1 < self.sums.len()).then_some(greatest - rounding)
    }
}

/// The largest distance and the greatest difference after each move of a pass.
struct Tops {
    by_span: Vec<(f64, f64)>,
    overall: Vec<(f64, f64)>,
    span: usize,
}

impl Tops {
    fn new(by_span: Vec<(f64, f64)>, n_moves: usize, span: usize) -> Self {
        let mut overall = by_span[..n_moves].to_vec();
        for tops in by_span.chunks_exact(n_moves) {
            for (all, top) in overall.iter_mut().zip(tops) {
                *all = (larger(all.0, top.0), larger(all.1, top.1));
            }
        }
        Self { by_span, overall, span }
    }

    /// The start of the first span that has a difference of at least `least` after the last move.
    fn first_reaching(&self, least: f64) -> usize {
        let mut spans = self.by_span.chunks_exact(self.overall.len());
        self.span * spans.position(|tops| tops[tops.len() - 1].1 >= least).unwrap_or(0)
    }
}
