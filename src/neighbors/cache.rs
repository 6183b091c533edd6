//! The index of a model's rows, kept from one `predict` to the next.

use std::sync::{Arc, OnceLock};

use super::index::{Strategy, Trees};
use super::{Components, Index, KdTree, Workload, plan};
use crate::error::ensure;
use crate::kernel::BLOCK;
use crate::metric::{Geometry, Space};
use crate::run::Run;
use crate::{Exemplars, Input, Result};

/// What one `predict` leaves for the next, so that labelling a few rows takes microseconds rather
/// than a pass over the model. It belongs to one model, which must not change.
///
/// It is no part of a result's value: a clone is empty, and all are equal.
#[derive(Default)]
pub struct PredictCache(OnceLock<Kept>);

struct Kept {
    /// The model with only its first row, which is enough to check and transform new ones.
    first: Exemplars<'static>,
    tree: Arc<KdTree>,
    labels: Components<'static>,
}

impl PredictCache {
    /// Whether a call has filled it.
    pub fn is_filled(&self) -> bool {
        self.0.get().is_some()
    }
}

impl Clone for PredictCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for PredictCache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for PredictCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("PredictCache").finish_non_exhaustive()
    }
}

/// What `search` makes of an index from new rows to a model's rows, whose labels are its
/// components: as unsigned numbers, so that noise is the highest. `None` if either has no rows.
pub(crate) fn search_model<T>(
    (model, labels): (&Exemplars, &[i32]),
    cache: Option<&PredictCache>,
    x: &Input,
    workload: Workload,
    search: impl Fn(&Index, &Components) -> Result<T>,
    run: &Run,
) -> Result<Option<T>> {
    let search_tree = |geometry: &Geometry, kept: &Kept| {
        let (points, rows) =
            (Arc::clone(&kept.tree), Some(KdTree::build(&geometry.rows, BLOCK, run)?));
        let strategy = Strategy::Tree(Trees { points, rows, norm: geometry.norm });
        search(&Index { space: geometry, strategy }, &kept.labels).map(Some)
    };
    let by_position =
        |ids: &[u32]| ids.iter().map(|&id| labels[id as usize] as u32).collect::<Vec<_>>();
    if let Some(kept) = cache.and_then(|cache| cache.0.get()) {
        let space = kept.first.space_from(x.borrowed(), run)?;
        if let Some(geometry) =
            space.geometry().filter(|own| plan::keeps_tree(own, kept.tree.len()))
        {
            return search_tree(geometry, kept);
        }
    }
    let space = model.space_from(x.borrowed(), run)?;
    ensure!(labels.len() == space.n_points(), "the model needs a label for each of its rows");
    if space.n_rows() == 0 || labels.is_empty() {
        return Ok(None);
    }
    let geometry =
        space.geometry().filter(|geometry| plan::keeps_tree(geometry, geometry.n_points()));
    if let Some((cache, geometry)) = cache.zip(geometry) {
        run.phase("building a tree", 0);
        let tree = Arc::new(KdTree::build(&geometry.points, BLOCK, run)?);
        let labels = Components::on_tree(&tree, by_position(&tree.ids).into(), run)?;
        let (metric, scaling) = (model.metric.clone(), model.scaling.clone());
        let first = Exemplars {
            metric,
            scaling,
            rows: model.rows.select(&[0], run)?,
            indices: Vec::new().into(),
            graph_checksum: None,
        };
        return search_tree(geometry, cache.0.get_or_init(|| Kept { first, tree, labels }));
    }
    let index = Index::between(&*space, workload, run)?;
    search(&index, &index.components(by_position(index.point_ids()), run)?).map(Some)
}
