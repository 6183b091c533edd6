//! A model together with all else that its file holds.

use std::any::{Any, type_name};
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

use super::container::{self, Fault};
use super::kinds::{self, Kind, Model};
use super::value::{Item, State, Value};
use super::{Cell, Choice, Draft, Schema, infer};
use crate::error::{ensure, invalid};
use crate::{Error, Input, Monothetic, Result};

/// Opens a file that `save` wrote, in Rust or in Python.
///
/// A file holds only data. One that is truncated, damaged, foreign or newer is an
/// [`Error::Invalid`], and one that cannot be opened is an [`Error::Io`].
///
/// ```
/// use fast_cluster::{KMeans, kmeans, load, ndarray::array};
/// # let path = std::env::temp_dir().join(format!("fast_cluster-load-{}", std::process::id()));
///
/// let fit = kmeans(&array![[0.0], [1.0], [9.0]], 2, &Default::default())?;
/// fit.save(&path)?;
///
/// let saved = load(&path)?;
/// assert_eq!(saved.predict(&array![[8.0]])?, [fit.labels[2]]);
/// assert_eq!(saved.model::<KMeans>()?, &fit);
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), fast_cluster::Error>(())
/// ```
pub fn load(path: impl AsRef<Path>) -> Result<Saved> {
    Saved::open(path.as_ref())
}

/// A result or a stream with the [`Schema`] of its training table: all that a file holds.
///
/// [`predict`](Self::predict) and [`predict_table`](Self::predict_table) give the labels that
/// Python gives. [`model`](Self::model) gives the typed value, such as a [`KMeans`](crate::KMeans).
/// Any result or stream converts into this with `try_from`:
///
/// ```
/// use fast_cluster::{Cell, Saved, dbscan, ndarray::array};
///
/// let fit = dbscan(&array![[0.0, 50.0], [1.0, 50.0]], 2.0, 2, &Default::default())?;
/// let bytes = Saved::try_from(fit)?.with_columns(&["width", "height"])?.to_bytes()?;
///
/// let rows: [[Cell; 3]; 1] = [["new".into(), 50.into(), 0.5.into()]];
/// let labels = Saved::from_bytes(&bytes)?.predict_table(&["id", "height", "width"], &rows)?;
/// assert_eq!(labels, [0]);
/// # Ok::<(), fast_cluster::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Saved {
    kind: &'static Kind,
    model: Box<dyn Model>,
    schema: Schema,
    /// These two keep what only Python uses, so that saving again loses nothing.
    stored_schema: Option<State<'static>>,
    other_entries: State<'static>,
}

impl Saved {
    /// Reads the bytes of a file, as [`load`] does.
    pub fn from_bytes(mut bytes: &[u8]) -> Result<Self> {
        let length = bytes.len() as u64;
        let saved = container::read(&mut bytes, length).and_then(Self::from_value);
        saved.map_err(|fault| explain(fault, None))
    }

    /// The bytes of the file that [`Self::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        container::write(&self.clone().into_value()?, &mut bytes)
            .map_err(|error| invalid!("the model cannot be saved: {error}"))?;
        Ok(bytes)
    }

    /// Writes the model with all that it was loaded with. An existing file is replaced whole or
    /// not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(&self.clone().into_value()?, path.as_ref())
    }

    /// Names the table's columns, so that both languages match a new table's by name.
    pub fn with_columns(mut self, names: &[&str]) -> Result<Self> {
        let count = Value::Int(names.len() as i128);
        let columns = Value::List(names.iter().map(|&name| Value::Text(name.into())).collect());
        // A stream may have seen its first rows since it was loaded.
        self = Self::from_value(self.into_value()?).map_err(|fault| explain(fault, None))?;
        let schema = self.stored_schema.get_or_insert_default();
        if self.schema.n_features() == 0 {
            schema.insert("n_columns".into(), count);
        }
        schema.insert("columns".into(), columns);
        Schema::read(schema).map_err(|_| {
            invalid!("names must have a name for each column of the fit, but has {}", names.len())
        })?;
        Self::from_value(self.into_value()?).map_err(|fault| explain(fault, None))
    }

    /// The name of what it holds, such as `"kmeans"` or `"birch_tree"`.
    pub fn kind(&self) -> &'static str {
        self.kind.name
    }

    /// The columns of the fit.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The cluster of each row of a matrix whose columns are those of the fit, in their order.
    ///
    /// A [`Choice`] answers by its best fit. A dendrogram, a cut and a graph cannot predict.
    pub fn predict<'a>(&self, x: impl Into<Input<'a>>) -> Result<Vec<i32>> {
        let best = self.best();
        best.model.predict(best.schema.encode(x.into())?)
    }

    /// The cluster of each row of a table, which is read as by [`Schema::encode_table`].
    pub fn predict_table(&self, names: &[&str], rows: &[impl AsRef<[Cell]>]) -> Result<Vec<i32>> {
        let best = self.best();
        best.model.predict((&best.schema.encode_table(names, rows)?).into())
    }

    /// The typed result or stream.
    ///
    /// Its own methods know no schema. So this is an error if rows
    /// [need encoding](Schema::needs_encoding), where they would give other answers than Python.
    pub fn model<T: Any>(&self) -> Result<&T> {
        self.check_plain()?;
        self.encoded_model()
    }

    /// As [`Self::model`], to update a stream before saving it again.
    pub fn model_mut<T: Any>(&mut self) -> Result<&mut T> {
        self.model::<T>()?;
        Ok((&mut *self.model as &mut dyn Any).downcast_mut().expect("the type was checked"))
    }

    /// As [`Self::model`], by value. The column names stay behind.
    pub fn into_model<T: Any>(self) -> Result<T> {
        self.model::<T>()?;
        Ok(*(self.model as Box<dyn Any>).downcast().expect("the type was checked"))
    }

    /// The typed result, whatever its schema. The rows that it holds are encoded, and those given
    /// to its methods must come from [`Schema::encode`] or [`Schema::encode_table`].
    pub fn encoded_model<T: Any>(&self) -> Result<&T> {
        self.downcast().ok_or_else(|| {
            invalid!("the model is a {}, not a {}", self.kind.type_name, type_name::<T>())
        })
    }

    fn downcast<T: Any>(&self) -> Option<&T> {
        (&*self.model as &dyn Any).downcast_ref()
    }

    fn check_plain(&self) -> Result<()> {
        // A choice has no methods, and its best fit has a schema of its own.
        ensure!(
            !self.schema.needs_encoding() || self.downcast::<Choice>().is_some(),
            "the model was fitted on a table with categories, dates, large integers or the \
             longitude first, so its rows need encoding: call predict or predict_table, or take \
             encoded_model and give it rows from its schema"
        );
        Ok(())
    }

    fn best(&self) -> &Self {
        self.downcast::<Choice>().map_or(self, |choice| choice.best.best())
    }

    fn open(path: &Path) -> Result<Self> {
        read(path).and_then(Self::from_value).map_err(|fault| explain(fault, Some(path)))
    }

    pub(super) fn from_value(value: Value<'static>) -> Result<Self, Fault> {
        let Value::Item(item) = value else {
            return Err(invalid!("it holds no result or stream").into());
        };
        let Item { is_stream, kind, schema: stored_schema, mut state } = *item;
        let kind = Kind::named(&kind, is_stream).ok_or_else(|| {
            Fault::Unreadable(format!(
                "holds a '{kind}', which this fast_cluster does not know: it may need a newer one"
            ))
        })?;
        ensure!(is_stream || stored_schema.is_some(), "its result has no schema");
        let mut schema = stored_schema.as_ref().map(Schema::read).transpose()?.unwrap_or_default();
        kinds::prepare(kind, &mut state)?;
        let model = (kind.take)(&mut state)?;
        if let Some(fit) = (&*model as &dyn Any).downcast_ref::<Monothetic<u8>>() {
            let asked: Vec<_> = fit.model.questions.iter().map(|each| each.column).collect();
            schema.set_two_valued(&state, &asked)?;
        }
        Ok(Self { kind, model, schema, stored_schema, other_entries: state })
    }

    pub(crate) fn into_value(self) -> Result<Value<'static>> {
        let mut state = self.other_entries;
        state.append(&mut self.model.into_entries()?);
        Ok(item(self.kind, self.stored_schema, state))
    }
}

pub(super) fn item(
    kind: &Kind,
    schema: Option<State<'static>>,
    state: State<'static>,
) -> Value<'static> {
    let (is_stream, kind) = (kind.is_stream, kind.name.into());
    let schema = schema.or_else(|| infer::schema_of(&state, is_stream));
    Value::Item(Box::new(Item { is_stream, kind, schema, state }))
}

fn read(path: &Path) -> Result<Value<'static>, Fault> {
    let mut file = File::open(path)?;
    let length = file.seek(SeekFrom::End(0))?;
    file.rewind()?;
    container::read(&mut file, length)
}

pub(super) fn save(value: &Value, path: &Path) -> Result<()> {
    let write = || -> io::Result<()> {
        let draft = Draft::new(path)?;
        let mut file = BufWriter::new(File::create(draft.path())?);
        container::write(value, &mut file)?;
        file.flush()?;
        draft.commit()
    };
    write().map_err(|error| Error::io(path, &error))
}

pub(super) fn explain(fault: Fault, path: Option<&Path>) -> Error {
    let name = path.map_or("the model".into(), |path| format!("'{}'", path.display()));
    match fault {
        Fault::Io(error) => Error::io(path.unwrap_or(Path::new("")), &error),
        Fault::Unreadable(reason) => invalid!("{name} {reason}"),
        Fault::Other(Error::Invalid(reason)) => invalid!("{name} is damaged: {reason}"),
        Fault::Other(error) => error,
    }
}
