//! Choosing the bandwidth, on a sample of bounded size.
//!
//! The usual rule, the mean radius that holds three tenths of the rows, cannot show more than about
//! three clusters. So it is only the first rung of a ladder. At each rung, a mode counts if
//! the density between it and every higher mode dips by more than chance would explain. The answer
//! is the widest bandwidth that shows as many modes as count at any rung.

use super::balls::Balls;
use super::modes::{self, Modes, limit_of};
use crate::data::weights::Quorum;
use crate::kernel::Norm;
use crate::metric::{Coordinates, Geometry, all};
use crate::neighbors::{core_distances, kth_distances};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Metric, Points, Result};

/// The most rows in the sample, and the most of them that are seeds.
const SAMPLE: usize = 2048;
const SEEDS: usize = 384;
const USUAL_QUANTILE: f64 = 0.3;
/// Each rung's share of the one above, and the most rungs.
const RUNG: f64 = 0.8;
const MOST_RUNGS: i32 = 24;
/// The ladder ends where a usual ball holds fewer different rows, and would show their rounding.
const LEAST_ROWS: usize = 8;
/// How far the root of a peak's count must exceed that of the dip. Each root has a standard
/// deviation of a half, and the peak is the best of many.
const SIGNIFICANT: f64 = 2.5;
/// The most that a dip may have of its peak's count.
const DEEP: f64 = 0.7;
/// With fewer rows, a true dip may well be too shallow to count.
const TELLING: f64 = 200.0;

/// Different rows, with weights that are counts.
pub(super) struct Sample {
    rows: Geometry<'static>,
    counts: Vec<f64>,
}

impl Sample {
    /// From different rows with positive weights, which stand for `n_rows` rows of the input.
    pub(super) fn new(
        rows: &Coordinates,
        weights: &[f64],
        n_rows: usize,
        run: &Run,
    ) -> Result<Self> {
        let total: f64 = weights.iter().sum();
        let (mut chosen, mut counts) = (all(rows.len()), weights.to_vec());
        if rows.len() > SAMPLE {
            // One draw from each of equal stretches of the summed weights.
            let (mut rng, mut row, mut passed) = (Rng::new(0), 0, weights[0]);
            (chosen, counts) = (Vec::new(), Vec::new());
            for draw in 0..SAMPLE {
                let goal = (draw as f64 + rng.uniform()) / SAMPLE as f64 * total;
                while passed <= goal && row + 1 < rows.len() {
                    row += 1;
                    passed += weights[row];
                }
                if chosen.last() != Some(&(row as u32)) {
                    chosen.push(row as u32);
                    counts.push(0.0);
                }
                counts[chosen.len() - 1] += 1.0;
            }
        } else if weights.iter().any(|weight| weight.fract() != 0.0) {
            counts.iter_mut().for_each(|count| *count = *count / total * n_rows as f64);
        }
        let rows = Points::new(rows.gather(&chosen), chosen.len(), rows.dims());
        Ok(Self { rows: Geometry::new(rows.into(), &Metric::Euclidean, run)?, counts })
    }

    /// The mean over the rows of the radius that holds a share of them, but at least `least`.
    pub(super) fn at_quantile(&self, quantile: f64, least: f64, run: &Run) -> Result<f64> {
        let total: f64 = self.counts.iter().sum();
        let needed = (quantile * total).floor().max(least).min(total);
        let counts = Some(&self.counts[..]).filter(|all| all.iter().any(|&count| count != 1.0));
        let radii = core_distances(&self.rows, &Quorum::new(needed, counts)?, run)?;
        Ok(radii.iter().zip(&self.counts).map(|(radius, count)| radius * count).sum::<f64>()
            / total)
    }

    pub(super) fn choose(&self, run: &Run) -> Result<f64> {
        let (widest, len) = (self.at_quantile(USUAL_QUANTILE, 2.0, run)?, self.counts.len());
        if len <= LEAST_ROWS {
            return Ok(widest);
        }
        let mut radii = kth_distances(&self.rows, LEAST_ROWS, run)?;
        let narrowest = *radii.select_nth_unstable_by(len / 2, f64::total_cmp).1;
        // Large counts come from weights, and would make any dip significant. Copies that every row
        // has are no evidence at all.
        let least = self.counts.iter().copied().fold(f64::INFINITY, f64::min).max(1.0);
        let scale = (SAMPLE as f64 / self.counts.iter().sum::<f64>()).min(1.0 / least);
        let counts: Vec<f64> = self.counts.iter().map(|count| count * scale).collect();
        let balls = Balls::new(&self.rows.rows, &counts, run)?;
        let seeds: Vec<u32> = Rng::new(0).spread(len, SEEDS).map(|at| balls.tree.ids[at]).collect();
        let seeds = self.rows.rows.gather(&seeds);
        // How many modes hold enough rows to be told from chance, and how many of those count.
        let count = |rung: i32| -> Result<(usize, usize)> {
            let bandwidth = widest * RUNG.powi(rung);
            let modes = modes::find(&balls, seeds.clone(), bandwidth, 100, run)?;
            let n_large = modes.weights.iter().filter(|&&peak| peak.sqrt() >= SIGNIFICANT).count();
            Ok((n_large, count_clear(&balls, &modes, bandwidth, run)?))
        };
        let rungs =
            (0..MOST_RUNGS).take_while(|&rung| rung == 0 || widest * RUNG.powi(rung) >= narrowest);
        let counts: Vec<(usize, usize)> = rungs.map(count).collect::<Result<_>>()?;
        let most = counts.iter().fold(1, |most, count| most.max(count.1));
        let first = counts.iter().position(|count| count.1.max(1) == most).unwrap_or(0);
        let top =
            (0..first).rev().take_while(|&rung| counts[rung].0 >= most).last().unwrap_or(first);
        if top > 0 {
            // At the top of their range, two modes may merge in all rows though they did not here.
            return Ok(widest * RUNG.powf(top as f64 + 0.5));
        }
        // Seeds also stall where the density is flat or the rows are rounded. Such modes must go.
        let (mut rung, mut n_large) = (0, counts[0].0);
        while n_large > most && rung > -MOST_RUNGS && self.counts.iter().sum::<f64>() >= TELLING {
            n_large = count(rung - 1)?.0;
            rung -= i32::from(n_large >= most);
        }
        Ok(widest * RUNG.powi(rung))
    }
}

/// How many modes have a clear dip between themselves and their nearest higher ones that count.
fn count_clear(balls: &Balls, modes: &Modes, bandwidth: f64, run: &Run) -> Result<usize> {
    const RIVALS: usize = 4;
    const SHARES: [f64; 3] = [0.3, 0.5, 0.7];
    let (dims, mut clear) = (balls.dims(), Vec::<&[f64]>::new());
    let mut sums = vec![0.0; SHARES.len() * (dims + 1)];
    for (mode, &peak) in modes.centers.chunks(dims).zip(&modes.weights) {
        if peak.sqrt() < SIGNIFICANT {
            break;
        }
        run.check()?;
        let key = |other: &[f64]| Norm::Squared.of(mode.iter().zip(other).map(|(a, b)| a - b));
        clear.sort_by_cached_key(|other| key(other).to_bits());
        let is_apart = |other: &&[f64]| {
            let at = |share: f64| mode.iter().zip(*other).map(move |(a, b)| a + share * (b - a));
            let between: Vec<f64> = SHARES.into_iter().flat_map(at).collect();
            balls.sum(&between, 0b111, limit_of(bandwidth), &mut sums);
            let dip = sums.chunks(dims + 1).map(|sums| sums[dims]).fold(peak, f64::min);
            dip <= DEEP * peak && dip.sqrt() + SIGNIFICANT <= peak.sqrt()
        };
        if clear.iter().take(RIVALS).all(is_apart) {
            clear.push(mode);
        }
    }
    Ok(clear.len())
}
