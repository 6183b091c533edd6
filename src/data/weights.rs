//! Sample weights.

use crate::Result;
use crate::error::{ensure, ensure_row};

/// Keeps weighted sums of squares finite.
const MAX_WEIGHT: f64 = 1e50;

/// Checks weights for a chunk of a stream, where all may be zero.
pub(crate) fn check_chunk_weights(weights: Option<&[f64]>, n_rows: usize) -> Result<()> {
    let Some(weights) = weights else { return Ok(()) };
    let found = weights.len();
    ensure!(found == n_rows, "sample_weight has {found} values, but X has {n_rows} rows");
    for (row, weight) in weights.iter().enumerate() {
        ensure_row!(
            (0.0..=MAX_WEIGHT).contains(weight),
            (row, None),
            "sample_weight must be non-negative and finite (at most 1e50), but row {row} has \
             {weight:?}"
        );
    }
    Ok(())
}

/// Checks weights for a fit, where some must be positive.
pub(crate) fn check_weights(weights: Option<&[f64]>, n_rows: usize) -> Result<()> {
    check_chunk_weights(weights, n_rows)?;
    ensure!(
        weights.is_none_or(|weights| weights.iter().any(|&weight| weight > 0.0)),
        "sample_weight is all zero, but at least one weight must be positive"
    );
    Ok(())
}

/// A row's weight, which is 1 when none were given.
#[inline(always)]
pub(crate) fn weight_of(weights: Option<&[f64]>, row: usize) -> f64 {
    weights.map_or(1.0, |weights| weights[row])
}

/// Decides whether the weight of some rows reaches `min_pts`, in integers, so that the answer
/// does not depend on the order of the sum. Add shares with `saturating_add`.
pub(crate) struct Quorum {
    /// Each row's share of `needed`; one each if absent.
    pub(crate) shares: Option<Vec<u64>>,
    pub(crate) needed: u64,
}

impl Quorum {
    /// Lets ten weights of 0.1 reach 1.
    const ALLOWANCE: f64 = 1e-12;
    const WHOLE: f64 = (1u64 << 62) as f64;

    pub(crate) fn new(min_pts: f64, weights: Option<&[f64]>) -> Result<Self> {
        ensure!(
            min_pts > 0.0 && min_pts.is_finite(),
            "min_pts must be a positive finite number, but is {min_pts:?}"
        );
        let reach = 1.0 - Self::ALLOWANCE;
        let share = |&weight: &f64| {
            let share = ((weight / min_pts).min(1.0) * Self::WHOLE) as u64;
            share.max(u64::from(weight > 0.0))
        };
        Ok(Self {
            shares: weights.map(|weights| weights.iter().map(share).collect()),
            needed: (weights.map_or(min_pts, |_| Self::WHOLE) * reach).ceil() as u64,
        })
    }

    /// For rows that each stand for some equal ones without weights.
    pub(crate) fn of_copies(min_pts: f64, counts: impl Iterator<Item = f64>) -> Result<Self> {
        let shares = Some(counts.map(|count| count as u64).collect());
        Ok(Self { shares, ..Self::new(min_pts, None)? })
    }

    /// The quorum of a row and `k` others, without weights.
    pub(crate) fn of_neighbors(k: usize) -> Self {
        Self { shares: None, needed: k as u64 + 1 }
    }

    /// Whether a sum of weights reaches `needed`, up to rounding.
    pub(crate) fn is_reached(needed: f64, weight: f64) -> bool {
        weight >= needed * (1.0 - Self::ALLOWANCE)
    }

    /// How many other rows make the quorum with a row. With weights, rows of the median weight
    /// are meant, and it is 0 only if every row makes the quorum alone.
    pub(crate) fn usual_neighbors(&self) -> usize {
        let others = |share: u64| self.needed.div_ceil(share.max(1)).saturating_sub(1) as usize;
        let Some(shares) = &self.shares else { return others(1) };
        let mut sample: Vec<u64> = shares.iter().copied().step_by(shares.len() / 256 + 1).collect();
        sample.sort_unstable();
        let is_short = shares.iter().any(|&share| share < self.needed);
        others(sample[sample.len() / 2]).min(shares.len()).max(is_short.into())
    }

    /// The distance at which a row and some others, nearest first, make the quorum, if they do.
    pub(crate) fn radius(
        &self,
        row: usize,
        others: impl Iterator<Item = (u32, f64)>,
    ) -> Option<f64> {
        let mut total = 0_u64;
        let reaches = |&(row, _): &(u32, f64)| {
            total = total.saturating_add(self.share(row as usize));
            total >= self.needed
        };
        [(row as u32, 0.0)].into_iter().chain(others).find(reaches).map(|last| last.1)
    }

    /// Zero only for a weightless row.
    #[inline(always)]
    pub(crate) fn share(&self, row: usize) -> u64 {
        self.shares.as_ref().map_or(1, |shares| shares[row])
    }

    /// The summed share of the rows `first + b` for each bit `b` of `mask`.
    #[inline(always)]
    pub(crate) fn sum(&self, first: usize, mask: u64) -> u64 {
        match &self.shares {
            None => mask.count_ones().into(),
            Some(shares) => {
                crate::bits::ones(mask).fold(0, |sum, b| shares[first + b].saturating_add(sum))
            }
        }
    }

    /// The same quorum for rows taken in another order.
    pub(crate) fn reordered(&self, rows: &[u32]) -> Self {
        let reorder = |shares: &Vec<u64>| rows.iter().map(|&row| shares[row as usize]).collect();
        Self { shares: self.shares.as_ref().map(reorder), needed: self.needed }
    }
}
