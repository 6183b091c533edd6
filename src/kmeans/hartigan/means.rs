//! What the search asks of its rows and centres, however they are stored.

use crate::Result;
use crate::run::Run;

/// A row with weight, and its place in the partition.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Member {
    pub(crate) row: u32,
    pub(crate) cluster: u32,
    /// As a share of the heaviest row's.
    pub(crate) weight: f32,
    /// The squared distance to its centre when it was last compared.
    pub(crate) distance: f32,
    /// How far it then was from moving, which shrinks as sweeps pass it over.
    pub(super) slack: f32,
    /// How much more it would then have cost in the next best cluster.
    pub(super) margin: f32,
}

/// A row that joins a cluster, or with a negative weight leaves it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Change {
    pub(crate) row: u32,
    pub(crate) weight: f32,
}

/// The point that lies `share` of the way from one mean to another.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Blend {
    pub(crate) base: u32,
    pub(crate) other: u32,
    pub(crate) share: f64,
}

/// The cluster that a row might best move to, with its squared distances.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rival {
    pub(crate) cluster: u32,
    pub(crate) distance: f32,
    pub(crate) own_distance: f32,
}

/// Rows, and the means of their clusters. At first there is one cluster, with no rows.
///
/// Lengths are in any one unit that suits float32, and may err by a few parts in a thousand. For
/// spherical k-means, rows are unit vectors, and a cluster's centre is its mean at unit length.
pub(crate) trait Means: Sync {
    /// One thread's buffers.
    type Scratch;

    /// Whether meeting every centre costs a row so little that all sweeps should use [`Self::rivals`].
    const MEETS_ALL: bool = false;

    /// How many centres a row should meet in a sweep: from 16 to
    /// [`MAX_CANDIDATES`](crate::kernel::centers::transfers::MAX_CANDIDATES).
    fn n_candidates(&self) -> usize;

    /// The work of comparing a row with a centre, in columns of dense rows.
    fn pair_cost(&self) -> f64;

    fn scratch(&self) -> Self::Scratch;

    /// The inverse squared length of a unit vector for spherical k-means, and otherwise 0.
    fn curvature(&self) -> f32;

    /// The length of a cluster's mean as a share of its centre's, which is 1 off the sphere.
    fn concentration(&self, cluster: usize) -> f64;

    /// Writes each member's squared distances to the centres of `clusters`, the first of which is
    /// its own. A member's start at a multiple of [`PADDING`](crate::kernel::PADDING) in `out`.
    fn compare(
        &self,
        members: &[Member],
        clusters: &[u32],
        scratch: &mut Self::Scratch,
        out: &mut [f32],
    );

    /// Each member's likely best among all other clusters, by Hartigan's rule. Unless
    /// [`Self::MEETS_ALL`], it is asked only when the clusters outnumber the candidates.
    fn rivals(&self, members: &[Member], inverse_masses: &[f32], run: &Run) -> Result<Vec<Rival>>;

    /// Writes the squared distances from one centre to others.
    fn separations(
        &self,
        cluster: usize,
        others: &[u32],
        scratch: &mut Self::Scratch,
        out: &mut [f32],
    );

    /// Applies each cluster's `changes`, after which it has the given weight.
    fn update(&mut self, changes: &[&[Change]], weights: &[f64], run: &Run) -> Result<()>;

    /// Replaces the means with blends of them.
    fn blend(&mut self, blends: &[Blend], run: &Run) -> Result<()>;

    /// The centres, row-major, in the units of the rows.
    fn centers(&self) -> Vec<f64>;
}
