//! The few pairs of rows that can decide the order of OPTICS.
//!
//! The walk always takes the lightest arc from a visited row to another. Either one end of that arc
//! is inside the other's core distance, and so among its nearest rows; or the arc's weight is its
//! length and also the mutual reachability of its ends. Then no pair across that cut has a lower
//! one, so the length is the height at which HDBSCAN's tree joins the two. At each merge of that
//! tree, the rows of the smaller side therefore list all rows at that height, ties included.
//!
//! Positions are those of the index. A row is on the smaller side of at most log n merges.

use crate::data::weights::Quorum;
use crate::graph::dendrogram_from_lists;
use crate::neighbors::{Cores, Index, Neighbor, Pass, Query, Workload};
use crate::run::{Groups, Run, blocks};
use crate::{Dendrogram, Result, memory};

/// Positions in a task of a pass that does little with each.
const STEP: usize = 1 << 12;
/// The bytes that a listed neighbour takes, with its share of the arcs back.
pub(super) const BYTES_PER_NEIGHBOR: f64 = 32.0;
const NO_BRANCH: u32 = u32::MAX;

/// For each position, others with their distances, none of which is below the true one.
#[derive(Default)]
pub(super) struct Arcs {
    nearest: Vec<Box<[Neighbor]>>,
    further: Groups<Neighbor>,
}

impl Arcs {
    #[inline]
    pub(super) fn from(&self, at: usize) -> impl Iterator<Item = (u32, f64)> {
        let further = self.further.of(at);
        self.nearest[at].iter().chain(further).map(|other| (other.point, other.weight))
    }
}

pub(super) struct Found {
    /// The row at each position.
    pub(super) rows: Vec<u32>,
    /// The core distance at each position.
    pub(super) cores: Vec<f64>,
    pub(super) arcs: Arcs,
    /// The positions that tie with too many others to list them.
    pub(super) crowded: Vec<u32>,
}

/// Arcs, each after the position that it leaves.
type Loose = Vec<(u32, Neighbor)>;

/// The arcs up to the length `max_eps` among the rows of a space, of which there must be two.
pub(super) fn find(
    space: &dyn crate::metric::Space,
    quorum: &Quorum,
    max_eps: f64,
    run: &Run,
) -> Result<Found> {
    let (len, k) = (space.n_rows(), quorum.usual_neighbors() + 1);
    memory::require(len as f64 * (200.0 + BYTES_PER_NEIGHBOR * k as f64), "optics")?;
    let index = &Index::among(space, Workload::Nearest(k), run)?;
    // One neighbour more than the quorum shows that nothing else ties with the core distance.
    let found = index.neighborhoods(quorum, k, |found, _, rest| (Box::from(&*found), rest), run)?;
    type Lists = (Vec<Box<[Neighbor]>>, Vec<f64>);
    let (cores, (mut nearest, horizons)): (Vec<f64>, Lists) = found.into_iter().unzip();
    let cores = index.cores(cores, run)?;
    let tree = dendrogram_from_lists(index, &cores, |at| (&nearest[at], horizons[at]), run)?;
    let mut loose = run.map(blocks(len, STEP), |part| {
        let back = |at: usize| {
            let is_unlisted = |other: &&Neighbor| other.weight >= horizons[other.point as usize];
            let unlisted = nearest[at].iter().filter(is_unlisted);
            unlisted.map(move |other| (other.point, Neighbor { point: at as u32, ..*other }))
        };
        part.flat_map(back).collect::<Loose>()
    })?;
    let most = index.largest_key_within(max_eps);
    let mut merges = MergeSearch::new(index, &cores, &{ tree }, (&horizons, most), run)?;
    for k in [4, k + 16, 2 * k + 128] {
        merges.list(k, &mut loose, run)?;
    }
    let crowded = (0..len as u32).filter(|&at| merges.rows[at as usize].is_crowded).collect();
    drop(merges);
    let parts: Vec<_> = loose.iter().flat_map(|part| part.chunks(64)).collect();
    let shape = (len, parts.len(), Some(loose.iter().map(Vec::len).sum()));
    let mut further = run.group(shape, |part| parts[part].iter().copied(), "optics")?;
    drop(loose);
    let to_distances = |arcs: &mut [Neighbor]| {
        arcs.iter_mut().for_each(|other| other.weight = index.distance(other.weight));
    };
    run.for_each(further.values.chunks_mut(4 * STEP), to_distances)?;
    run.for_each(nearest.chunks_mut(STEP), |lists| lists.iter_mut().for_each(|l| to_distances(l)))?;
    let cores = cores.of_point.into_iter().map(|key| index.distance(key)).collect();
    let arcs = Arcs { nearest, further };
    Ok(Found { rows: index.row_ids().to_vec(), cores, arcs, crowded })
}

/// The smaller side of a merge.
struct Branch {
    /// Its first and last place in the order of the tree's leaves.
    places: (u32, u32),
    /// A key just above all that round to the merge's height.
    limit: f64,
    /// The next branch towards the root that holds it.
    above: u32,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The lowest of the row's branches whose ties it has not listed.
    branch: u32,
    /// Whether its last list was too short for those.
    is_crowded: bool,
}

struct MergeSearch<'a> {
    index: &'a Index<'a>,
    cores: &'a Cores,
    branches: Vec<Branch>,
    /// Each position's place in the order of the leaves.
    places: crate::neighbors::Components<'static>,
    rows: Vec<Progress>,
}

/// The first branch from this one up that has ties at or beyond the key `horizon`.
fn beyond(branches: &[Branch], mut branch: u32, horizon: f64) -> u32 {
    while let Some(passed) = branches.get(branch as usize).filter(|own| own.limit <= horizon) {
        branch = passed.above;
    }
    branch
}

impl<'a> MergeSearch<'a> {
    /// Each position has listed all rows below its horizon. Merges above `most` do not matter.
    fn new(
        index: &'a Index,
        cores: &'a Cores,
        tree: &Dendrogram,
        (horizons, most): (&[f64], f64),
        run: &Run,
    ) -> Result<Self> {
        let (len, merges) = (tree.n_rows(), tree.merges());
        let size = |node: u32| (node as usize).checked_sub(len).map_or(1, |at| merges[at].size);
        // For each node, its first place and the lowest branch that holds it.
        let (mut nodes, mut branches) = (vec![(0, NO_BRANCH); 2 * len - 1], Vec::new());
        for (at, merge) in merges.iter().enumerate().rev() {
            let (first, above) = nodes[len + at];
            let (small, large) = match size(merge.left) <= size(merge.right) {
                true => (merge.left, merge.right),
                false => (merge.right, merge.left),
            };
            let end = first + size(small);
            (nodes[small as usize], nodes[large as usize]) = ((first, above), (end, above));
            if merge.height <= most {
                nodes[small as usize].1 = branches.len() as u32;
                let limit = index.past_ties(merge.height);
                branches.push(Branch { places: (first, end - 1), limit, above });
            }
        }
        let mut places = vec![0; len];
        let mut rows = vec![Progress::default(); len];
        let tasks = blocks(len, STEP).zip(places.chunks_mut(STEP).zip(rows.chunks_mut(STEP)));
        run.for_each(tasks, |(part, (places, rows))| {
            for (at, (place, row)) in part.zip(places.iter_mut().zip(rows)) {
                (*place, row.branch) = nodes[at];
                row.branch = beyond(&branches, row.branch, horizons[at]);
            }
        })?;
        Ok(Self { index, cores, branches, places: index.components(places, run)?, rows })
    }

    /// Lists ties both ways, until each row is done or has `k` of them at one merge.
    fn list(&mut self, k: usize, loose: &mut Vec<Loose>, run: &Run) -> Result<()> {
        let Self { index, cores, ref branches, ref places, ref mut rows } = *self;
        let (len, size) = (rows.len(), index.task_size());
        let mut pass = Pass::new(k, places);
        pass.cores = Some(cores);
        rows.iter_mut().for_each(|row| row.is_crowded = false);
        let due = |row: &Progress| branches.get(row.branch as usize).filter(|_| !row.is_crowded);
        while let n_due @ 1.. = rows.iter().filter(|row| due(row).is_some()).count() {
            memory::require(48.0 * n_due as f64 * k as f64, "optics")?;
            run.phase("listing ties", len);
            let search = |(): &mut (), (part, rows): (std::ops::Range<usize>, &mut [Progress])| {
                let (first, mut task) = (part.start, (rows, Loose::new()));
                index.nearest_outside(
                    (&pass, part),
                    &mut task,
                    |(rows, _), at| {
                        let own = due(&rows[at - first])?;
                        // Where a limit saves nothing, a full answer may save the next search.
                        let limit = if index.tree().is_some() { own } else { &branches[0] }.limit;
                        Some(Query { limit, core: 0.0, skip: own.places })
                    },
                    |(rows, arcs), at, found, rest| {
                        let row = &mut rows[at - first];
                        let next = beyond(branches, row.branch, rest);
                        *row = Progress { branch: next, is_crowded: next == row.branch };
                        for other in found.iter().filter(|_| !row.is_crowded) {
                            let back = Neighbor { point: at as u32, ..*other };
                            arcs.extend([(at as u32, *other), (other.point, back)]);
                        }
                    },
                    run,
                )?;
                Ok(task.1)
            };
            let tasks = blocks(len, size).zip(rows.chunks_mut(size));
            run.try_reduce(tasks, &mut *loose, || (), search, |loose, arcs| loose.push(arcs))?;
        }
        Ok(())
    }
}
