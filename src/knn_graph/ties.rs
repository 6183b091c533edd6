//! Crowds of rows whose distances all tie: the search leaves them out, and they are merged back in.

use super::{Lists, Search, nearest_offers};
use crate::Result;
use crate::metric::{Geometry, Space, all};
use crate::neighbors::Distinct;
use crate::run::Run;

/// The distances and rows of one of some lists of `k`.
fn list((rows, distances): &Lists, at: usize, k: usize) -> impl Iterator<Item = (f64, u32)> {
    distances[at * k..][..k].iter().copied().zip(rows[at * k..].iter().copied())
}

/// Searches among the first of each set of equal rows. A set that is not among the `k` nearest
/// comes after `k` first rows, and so do all its copies.
pub(super) fn with_copies(
    geometry: &Geometry,
    distinct: &Distinct,
    k: usize,
    search: Search,
    run: &Run,
) -> Result<Lists> {
    let (n_rows, n_sets) = (geometry.n_rows(), distinct.rows.len());
    let k_sets = k.min(n_sets - 1);
    let near_sets = match k_sets {
        0 => Lists::default(),
        _ => search(&geometry.among(&distinct.rows, run)?, k_sets)?,
    };
    // Each row leads to the next of its set.
    let (set_of, mut next, mut lowest) =
        (distinct.spread(&all(n_sets)), vec![None; n_rows], vec![None; n_sets]);
    for (row, &set) in set_of.iter().enumerate().rev() {
        next[row] = lowest[set as usize].replace(row as u32);
    }
    // One more than `k` leaves enough for a row that finds itself among them.
    let offer_sets = |set: usize, offers: &mut Vec<(f64, u32)>| {
        for (distance, set) in [(0.0, set as u32)].into_iter().chain(list(&near_sets, set, k_sets))
        {
            if offers.get(k).is_some_and(|last| last.0 < distance) {
                break;
            }
            let members = std::iter::successors(lowest[set as usize], |&row| next[row as usize]);
            offers.extend(members.take(k + 1).map(|row| (distance, row)));
        }
    };
    let of_sets = nearest_offers(n_sets, k + 1, offer_sets, run)?;
    drop(near_sets);
    let offer = |row: usize, offers: &mut Vec<_>| {
        offers.extend(
            list(&of_sets, set_of[row] as usize, k + 1).filter(|other| other.1 as usize != row),
        );
    };
    nearest_offers(n_rows, k, offer, run)
}

/// Has `search` find neighbours among the rows with a direction. Any other is at 1 from all.
pub(super) fn with_zero_rows(
    geometry: &Geometry,
    k: usize,
    search: Search,
    run: &Run,
) -> Result<Lists> {
    let (directed, zeros): (Vec<u32>, Vec<u32>) = all(geometry.n_rows())
        .into_iter()
        .partition(|&row| geometry.rows.has_direction(row as usize));
    let k_directed = k.min(directed.len().saturating_sub(1));
    let lists = search(&geometry.among(&directed, run)?, k_directed)?;
    let offer = |row: usize, offers: &mut Vec<_>| match directed.binary_search(&(row as u32)) {
        Ok(at) => {
            offers.extend(
                list(&lists, at, k_directed)
                    .map(|(distance, at)| (distance, directed[at as usize])),
            );
            offers.extend(zeros.iter().take(k).map(|&other| (1.0, other)));
        }
        Err(_) => offers
            .extend((0..).filter(|&other| other != row as u32).take(k).map(|other| (1.0, other))),
    };
    nearest_offers(geometry.n_rows(), k, offer, run)
}
