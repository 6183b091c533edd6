//! Drawing rows in proportion to their weights.

use crate::rng::Rng;

pub(super) struct Lottery {
    /// The running sums of the weights, or none if all are 1.
    ends: Vec<f64>,
    pub(super) total: f64,
}

impl Lottery {
    pub(super) fn new(weights: Option<&[f64]>, n_rows: usize) -> Self {
        let mut ends = weights.unwrap_or_default().to_vec();
        (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
        Self { total: ends.last().copied().unwrap_or(n_rows as f64), ends }
    }

    pub(super) fn draw(&self, rng: &mut Rng) -> u32 {
        let ticket = (rng.uniform() * self.total).min(self.total.next_down());
        match self.ends.is_empty() {
            true => ticket as u32,
            false => self.ends.partition_point(|&end| end <= ticket) as u32,
        }
    }
}
