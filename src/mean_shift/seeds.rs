//! Where the shifts start.

use std::collections::BTreeMap;

use ndarray::ArrayView2;

use super::balls::Balls;
use super::modes::spaced;
use crate::error::{ensure, invalid};
use crate::metric::{Coordinates, all};
use crate::rng::Rng;
use crate::run::{Run, blocks};
use crate::{Error, Input, Result, Scaling, memory};

/// Up to this many rows are all seeds, and in many columns this many are sampled.
const FEW_ROWS: usize = 1024;
/// With more columns, the middle of a bin can be over a bandwidth away from all of its rows.
const MOST_BINNED_DIMS: usize = 4;

/// Where [`mean_shift`](crate::mean_shift) starts to climb.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Seeds<'a> {
    /// All of few rows. Of many, [`Self::Bins`] in up to four columns, and in more a sample of the
    /// rows, with as many others as leave no row farther than the bandwidth from a seed.
    #[default]
    Auto,
    /// Every row.
    Rows,
    /// The points of a grid, one bandwidth apart, that are the nearest of some rows.
    Bins,
    /// One seed a row, in the units of the input.
    Given(ArrayView2<'a, f64>),
}

impl std::str::FromStr for Seeds<'_> {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "rows" => Ok(Self::Rows),
            "bins" => Ok(Self::Bins),
            _ => Err(invalid!("seeds must be auto, rows, bins or an array, but is {name:?}")),
        }
    }
}

impl Seeds<'_> {
    /// The seeds, row-major. `rows` are those of `balls`, and stand for `n_rows` of the input.
    pub(super) fn place(
        &self,
        (rows, balls, n_rows): (&Coordinates, &Balls, usize),
        (bandwidth, min_bin_size): (f64, f64),
        scaling: Option<&Scaling>,
        run: &Run,
    ) -> Result<Vec<f64>> {
        let (len, dims) = (rows.len(), rows.dims());
        let gather = |chosen: &[u32]| {
            memory::require(8.0 * chosen.len() as f64 * dims as f64, "the seeds")?;
            Ok(rows.gather(chosen))
        };
        let is_binned = match self {
            Self::Given(seeds) => return given(*seeds, dims, scaling, run),
            Self::Rows => false,
            Self::Bins => true,
            Self::Auto if min_bin_size > 1.0 => true,
            Self::Auto if len <= FEW_ROWS => false,
            Self::Auto if dims <= MOST_BINNED_DIMS => true,
            Self::Auto => {
                let leaders = spaced(rows.stored().borrowed(), bandwidth)?;
                let sample = Rng::new(0).spread(len, FEW_ROWS).collect::<Vec<_>>();
                let mut chosen: Vec<u32> =
                    sample.iter().chain(&leaders).map(|&at| at as u32).collect();
                chosen.sort_unstable();
                chosen.dedup();
                return gather(&chosen);
            }
        };
        let Some(bins) = is_binned.then(|| bins(balls, bandwidth, run)).transpose()?.flatten()
        else {
            // In the order of the tree, seeds that walk together are near each other.
            return gather(&balls.tree.ids);
        };
        let is_full = |weight: f64| min_bin_size <= 1.0 || weight >= min_bin_size;
        let full: Vec<_> = bins.into_iter().filter(|bin| is_full(bin.1)).collect();
        ensure!(!full.is_empty(), "no bin holds min_bin_size={min_bin_size} rows: lower it");
        if full.len() == n_rows {
            return gather(&all(len));
        }
        Ok(full.into_iter().flat_map(|bin| bin.0).map(|step| step as f64 * bandwidth).collect())
    }
}

fn given(
    seeds: ArrayView2<f64>,
    dims: usize,
    scaling: Option<&Scaling>,
    run: &Run,
) -> Result<Vec<f64>> {
    let (n_seeds, found) = seeds.dim();
    ensure!(found == dims, "seeds has {found} columns, but X has {dims}");
    ensure!(n_seeds > 0, "seeds has no rows, but at least one is needed");
    let seeds = Input::from(seeds);
    seeds.check_values("seeds", run)?;
    let mut values = vec![0.0; n_seeds * dims];
    Scaling::apply_any(scaling, seeds, run)?.read(0..n_seeds, &mut values);
    Ok(values)
}

/// The weight at each point of the grid, in steps from the origin. `None` if the grid is finer than
/// the rows' digits.
fn bins(balls: &Balls, bandwidth: f64, run: &Run) -> Result<Option<BTreeMap<Vec<i64>, f64>>> {
    let (tree, dims) = (&balls.tree, balls.dims());
    let root = tree.bounds(crate::neighbors::KdTree::ROOT);
    if !root.low.iter().chain(root.high).all(|value| value.abs() < 1e15 * bandwidth) {
        return Ok(None);
    }
    memory::require(tree.len() as f64 * (8.0 * dims as f64 + 80.0), "the bins")?;
    let step = |value: f64| (value / bandwidth).round_ties_even() as i64;
    let count = |leaves: std::ops::Range<usize>| {
        let (mut bins, mut bin) = (BTreeMap::<Vec<i64>, f64>::new(), vec![0; dims]);
        let mut add = |bin: &[i64], weight: f64| match bins.get_mut(bin) {
            Some(total) => *total += weight,
            None => _ = bins.insert(bin.to_vec(), weight),
        };
        for &leaf in &tree.leaves[leaves] {
            let (bounds, positions) = (tree.bounds(leaf as usize), tree.positions(leaf as usize));
            let (block, weights) = (tree.block(positions.clone()), &balls.weights[positions]);
            bin.iter_mut().zip(bounds.low).for_each(|(at, &low)| *at = step(low));
            if bin.iter().zip(bounds.high).all(|(&at, &high)| at == step(high)) {
                add(&bin, weights.iter().sum());
                continue;
            }
            for (point, &weight) in weights.iter().enumerate() {
                let values = block.values[point..].iter().step_by(block.stride);
                bin.iter_mut().zip(values).for_each(|(at, &value)| *at = step(value));
                add(&bin, weight);
            }
        }
        bins
    };
    let merge = |all: &mut BTreeMap<_, f64>, part: BTreeMap<_, f64>| {
        part.into_iter().for_each(|(bin, weight)| *all.entry(bin).or_default() += weight);
    };
    run.reduce(blocks(tree.leaves.len(), 64), BTreeMap::new(), count, merge).map(Some)
}
