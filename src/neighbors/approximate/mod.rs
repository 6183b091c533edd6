//! Most of each row's nearest neighbours, in about O(n^1.5 d) time.
//!
//! This is an inverted file (Sivic and Zisserman, 2003) joined with itself. Rows are sorted into
//! cells by k-means, and each row *probes* its nearest few: it meets their rows in the quantised
//! tile, and a pair counts for both its rows. Exact searches for a sample tell how many probes the
//! recall needs, or that a scan would be quicker, and at the end measure what was reached. The
//! candidates are then measured exactly, and equal distances go to the lower row.

mod cells;
mod lists;
mod probe;
mod sample;

use self::lists::EMPTY;
use self::probe::Search;
use self::sample::Sample;
use super::knn::ScatteredLists;
use super::{Lists, plan};
use crate::kernel::pair_keys::AT_ONCE;
use crate::metric::{Geometry, RowKeys, Space};
use crate::quantize::{Precision, Quantizer};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, memory};

/// How often a search that falls short probes further, before it gives up its precision.
const ATTEMPTS: usize = 3;

/// What [`knn_lists`](super::knn_lists) gives, with at least this share of the true neighbours in a
/// sample, and the share that was measured. `None` if an exact search would be as quick.
pub(crate) fn approximate_lists(
    space: &dyn Space,
    k: usize,
    (recall, seed): (f64, u64),
    run: &Run,
) -> Result<Option<(Lists, f64)>> {
    let Some(geometry) = space.geometry().filter(|own| recall < 1.0 && plan::approximates(own, k))
    else {
        return Ok(None);
    };
    // Spare places let the estimates err.
    let (list_len, rng) = ((k + k / 4 + 2).next_multiple_of(4), &mut Rng::new(seed));
    let (source, sample) = (&*geometry.rows, Sample::new(geometry, (k, list_len), rng, run)?);
    for &precision in Precision::ladder(source.dims()) {
        let quantizer = Quantizer { clamps: true, ..Quantizer::fit(source, precision) };
        if !sample.is_resolved_by(&quantizer, source) {
            continue;
        }
        let mut search = Search::new(source, quantizer, list_len, rng, run)?;
        let [ranks, of_strangers] = sample.probes_needed(&search, run)?;
        let mut aim = recall + 0.002 + 0.05 * (1.0 - recall);
        for _ in 0..ATTEMPTS {
            let n_probes = ranks[((aim * ranks.len() as f64) as usize).min(ranks.len() - 1)];
            let n_met = of_strangers.partition_point(|&rank| rank <= n_probes);
            if !plan::probes_pay(n_probes, n_met as f64 / of_strangers.len() as f64) {
                return Ok(None);
            }
            search.probe_nearest(n_probes, run)?;
            let measure = |row, nearest: &mut Nearest| nearest.measure(geometry, &search, row, k);
            let measured = sample.recall(measure, run)?;
            if measured >= recall {
                return Ok(Some((measure_all(geometry, &search, k, run)?, measured)));
            }
            aim += 1.5 * (recall - measured) + 0.002;
            if aim >= 1.0 {
                break;
            }
        }
    }
    Ok(None)
}

/// Scratch for measuring a row's candidates.
#[derive(Default)]
struct Nearest {
    /// Distances and rows.
    found: Vec<(f64, u32)>,
    candidates: Vec<u32>,
}

impl Nearest {
    /// Finds the `k` nearest of a row's candidates.
    fn measure(&mut self, geometry: &Geometry, search: &Search, row: u32, k: usize) {
        let Self { found, candidates } = self;
        candidates.clear();
        let listed = search.list(row).iter().take_while(|&&entry| entry != EMPTY);
        candidates.extend(listed.map(|&entry| entry as u32));
        // A row whose cells were nearly empty makes up its number with any others.
        for other in (0..).filter(|&other| other != row) {
            if candidates.len() >= k {
                break;
            }
            candidates.extend((!candidates.contains(&other)).then_some(other));
        }
        candidates.iter().take(AT_ONCE).for_each(|&next| geometry.rows.prefetch(next as usize));
        found.clear();
        RowKeys::new(geometry).each(row, candidates, |at, key| {
            found.push((geometry.key_to_distance(key), candidates[at]));
        });
        found.sort_unstable_by_key(|&(distance, other)| (distance.to_bits(), other));
        found.truncate(k);
    }
}

/// Goes cell by cell, since near rows share their candidates in the cache.
fn measure_all(geometry: &Geometry, search: &Search, k: usize, run: &Run) -> Result<Lists> {
    let len = geometry.n_rows();
    memory::require(len as f64 * (12 * k) as f64, "the graph")?;
    let lists = ScatteredLists::new(len, k, run)?;
    run.phase("measuring neighbours", len);
    run.try_for_each(search.members.values.chunks(256), Nearest::default, |nearest, part| {
        for &row in part {
            nearest.measure(geometry, search, row, k);
            lists.set(row, nearest.found.iter().copied());
        }
        run.advance(part.len());
        Ok(())
    })?;
    Ok(lists.finish())
}
