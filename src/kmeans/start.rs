//! Where Lloyd starts: given, random or seeded centres, refined if asked.
//!
//! The default start for many centres or long rows is [Hartigan's search](super::hartigan). For
//! others, seeding and refinement make many passes, so they work on a small *pilot* sample. It
//! cannot rank optima of similar cost, so its best few are then run on all rows, or on a larger
//! sample of a large source.

use ndarray::ArrayView2;

use super::refine::{play_off, refine};
use super::sampling::{sample, whole};
use super::source::{Draw, InMemory, Sample, Source};
use super::vectors::Vectors;
use crate::error::{ensure, invalid};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Error, Result, Rows, Scaling};

/// The rows in a sample for `k` centres. More tell close optima apart, and take longer.
fn sample_size(k: usize) -> usize {
    k.saturating_mul(2048).clamp(1 << 14, 1 << 15).max(k.saturating_mul(128))
}

/// The rows in a pilot: enough to show every cluster.
fn pilot_size(k: usize) -> usize {
    k.saturating_mul(200).max(2048)
}

/// A sample in float64 with its quantised copy is this many times the size of float32 rows.
const SAMPLE_WEIGHT: usize = 3;

/// Refinement finds slightly better optima than Hartigan's search, and takes some hundred exact
/// steps. They are too slow for many centres, or for many long rows, all counted in values.
pub(super) const MANY_CENTER_VALUES: usize = 1024;
const LARGE_STEP: usize = 1 << 23;
const LONG_DIMS: usize = 32;
const LARGE_INPUT: usize = 1 << 19;
/// In a smaller input one search is less sure. The best of a few is as good as refinement, and
/// quicker from this many columns and values.
const VERY_LONG_DIMS: usize = 128;
const SMALL_INPUT: usize = 1 << 15;

/// How many runs of [`hartigan::search`](super::hartigan::search) on all these rows the start is
/// the best of, or 0 if refinement is the better way.
pub(super) fn n_searches(n_rows: usize, dims: usize, k: usize) -> usize {
    let (is_long, n_values) = (dims >= LONG_DIMS, n_rows.saturating_mul(dims));
    let has_many_centers =
        k * dims >= MANY_CENTER_VALUES && n_values.saturating_mul(k) >= LARGE_STEP;
    // Lloyd's steps on long rows cost too much to make up for a sample, unless it is tiny.
    let most_rows = sample_size(k).saturating_mul(if is_long { 32 } else { SAMPLE_WEIGHT });
    if k < 2 || n_rows > most_rows {
        0
    } else if has_many_centers || is_long && n_values >= LARGE_INPUT {
        1
    } else if dims >= VERY_LONG_DIMS && n_values >= SMALL_INPUT {
        if 2 * n_values >= LARGE_INPUT { 2 } else { 4 }
    } else {
        0
    }
}

/// Centres for each run.
pub(super) struct Starts<V = Vec<f64>> {
    pub(super) centers: Vec<V>,
    /// Whether they come from Hartigan's rule, which leaves Lloyd's steps little to gain.
    pub(super) is_searched: bool,
    /// Whether they are the means of clusters of all rows.
    pub(super) is_updated: bool,
}

/// How the first centres are chosen.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Init<'a> {
    /// Greedy k-means++: rows that are far from each other.
    #[default]
    KMeansPlusPlus,
    /// Rows drawn by weight, without replacement.
    Random,
    /// These centres, one a row, in the units of the input. Clusters follow their order.
    Centers(ArrayView2<'a, f64>),
}

impl<'a> Init<'a> {
    /// The given centres, if there are any, checked and in the units that `scaling` gives.
    pub(super) fn checked(
        &self,
        (k, dims): (usize, usize),
        scaling: Option<&Scaling>,
        run: &Run,
    ) -> Result<Option<Rows<'a>>> {
        let Self::Centers(centers) = self else { return Ok(None) };
        let found = centers.dim();
        ensure!(
            found == (k, dims),
            "init must have shape ({k}, {dims}), k by the columns of X, but has shape {found:?}"
        );
        let centers = Rows::from(*centers);
        centers.check_values("init", run)?;
        Scaling::apply_if(scaling, centers, run).map(Some)
    }
}

impl std::str::FromStr for Init<'_> {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "k-means++" => Ok(Self::KMeansPlusPlus),
            "random" => Ok(Self::Random),
            _ => Err(invalid!(
                "init must be \"k-means++\", \"random\" or an array of centres, but is {name:?}"
            )),
        }
    }
}

/// An [`Init`] that has been checked, with its centres in the units of the source.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Start {
    PlusPlus,
    Random,
    Given(Vec<f64>),
}

impl Start {
    /// Checks `init` for `k` centres of `dims` columns, and applies the source's scaling.
    pub(crate) fn new(
        init: &Init,
        k: usize,
        dims: usize,
        scaling: Option<&Scaling>,
        run: &Run,
    ) -> Result<Self> {
        let Some(centers) = init.checked((k, dims), scaling, run)? else {
            return Ok(if *init == Init::Random { Self::Random } else { Self::PlusPlus });
        };
        let mut values = vec![0.0; k * dims];
        centers.read(0..k, &mut values);
        Ok(Self::Given(values))
    }

    /// Row-major centres for each of `count` runs, or for one run if they are given. There are
    /// fewer than `k` only if the source, which must have some weight, has no more distinct rows.
    pub(super) fn centers(
        &self,
        source: &mut dyn Source,
        k: usize,
        (count, is_refined): (usize, bool),
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Starts> {
        let dims = source.n_columns();
        let mut starts = match self {
            Self::PlusPlus => Vec::new(),
            Self::Random => unrefined(source, k, None, count, rng, run)?,
            Self::Given(centers) => unrefined(source, k, Some(centers.clone()), 1, rng, run)?,
        };
        if *self != Self::PlusPlus && !is_refined {
            return Ok(Starts { centers: starts, is_searched: false, is_updated: false });
        }
        let is_default = *self == Self::PlusPlus && is_refined;
        let search = |source: &mut dyn Source, rng: &mut Rng| -> Result<Option<Vec<_>>> {
            if is_default {
                (0..count).map(|_| source.search(k, rng, run)).collect()
            } else {
                Ok(None)
            }
        };
        if let Some(centers) = search(source, rng)? {
            return Ok(Starts { centers, is_searched: true, is_updated: true });
        }
        let plain = |centers| Starts { centers, is_searched: false, is_updated: false };
        let mut finish = |source: &mut dyn InMemory, rng: &mut Rng| -> Result<Vec<_>> {
            let has_pilot =
                is_refined && k > 1 && source.n_rows() > pilot_size(k).saturating_mul(2);
            let mut pilot =
                has_pilot.then(|| sample(source, k, pilot_size(k), rng, run)).transpose()?;
            let mut given = std::mem::take(&mut starts).into_iter();
            (0..count)
                .map(|_| start_one(source, pilot.as_mut(), given.next(), (k, is_refined), rng, run))
                .collect()
        };
        let is_small = source.n_rows() <= SAMPLE_WEIGHT * sample_size(k);
        if is_small && let Some(local) = source.in_memory() {
            return finish(local, rng).map(plain);
        }
        run.phase("sampling", 0);
        let mut sample = if is_small {
            whole(source, run)
        } else {
            sample(source, k, sample_size(k), rng, run)
        }?;
        let sample = sample.as_mut();
        if let Some(centers) = search(sample, rng)? {
            return Ok(Starts { centers, is_searched: true, is_updated: is_small });
        }
        let mut starts = finish(sample, rng)?;
        if !is_small {
            // The source may have distinct rows that the sample lacks. Lloyd finds them as it
            // refills the clusters of repeated centres.
            for start in &mut starts {
                *start = start.iter().copied().cycle().take(k * dims).collect();
            }
        }
        Ok(plain(starts))
    }
}

/// The `given` centres as the one start, or else `count` starts from random rows.
pub(super) fn unrefined<V: Vectors>(
    source: &mut dyn Source<V>,
    k: usize,
    given: Option<V>,
    count: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<V>> {
    let Some(mut centers) = given else {
        let draw = |_| {
            let request = Draw { count: k, seed: Some(rng.next_u64()), ..Draw::default() };
            Ok(source.draw(&request, run)?.values)
        };
        return (0..count).map(draw).collect();
    };
    for row in 0..k {
        ensure!(
            !source.is_spherical() || centers.normalize(row, source.n_columns()),
            "row {row} of init is all zero, so its cosine distances are undefined"
        );
    }
    Ok(vec![centers])
}

/// One run's centres, from those `given` or else from seeds.
fn start_one(
    source: &mut dyn InMemory,
    pilot: Option<&mut Sample>,
    given: Option<Vec<f64>>,
    (k, is_refined): (usize, bool),
    rng: &mut Rng,
    run: &Run,
) -> Result<Vec<f64>> {
    let start_on = |source: &mut dyn InMemory, rng: &mut Rng| {
        run.phase("seeding", k);
        given.clone().map_or_else(|| source.plus_plus(k, rng, run), Ok)
    };
    if let Some(pilot) = pilot.map(Box::as_mut) {
        let start = start_on(pilot, rng)?;
        // A pilot with too few distinct rows shows nothing.
        if start.len() == k * source.n_columns() {
            return play_off(source, refine(pilot, start, rng, run)?, rng, run);
        }
    }
    let start = start_on(source, rng)?;
    if !is_refined || start.len() == source.n_columns() {
        return Ok(start);
    }
    let best = refine(source, start, rng, run)?.swap_remove(0);
    source.polish(best, run)
}
