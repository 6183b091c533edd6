//! Guessing the next moves of a split, so that one pass over the rows can make many.
//!
//! The rows with the largest differences are the likeliest to move next. The split is played on
//! among those *candidates* alone. The pass then checks, move by move, that no other row would have
//! gone first, so the guess changes the time and never the answer.

use super::splinter::Moves;
use super::splinter_kernels::{first_at_least, update_differences};
use crate::Result;
use crate::kernel::dispatch;
use crate::metric::Space;
use crate::run::Run;

/// Candidates for each move that is guessed. More make guesses safer, but one thread plays them.
const CANDIDATES_PER_MOVE: usize = 4;
const SPARE_CANDIDATES: usize = 48;
/// The differences from which the least one of a candidate is estimated.
const SAMPLE: usize = 2048;
/// The most moves in one pass over the rows. More spare waking the threads, but cost more guessing.
const MOST_MOVES: usize = 127;
/// A pass makes at most one move for this many rows, which keeps guessing a small part of it.
const ROWS_PER_MOVE: usize = 128;
/// Fewer guessed moves do not pay for choosing the candidates.
const FEWEST_MOVES: usize = 7;

/// How many moves to guess. A wrong guess wastes a pass, so the next ones are shorter.
pub(super) struct Pace {
    most: usize,
    count: usize,
}

impl Pace {
    pub(super) fn new(n_rows: usize) -> Self {
        Self { most: (n_rows / ROWS_PER_MOVE).min(MOST_MOVES), count: 0 }
    }

    /// Each move shifts the differences less as the group grows.
    pub(super) fn next(&mut self, n_moved: usize) -> usize {
        self.count = (self.count + 1 + self.count / 4).min(self.most).min(n_moved / 2);
        if self.count < FEWEST_MOVES { 0 } else { (self.count + 1) / 4 * 4 - 1 }
    }

    pub(super) fn slow_down(&mut self, n_right: usize) {
        self.count = n_right / 2;
    }
}

#[derive(Default)]
pub(super) struct Guess {
    /// Places in the cluster, ascending.
    pub(super) candidates: Vec<usize>,
    /// Each mover's place, and the least difference that is tied with its own when it moves.
    pub(super) moves: Vec<(usize, f64)>,
}

/// About `count` places with the largest differences.
fn choose_candidates(differences: &[f64], count: usize) -> Vec<usize> {
    let stride = (count / 16).max(differences.len() / SAMPLE);
    let mut sample: Vec<f64> = differences.iter().step_by(stride).copied().collect();
    let rank = (count / stride).min(sample.len() - 1);
    let least = sample.select_nth_unstable_by(rank, |a, b| b.total_cmp(a)).1.max(f64::MIN);
    let mut candidates = Vec::new();
    dispatch!(_ => for (part, values) in differences.chunks(16).enumerate() {
        if values.iter().fold(false, |any, &value| any | (value >= least)) {
            candidates.extend((0..values.len()).filter(|&at| values[at] >= least).map(|at| 16 * part + at));
        }
    });
    // Among many ties the lowest rows move first.
    if candidates.len() > 2 * count {
        candidates.select_nth_unstable_by(2 * count, |&a, &b| {
            differences[b].total_cmp(&differences[a]).then(a.cmp(&b))
        });
        candidates.truncate(2 * count);
        candidates.sort_unstable();
    }
    candidates
}

/// At most `count` moves that would follow that of `mover`, which is already marked in `totals`.
pub(super) fn guess(
    (space, rows, totals): (&dyn Space, &[u32], &[f64]),
    state: &Moves,
    (mover, count): (usize, usize),
    run: &Run,
) -> Result<Guess> {
    let candidates =
        choose_candidates(&state.differences, CANDIDATES_PER_MOVE * count + SPARE_CANDIDATES);
    let of_candidates =
        |values: &[f64]| candidates.iter().map(|&at| values[at]).collect::<Vec<_>>();
    let (mut totals, mut sums) = (of_candidates(totals), of_candidates(&state.sums));
    let points: Vec<u32> = candidates.iter().map(|&at| rows[at]).collect();
    let (packed, mut differences) = (space.pack(&points, run)?, vec![0.0; points.len()]);
    let (mut mover, mut moves) = (mover, Vec::with_capacity(count));
    for n_moved in (state.n_moved + 1..).take(count) {
        packed.fill(&rows[mover..=mover], 0..points.len(), &mut differences);
        let factors = state.factors(n_moved);
        let (_, greatest) = update_differences(&mut differences, &totals, &mut sums, factors);
        let Some(tied) = state.tied_with(greatest, n_moved) else { break };
        let Some(at) = first_at_least(&differences, tied) else { break };
        (mover, totals[at]) = (candidates[at], f64::NEG_INFINITY);
        moves.push((mover, tied));
    }
    Ok(Guess { candidates, moves })
}
