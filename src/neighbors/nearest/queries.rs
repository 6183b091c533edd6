//! Whole answers for every row: the distance of some rank, and the nearest group.

use super::{Link, Query, Search};
use crate::Result;
use crate::kernel::spanning::ranked;
use crate::metric::{Geometry, Space, all};
use crate::run::Run;

/// Whether all pairs of rows are measured before a tree or a filter has paid for itself.
pub(crate) fn is_small(geometry: &Geometry) -> bool {
    let dims = geometry.rows.dims();
    geometry.n_rows() <= (50 + 50 * dims).min((56_000 / (dims + 32)).max(250)).max(200)
}

/// Each row's distance to its `k`th nearest other row, of which there must be that many.
pub(crate) fn kth_distances(space: &dyn Space, k: usize, run: &Run) -> Result<Vec<f64>> {
    if k == 0 {
        return Ok(vec![0.0; space.n_rows()]);
    }
    if let Some(geometry) = space.geometry().filter(|geometry| is_small(geometry)) {
        return kth_of_all_keys(geometry, k, run);
    }
    let search = Search::among(space, k, run)?;
    Ok(search.distances_by_row(&search.neighborhoods(k, |_, heaviest| heaviest, run)?))
}

/// Among few rows, measuring all pairs costs less than keeping each row's list up to date.
fn kth_of_all_keys(geometry: &Geometry, k: usize, run: &Run) -> Result<Vec<f64>> {
    const STRIP: usize = 16;
    let (keys, rows) = (geometry.in_keys(), all(geometry.n_rows()));
    let (packed, mut found) = (keys.pack(&rows, run)?, vec![0.0; rows.len()]);
    run.phase("finding neighbours", 0);
    run.try_for_each(
        rows.chunks(STRIP).zip(found.chunks_mut(STRIP)),
        || (vec![0.0; STRIP * rows.len()], Vec::new()),
        |(tile, spare), (strip, found)| {
            packed.fill(strip, 0..rows.len(), tile);
            // The row itself has rank 0.
            found
                .iter_mut()
                .zip(tile.chunks(rows.len()))
                .for_each(|(key, all)| *key = ranked(all, k, spare));
            Ok(())
        },
    )?;
    geometry.keys_to_distances(&mut found);
    Ok(found)
}

/// For each row, the distance to the nearest point and that point's group: the lowest, if several
/// points are as near. There must be some rows and some points.
pub(crate) fn nearest_groups(
    space: &dyn Space,
    groups: &[u32],
    run: &Run,
) -> Result<Vec<(f64, u32)>> {
    #[derive(Clone, Default)]
    struct Nearest {
        weight: f64,
        group: u32,
        may_tie: bool,
    }
    let search = Search::between(space, 2, run)?;
    let groups: Vec<u32> = search.point_ids().iter().map(|&id| groups[id as usize]).collect();
    let (goal, mut found) =
        (search.goal(2, &groups, None), vec![Nearest::default(); space.n_rows()]);
    let hear = |found: &mut Nearest, links: &mut [Link], _| {
        let lightest = links.iter().take_while(|link| link.weight == links[0].weight);
        found.may_tie = lightest.clone().count() > 1;
        if let Some(group) = lightest.map(|link| groups[link.point as usize]).min() {
            (found.weight, found.group) = (links[0].weight, group);
            found.may_tie &= group > 0;
        }
    };
    search.serve_all(&goal, &mut found, |_, _| Some(Query::ANY), hear, run)?;
    // Asking again for lower groups alone never lists all of a pile of equal points.
    while found.iter().any(|found| found.may_tie) {
        let ask = |found: &Nearest, _| {
            let (limit, skip) = (found.weight.next_up(), (found.group, u32::MAX));
            found.may_tie.then_some(Query { limit, floor: found.weight, skip })
        };
        search.serve_all(&goal, &mut found, ask, hear, run)?;
    }
    let mut by_row = vec![(0.0, 0); found.len()];
    for (&row, found) in search.row_ids().iter().zip(found) {
        by_row[row as usize] = (search.distance(found.weight), found.group);
    }
    Ok(by_row)
}
