//! Models that keep centres.

use ndarray::{CowArray, Ix2};

use crate::storage::field::record;
use crate::storage::{Field, Source, State};
use crate::{
    Birch, BirchState, BirchTree, Fuzzy, FuzzyModel, KMeans, KMeansModel, KPrototypes,
    KPrototypesModel, MeanShift, MeanShiftModel, Result, Scaling,
};

record!(KPrototypes { model, labels, n_clusters, prototypes, cost, balance, n_iter, converged });
record!('a, KPrototypesModel {
    centers as "prototype_centers",
    types,
    weights as "column_weights",
    scales as "column_scales",
    limits,
});
record!(MeanShift { model, labels, n_clusters, centers, n_iter, converged });
record!(Fuzzy {
    model,
    labels,
    n_clusters,
    n_distinct,
    centers,
    memberships,
    objective,
    partition_coefficient,
    n_iter,
    converged,
});

impl Field<'static> for KMeans {
    fn put(self, _: &str, state: &mut State<'static>) -> Result<()> {
        self.model.put("", state)?;
        self.labels.put("labels", state)?;
        self.n_clusters.put("n_clusters", state)?;
        self.inertia.put("inertia", state)?;
        self.n_iter.put("n_iter", state)?;
        self.converged.put("converged", state)?;
        self.allow_missing.then_some(true).put("allow_missing", state)
    }

    fn take(_: &str, source: &mut dyn Source<'static>) -> Result<Self> {
        Ok(Self {
            model: Field::take("", source)?,
            labels: Field::take("labels", source)?,
            n_clusters: Field::take("n_clusters", source)?,
            centers: Field::take("centers", source)?,
            inertia: Field::take("inertia", source)?,
            n_iter: Field::take("n_iter", source)?,
            converged: Field::take("converged", source)?,
            allow_missing: <Option<bool> as Field>::take("allow_missing", source)? == Some(true),
        })
    }
}

impl<'a> Field<'a> for Scaling {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.scales.put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Ok(Self { scales: Field::take(name, source)? })
    }
}

/// A model's centres, which are the result's `centers` unless they are scaled.
struct Centers<'a>(CowArray<'a, f64, Ix2>, Option<Scaling>);

impl<'a> Field<'a> for Centers<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.0.put(if self.1.is_some() { "scaled_centers" } else { "centers" }, state)?;
        self.1.put("scales", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Ok(match Field::take("scales", source)? {
            None => Self(Field::copy("centers", source)?, None),
            scaling => Self(Field::take("scaled_centers", source)?, scaling),
        })
    }
}

impl<'a> Field<'a> for KMeansModel<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.scaling.is_some().then(|| self.unscaled_centers()).put("centers", state)?;
        self.metric.put("metric", state)?;
        Centers(self.centers, self.scaling).put("", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let Centers(centers, scaling) = Field::take("", source)?;
        Ok(Self { centers, metric: Field::take("metric", source)?, scaling })
    }
}

impl<'a> Field<'a> for FuzzyModel<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.m.put("m", state)?;
        Centers(self.centers, self.scaling).put("", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let Centers(centers, scaling) = Field::take("", source)?;
        Ok(Self { centers, m: Field::take("m", source)?, scaling })
    }
}

impl<'a> Field<'a> for MeanShiftModel<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.bandwidth.put("bandwidth", state)?;
        self.cluster_all.put("cluster_all", state)?;
        Centers(self.centers, self.scaling).put("", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let Centers(centers, scaling) = Field::take("", source)?;
        let bandwidth = Field::take("bandwidth", source)?;
        Ok(Self { centers, bandwidth, cluster_all: Field::take("cluster_all", source)?, scaling })
    }
}

/// The model and the tree share one entry for their scales.
impl Field<'static> for Birch {
    fn put(self, _: &str, state: &mut State<'static>) -> Result<()> {
        self.model.put("", state)?;
        self.tree.put("", state)?;
        self.labels.put("labels", state)?;
        self.n_clusters.put("n_clusters", state)
    }

    fn take(_: &str, source: &mut dyn Source<'static>) -> Result<Self> {
        let model = KMeansModel::take("", source)?;
        let tree = BirchState { scaling: model.scaling.clone(), ..Field::take("", source)? };
        Ok(Self {
            labels: Field::take("labels", source)?,
            n_clusters: Field::take("n_clusters", source)?,
            centers: Field::take("centers", source)?,
            tree: BirchTree::from_state(&tree)?,
            model,
        })
    }
}
