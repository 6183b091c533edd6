//! How the cells of one feature become the numbers that a model compares.
//!
//! It must give the bits that `_input/gower.py` and `_input/large_integers.py` give.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};

use super::cell::{Cell, Key, NANOS_PER_SECOND};
use super::value::Value;
use crate::ColumnType;

#[derive(Debug, Clone)]
pub(super) enum Encoding {
    Numbers,
    Dates,
    Durations,
    Codes(Box<Codes>),
}

/// A cell is the place of its value among the categories.
#[derive(Debug, Clone)]
pub(super) struct Codes {
    pub(super) categories: Vec<Cell>,
    places: HashMap<Key, usize>,
    types: Vec<Discriminant<Key>>,
    pub(super) unseen: Unseen,
}

/// What becomes of a value that the fit did not have.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unseen {
    /// A new category differs from all known ones.
    Differs,
    /// A new level has no place in their order.
    IsMissing,
    /// A monothetic rule has no branch for it.
    IsRefused,
    /// No monothetic rule asks about the column.
    IsIgnored,
}

impl Encoding {
    pub(super) fn codes(categories: &Value, unseen: Unseen) -> Option<Self> {
        let categories: Vec<_> =
            categories.as_list()?.iter().map(Cell::read).collect::<Option<_>>()?;
        let (mut places, mut types) = (HashMap::new(), Vec::new());
        for (place, key) in categories.iter().map(Cell::key).enumerate() {
            if !types.contains(&discriminant(&key)) {
                types.push(discriminant(&key));
            }
            places.insert(key, place);
        }
        Some(Self::Codes(Box::new(Codes { categories, places, types, unseen })))
    }

    /// One of a schema's `encodings`.
    pub(super) fn read(value: &Value) -> Option<Self> {
        let Value::Dict(entries) = value else { return None };
        let is_nominal = entries.get("type")?.as_text()?.parse() == Ok(ColumnType::Nominal);
        match entries.get("unit")? {
            Value::Null if is_nominal => Self::codes(entries.get("categories")?, Unseen::Differs),
            Value::Null => Self::codes(entries.get("categories")?, Unseen::IsMissing),
            unit => match unit.as_text()? {
                "numbers" => Some(Self::Numbers),
                "dates" => Some(Self::Dates),
                "durations" => Some(Self::Durations),
                _ => None,
            },
        }
    }

    /// The cell's number, counted from `origin`, or else what the column must hold.
    pub(super) fn encode(&self, cell: &Cell, origin: i128) -> Result<f64, String> {
        Ok(match (self, cell) {
            (Self::Codes(codes), _) => codes.encode(cell)?,
            (_, _) if cell.is_missing() => f64::NAN,
            (Self::Numbers, &Cell::Number(x)) => x - origin as f64,
            (Self::Numbers, &Cell::Integer(integer)) => integer.saturating_sub(origin) as f64,
            (Self::Numbers, &Cell::Bool(flag)) => (i128::from(flag) - origin) as f64,
            (Self::Dates, &Cell::Date(nanos)) | (Self::Durations, &Cell::Duration(nanos)) => {
                let seconds = nanos.div_euclid(NANOS_PER_SECOND) - origin;
                seconds as f64 + nanos.rem_euclid(NANOS_PER_SECOND) as f64 / 1e9
            }
            (Self::Numbers, _) => return Err("numbers".into()),
            (Self::Dates, _) => return Err("dates".into()),
            (Self::Durations, _) => return Err("durations".into()),
        })
    }
}

impl Codes {
    fn encode(&self, cell: &Cell) -> Result<f64, String> {
        if cell.is_missing() {
            let is_allowed = matches!(self.unseen, Unseen::Differs | Unseen::IsMissing);
            return if is_allowed { Ok(f64::NAN) } else { Err("a value in every row".into()) };
        }
        let key = cell.key();
        if let Some(&place) = self.places.get(&key) {
            return Ok(place as f64);
        }
        match self.unseen {
            Unseen::IsIgnored => Ok(0.0),
            Unseen::IsRefused => Err(format!("one of {:?}", self.categories)),
            // 101 where the fit had "101" would pass for a new category, in every row.
            _ if !self.types.is_empty() && !self.types.contains(&discriminant(&key)) => {
                Err(format!("values such as {:?}", self.categories[0]))
            }
            Unseen::Differs => Ok(-1.0),
            Unseen::IsMissing => Ok(f64::NAN),
        }
    }
}
