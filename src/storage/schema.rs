//! What a saved model remembers of its training table, and reading new rows the same way.

use std::collections::{HashMap, VecDeque};

use ndarray::Array2;

use super::cell::Cell;
use super::encoding::{Encoding, Unseen};
use super::field::Source;
use super::value::{State, Value};
use crate::error::{ensure, ensure_row, invalid, invalid_row};
use crate::run::{Run, blocks, rows_per_block};
use crate::{Input, Points, Result, memory};

/// The columns that a model was fitted on, and how Python turned their cells into numbers.
///
/// A *feature* is a column of the matrix that the model takes. A table's column is one feature, or
/// several if it holds vectors.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    n_features: usize,
    columns: Option<Vec<String>>,
    /// Each of these three is empty if the file has none.
    widths: Vec<usize>,
    encodings: Vec<Encoding>,
    origins: Vec<i128>,
    longitude: Option<usize>,
}

impl Schema {
    /// The number of features. It is 0 for a stream that was saved without rows, and for a
    /// dendrogram, a cut or a graph that was made in Rust.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// The names of the table's columns, in order, if it had names.
    pub fn columns(&self) -> Option<&[String]> {
        self.columns.as_deref()
    }

    /// The length of the vectors in a column of the table, if it holds vectors.
    pub fn width(&self, column: usize) -> Option<usize> {
        self.widths.get(column).copied().filter(|&width| width > 0)
    }

    /// The values that the codes 0, 1, 2 and so on stand for, if a feature holds categories.
    pub fn categories(&self, feature: usize) -> Option<&[Cell]> {
        match self.encodings.get(feature)? {
            Encoding::Codes(codes) => Some(&codes.categories),
            _ => None,
        }
    }

    /// What is subtracted from a feature, so that large integers keep their differences. Dates
    /// and durations count seconds.
    pub fn origin(&self, feature: usize) -> i128 {
        self.origins.get(feature).copied().unwrap_or(0)
    }

    /// Whether the table had its longitude before its latitude. Models take the latitude first.
    pub fn is_longitude_first(&self) -> bool {
        self.longitude == Some(0)
    }

    /// Whether a model's own methods need rows from [`Self::encode`] or [`Self::encode_table`].
    pub fn needs_encoding(&self) -> bool {
        self.is_longitude_first()
            || self.origins.iter().any(|&origin| origin != 0)
            || self.encodings.iter().any(|encoding| !matches!(encoding, Encoding::Numbers))
    }

    /// Numbers in the columns of the training table, as the model takes them. They are copied
    /// only if they [need encoding](Self::needs_encoding).
    pub fn encode<'a>(&self, x: impl Into<Input<'a>>) -> Result<Input<'a>> {
        self.encode_input(x.into())
    }

    fn encode_input<'a>(&self, x: Input<'a>) -> Result<Input<'a>> {
        if !self.needs_encoding() {
            return Ok(x);
        }
        ensure!(
            matches!(x, Input::Dense(_) | Input::Narrow(_)),
            "X must be dense rows with the columns of the fit"
        );
        let (n_rows, width) = (x.n_rows(), self.n_features);
        x.check_columns(width)?;
        let mut values = self.room_for(n_rows)?;
        let step = rows_per_block(width);
        let parts = values.chunks_mut(step * width).zip(blocks(n_rows, step));
        let encode = |(): &mut (), (out, rows): (&mut [f64], std::ops::Range<usize>)| {
            x.read(rows.clone(), out);
            for (out, row) in out.chunks_exact_mut(width).zip(rows) {
                for (feature, value) in out.iter_mut().enumerate() {
                    *value = self.number(&Cell::Number(*value), row, feature)?;
                }
                self.put_latitude_first(out);
            }
            Ok(())
        };
        Run::current().try_for_each(parts, || (), encode)?;
        Ok(Points::new(values, n_rows, width).into())
    }

    /// A table's rows as the matrix that the model takes.
    ///
    /// Columns are matched by name if both the model and `names` have names, and others are
    /// ignored. Otherwise they are taken by position.
    pub fn encode_table(&self, names: &[&str], rows: &[impl AsRef<[Cell]>]) -> Result<Array2<f64>> {
        self.encode_rows(names, &rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn encode_rows(&self, names: &[&str], rows: &[&[Cell]]) -> Result<Array2<f64>> {
        ensure!(self.n_features > 0, "the model does not know its columns");
        let (run, places) = (Run::current(), self.locate(names)?);
        let mut values = self.room_for(rows.len())?;
        for (row, (cells, out)) in rows.iter().zip(values.chunks_mut(self.n_features)).enumerate() {
            run.check()?;
            let (found, given) = (cells.len(), names.len());
            ensure_row!(
                given == 0 || found == given,
                (row, None),
                "row {row} has {found} cells, but there are {given} names"
            );
            match &places {
                Some(places) => self.encode_row(&mut places.iter().map(|&at| &cells[at]), row, out),
                None => self.encode_row(&mut cells.iter(), row, out),
            }?;
        }
        Ok(Points::new(values, rows.len(), self.n_features).into_array())
    }

    fn encode_row(
        &self,
        cells: &mut dyn Iterator<Item = &Cell>,
        row: usize,
        out: &mut [f64],
    ) -> Result<()> {
        let mut feature = 0;
        for (column, cell) in cells.enumerate() {
            let mut push = |cell: &Cell| -> Result<()> {
                if let Some(out) = out.get_mut(feature) {
                    *out = self.number(cell, row, feature)?;
                }
                feature += 1;
                Ok(())
            };
            match (cell, self.width(column)) {
                (Cell::Missing, Some(width)) => (0..width).try_for_each(|_| push(cell))?,
                (Cell::Vector(numbers), width) if width.is_some() || self.columns.is_none() => {
                    let (found, fitted) = (numbers.len(), width.unwrap_or(numbers.len()));
                    ensure_row!(
                        found == fitted,
                        (row, Some(column)),
                        "row {row} has a vector of length {found}, but the fit had {fitted}"
                    );
                    numbers.iter().try_for_each(|&x| push(&Cell::Number(x)))?;
                }
                _ => push(cell)?,
            }
        }
        let fitted = self.n_features;
        ensure_row!(
            feature == fitted,
            (row, None),
            "row {row} has {feature} features, but the model was fitted on {fitted}"
        );
        self.put_latitude_first(out);
        Ok(())
    }

    fn room_for(&self, n_rows: usize) -> Result<Vec<f64>> {
        memory::require(8.0 * n_rows as f64 * self.n_features as f64, "encoding the rows")?;
        Ok(vec![0.0; n_rows * self.n_features])
    }

    fn number(&self, cell: &Cell, row: usize, feature: usize) -> Result<f64> {
        let encoding = self.encodings.get(feature).unwrap_or(&Encoding::Numbers);
        encoding.encode(cell, self.origin(feature)).map_err(|expected| {
            let names = self.columns().filter(|_| self.widths.is_empty());
            let name = names.map_or(feature.to_string(), |names| format!("{:?}", names[feature]));
            invalid_row!(
                (row, Some(feature)),
                "row {row} has {cell:?} in column {name}, which must hold {expected}, as in the fit"
            )
        })
    }

    fn put_latitude_first(&self, row: &mut [f64]) {
        if self.is_longitude_first() {
            row.reverse();
        }
    }

    /// Where among `names` the fitted columns are. Repeated names pair up in order.
    fn locate(&self, names: &[&str]) -> Result<Option<Vec<usize>>> {
        let Some(columns) = self.columns().filter(|_| !names.is_empty()) else {
            // Python would go by the names here.
            ensure!(
                names.is_empty() || self.longitude.is_none(),
                "the model has no column names: pass none, and the latitude before the longitude"
            );
            return Ok(None);
        };
        let mut offered = HashMap::<&str, VecDeque<usize>>::new();
        names
            .iter()
            .enumerate()
            .for_each(|(at, name)| offered.entry(name).or_default().push_back(at));
        let find = |name: &String| {
            (offered.get_mut(&name[..]).and_then(VecDeque::pop_front)).ok_or_else(|| {
                invalid!("the table is missing the column {name:?}, which the model was fitted on")
            })
        };
        let places = columns.iter().map(find).collect::<Result<_>>()?;
        for name in columns {
            ensure!(
                offered[&name[..]].is_empty(),
                "the table has more columns named {name:?} than the model was fitted on"
            );
        }
        Ok(Some(places))
    }

    /// Checks a stored schema. The entries that only Python uses are left to it.
    pub(super) fn read(entries: &State) -> Result<Self> {
        let n_features = (entries.get("n_columns").and_then(Value::as_count))
            .filter(|&count| count <= i32::MAX as usize)
            .ok_or_else(|| invalid!("the model's schema must give its number of columns"))?;
        let n_given = entries.get("widths").and_then(Value::as_list).map_or(n_features, <[_]>::len);
        let widths = list(entries, "widths", n_given, |width| width.as_count())?;
        ensure!(
            widths.as_ref().is_none_or(|widths| {
                widths.iter().map(|&width| width.max(1) as u128).sum::<u128>() == n_features as u128
            }),
            "the model's schema must have widths that add up to {n_features}"
        );
        let longitude = entries.get("longitude").and_then(Value::as_count);
        ensure!(
            !entries.has("longitude") || (matches!(longitude, Some(0 | 1)) && n_features == 2),
            "the model's schema has a longitude that is not one of two columns"
        );
        let origin = |value: &Value| {
            let origin = match *value {
                Value::Int(origin) => origin,
                Value::Float(origin) if origin.is_finite() => origin as i128,
                _ => return None,
            };
            (origin.unsigned_abs() <= 1 << 64).then_some(origin)
        };
        Ok(Self {
            n_features,
            columns: list(entries, "columns", n_given, |name| Some(Cell::read(name)?.into_name()))?,
            widths: widths.unwrap_or_default(),
            encodings: list(entries, "encodings", n_features, Encoding::read)?.unwrap_or_default(),
            origins: list(entries, "origins", n_features, origin)?.unwrap_or_default(),
            longitude,
        })
    }

    /// Reads each feature as 0 or 1, by the two `values` of a monothetic model's state.
    pub(super) fn set_two_valued(&mut self, state: &State, asked: &[usize]) -> Result<()> {
        let pair = |pair: &Value| {
            Encoding::codes(pair, Unseen::IsIgnored)
                .filter(|_| pair.as_list().is_some_and(|pair| pair.len() == 2))
        };
        self.encodings = list(state, "values", self.n_features, pair)?.unwrap_or_default();
        for &column in asked {
            if let Some(Encoding::Codes(codes)) = self.encodings.get_mut(column) {
                codes.unseen = Unseen::IsRefused;
            }
        }
        Ok(())
    }
}

fn list<T>(
    entries: &State,
    name: &str,
    len: usize,
    read: fn(&Value) -> Option<T>,
) -> Result<Option<Vec<T>>> {
    if !entries.has(name) {
        return Ok(None);
    }
    let values = entries[name].as_list().filter(|values| values.len() == len);
    match values.and_then(|values| values.iter().map(read).collect()) {
        None => Err(invalid!("the model's schema must list {len} valid {name}")),
        read => Ok(read),
    }
}
