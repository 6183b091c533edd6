//! OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999), exact.
//!
//! A row's *core distance* is the smallest radius that holds `min_pts` rows, itself included. The
//! *reachability* of a row from another is their distance, raised to the other's core distance.
//! The rows are visited in turn, each time the one that is most reachable from those before it, and
//! of equals the lowest. Clusters are the valleys in the plot of those reachabilities.
//!
//! Only O(n `min_pts`) pairs can decide that order, and an index finds them at about the cost of
//! HDBSCAN. Where no index helps, each pair is measured once, in linear memory.

mod arcs;
mod network;
mod walk;
mod xi;

use self::network::Network;
use self::walk::{NO_ROW, Step};
use self::xi::{Bar, Valleys};
use crate::error::ensure;
use crate::graph::Distances;
use crate::hdbscan::{Sample, first_copies, label_within};
use crate::metric::Dataset;
use crate::run::Run;
use crate::{Cut, HdbscanModel, Input, Metric, NOISE, PredictCache, Result, memory};

/// The options of [`optics`].
#[derive(Debug, Clone)]
pub struct OpticsOptions<'a> {
    /// Core distances and reachabilities above this count as infinite. The default is infinity.
    pub max_eps: f64,
    /// The least share by which reachability falls into a cluster and rises out of it, from 0 and
    /// below 1. The default is 0.05.
    pub xi: f64,
    /// The fewest rows in a cluster. `None` is `min_pts`.
    pub min_cluster_size: Option<usize>,
    /// `None` is Euclidean, but refuses input that looks like a distance matrix.
    pub metric: Option<Metric>,
    /// Leaves out a cluster's last rows if they were reached from outside it. The default is true.
    pub predecessor_correction: bool,
    /// Lets equal rows have different labels where a cluster ends among them, as scikit-learn does.
    pub literal_repeats: bool,
    /// What each row counts for. Rows of weight 0 come last, and are labelled as new rows are.
    pub sample_weight: Option<&'a [f64]>,
    /// Gives each column unit variance first; distances are then in those units.
    pub standardize: bool,
}

impl Default for OpticsOptions<'_> {
    fn default() -> Self {
        Self {
            max_eps: f64::INFINITY,
            xi: 0.05,
            min_cluster_size: None,
            metric: None,
            predecessor_correction: true,
            literal_repeats: false,
            sample_weight: None,
            standardize: false,
        }
    }
}

/// The result of [`optics`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Optics {
    /// Each row's innermost cluster, numbered along [`Self::order`], or [`NOISE`].
    pub labels: Vec<i32>,
    /// The number of clusters.
    pub n_clusters: usize,
    /// The rows in the order in which they were visited.
    pub order: Vec<usize>,
    /// For each row, its least reachability from the rows before it, or infinity.
    pub reachability: Vec<f64>,
    /// For each row, the smallest radius that holds `min_pts` rows, or infinity.
    pub core_distances: Vec<f64>,
    /// For each row, the row that it was reached from, or -1.
    pub predecessors: Vec<i32>,
    /// The first and last place in [`Self::order`] of every cluster, the inner before the outer.
    pub hierarchy: Vec<[usize; 2]>,
    /// The largest radius of the fit.
    pub max_eps: f64,
    /// What [`Self::predict`] needs: HDBSCAN's rule for new rows is also this method's.
    pub model: HdbscanModel<'static>,
    pub(crate) cache: PredictCache,
}

impl Optics {
    /// For each new row, the cluster of its nearest training row if that is within the largest
    /// reachability inside the cluster, or [`NOISE`].
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        self.model.predict_cached(x, Some(&self.cache))
    }

    /// The clusters at one radius, in O(n) time. Core rows are grouped as by
    /// [`dbscan`](crate::dbscan), but a border row that came before its core rows is noise.
    pub fn cut(&self, eps: f64) -> Result<Cut> {
        let limits = (eps, self.model.rows.radius(eps), self.max_eps);
        cut(&self.order, (&self.reachability, &self.core_distances), &self.predecessors, limits)
    }
}

/// [`Optics::cut`] on arrays that may be damaged. `radius` is `eps` as the distances were rounded.
pub(crate) fn cut(
    order: &[usize],
    (reachability, cores): (&[f64], &[f64]),
    predecessors: &[i32],
    (eps, radius, max_eps): (f64, f64, f64),
) -> Result<Cut> {
    ensure!(
        (0.0..=max_eps).contains(&eps),
        "eps must be from 0 to the fit's max_eps, {max_eps}, but is {eps:?}"
    );
    let (len, radius) = (order.len(), radius.min(f64::MAX));
    ensure!(
        [reachability.len(), cores.len(), predecessors.len()] == [len; 3]
            && order.iter().all(|&row| row < len),
        "the model needs a place, a reachability, a core distance and a predecessor for each row"
    );
    let (mut labels, mut n_clusters) = (vec![NOISE; len], 0);
    for &row in order {
        if reachability[row] <= radius {
            labels[row] = labels.get(predecessors[row] as usize).copied().unwrap_or(NOISE);
        } else if cores[row] <= radius {
            labels[row] = n_clusters as i32;
            n_clusters += 1;
        }
    }
    Ok(Cut { labels, n_clusters })
}

/// Orders the rows so that dense clusters show as valleys, at all radii at once.
///
/// Takes about O(n log n) time in few dimensions and O(n² d) in many, and at most
/// O(n (d + `min_pts`)) memory.
///
/// ```
/// use fast_cluster::{ndarray::array, optics};
///
/// let x = array![[0.0], [10.0], [1.0], [11.0], [2.0], [12.0]];
/// let fit = optics(x.view(), 2, &Default::default())?;
/// assert_eq!(fit.order, [0, 2, 4, 1, 3, 5]);
/// assert_eq!(fit.reachability, [f64::INFINITY, 8.0, 1.0, 1.0, 1.0, 1.0]);
/// assert_eq!(fit.labels, [0, 1, 0, 1, 0, 1]);
/// assert_eq!(fit.cut(9.0)?.n_clusters, 1);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn optics<'a>(
    x: impl Into<Input<'a>>,
    min_pts: impl Into<f64>,
    options: &OpticsOptions,
) -> Result<Optics> {
    fit(x.into(), min_pts.into(), options)
}

fn fit(x: Input, min_pts: f64, options: &OpticsOptions) -> Result<Optics> {
    let run = &Run::current();
    let &OpticsOptions { max_eps, xi, min_cluster_size, sample_weight, standardize, .. } = options;
    ensure!(max_eps >= 0.0, "max_eps must be at least 0, but is {max_eps:?}");
    ensure!((0.0..1.0).contains(&xi), "xi must be at least 0 and below 1, but is {xi:?}");
    if let Some(size) = min_cluster_size {
        ensure!(size >= 2, "min_cluster_size must be at least 2, but is {size}");
    }
    let dataset = Dataset::new(x, options.metric.as_ref(), standardize, sample_weight, run)?;
    memory::require(200.0 * dataset.len() as f64, "optics")?;
    let (sample, radius) = (&Sample::new(&dataset, sample_weight, run)?, dataset.radius(max_eps));
    let (quorum, distances) = (sample.quorum(min_pts)?, sample.distances(run)?);
    let network = Network::new(&distances, &quorum, radius, run)?;
    let steps = walk::walk(&network, (sample, distances.space()), radius, run)?;
    run.phase("finding valleys", 0);
    let cores: Vec<f64> = network.nodes.iter().map(|&node| network.cores[node as usize]).collect();
    let ((plot, firsts), rows) = run.join(
        sample.len() > 1 << 14,
        || {
            let plot = || Plot::new(&steps, sample, min_pts, options, run);
            run.join(sample.len() > 1 << 14, plot, || equal_rows(network, &distances, &cores, run))
        },
        || dataset.keep(&sample.rows, run),
    )?;
    let Plot { mut labels, mut reaches, hierarchy } = plot;
    if !options.literal_repeats {
        unify(&mut labels, &mut reaches, &firsts);
    }

    let (mut reachability, mut predecessors) = (vec![0.0; sample.len()], vec![-1; sample.len()]);
    let mut order = Vec::with_capacity(dataset.len());
    let whole_row = |row: u32| sample.rows.get(row as usize).map_or(-1, |&row| row as i32);
    for step in steps.iter().filter(|step| step.is_first()) {
        order.push(sample.rows[step.row()] as usize);
        reachability[step.row()] = step.reachability;
        predecessors[step.row()] = whole_row(step.predecessor);
    }
    order.extend(sample.absent.iter().map(|&row| row as usize));
    let anchors = sample.anchors((&labels, &cores), run)?;
    let within = |distance: f64| if distance <= radius { distance } else { f64::INFINITY };
    let reach = |&(row, distance): &(u32, f64)| within(distance.max(cores[row as usize]));
    let source = |anchor| if reach(anchor) < f64::INFINITY { whole_row(anchor.0) } else { -1 };
    let label =
        |&(row, distance): &(u32, f64)| label_within(&reaches, distance, labels[row as usize]);
    let own_cores = cores.iter().copied().map(within).collect();
    Ok(Optics {
        labels: sample.spread(labels.clone(), anchors.iter().map(label)),
        n_clusters: reaches.len(),
        order,
        reachability: sample.spread(reachability, anchors.iter().map(reach)),
        core_distances: sample.spread(own_cores, std::iter::repeat(f64::INFINITY)),
        predecessors: sample.spread(predecessors, anchors.iter().map(source)),
        hierarchy,
        max_eps,
        model: HdbscanModel { rows, labels: labels.into(), reaches: reaches.into() },
        cache: PredictCache::default(),
    })
}

/// For each row, the first that is at distance 0 from it.
fn equal_rows(
    network: Network,
    distances: &Distances,
    cores: &[f64],
    run: &Run,
) -> Result<Vec<u32>> {
    match distances.space().and_then(|space| space.geometry().or(space.with_zero_rows())) {
        Some(_) => Ok(network.nodes.iter().map(|&node| network.firsts[node as usize]).collect()),
        None => first_copies(distances, cores, run),
    }
}

/// What the valleys of the reachability plot give.
struct Plot {
    labels: Vec<i32>,
    reaches: Vec<f64>,
    hierarchy: Vec<[usize; 2]>,
}

impl Plot {
    fn new(
        steps: &[Step],
        sample: &Sample,
        min_pts: f64,
        options: &OpticsOptions,
        run: &Run,
    ) -> Result<Self> {
        // For each bar, its row and how many rows have a bar up to it; for each row, its first bar.
        let (mut bars, mut owners) = (Vec::with_capacity(steps.len()), Vec::new());
        let (mut first_bars, mut n_rows) = (vec![NO_ROW; sample.len()], 0_u32);
        for step in steps {
            let (row, weight) = (step.row(), sample.weight(step.row()));
            let predecessor = first_bars.get(step.predecessor as usize).unwrap_or(&NO_ROW);
            let (height, predecessor) = (step.reachability, *predecessor as usize);
            // A valley can start or end at either end of a run of copies, but not inside it.
            let weights = match step.is_first() {
                true => [weight.min(1.0), 0.0, 0.0],
                false => [(weight - 1.0).min(1.0), weight - 3.0, (weight - 2.0).min(1.0)],
            };
            if step.is_first() {
                (first_bars[row], n_rows) = (bars.len() as u32, n_rows + 1);
            }
            for weight in weights.into_iter().filter(|&weight| weight > 0.0) {
                bars.push(Bar { height, weight, predecessor });
                owners.push((row as u32, n_rows));
            }
        }
        let min_size = options.min_cluster_size.map_or(min_pts, |size| size as f64);
        let (xi, corrects_predecessors) = (options.xi, options.predecessor_correction);
        let valleys = Valleys { bars: &bars, xi, min_pts, min_size, corrects_predecessors };
        let valleys = valleys.find(run)?;
        let (mut labels, mut reaches) = (vec![NOISE; sample.len()], Vec::new());
        for [first, last] in xi::innermost(&valleys) {
            let mut is_used = false;
            for &(row, _) in &owners[first..=last] {
                if labels[row as usize] == NOISE {
                    (labels[row as usize], is_used) = (reaches.len() as i32, true);
                }
            }
            if is_used {
                reaches.push(reach_of(&bars, first, last));
            }
        }
        let places = |[first, last]: [usize; 2]| {
            let n_before = first.checked_sub(1).map_or(0, |bar| owners[bar].1);
            (n_before < owners[last].1).then(|| [n_before as usize, owners[last].1 as usize - 1])
        };
        Ok(Self { labels, reaches, hierarchy: valleys.into_iter().filter_map(places).collect() })
    }
}

/// The largest reachability inside a cluster. One of equal rows, which has no extent, reaches a
/// thousandth of the way to the next row, so that rounding does not make a copy noise.
fn reach_of(bars: &[Bar], first: usize, last: usize) -> f64 {
    let telling = |bar: &Bar| Some(bar.height).filter(|height| height.is_normal());
    let walls = bars[first..=first].iter().chain(bars.get(last + 1)).filter_map(telling);
    let inside = bars[first + 1..=last].iter().filter_map(telling).reduce(f64::max);
    inside.or(walls.reduce(f64::min).map(|wall| wall / 1e3)).unwrap_or(f64::MIN_POSITIVE)
}

/// Gives equal rows the lowest cluster that any of them has, as `predict` does.
fn unify(labels: &mut [i32], reaches: &mut Vec<f64>, firsts: &[u32]) {
    let copies = || firsts.iter().map(|&first| first as usize).enumerate().filter(|p| p.0 != p.1);
    if copies().all(|(row, first)| labels[row] == labels[first]) {
        return;
    }
    // As an unsigned cluster, noise comes after every cluster.
    copies().for_each(|(row, first)| {
        labels[first] = (labels[first] as u32).min(labels[row] as u32) as i32
    });
    copies().for_each(|(row, first)| labels[row] = labels[first]);
    let mut numbers = vec![NOISE; reaches.len()];
    labels.iter().filter(|&&label| label != NOISE).for_each(|&label| numbers[label as usize] = 0);
    let mut is_used = numbers.iter().map(|&number| number != NOISE);
    reaches.retain(|_| is_used.next() == Some(true));
    numbers
        .iter_mut()
        .filter(|number| **number != NOISE)
        .zip(0..)
        .for_each(|(number, new)| *number = new);
    labels
        .iter_mut()
        .for_each(|label| *label = numbers.get(*label as usize).copied().unwrap_or(NOISE));
}
