//! Priority sampling (Duffield, Lund and Thorup, 2007): different rows, with new weights under
//! which the sample's cost is an unbiased estimate of the whole. Heavy rows are always taken.

use crate::data::weights::weight_of;
use crate::rng::Rng;

/// Weights for all `n_rows`, of which at most `size` are positive. The `wanted` rows are among
/// those unless they have no weight. The `unwanted` ones, which ascend, are not unless wanted.
pub(super) fn weights(
    (n_rows, weights): (usize, Option<&[f64]>),
    size: usize,
    (wanted, unwanted): (&[usize], &[u32]),
    rng: &mut Rng,
) -> Vec<f64> {
    let mut priorities: Vec<(f64, u32)> = (0..n_rows)
        .map(|row| (weight_of(weights, row) / (1.0 - rng.uniform()), row as u32))
        .collect();
    unwanted.iter().for_each(|&row| priorities[row as usize].0 = 0.0);
    for &row in wanted.iter().filter(|&&row| weight_of(weights, row) > 0.0) {
        priorities[row].0 = f64::INFINITY;
    }
    let order = |a: &(f64, u32), b: &(f64, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    let (taken, &mut (threshold, _), _) = priorities.select_nth_unstable_by(size, order);
    let mut sampled = vec![0.0; n_rows];
    for &(_, row) in taken.iter().filter(|pair| pair.0 > 0.0) {
        sampled[row as usize] = weight_of(weights, row as usize).max(threshold);
    }
    sampled
}
