//! One value of a table: a number, a category, a date or a vector.

use std::time::{Duration, SystemTime};

use super::value::Value;
use crate::Result;
use crate::error::invalid;

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// One value of a table's row, for a model that was fitted on a table in Python.
///
/// Numbers, booleans, strings, times and `Option`s of these convert with `into()`. As in Python,
/// `1`, `1.0` and `true` are the same category.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Cell {
    /// No value, which a NaN also stands for.
    Missing,
    /// A boolean, which counts as 0 or 1.
    Bool(bool),
    /// An integer. It keeps all its digits until the column's origin has been subtracted.
    Integer(i128),
    /// Any other number.
    Number(f64),
    /// A string.
    Text(String),
    /// A string of bytes.
    Bytes(Vec<u8>),
    /// Nanoseconds since the start of 1970 in UTC. A date without a time zone counts as UTC.
    Date(i128),
    /// A length of time in nanoseconds.
    Duration(i128),
    /// The numbers of a column that holds vectors, such as an embedding.
    Vector(Vec<f64>),
    /// A category or a name that is a tuple in Python.
    Tuple(Vec<Cell>),
}

macro_rules! cell_from {
    ($($variant:ident: $($type:ty),+);*) => {$($(
        impl From<$type> for Cell {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}
cell_from!(
    Bool: bool; Integer: i8, i16, i32, i64, u8, u16, u32, u64; Number: f32, f64;
    Text: &str, String, char; Vector: Vec<f64>, &[f64]
);

impl From<usize> for Cell {
    fn from(value: usize) -> Self {
        Self::Integer(value as i128)
    }
}

impl From<Duration> for Cell {
    fn from(length: Duration) -> Self {
        Self::Duration(length.as_nanos() as i128)
    }
}

impl From<SystemTime> for Cell {
    fn from(time: SystemTime) -> Self {
        Self::Date(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        })
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

/// A category, equal to another when Python's values are.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Missing,
    /// An integer, or else the bits of a float.
    Number(Result<i128, u64>),
    Text(String),
    Bytes(Vec<u8>),
    /// Python keeps a category's microseconds.
    Date(i128),
    Duration(i128),
    Tuple(Vec<Key>),
}

impl Cell {
    pub(super) fn is_missing(&self) -> bool {
        matches!(self, Self::Missing) || matches!(self, Self::Number(x) if x.is_nan())
    }

    pub(super) fn key(&self) -> Key {
        let number = |x: f64| {
            let is_integer = x.fract() == 0.0 && x.abs() < i128::MAX as f64;
            Key::Number(if is_integer { Ok(x as i128) } else { Err(x.to_bits()) })
        };
        match self {
            Self::Missing => Key::Missing,
            &Self::Bool(flag) => Key::Number(Ok(flag.into())),
            &Self::Integer(integer) => Key::Number(Ok(integer)),
            &Self::Number(x) => number(x),
            Self::Text(text) => Key::Text(text.clone()),
            Self::Bytes(bytes) => Key::Bytes(bytes.clone()),
            Self::Date(nanos) => Key::Date(nanos.div_euclid(1000)),
            Self::Duration(nanos) => Key::Duration(nanos.div_euclid(1000)),
            Self::Vector(numbers) => Key::Tuple(numbers.iter().copied().map(number).collect()),
            Self::Tuple(cells) => Key::Tuple(cells.iter().map(Self::key).collect()),
        }
    }

    /// The text that stands for a column's name.
    pub(super) fn into_name(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Integer(integer) => integer.to_string(),
            Self::Number(x) => format!("{x:?}"),
            Self::Tuple(parts) => {
                let parts: Vec<_> = parts.into_iter().map(Self::into_name).collect();
                format!("({})", parts.join(", "))
            }
            other => format!("{other:?}"),
        }
    }

    /// A stored name or category.
    pub(super) fn read(value: &Value) -> Option<Self> {
        let number = |text: &str| {
            text.parse().map(Self::Integer).or_else(|_| text.parse().map(Self::Number)).ok()
        };
        Some(match value {
            Value::Null => Self::Missing,
            &Value::Bool(flag) => Self::Bool(flag),
            &Value::Int(integer) => Self::Integer(integer),
            &Value::Float(x) => Self::Number(x),
            Value::Text(text) => Self::Text(text.clone()),
            Value::Verbatim(json) => number(json.get()).unwrap_or_else(|| json.get().into()),
            Value::List(parts) => Self::Tuple(parts.iter().map(Self::read).collect::<Option<_>>()?),
            Value::Dict(tagged) if tagged.len() == 1 => {
                let (tag, text) = tagged.first_key_value()?;
                let text = text.as_text()?;
                match &tag[..] {
                    "float" | "decimal" => number(text)?,
                    "bytes" => Self::Bytes(from_hex(text)?),
                    "datetime" => Self::Date(from_iso(text)?),
                    "microseconds" => Self::Duration(text.parse::<i128>().ok()?.checked_mul(1000)?),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// The stored form of a value that a Rust caller fitted on.
    pub(super) fn into_value(self) -> Result<Value<'static>> {
        Ok(match self {
            Self::Bool(flag) => Value::Bool(flag),
            Self::Integer(integer) => Value::Int(integer),
            Self::Number(x) => Value::Float(x),
            Self::Text(text) => Value::Text(text),
            other => return Err(invalid!("only numbers and text can be saved, but not {other:?}")),
        })
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let byte = |at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok();
    (0..text.len()).step_by(2).map(byte).collect()
}

/// The nanoseconds since 1970 of `YYYY-MM-DDTHH:MM:SS`, which may be followed by `.ffffff`.
fn from_iso(text: &str) -> Option<i128> {
    let number = |part: &str| part.parse::<u32>().ok().map(i128::from);
    let mut parts = text.split(['-', 'T', ':', '.']).map(number).collect::<Option<Vec<_>>>()?;
    parts.extend((parts.len() == 6).then_some(0));
    let [year, month @ 1..=12, day, hour, minute, second, micros] = parts[..] else { return None };
    // Years that start in March end with their leap day. From March on, each five months have 153.
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let days = 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day;
    const START_OF_1970: i128 = 719_469;
    let seconds = (((days - START_OF_1970) * 24 + hour) * 60 + minute) * 60 + second;
    Some(seconds * NANOS_PER_SECOND + micros * 1000)
}
