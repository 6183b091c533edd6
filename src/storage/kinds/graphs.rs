//! The graph of nearest neighbours, and the methods that cluster it.

use crate::error::ensure;
use crate::storage::field::record;
use crate::storage::{Field, Source, State};
use crate::{Graph, GraphModel, Leiden, Result, Spectral};

record!(Leiden { model, labels, n_clusters, modularity, resolution, graph });
record!(Spectral { model, labels, n_clusters, embedding, eigenvalues, converged, graph });

impl<'a> Field<'a> for GraphModel<'a> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.rows.put("", state)?;
        self.labels.put("labels", state)?;
        self.n_neighbors.put("n_neighbors", state)?;
        self.is_affinity.put("is_affinity", state)?;
        self.hashes.put("hashes", state)?;
        self.hashed_rows.put("hashed_rows", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Ok(Self {
            rows: Field::take("", source)?,
            labels: Field::copy("labels", source)?,
            n_neighbors: Field::take("n_neighbors", source)?,
            is_affinity: Field::take("is_affinity", source)?,
            hashes: Field::take("hashes", source)?,
            hashed_rows: Field::take("hashed_rows", source)?,
        })
    }
}

/// Within another result, a graph's entries have its name as a prefix.
fn graph_entries(name: &str) -> [String; 3] {
    let joint = if name.is_empty() { "" } else { "_" };
    ["indices", "distances", "recall"].map(|entry| format!("{name}{joint}{entry}"))
}

impl<'a> Field<'a> for Graph {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        let [indices, distances, recall] = &graph_entries(name);
        self.indices.put(indices, state)?;
        self.distances.put(distances, state)?;
        self.recall.put(recall, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let [indices, distances, recall] = &graph_entries(name);
        let graph = Self {
            indices: Field::take(indices, source)?,
            distances: Field::take(distances, source)?,
            recall: Field::take(recall, source)?,
        };
        let Self { indices, distances, recall } = &graph;
        ensure!(
            !indices.is_empty() && indices.dim() == distances.dim(),
            "its indices and distances are not two matrices of one shape"
        );
        ensure!(
            indices.iter().all(|&row| (row as usize) < indices.nrows()),
            "its indices name rows that do not exist"
        );
        ensure!(
            distances.iter().all(|&distance| distance >= 0.0) && (0.0..=1.0).contains(recall),
            "its distances or its recall are out of range"
        );
        Ok(graph)
    }

    fn is_in(name: &str, source: &dyn Source<'a>) -> bool {
        graph_entries(name).iter().any(|entry| source.has(entry))
    }
}
