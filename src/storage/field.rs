//! How Rust values become the entries of a state, and come back.
//!
//! Files and the Python bindings share this one mapping. Arrays are moved or borrowed both ways.

use std::borrow::Cow;

use ndarray::{ArrayD, ArrayView2, CowArray, Dimension, Ix2};

use super::value::{Array, Element, State, Value};
use crate::error::invalid;
use crate::{Error, Result};

/// Entries to read: those of a file, or those of a Python result.
pub(crate) trait Source<'a> {
    /// Whether the entry is there and not null.
    fn has(&self, name: &str) -> bool;

    /// The entry, which stays for the field that owns it.
    fn copy(&self, name: &str) -> Result<Option<Value<'a>>>;

    /// The entry, which may then be gone.
    fn take(&mut self, name: &str) -> Result<Option<Value<'a>>> {
        self.copy(name)
    }
}

impl<'a> Source<'a> for State<'a> {
    fn has(&self, name: &str) -> bool {
        !matches!(self.get(name), None | Some(Value::Null))
    }

    fn copy(&self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.get(name).cloned())
    }

    fn take(&mut self, name: &str) -> Result<Option<Value<'a>>> {
        Ok(self.remove(name))
    }
}

/// A value that is one entry of a state, or a record whose fields are. A record ignores `name`.
pub(crate) trait Field<'a>: Sized {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()>;

    /// Checks types and shapes. A model checks its values when it is used.
    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self>;

    /// Whether the source has it, if it is optional.
    fn is_in(name: &str, source: &dyn Source<'a>) -> bool {
        source.has(name)
    }

    /// Reads an entry that another field takes later.
    fn copy(name: &str, source: &dyn Source<'a>) -> Result<Self> {
        Self::take(name, &mut Copying(source))
    }

    /// The entries of a record.
    fn into_state(self) -> Result<State<'a>> {
        let mut state = State::new();
        self.put("", &mut state)?;
        Ok(state)
    }
}

struct Copying<'s, 'a>(&'s dyn Source<'a>);

impl<'a> Source<'a> for Copying<'_, 'a> {
    fn has(&self, name: &str) -> bool {
        self.0.has(name)
    }

    fn copy(&self, name: &str) -> Result<Option<Value<'a>>> {
        self.0.copy(name)
    }
}

/// Maps a struct by listing all its fields, each under its own name or `as` another.
///
/// A model comes before the fields whose entries it shares: it copies them before they are taken,
/// and its values are the ones written. `then` names a function that amends the written state.
macro_rules! record {
    ($a:lifetime, $type:ty { $($field:ident $(as $name:literal)?),* $(,)? } $(then $amend:ident)?) => {
        impl<'a> $crate::storage::Field<$a> for $type {
            fn put(self, _: &str, state: &mut $crate::storage::State<$a>) -> $crate::Result<()> {
                $($crate::storage::Field::put(self.$field, record!(@name $field $($name)?), state)?;)*
                $($amend(state)?;)?
                Ok(())
            }

            fn take(_: &str, source: &mut dyn $crate::storage::Source<$a>) -> $crate::Result<Self> {
                Ok(Self {
                    $($field: $crate::storage::Field::take(record!(@name $field $($name)?), source)?),*
                })
            }

            fn is_in(_: &str, source: &dyn $crate::storage::Source<$a>) -> bool {
                $(source.has(record!(@name $field $($name)?)))||*
            }
        }
    };
    (@name $field:ident) => { stringify!($field) };
    (@name $field:ident $name:literal) => { $name };
    ($type:ident<'a> $($rest:tt)*) => { record!('a, $type<'a> $($rest)*); };
    ($type:ident $($rest:tt)*) => { record!('static, $type $($rest)*); };
}
pub(super) use record;

/// Adds an entry, unless an earlier field has written it.
pub(super) fn set<'a>(state: &mut State<'a>, name: &str, value: Value<'a>) -> Result<()> {
    state.entry(name.to_owned().into()).or_insert(value);
    Ok(())
}

pub(crate) fn wrong_type(name: &str) -> Error {
    invalid!("the model's {name} has the wrong type")
}

impl<'a> Field<'a> for Value<'a> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        set(state, name, self)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        source.take(name)?.ok_or_else(|| invalid!("the model has no {name}"))
    }
}

/// `None` is no entry, so a new optional field leaves old files readable.
impl<'a, T: Field<'a>> Field<'a> for Option<T> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.map_or(Ok(()), |value| value.put(name, state))
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        T::is_in(name, source).then(|| T::take(name, source)).transpose()
    }
}

/// Maps a type to one scalar: an expression for its value, and the patterns that give it back.
macro_rules! scalar {
    ($type:ty, |$this:ident| $value:expr, $($pattern:pat => $read:expr),+) => {
        impl<'a> Field<'a> for $type {
            fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
                let $this = self;
                set(state, name, $value)
            }

            fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
                let read = match Value::take(name, source)? {
                    $($pattern => $read,)+
                    _ => None,
                };
                read.ok_or_else(|| wrong_type(name))
            }
        }
    };
}

scalar!(bool, |flag| Value::Bool(flag), Value::Bool(flag) => Some(flag));
scalar!(String, |text| Value::Text(text), Value::Text(text) => Some(text));
scalar!(f64, |x| Value::Float(x), Value::Float(x) => Some(x), Value::Int(x) => Some(x as f64));
scalar!(usize, |count| Value::Int(count as i128), Value::Int(count) => count.try_into().ok());
scalar!(u64, |count| Value::Int(count.into()), Value::Int(count) => count.try_into().ok());
scalar!(u32, |count| Value::Int(count.into()), Value::Int(count) => count.try_into().ok());

/// An array's shape and elements, if it has this type and, if that is given, this many axes.
pub(super) fn parts_of<'a, T: Element>(
    name: &str,
    value: Value<'a>,
    n_axes: Option<usize>,
) -> Result<(Vec<usize>, Cow<'a, [T]>)> {
    match value {
        Value::Array(Array { shape, elements }) if n_axes.is_none_or(|n| n == shape.len()) => {
            Ok((shape, T::unwrap(elements).ok_or_else(|| wrong_type(name))?))
        }
        _ => Err(wrong_type(name)),
    }
}

impl<'a, T: Element> Field<'a> for Cow<'a, [T]> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        set(state, name, Value::array(&[self.len()], self))
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Ok(parts_of(name, Value::take(name, source)?, Some(1))?.1)
    }
}

/// Elements that are borrowed from Python can be as large as the input.
fn owned<T: Element>(name: &str, elements: Cow<[T]>) -> Result<Vec<T>> {
    if let Cow::Borrowed(elements) = elements {
        crate::memory::require(size_of_val(elements) as f64, name)?;
    }
    Ok(elements.into_owned())
}

impl<'a, T: Element> Field<'a> for Vec<T> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        Cow::<[T]>::Owned(self).put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        owned(name, Field::take(name, source)?)
    }
}

/// Indices are written as int64, whatever the machine.
impl<'a> Field<'a> for Vec<usize> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.into_iter().map(|index| index as i64).collect::<Vec<_>>().put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let value = Value::take(name, source)?;
        let indices = match (value.shape().len(), value.as_slice::<i64>(), value.as_slice::<i32>())
        {
            (1, Some(wide), _) => wide.iter().map(|&index| index.try_into().ok()).collect(),
            (1, _, Some(narrow)) => narrow.iter().map(|&index| index.try_into().ok()).collect(),
            _ => None,
        };
        indices.ok_or_else(|| invalid!("the model's {name} must be a list of indices"))
    }
}

impl<'a, T: Element, D: Dimension> Field<'a> for ndarray::Array<T, D> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        let (shape, len) = (self.shape().to_vec(), self.len());
        let elements = if self.is_standard_layout() {
            let (mut elements, offset) = self.into_raw_vec_and_offset();
            elements.drain(..offset.unwrap_or(0));
            elements.truncate(len);
            elements
        } else {
            self.iter().copied().collect()
        };
        set(state, name, Value::array(&shape, elements))
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let (shape, elements) = parts_of(name, Value::take(name, source)?, D::NDIM)?;
        ArrayD::from_shape_vec(shape, owned(name, elements)?)
            .and_then(ArrayD::into_dimensionality)
            .map_err(|_| wrong_type(name))
    }
}

impl<'a> Field<'a> for CowArray<'a, f64, Ix2> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.into_owned().put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let (shape, elements) = parts_of(name, Value::take(name, source)?, Some(2))?;
        let shape = (shape[0], shape[1]);
        match elements {
            Cow::Borrowed(elements) => ArrayView2::from_shape(shape, elements).map(Self::from),
            Cow::Owned(elements) => {
                ndarray::Array2::from_shape_vec(shape, elements).map(Self::from)
            }
        }
        .map_err(|_| wrong_type(name))
    }
}
