//! Every kind of result and stream. A line in the table below gives it `save`, `load` and `sizes`.

mod centers;
mod choice;
mod exemplars;
mod graphs;
mod mixtures;
mod streams;
mod trees;

use std::any::Any;
use std::fmt::Debug;
use std::path::Path;

pub use choice::Choice;

use super::saved::{self, Saved};
use super::{Field, State, Value};
use crate::error::{ensure, invalid};
use crate::{
    Birch, BirchTree, Cell, Cut, Dbscan, Dendrogram, Diana, Error, Fuzzy, Gmm, Graph, Hdbscan,
    Input, KMeans, KMedoids, KPrototypes, Leaders, Leiden, MeanShift, Monothetic, OnlineKMeans,
    Optics, Result, Rows, Spectral,
};

#[derive(Debug)]
pub(super) struct Kind {
    pub(super) name: &'static str,
    pub(super) type_name: &'static str,
    pub(super) is_stream: bool,
    pub(super) take: fn(&mut State<'static>) -> Result<Box<dyn Model>>,
}

impl Kind {
    pub(super) fn named(name: &str, is_stream: bool) -> Option<&'static Self> {
        let mut kinds = KINDS.iter().chain(&OTHER_KINDS);
        kinds.find(|kind| kind.name == name && kind.is_stream == is_stream)
    }

    const fn of<T: Model + Field<'static>>(
        name: &'static str,
        type_name: &'static str,
        is_stream: bool,
    ) -> Self {
        Self { name, type_name, is_stream, take: |state| Ok(Box::new(T::take("", state)?)) }
    }
}

/// A result or a stream of any kind.
pub(super) trait Model: Any + Debug + Send + Sync {
    fn boxed_clone(&self) -> Box<dyn Model>;
    fn into_entries(self: Box<Self>) -> Result<State<'static>>;
    fn predict(&self, x: Input) -> Result<Vec<i32>>;
}

impl Clone for Box<dyn Model> {
    fn clone(&self) -> Self {
        self.boxed_clone()
    }
}

/// `rows` turns any input into what the type's `predict` takes.
macro_rules! model {
    ($type:ty $(, $rows:ident)?) => {
        impl Model for $type {
            fn boxed_clone(&self) -> Box<dyn Model> {
                Box::new(self.clone())
            }

            fn into_entries(self: Box<Self>) -> Result<State<'static>> {
                Field::into_state(*self)
            }

            fn predict(&self, x: Input) -> Result<Vec<i32>> {
                model!(@predict $type, self, x $(, $rows)?)
            }
        }
    };
    (@predict $type:ty, $this:ident, $x:ident, answers) => { trees::predict_answers($this, $x) };
    (@predict $type:ty, $this:ident, $x:ident, $rows:ident) => { <$type>::predict($this, $rows($x)?) };
    (@predict $type:ty, $this:ident, $x:ident) => {{
        drop($x);
        Err(invalid!("a {} cannot predict", stringify!($type)))
    }};
}

/// The public methods of a kind. `$state` gives the entries of `$this`, which it consumes.
macro_rules! methods {
    ([$($generics:tt)*] $type:ty, $name:literal, |$this:ident| $state:expr) => {
        impl<$($generics)*> $type {
            /// Writes one file that [`load`](crate::load) and Python's `load` open. An existing
            /// file is replaced whole or not at all.
            pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
                let $this = self.clone();
                saved::save(&item($name, $state?), path.as_ref())
            }
        }

        impl<$($generics)*> TryFrom<$type> for Saved {
            type Error = Error;

            fn try_from($this: $type) -> Result<Self> {
                Self::from_value(item($name, $state?)).map_err(|fault| saved::explain(fault, None))
            }
        }
    };
}

macro_rules! sizes {
    (clustering [$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> $type {
            /// The number of rows in each cluster, whatever their weights. Noise is not counted.
            pub fn sizes(&self) -> Vec<usize> {
                crate::labels::sizes(&self.labels, self.n_clusters)
            }
        }
    };
    ($($other:tt)*) => {};
}

macro_rules! kinds {
    ($($role:ident $name:literal $type:ident $(predicts $rows:ident)?;)*) => {
        static KINDS: &[Kind] = &[
            $(Kind::of::<$type>($name, stringify!($type), kinds!(@is_stream $role))),*
        ];
        $(
            model!($type $(, $rows)?);
            methods!([] $type, $name, |this| Field::into_state(this));
            sizes!($role [] $type);
        )*
    };
    (@is_stream stream) => { true };
    (@is_stream $role:ident) => { false };
}

kinds! {
    clustering "birch" Birch predicts dense;
    stream "birch_tree" BirchTree predicts dense;
    clustering "cut" Cut;
    clustering "dbscan" Dbscan predicts any;
    result "dendrogram" Dendrogram;
    result "diana" Diana;
    clustering "fuzzy_cmeans" Fuzzy predicts dense;
    clustering "gmm" Gmm predicts dense;
    result "graph" Graph;
    clustering "hdbscan" Hdbscan predicts any;
    clustering "kmeans" KMeans predicts any;
    clustering "kmedoids" KMedoids predicts any;
    clustering "kprototypes" KPrototypes predicts any;
    clustering "leaders" Leaders predicts any;
    clustering "leiden" Leiden predicts any;
    clustering "mean_shift" MeanShift predicts dense;
    stream "online_kmeans" OnlineKMeans predicts any;
    clustering "optics" Optics predicts any;
    clustering "spectral" Spectral predicts any;
}

/// Those that only Python makes, and the one that is generic.
static OTHER_KINDS: [Kind; 3] = [
    Kind::of::<KMeans>("birch_subclusters", "KMeans", false),
    Kind::of::<Choice>("choice", "Choice", false),
    Kind::of::<Monothetic<u8>>("monothetic", "Monothetic<u8>", false),
];
model!(Choice);
model!(Monothetic<u8>, answers);
methods!([T: Clone + Into<Cell>] Monothetic<T>, "monothetic", |this| trees::rules(this));
sizes!(clustering [T] Monothetic<T>);

fn item(name: &str, state: State<'static>) -> Value<'static> {
    let kind = Kind::named(name, false).or(Kind::named(name, true));
    saved::item(kind.expect("it is in the table"), None, state)
}

fn any(x: Input) -> Result<Input> {
    Ok(x)
}

fn dense(x: Input) -> Result<Rows> {
    ensure!(matches!(x, Input::Dense(_) | Input::Narrow(_)), "X must be dense rows for this model");
    x.into_dense(&crate::run::Run::current())
}

/// Brings a stored state up to date, and checks what no model checks when it is used.
pub(super) fn prepare(kind: &Kind, state: &mut State) -> Result<()> {
    if kind.name == "gmm" {
        mixtures::add_steps(state);
    }
    let Some(labels) = state.get("labels").and_then(Value::as_slice::<i32>) else { return Ok(()) };
    let n_rows = labels.len();
    // A cluster may have no rows, but then has parameters.
    let most = state.values().filter_map(|value| value.shape().first()).max();
    let n_clusters = (state.get("n_clusters").and_then(Value::as_count))
        .filter(|count| Some(count) <= most)
        .ok_or_else(|| invalid!("it has no valid number of clusters for its {n_rows} rows"))?;
    let (low, high) = labels.iter().fold((0, -1), |(low, high), &x| (x.min(low), x.max(high)));
    ensure!(
        low >= -1 && i64::from(high) < n_clusters as i64,
        "its labels are not a list of clusters below {n_clusters}"
    );
    ensure!(
        state.get("graph_indices").is_none_or(|graph| graph.shape().first() == Some(&n_rows)),
        "its graph has other rows than its labels"
    );
    Ok(())
}
