//! k-means on sparse rows, which are never written out.
//!
//! The seeding, Hartigan's search and Lloyd's loop are those of dense rows. This module gives them
//! rows and centres whose memory follows the stored values.

mod centers;
mod means;
mod nearest;
mod rows;
mod seeding;
mod sequence;
mod source;

use centers::Centers;
use means::SparseMeans;
use ndarray::Array2;
use nearest::Index;
use rows::Compact;
pub(super) use rows::require_dense;
pub(super) use sequence::{SparseSequence, write_out};
use source::SparseSource;

use super::hartigan::{self, Found};
use super::lloyd::{Solution, is_exact, lloyd};
use super::source::Source;
use super::start::{Starts, unrefined};
use super::trials::EXHALE;
use super::{Init, KMeansOptions, check_options, check_source, descend, is_spherical};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Result, Rows, Scaling, SparseRows, memory};

/// If the inertia is less than this share of the rows' squared lengths, the search's float32 sums
/// may not have told the clusters apart.
const RESOLVED: f64 = 1e-4;

/// A fit in the input's columns.
pub(super) struct Fit {
    /// Its statistics have means only if they were asked for.
    pub(super) solution: Solution,
    pub(super) labels: Vec<i32>,
}

/// [`solve`](super::solve) on checked, canonical rows to which `scaling` has been applied.
pub(super) fn fit(
    x: SparseRows,
    k: usize,
    options: &KMeansOptions,
    (scaling, with_means): (Option<&Scaling>, bool),
    run: &Run,
) -> Result<Fit> {
    let dims = x.n_columns();
    check_options(k, x.n_rows(), options)?;
    require_dense(k, dims)?;
    let mut given = match options.init.checked((k, dims), scaling, run)? {
        Some(Rows::F64(given)) => centers::from_dense(given.values(), dims, run)?,
        _ => Centers::new(),
    };
    let rows = Compact::new(x, &mut given, is_spherical(&options.metric)?, run)?;
    memory::require(48.0 * rows.len() as f64, "kmeans")?;
    let source = &mut SparseSource::new(rows, options.sample_weight);
    check_source(source, run)?;
    let starts = starts(source, k, given, options, run)?;
    let row_size = source.rows.matrix.values().len() / source.n_rows();
    let is_costly = source.n_rows() as f64 * (k * (row_size + 128)) as f64 > super::COSTLY_STEP;
    let Solution { centers, statistics, n_iter, converged } =
        descend(source, starts, k, is_costly, options, run)?;
    let labels = source.labels(&centers, run)?;
    let means = if with_means { source.rows.to_dense(&statistics.means, run)? } else { Vec::new() };
    let (centers, statistics) =
        (source.rows.to_dense(&centers, run)?, statistics.with_means(means));
    Ok(Fit { solution: Solution { centers, statistics, n_iter, converged }, labels })
}

fn starts(
    source: &mut SparseSource,
    k: usize,
    given: Centers,
    options: &KMeansOptions,
    run: &Run,
) -> Result<Starts<Centers>> {
    let (rng, is_given) = (&mut Rng::new(options.seed), !given.is_empty());
    let is_refined = options.refine.unwrap_or(!is_given) && k > 1;
    let mut starts =
        Starts { centers: Vec::new(), is_searched: is_refined, is_updated: is_refined };
    if options.init != Init::KMeansPlusPlus {
        let given = is_given.then_some(given);
        for centers in unrefined(source, k, given, options.n_init, rng, run)? {
            starts.centers.push(if is_refined {
                refine(source, centers, rng, run)?
            } else {
                centers
            });
        }
        starts.is_updated = false;
        return Ok(starts);
    }
    for _ in 0..options.n_init {
        let mut searched = None;
        if is_refined {
            let rows = (source.n_rows(), source.weights.as_deref());
            let found = hartigan::search(SparseMeans::new(source, k, run)?, rows, k, rng, run)?;
            searched = centers_of(source, found, k, run)?;
        }
        let mut needs_seeds = true;
        if let Some(centers) = searched {
            let lengths =
                (0..source.n_rows()).map(|row| source.weight(row) * source.rows.norm(row));
            let least = RESOLVED * lengths.sum::<f64>();
            needs_seeds = source.statistics(&centers, run)?.inertia() < least;
            starts.centers.push(centers);
        }
        if needs_seeds {
            (starts.is_searched, starts.is_updated) = (false, false);
            starts.centers.push(seeding::plus_plus(source, k, rng, run)?);
        }
    }
    Ok(starts)
}

/// The better of Lloyd's optimum from `start`, and of the search from there.
fn refine(source: &mut SparseSource, start: Centers, rng: &mut Rng, run: &Run) -> Result<Centers> {
    run.phase("refining", 0);
    let Solution { centers, statistics, .. } = lloyd(source, start, EXHALE, run)?;
    if statistics.weights.contains(&0.0) || is_exact(&statistics, source.is_spherical()) {
        return Ok(centers);
    }
    let (k, labels) = (centers.len(), source.labels(&centers, run)?);
    let means = SparseMeans::new(source, k, run)?;
    let found = hartigan::improve(means, (&labels, source.weights.as_deref()), k, rng, run)?;
    Ok(match centers_of(source, found, k, run)? {
        Some(new) if source.statistics(&new, run)?.inertia() < statistics.inertia() => new,
        _ => centers,
    })
}

fn centers_of(
    source: &SparseSource,
    found: Option<Found>,
    k: usize,
    run: &Run,
) -> Result<Option<Centers>> {
    let Some(Found { members, .. }) = found else { return Ok(None) };
    let mut labels = vec![0; source.n_rows()];
    members.iter().for_each(|member| labels[member.row as usize] = member.cluster as i32);
    source.centers_of(&labels, k, run)
}

/// Checked, canonical rows and row-major centres, in the same columns.
fn prepare<'a>(
    x: SparseRows<'a>,
    centers: &[f64],
    is_spherical: bool,
    run: &Run,
) -> Result<(Compact<'a>, Centers)> {
    let mut centers = centers::from_dense(centers, x.n_columns(), run)?;
    Ok((Compact::new(x, &mut centers, is_spherical, run)?, centers))
}

/// Each row's nearest centre.
pub(super) fn labels(
    x: SparseRows,
    centers: &[f64],
    is_spherical: bool,
    run: &Run,
) -> Result<Vec<i32>> {
    let (rows, centers) = prepare(x, centers, is_spherical, run)?;
    Index::for_labels(&rows, &centers, run)?.labels(true, run)
}

/// The distance from each row to each centre.
pub(super) fn distances(
    x: SparseRows,
    centers: &[f64],
    is_spherical: bool,
    run: &Run,
) -> Result<Array2<f64>> {
    let (rows, centers) = prepare(x, centers, is_spherical, run)?;
    let (n_rows, k) = (rows.len(), centers.len());
    memory::require(8.0 * n_rows as f64 * k as f64, "the distance from each row to each centre")?;
    let index = Index::for_distances(&rows, &centers, run)?;
    let (mut values, (step, tasks)) = (vec![0.0; n_rows * k], rows.tasks(k));
    run.for_each(values.chunks_mut(step * k).zip(tasks), |(out, part)| {
        run.advance(part.len());
        let first = part.start;
        index.distances(part, |row, squares| {
            let pairs = out[(row - first) * k..].iter_mut().zip(squares);
            if rows.lacks_direction(row) {
                pairs.for_each(|(out, _)| *out = 1.0);
            } else if is_spherical {
                pairs.for_each(|(out, square)| *out = (0.5 * square).min(2.0));
            } else {
                pairs.for_each(|(out, square)| *out = square.sqrt());
            }
        });
    })?;
    Ok(Array2::from_shape_vec((n_rows, k), values).expect("a value for each row and centre"))
}
