//! The JSON document of a file: the tree of values, with a number in place of each array.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use super::value::{Array, Dtype, Item, State, Value};
use crate::Result;
use crate::error::{ensure, invalid};

/// Far deeper than any result nests, and far from exhausting a stack.
const MAX_DEPTH: usize = 64;

#[derive(Serialize, Deserialize)]
pub(super) struct Document<V> {
    pub(super) value: V,
    pub(super) arrays: Vec<Header>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) dtype: Dtype,
    pub(super) shape: Vec<usize>,
}

/// An object, whose one key says what it stands for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tagged<Entries> {
    Array(usize),
    Float(String),
    Dict(Entries),
    Result(Body<Entries>),
    Stream(Body<Entries>),
}

#[derive(Serialize, Deserialize)]
struct Body<Entries> {
    kind: String,
    schema: Option<Entries>,
    state: Entries,
}

/// The document of a value, and its arrays in the order of their numbers.
pub(super) fn encode<'v>(value: &'v Value) -> serde_json::Result<(Vec<u8>, Vec<&'v Array<'v>>)> {
    let arrays = RefCell::default();
    let value = serde_json::value::to_raw_value(&Encoder(value, &arrays))?;
    let arrays = arrays.into_inner();
    let header =
        |array: &&Array| Header { dtype: array.elements.dtype(), shape: array.shape.clone() };
    let document = Document { value, arrays: arrays.iter().map(header).collect() };
    Ok((serde_json::to_vec(&document)?, arrays))
}

/// Serialises a value or a state, and collects the arrays that it meets.
struct Encoder<'e, 'v, T>(&'v T, &'e RefCell<Vec<&'v Array<'v>>>);

impl<'v> Serialize for Encoder<'_, 'v, State<'v>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, Encoder(value, self.1))))
    }
}

impl<'v> Serialize for Encoder<'_, 'v, Value<'v>> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, arrays) = *self;
        let tagged = match value {
            Value::Null => return serializer.serialize_unit(),
            Value::Bool(flag) => return flag.serialize(serializer),
            Value::Int(number) => return number.serialize(serializer),
            Value::Float(number) if number.is_finite() => return number.serialize(serializer),
            Value::Text(text) => return text.serialize(serializer),
            Value::Verbatim(json) => return json.serialize(serializer),
            Value::List(values) => {
                return serializer.collect_seq(values.iter().map(|value| Encoder(value, arrays)));
            }
            Value::Float(number) => Tagged::Float(number.to_string().to_lowercase()),
            Value::Array(array) => {
                arrays.borrow_mut().push(array);
                Tagged::Array(arrays.borrow().len() - 1)
            }
            Value::Dict(entries) => Tagged::Dict(Encoder(entries, arrays)),
            Value::Item(item) => {
                let schema = item.schema.as_ref().map(|schema| Encoder(schema, arrays));
                let state = Encoder(&item.state, arrays);
                let body = Body { kind: item.kind.clone(), schema, state };
                if item.is_stream { Tagged::Stream(body) } else { Tagged::Result(body) }
            }
        };
        tagged.serialize(serializer)
    }
}

pub(super) fn parse<'j, T: Deserialize<'j>>(json: &'j str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| invalid!("its document is malformed: {error}"))
}

type RawEntries<'j> = BTreeMap<String, &'j RawValue>;

/// Hands out each array once, so that a value is never larger than its file.
pub(super) struct Decoder(pub(super) Vec<Option<Array<'static>>>);

impl Decoder {
    /// Scalars are read from their own text, since serde would round long integers.
    pub(super) fn value(&mut self, raw: &RawValue, depth: usize) -> Result<Value<'static>> {
        ensure!(depth < MAX_DEPTH, "its document is nested more than {MAX_DEPTH} deep");
        let (json, verbatim) = (raw.get(), || Value::Verbatim(raw.to_owned()));
        Ok(match json.as_bytes()[0] {
            b'n' => Value::Null,
            b't' => Value::Bool(true),
            b'f' => Value::Bool(false),
            b'"' => parse(json).map_or_else(|_| verbatim(), Value::Text),
            b'[' => {
                let values = parse::<Vec<&RawValue>>(json)?.into_iter();
                Value::List(values.map(|raw| self.value(raw, depth + 1)).collect::<Result<_>>()?)
            }
            b'{' => self.tagged(parse(json)?, depth)?,
            _ if json.contains(['.', 'e', 'E']) => float(json)?,
            _ => json.parse().map_or_else(|_| verbatim(), Value::Int),
        })
    }

    fn tagged(&mut self, tagged: Tagged<RawEntries>, depth: usize) -> Result<Value<'static>> {
        let is_stream = matches!(tagged, Tagged::Stream(_));
        Ok(match tagged {
            Tagged::Float(text) => float(&text)?,
            Tagged::Array(at) => Value::Array(
                (self.0.get_mut(at).and_then(Option::take))
                    .ok_or_else(|| invalid!("its array {at} is missing or used twice"))?,
            ),
            Tagged::Dict(entries) => Value::Dict(self.entries(entries, depth)?),
            Tagged::Result(Body { kind, schema, state })
            | Tagged::Stream(Body { kind, schema, state }) => {
                let schema = schema.map(|schema| self.entries(schema, depth)).transpose()?;
                let state = self.entries(state, depth)?;
                Value::Item(Box::new(Item { is_stream, kind, schema, state }))
            }
        })
    }

    fn entries(&mut self, entries: RawEntries, depth: usize) -> Result<State<'static>> {
        let mut state = State::new();
        for (name, raw) in entries {
            state.insert(name.into(), self.value(raw, depth + 1)?);
        }
        Ok(state)
    }
}

fn float(text: &str) -> Result<Value<'static>> {
    text.parse().map(Value::Float).map_err(|_| invalid!("it has {text:?} in place of a number"))
}
