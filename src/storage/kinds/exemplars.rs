//! Models that keep some of their training rows.

use std::borrow::Cow;

use crate::error::{ensure, invalid};
use crate::storage::field::{parts_of, record, wrong_type};
use crate::storage::{Field, Source, State, Value};
use crate::{
    ColumnType, Dbscan, DbscanModel, Dendrogram, Exemplars, Gower, Hdbscan, HdbscanModel, Input,
    KMedoids, KMedoidsModel, Leaders, Metric, Optics, Points, PredictCache, Result, Rows,
    SparseRows,
};

record!(Exemplars<'a> {
    metric,
    scaling as "scales",
    rows as "exemplar_rows",
    indices as "exemplar_indices",
    graph_checksum,
});
record!('a, Gower { types as "gower_types", weights as "gower_weights", ranges as "gower_ranges" });

record!(Dbscan { model, labels, n_clusters, is_core, min_pts, cache });
record!(DbscanModel<'a> { eps, cores, core_labels });
record!(Leaders { model, labels, n_clusters, leaders, radius, cache });
record!(KMedoids { model, labels, n_clusters, medoids, cost, n_iter, converged });
record!(KMedoidsModel<'a> { medoids });
record!(Hdbscan {
    model,
    labels,
    n_clusters,
    probabilities,
    outlier_scores,
    tree,
    min_cluster_size,
    cache,
} then drop_repeated_labels);

record!(Optics { model, labels, n_clusters, order, reachability, core_distances, predecessors, hierarchy, max_eps, cache } then drop_repeated_labels);

/// The model has labels of its own only if it leaves rows out.
fn drop_repeated_labels(state: &mut State) -> Result<()> {
    if state["exemplar_labels"].as_slice::<i32>() == state["labels"].as_slice() {
        state.remove("exemplar_labels");
    }
    Ok(())
}

impl<'a> Field<'a> for HdbscanModel<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.rows.put("", state)?;
        self.labels.put("exemplar_labels", state)?;
        self.reaches.put("reaches", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let labels = match Field::take("exemplar_labels", source)? {
            Some(labels) => labels,
            None => Field::copy("labels", source)?,
        };
        let (rows, reaches) = (Field::take("", source)?, Field::take("reaches", source)?);
        let mut model = Self { rows, labels, reaches };
        // Version 1 holds the reaches as they were found.
        if model.reaches.contains(&0.0) && source.has("Z") {
            model.widen_reaches(&Dendrogram::copy("", source)?);
        }
        Ok(model)
    }
}

/// Ranges of places, as a matrix of two columns.
impl<'a> Field<'a> for Vec<[usize; 2]> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        let places: Vec<_> = self.as_flattened().iter().map(|&place| place as i64).collect();
        Value::array(&[self.len(), 2], places).put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let (shape, places) = parts_of::<i64>(name, Value::take(name, source)?, Some(2))?;
        ensure!(shape[1] == 2, "the model's {name} must have 2 columns");
        Ok(places.as_chunks().0.iter().map(|pair| pair.map(|place| place as usize)).collect())
    }
}

/// It is built again by the first `predict`.
impl<'a> Field<'a> for PredictCache {
    fn put(self, _: &str, _: &mut State<'a>) -> Result<()> {
        Ok(())
    }

    fn take(_: &str, _: &mut dyn Source<'a>) -> Result<Self> {
        Ok(Self::default())
    }
}

impl<'a> Field<'a> for Metric {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.to_string().put(name, state)?;
        if let Self::Gower(gower) = self { gower.put("", state) } else { Ok(()) }
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Ok(match String::take(name, source)?.parse()? {
            Self::Gower(_) => Self::Gower(Field::take("", source)?),
            metric => metric,
        })
    }
}

impl<'a> Field<'a> for Vec<ColumnType> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        let names = self.into_iter().map(|each| Value::Text(each.name().into()));
        Value::List(names.collect()).put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let parse = |each: &Value| each.as_text().ok_or_else(|| wrong_type(name))?.parse();
        let names = Value::take(name, source)?;
        names.as_list().ok_or_else(|| wrong_type(name))?.iter().map(parse).collect()
    }
}

impl<'a> Field<'a> for Rows<'a> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        match self {
            Self::F32(points) => points.into_array().put(name, state),
            Self::F64(points) => points.into_array().put(name, state),
        }
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let value = Value::take(name, source)?;
        Ok(if value.as_slice::<f32>().is_some() {
            let (shape, elements) = parts_of::<f32>(name, value, Some(2))?;
            Points::new(elements, shape[0], shape[1]).into()
        } else {
            let (shape, elements) = parts_of::<f64>(name, value, Some(2))?;
            Points::new(elements, shape[0], shape[1]).into()
        })
    }
}

/// A matrix with no rows, which gives the number of columns, and three more arrays.
impl<'a> Field<'a> for SparseRows<'a> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        Value::array::<f64>(&[0, self.n_columns()], Vec::new()).put(name, state)?;
        let (starts, columns, values) = self.into_parts();
        starts.into_owned().put(&format!("{name}_starts"), state)?;
        columns.put(&format!("{name}_columns"), state)?;
        values.put(&format!("{name}_values"), state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Self::new(
            Vec::<usize>::take(&format!("{name}_starts"), source)?,
            Cow::<[u32]>::take(&format!("{name}_columns"), source)?,
            Cow::<[f64]>::take(&format!("{name}_values"), source)?,
            Rows::take(name, source)?.n_columns(),
        )
    }
}

impl<'a> Field<'a> for Input<'a> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        match self {
            Self::Dense(rows) => rows.put(name, state),
            Self::Sparse(rows) => rows.put(name, state),
            _ => Err(invalid!("a model keeps only dense or sparse features")),
        }
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        if source.has(&format!("{name}_starts")) {
            Field::take(name, source).map(Self::Sparse)
        } else {
            Field::take(name, source).map(Self::Dense)
        }
    }
}
