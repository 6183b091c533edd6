//! The schema of a model that was fitted in Rust, as Python would record it for a plain matrix.

use super::value::{State, Value};

/// Entries whose width, length or value is the number of columns.
const WITNESSES: [&str; 7] =
    ["exemplar_rows", "centers", "means", "prototypes", "n_columns", "tree_columns", "values"];

pub(super) fn schema_of(state: &State, is_stream: bool) -> Option<State<'static>> {
    if is_stream && state.get("n_seen").and_then(Value::as_count) == Some(0) {
        return None;
    }
    let width = |name: &str| match state.get(name)? {
        Value::List(columns) => Some(columns.len()),
        value => value.as_count().or(value.shape().get(1).copied()),
    };
    let n_columns = WITNESSES.into_iter().find_map(width).unwrap_or(0);
    let metric = match state.get("is_affinity") {
        Some(Value::Bool(true)) => Some("affinity"),
        _ if state.contains_key("prototypes") => Some("gower"),
        _ if state.contains_key("exemplar_rows") => state.get("metric").and_then(Value::as_text),
        _ => None,
    };
    let mut schema = State::new();
    let mut set = |name: &'static str, value| schema.insert(name.into(), value);
    set("n_columns", Value::Int(n_columns as i128));
    set("columns", Value::Null);
    set("encodings", Value::Null);
    if let Some(metric) = metric {
        set("metric", Value::Text(metric.into()));
    }
    if metric == Some("haversine_km") {
        set("longitude", Value::Int(1));
    }
    let either = |name, other| state.get(name).or(state.get(other));
    if let Some(types) = either("gower_types", "types").and_then(Value::as_list)
        && let Some(weights) = either("gower_weights", "column_weights").and_then(Value::as_slice)
    {
        set("encodings", Value::List(types.iter().map(of_numbers).collect()));
        set("gower_weights", Value::List(weights.iter().copied().map(Value::Float).collect()));
    }
    Some(schema)
}

/// The encoding of a column whose cells are numbers, or codes that the caller chose.
fn of_numbers(column_type: &Value) -> Value<'static> {
    Value::Dict(State::from([
        ("type".into(), Value::Text(column_type.as_text().unwrap_or_default().into())),
        ("unit".into(), Value::Text("numbers".into())),
        ("categories".into(), Value::List(Vec::new())),
    ]))
}
