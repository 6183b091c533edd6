//! The global optimum of k-means on one column: Fisher's (1958), or Jenks's, natural breaks.
//!
//! Optimal clusters are runs of the sorted values. With a penalty for each cluster in place of a
//! fixed number, one pass finds the best runs ([`penalized`]), and the optimal cost is convex in
//! the number of clusters, so some penalty gives `k` (Aggarwal, Schieber and Tokuyama, 1994).
//! A coarser copy of the values suggests the penalty. A few passes of O(n log n) time and O(n)
//! memory then suffice, whatever `k` is. A row midway between two centres goes to the lower.

mod penalized;

use ndarray::Array2;
use penalized::{Moments, best_cuts};

use super::{Init, KMeans, KMeansModel, KMeansOptions};
use crate::data::weights::weight_of;
use crate::run::{Run, blocks, rows_per_block};
use crate::{Metric, Result, Rows, Scaling, memory};

/// How many values make one of the coarser copy, and the fewest of those for each cluster.
const COARSENING: usize = 16;

/// Whether the options leave the search to the library.
pub(super) fn applies(n_columns: usize, options: &KMeansOptions) -> bool {
    n_columns == 1
        && options.metric == Metric::Euclidean
        && matches!(options.init, Init::KMeansPlusPlus)
        && options.refine != Some(false)
        && options.max_iter > 0
}

/// The optimal fit of checked rows, in the units that `scaling` gives.
pub(super) fn fit(
    x: &Rows,
    k: usize,
    weights: Option<&[f64]>,
    scaling: Option<Scaling>,
    run: &Run,
) -> Result<KMeans> {
    memory::require(100.0 * x.n_rows() as f64, "kmeans")?;
    run.phase("sorting", 0);
    let sorted = Sorted::new(x, weights, run)?;
    let cuts = sorted.optimum(k.min(sorted.len()), run)?.cuts;
    let centers = sorted.merged(&cuts).values;
    drop(sorted);
    let (labels, inertia) = label(x, weights, &centers, run)?;
    let n_clusters = centers.len();
    let centers = Array2::from_shape_vec((n_clusters, 1), centers).expect("one column").into();
    let model = KMeansModel { centers, metric: Metric::Euclidean, scaling };
    let centers = model.unscaled_centers();
    Ok(KMeans {
        labels,
        n_clusters,
        centers,
        inertia,
        n_iter: 1,
        converged: true,
        allow_missing: false,
        model,
    })
}

impl KMeans {
    /// For a fit of one column, the midpoints between neighbouring centres, ascending.
    ///
    /// ```
    /// use fast_cluster::{kmeans, ndarray::array};
    ///
    /// let fit = kmeans(array![[12.0], [0.0], [2.0], [10.0]].view(), 2, &Default::default())?;
    /// assert_eq!(fit.breaks(), Some(vec![6.0]));
    /// # Ok::<(), fast_cluster::Error>(())
    /// ```
    pub fn breaks(&self) -> Option<Vec<f64>> {
        (self.centers.ncols() == 1).then(|| {
            let mut centers = self.centers.column(0).to_vec();
            centers.sort_by(f64::total_cmp);
            centers.windows(2).map(|pair| pair[0].midpoint(pair[1])).collect()
        })
    }
}

/// Distinct values, ascending, with positive weights.
struct Sorted {
    values: Vec<f64>,
    weights: Vec<f64>,
}

/// Runs of the values that are optimal for their number.
struct Partition {
    /// Where each run starts, and then the number of values.
    cuts: Vec<u32>,
    cost: f64,
    /// A penalty under which no other number of runs does better.
    penalty: f64,
}

impl Partition {
    fn len(&self) -> usize {
        self.cuts.len() - 1
    }
}

impl Sorted {
    fn new(x: &Rows, weights: Option<&[f64]>, run: &Run) -> Result<Self> {
        let mut values = vec![0.0; x.n_rows()];
        x.read(0..x.n_rows(), &mut values);
        let Some(weights) = weights else {
            // Integers sort faster than floats do.
            let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
            let mut keys: Vec<i64> = values.into_iter().map(|v| flip(v.to_bits() as i64)).collect();
            run.sort_by(&mut keys, i64::cmp)?;
            return Ok(Self::merging(
                keys.iter().map(|&key| (f64::from_bits(flip(key) as u64), 1.0)),
            ));
        };
        let pairs = values.into_iter().zip(weights.iter().copied());
        let mut pairs: Vec<(f64, f64)> = pairs.filter(|pair| pair.1 > 0.0).collect();
        run.sort_by(&mut pairs, |a, b| a.0.total_cmp(&b.0).then_with(|| a.1.total_cmp(&b.1)))?;
        Ok(Self::merging(pairs.into_iter()))
    }

    /// From ascending values and their weights.
    fn merging(pairs: impl ExactSizeIterator<Item = (f64, f64)>) -> Self {
        let (mut values, mut weights) =
            (Vec::with_capacity(pairs.len()), Vec::with_capacity(pairs.len()));
        for (value, weight) in pairs {
            match weights.last_mut() {
                Some(total) if values.last() == Some(&value) => *total += weight,
                _ => {
                    values.push(value);
                    weights.push(weight);
                }
            }
        }
        Self { values, weights }
    }

    fn len(&self) -> usize {
        self.values.len()
    }

    /// Each run's mean, weight and cost.
    fn runs(&self, cuts: &[u32]) -> impl Iterator<Item = (f64, f64, f64)> {
        cuts.windows(2).map(|ends| {
            let range = ends[0] as usize..ends[1] as usize;
            let (values, weights) = (&self.values[range.clone()], &self.weights[range]);
            let mut moments = Moments::new(values[0]);
            values.iter().zip(weights).for_each(|(&value, &weight)| moments.add(value, weight));
            let mean = (values[0] + moments.offset).min(values[values.len() - 1]);
            (mean, moments.weight, moments.cost)
        })
    }

    /// One value for each run.
    fn merged(&self, cuts: &[u32]) -> Self {
        let (values, weights) = self.runs(cuts).map(|(mean, weight, _)| (mean, weight)).unzip();
        Self { values, weights }
    }

    fn partition(&self, cuts: Vec<u32>, penalty: f64) -> Partition {
        Partition { cost: self.runs(&cuts).map(|run| run.2).sum(), cuts, penalty }
    }

    fn penalized(&self, penalty: f64, run: &Run) -> Result<Partition> {
        Ok(self.partition(best_cuts(&self.values, &self.weights, penalty, run)?, penalty))
    }

    /// The best `k` runs, for `k` up to the number of values.
    fn optimum(&self, k: usize, run: &Run) -> Result<Partition> {
        let len = self.len() as u32;
        let singletons = || Partition { cuts: (0..=len).collect(), cost: 0.0, penalty: 0.0 };
        if k == self.len() {
            return Ok(singletons());
        }
        let mut few = self.partition(vec![0, len], f64::INFINITY);
        if k == 1 {
            return Ok(few);
        }
        // For a smooth density the cost falls as 1 / k², and so the penalty as 2 / k³.
        let mut guess = Some(if self.len() / COARSENING >= COARSENING * k {
            let cuts: Vec<u32> = (0..len).step_by(COARSENING).chain([len]).collect();
            self.merged(&cuts).optimum(k, run)?.penalty
        } else {
            2.0 * few.cost / (k as f64).powi(3)
        });
        let mut many = singletons();
        loop {
            // Under this penalty `few` and `many` tie, so any number between them does as well.
            let chord = (few.cost - many.cost).max(0.0) / (many.len() - few.len()) as f64;
            let inside = guess.filter(|&guess| many.penalty < guess && guess < few.penalty);
            let penalty = inside.unwrap_or(chord);
            let found = self.penalized(penalty, run)?;
            let count = found.len();
            if count == k {
                return self.sharpened(found, run);
            }
            let is_new = few.len() < count && count < many.len();
            if !is_new && inside.is_none() {
                return Ok(self.partition(splice(&few.cuts, &many.cuts, k), chord));
            }
            if is_new {
                *(if count < k { &mut few } else { &mut many }) = found;
            }
            let is_bracketed = many.penalty > 0.0 && few.penalty.is_finite();
            guess = is_new.then(|| {
                let log_ratio = |a: usize, b: usize| (a as f64 / b as f64).ln();
                let exponent = match is_bracketed {
                    true => (few.penalty / many.penalty).ln() / log_ratio(many.len(), few.len()),
                    false => 3.0,
                };
                penalty * (exponent * log_ratio(count, k)).exp()
            });
        }
    }

    /// A penalty far above the cost rounds away the cost's digits. The cost itself is a penalty
    /// that gives as many runs, since one run more cannot save more than all of it.
    fn sharpened(&self, found: Partition, run: &Run) -> Result<Partition> {
        if found.penalty <= 1e3 * found.cost {
            return Ok(found);
        }
        let again = self.penalized(2.0 * found.cost, run)?;
        if again.len() == found.len() { self.sharpened(again, run) } else { Ok(found) }
    }
}

/// `k` runs from two partitions with fewer and more that are optimal under one penalty. Where a
/// run of `many` lies within one of `few`, swapping their tails leaves both optimal.
fn splice(few: &[u32], many: &[u32], k: usize) -> Vec<u32> {
    let extra = k + 1 - few.len();
    let at = (1..few.len()).find(|&at| many[at + extra] <= few[at]);
    let at = at.expect("both end at the last value");
    [&many[..at + extra], &few[at..]].concat()
}

/// Each row's nearest of the ascending centres, and the inertia.
fn label(x: &Rows, weights: Option<&[f64]>, centers: &[f64], run: &Run) -> Result<(Vec<i32>, f64)> {
    let (mut labels, step) = (vec![0; x.n_rows()], rows_per_block(4));
    let below = [&[f64::NEG_INFINITY], centers].concat();
    let inertia = run.reduce(
        labels.chunks_mut(step).zip(blocks(x.n_rows(), step)),
        0.0,
        |(labels, rows)| {
            let (mut values, mut cost) = (vec![0.0; rows.len()], 0.0);
            x.read(rows.clone(), &mut values);
            for ((label, value), row) in labels.iter_mut().zip(values).zip(rows) {
                let square = |id: usize| (value - centers[id]) * (value - centers[id]);
                let mut id = centers[..centers.len() - 1].partition_point(|&center| center < value);
                let is_beaten = |id: usize| {
                    let gap = value - below[id];
                    gap * gap <= square(id)
                };
                id -= usize::from(is_beaten(id));
                // Far from all centres, rounding can tie more than two.
                while is_beaten(id) {
                    id -= 1;
                }
                *label = id as i32;
                cost += weight_of(weights, row) * square(id);
            }
            cost
        },
        |total, cost| *total += cost,
    )?;
    Ok((labels, inertia))
}
