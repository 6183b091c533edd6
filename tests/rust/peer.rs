//! The Rust side of `tests/python/test_storage_rust.py`, which uses only the crate's public API.
//!
//! Each line of input is a request in JSON, and each line of output its answer or its error.

use std::io::stdin;

use fast_cluster::ndarray::{Array2, s};
use fast_cluster::*;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Request {
    action: String,
    path: String,
    #[serde(default)]
    other: String,
    metric: Option<String>,
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    rows: Vec<Vec<Value>>,
}

/// A cell is a pair of its type and its value. Numbers come as text, which keeps their bits.
fn cell(pair: &Value) -> Cell {
    let text = pair[1].as_str().unwrap_or_default();
    let parts = || pair[1].as_array().unwrap().iter();
    match pair[0].as_str().unwrap() {
        "missing" => Cell::Missing,
        "bool" => Cell::Bool(text == "True"),
        "integer" => Cell::Integer(text.parse().unwrap()),
        "number" => Cell::Number(text.parse().unwrap()),
        "text" => text.into(),
        "bytes" => Cell::Bytes(text.into()),
        "date" => Cell::Date(text.parse().unwrap()),
        "duration" => Cell::Duration(text.parse().unwrap()),
        "vector" => Cell::Vector(parts().map(number).collect()),
        "tuple" => Cell::Tuple(parts().map(cell).collect()),
        other => panic!("no cell is a {other}"),
    }
}

fn number(pair: &Value) -> f64 {
    pair[1].as_str().unwrap().parse().unwrap()
}

/// Evaluates an expression for the typed value of a file, if it has one of these types.
macro_rules! with_model {
    ($saved:expr, [$($type:ty),*], $model:ident => $body:expr) => {
        $(if let Ok($model) = $saved.encoded_model::<$type>() {
            return Ok(json!($body));
        })*
    };
}

impl Request {
    fn names(&self) -> Vec<&str> {
        self.names.iter().map(String::as_str).collect()
    }

    fn cells(&self) -> Vec<Vec<Cell>> {
        self.rows.iter().map(|row| row.iter().map(cell).collect()).collect()
    }

    fn matrix(&self) -> Array2<f64> {
        let shape = (self.rows.len(), self.rows[0].len());
        Array2::from_shape_fn(shape, |(row, column)| number(&self.rows[row][column]))
    }

    fn answer(&self) -> Result<Value> {
        if self.action == "fit" {
            let saved = self.fit()?;
            let saved =
                if self.names.is_empty() { saved } else { saved.with_columns(&self.names())? };
            saved.save(&self.path)?;
            return self.answers(saved);
        }
        let saved = load(&self.path)?;
        Ok(match &self.action[..] {
            "answers" => self.answers(saved)?,
            "predict" => json!(saved.predict(&self.matrix())?),
            "encode" => {
                let matrix = saved.schema().encode_table(&self.names(), &self.cells())?;
                json!(Vec::from_iter(matrix.iter().map(f64::to_string)))
            }
            "copy" => json!(saved.save(&self.other)?),
            "copy the model" => save_model(&saved, &self.other)?,
            "sizes" => sizes(&saved)?,
            other => panic!("no action is called {other}"),
        })
    }

    /// As `answers` in `tests/data/saved/write.py`.
    fn answers(&self, mut saved: Saved) -> Result<Value> {
        with_model!(saved, [Graph], graph => Vec::from_iter(graph.indices.outer_iter().map(|row| row.to_vec())));
        with_model!(saved, [Dendrogram], tree => tree.cut(3)?.labels);
        with_model!(saved, [Diana], fit => fit.tree.cut(3)?.labels);
        with_model!(saved, [Cut], cut => cut.labels);
        let (names, rows) = (self.names(), self.cells());
        if matches!(saved.kind(), "online_kmeans" | "birch_tree") {
            let all = saved.schema().encode_table(&names, &rows)?;
            let half = all.slice(s![..;2, ..]);
            match saved.model_mut::<OnlineKMeans>() {
                Ok(stream) => stream.update(half, None)?,
                Err(_) => saved.model_mut::<BirchTree>()?.update(half, None)?,
            }
        }
        Ok(json!(saved.predict_table(&names, &rows)?))
    }

    fn fit(&self) -> Result<Saved> {
        let (x, metric) = (&self.matrix(), self.metric.as_deref().map(str::parse).transpose()?);
        let standardize = metric.is_none();
        macro_rules! options {
            ($type:ident $(, $field:ident)*) => { &$type { standardize, $($field,)* ..Default::default() } };
        }
        let graph = GraphOptions { n_neighbors: 5, metric: metric.clone(), ..Default::default() };
        match &self.other[..] {
            "birch" => birch(x, Some(3), options!(BirchOptions))?.try_into(),
            "birch_tree" => {
                let mut tree = BirchTree::new(&Default::default())?;
                tree.update(x, None)?;
                tree.try_into()
            }
            "cut" => linkage(x, LinkageMethod::Ward, &Default::default())?.cut(3)?.try_into(),
            "dbscan" => dbscan(x, 0.3, 3, options!(DbscanOptions, metric))?.try_into(),
            "dendrogram" => linkage(x, LinkageMethod::Ward, &Default::default())?.try_into(),
            "diana" => diana(x, &Default::default())?.try_into(),
            "fuzzy_cmeans" => fuzzy_cmeans(x, 3, options!(FuzzyOptions))?.try_into(),
            "gmm" => gmm(x, 3, options!(GmmOptions))?.try_into(),
            "graph" => knn_graph(x, 3, &Default::default())?.try_into(),
            "hdbscan" => hdbscan(x, 4, options!(HdbscanOptions, metric))?.try_into(),
            "kmeans" => kmeans(x, 3, options!(KMeansOptions))?.try_into(),
            "kmedoids" => kmedoids(x, 3, options!(KMedoidsOptions, metric))?.try_into(),
            "kprototypes" => kprototypes(x, 3, &Default::default())?.try_into(),
            "leaders" => leaders(x, 0.5, options!(LeadersOptions, metric))?.try_into(),
            "leiden" => leiden(x, &LeidenOptions { graph, ..Default::default() })?.try_into(),
            "mean_shift" => mean_shift(x, Some(0.8), options!(MeanShiftOptions))?.try_into(),
            "optics" => optics(x, 4, options!(OpticsOptions, metric))?.try_into(),
            "monothetic" => monothetic(x.view(), None, &Default::default())?.try_into(),
            "online_kmeans" => {
                let mut stream = OnlineKMeans::new(3, &Default::default())?;
                stream.update(x, None)?;
                stream.try_into()
            }
            "spectral" => spectral(x, 3, &SpectralOptions { graph, seed: 0 })?.try_into(),
            other => panic!("Rust has no fit of the kind {other}"),
        }
    }
}

fn save_model(saved: &Saved, path: &str) -> Result<Value> {
    with_model!(saved, [Choice], choice => save_model(&choice.best, path)?);
    with_model!(
        saved,
        [
            Birch, BirchTree, Cut, Dbscan, Dendrogram, Diana, Fuzzy, Gmm, Graph, Hdbscan, KMeans,
            KMedoids, KPrototypes, Leaders, Leiden, MeanShift, Monothetic<u8>, Optics, OnlineKMeans, Spectral
        ],
        model => model.save(path)?
    );
    panic!("no type is known for the kind {}", saved.kind())
}

fn sizes(saved: &Saved) -> Result<Value> {
    with_model!(
        saved,
        [
            Birch, Cut, Dbscan, Fuzzy, Gmm, Hdbscan, KMeans, KMedoids, KPrototypes, Leaders, Leiden, MeanShift, Optics,
            Monothetic<u8>, Spectral
        ],
        fit => fit.sizes()
    );
    Ok(Value::Null)
}

fn main() {
    for line in stdin().lines() {
        match serde_json::from_str::<Request>(&line.unwrap()).unwrap().answer() {
            Ok(answer) => println!("{}", json!({ "answer": answer })),
            Err(error) => println!("{}", json!({ "error": error.to_string() })),
        }
    }
}
