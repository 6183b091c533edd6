//! Where Lloyd starts: given, random or seeded centres, refined if asked.
//!
//! Seeding and refinement make many passes, so on a large source they work on a weighted sample.
//! It takes two passes to draw. A plain sample gives rough centres; the final one then favours
//! small clusters and rows far from those centres, so that it misses no small, distant group.

use ndarray::ArrayView2;

use super::Local;
use super::lloyd::normalize;
use super::refine::refine;
use super::seeding::plus_plus;
use super::source::{Draw, Source};
use crate::error::{ensure, invalid};
use crate::rng::Rng;
use crate::run::Run;
use crate::{Error, Points, Result, Rows, Scaling};

/// The rows in a sample for `k` centres. More tell close optima apart, and take longer.
fn sample_size(k: usize) -> usize {
    k.saturating_mul(2048).clamp(1 << 14, 1 << 15).max(k.saturating_mul(128))
}

/// A sample in float64 with its rounded copy is this many times the size of float32 rows.
const SAMPLE_WEIGHT: usize = 3;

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

/// Checks the number of clusters against the number of rows.
pub(crate) fn check_k(k: usize, n_rows: usize) -> Result<()> {
    ensure!(k > 0, "k must be at least 1, but is 0");
    ensure!(k <= n_rows, "k must be at most the number of rows, {n_rows}, but is {k}");
    Ok(())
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
        let centers = match init {
            Init::KMeansPlusPlus => return Ok(Self::PlusPlus),
            Init::Random => return Ok(Self::Random),
            Init::Centers(centers) => centers,
        };
        let found = centers.dim();
        ensure!(
            found == (k, dims),
            "init must have shape ({k}, {dims}), k by the columns of X, but has shape {found:?}"
        );
        let centers = Rows::from(*centers);
        centers.check_values("init", run)?;
        let mut values = vec![0.0; k * dims];
        Scaling::apply_if(scaling, centers, run)?.read(0..k, &mut values);
        Ok(Self::Given(values))
    }

    /// Row-major centres for each of `count` runs, or for one run if they are given. There are
    /// fewer than `k` only if the source, which must have some weight, has no more distinct rows.
    pub(crate) fn centers(
        &self,
        source: &mut dyn Source,
        k: usize,
        (count, is_refined): (usize, bool),
        rng: &mut Rng,
        run: &Run,
    ) -> Result<Vec<Vec<f64>>> {
        let (dims, is_spherical) = (source.n_columns(), source.is_spherical());
        let mut starts = Vec::new();
        match self {
            Self::PlusPlus => {}
            Self::Random => {
                for _ in 0..count {
                    let request = Draw { count: k, seed: Some(rng.next_u64()), ..Draw::default() };
                    starts.push(source.draw(&request, run)?.values);
                }
            }
            Self::Given(centers) => {
                starts.push(centers.clone());
                for (row, center) in starts[0].chunks_exact_mut(dims).enumerate() {
                    ensure!(
                        !is_spherical || normalize(center),
                        "row {row} of init is all zero, so its cosine distances are undefined"
                    );
                }
            }
        }
        if *self != Self::PlusPlus && !is_refined {
            return Ok(starts);
        }
        let finish = |sample: &mut Local, rng: &mut Rng| {
            if *self == Self::PlusPlus {
                run.phase("seeding", count.saturating_mul(k));
                for _ in 0..count {
                    starts.push(plus_plus(sample, k, rng, run)?);
                }
            }
            if !is_refined {
                return Ok(starts);
            }
            run.phase("refining", 0);
            starts.into_iter().map(|start| refine(sample, start, rng, run)).collect()
        };
        let size = sample_size(k);
        let is_small = source.n_rows() <= SAMPLE_WEIGHT * size;
        if is_small && let Some(local) = source.as_local() {
            return finish(local, rng);
        }
        run.phase("sampling", 0);
        let request = if is_small {
            Draw { count: source.n_rows(), ..Draw::default() }
        } else {
            favor_outlying(source, k, size, rng, run)?
        };
        let (rows, weights) = sample(source, request, run)?;
        let sample = &mut Local::new(&rows, Some(&weights), is_spherical, run)?;
        let mut starts: Vec<Vec<f64>> = finish(sample, rng)?;
        if !is_small {
            // The source may have distinct rows that the sample lacks. Lloyd finds them as it
            // refills the clusters of repeated centres.
            for start in &mut starts {
                *start = start.iter().copied().cycle().take(k * dims).collect();
            }
        }
        Ok(starts)
    }
}

/// A request that gives half its rows to the rough clusters in equal parts, and half by cost.
fn favor_outlying(
    source: &mut dyn Source,
    k: usize,
    size: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Draw> {
    let request = Draw { count: size / 8, seed: Some(rng.next_u64()), ..Draw::default() };
    let (rows, weights) = sample(source, request, run)?;
    let pilot = &mut Local::new(&rows, Some(&weights), source.is_spherical(), run)?;
    let centers = plus_plus(pilot, k, rng, run)?;
    let statistics = pilot.statistics(&centers, run)?;
    let (weight, inertia) = (statistics.weights.iter().sum::<f64>(), statistics.inertia());
    let floor = |own: &f64| (inertia / (k as f64 * own.max(1e-9 * weight))).max(1e-250);
    let floors = statistics.weights.iter().map(floor).collect();
    Ok(Draw { count: size, centers, floors, seed: Some(rng.next_u64()) })
}

/// Drawn rows, with weights under which their sums estimate the source's. Without a seed, the
/// request must cover the whole source.
fn sample(
    source: &mut dyn Source,
    mut request: Draw,
    run: &Run,
) -> Result<(Rows<'static>, Vec<f64>)> {
    let size = request.count;
    request.count += 1;
    let mut drawn = source.draw(&request, run)?;
    // A row was drawn if its priority beat that of the first row left out.
    let cutoff = drawn.picks.get(size).map_or(0.0, |pick| pick.priority);
    drawn.picks.truncate(size);
    drawn.values.truncate(size * source.n_columns());
    let weights: Vec<f64> =
        drawn.picks.iter().map(|pick| pick.weight.max(cutoff / pick.score)).collect();
    Ok((Points::new(drawn.values, weights.len(), source.n_columns()).into(), weights))
}
