//! An order of the centres in which neighbours are usually near each other.

use crate::kernel::centers::squared_distance;

/// Orders centres by halving them again and again between two that are far apart.
pub(super) fn order_by_place(ids: &mut [u32], centers: &[f64], dims: usize) {
    if ids.len() <= 2 {
        return;
    }
    let center = |id: u32| &centers[id as usize * dims..][..dims];
    let distances_from = |from: u32| -> Vec<(f64, u32)> {
        ids.iter().map(|&id| (squared_distance(center(id), center(from)), id)).collect()
    };
    let farthest =
        |keys: &[(f64, u32)]| keys.iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |key| key.1);
    let mut keys = distances_from(ids[0]);
    let opposite = distances_from(farthest(&keys));
    keys.iter_mut().zip(opposite).for_each(|(key, other)| key.0 -= other.0);
    keys.sort_by(|a, b| a.0.total_cmp(&b.0));
    ids.iter_mut().zip(&keys).for_each(|(id, key)| *id = key.1);
    // Cutting at the widest break near the middle keeps tight families of centres together.
    let width = |at: &usize| keys[*at].0 - keys[*at - 1].0;
    let cuts = ids.len().div_ceil(4)..=ids.len() * 3 / 4;
    let (left, right) =
        ids.split_at_mut(cuts.max_by(|a, b| width(a).total_cmp(&width(b))).unwrap_or(1));
    order_by_place(left, centers, dims);
    order_by_place(right, centers, dims);
}
