//! The tree of values that a file holds, and that the Python bindings exchange.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// Named values. They are kept sorted, so that equal contents give equal files.
pub(crate) type State<'a> = BTreeMap<Cow<'static, str>, Value<'a>>;

#[derive(Debug, Clone)]
pub(crate) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(String),
    /// The JSON of a name or a category that Python has a type for and Rust has not: a longer
    /// integer, or text that is not Unicode.
    Verbatim(Box<RawValue>),
    List(Vec<Value<'a>>),
    Array(Array<'a>),
    Dict(State<'a>),
    Item(Box<Item<'a>>),
}

/// A result or a stream.
#[derive(Debug, Clone)]
pub(crate) struct Item<'a> {
    pub(crate) is_stream: bool,
    pub(crate) kind: String,
    /// A stream has none until it has seen a row.
    pub(crate) schema: Option<State<'a>>,
    pub(crate) state: State<'a>,
}

/// Elements in C order, as many as the shape has places.
#[derive(Debug, Clone)]
pub(crate) struct Array<'a> {
    pub(crate) shape: Vec<usize>,
    pub(crate) elements: Elements<'a>,
}

impl<'a> Value<'a> {
    pub(crate) fn array<T: Element>(shape: &[usize], elements: impl Into<Cow<'a, [T]>>) -> Self {
        Self::Array(Array { shape: shape.to_vec(), elements: T::wrap(elements.into()) })
    }

    /// An array's shape. Other values have no axes.
    pub(crate) fn shape(&self) -> &[usize] {
        if let Self::Array(array) = self { &array.shape } else { &[] }
    }

    pub(crate) fn as_slice<T: Element>(&self) -> Option<&[T]> {
        if let Self::Array(array) = self { T::view(&array.elements) } else { None }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(crate) fn as_list(&self) -> Option<&[Self]> {
        if let Self::List(values) = self { Some(values) } else { None }
    }

    pub(crate) fn as_count(&self) -> Option<usize> {
        if let Self::Int(count) = *self { count.try_into().ok() } else { None }
    }
}

/// A type that arrays may hold.
pub(crate) trait Element: Copy + 'static {
    fn wrap(elements: Cow<[Self]>) -> Elements;
    fn unwrap(elements: Elements) -> Option<Cow<[Self]>>;
    fn view<'e>(elements: &'e Elements) -> Option<&'e [Self]>;
}

/// Calls a macro with the variant, the Rust type and the name of every [`Element`].
macro_rules! with_dtypes {
    ($then:ident) => {
        $then!(
            F64 f64 "float64", I32 i32 "int32", U32 u32 "uint32", F32 f32 "float32",
            I64 i64 "int64", U64 u64 "uint64", Bool bool "bool", I8 i8 "int8", U8 u8 "uint8",
            I16 i16 "int16", U16 u16 "uint16"
        );
    };
}
pub(crate) use with_dtypes;

macro_rules! define_elements {
    ($($variant:ident $type:ident $name:literal),*) => {
        #[derive(Debug, Clone)]
        pub(crate) enum Elements<'a> {
            $($variant(Cow<'a, [$type]>)),*
        }

        #[derive(Clone, Copy, Serialize, Deserialize)]
        pub(crate) enum Dtype {
            $(#[serde(rename = $name)] $variant),*
        }

        impl Elements<'_> {
            pub(crate) fn dtype(&self) -> Dtype {
                match self { $(Self::$variant(_) => Dtype::$variant),* }
            }
        }

        impl Dtype {
            pub(crate) fn n_bytes(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>()),* }
            }
        }

        $(impl Element for $type {
            fn wrap(elements: Cow<[Self]>) -> Elements {
                Elements::$variant(elements)
            }

            fn unwrap(elements: Elements) -> Option<Cow<[Self]>> {
                if let Elements::$variant(elements) = elements { Some(elements) } else { None }
            }

            fn view<'e>(elements: &'e Elements) -> Option<&'e [Self]> {
                if let Elements::$variant(elements) = elements { Some(elements) } else { None }
            }
        })*
    };
}
with_dtypes!(define_elements);
