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
    // Python keeps no encodings for sparse rows either.
    let is_sparse = state.contains_key("exemplar_rows_starts");
    let either = |name, other| state.get(name).or(state.get(other));
    if metric == Some("gower") {
        let weights = either("gower_weights", "column_weights").and_then(Value::as_slice);
        let weight = |column| weights.and_then(|all| all.get(column).copied()).unwrap_or(1.0);
        let types = either("gower_types", "types").and_then(Value::as_list);
        let encoding = |column| of_numbers(types.and_then(|all| all.get(column)));
        if !is_sparse {
            set("encodings", Value::List((0..n_columns).map(encoding).collect()));
        }
        if !is_sparse || types.is_some() {
            let weights = (0..n_columns).map(weight).map(Value::Float);
            set("gower_weights", Value::List(weights.collect()));
        }
    }
    Some(schema)
}

/// The encoding of a column whose cells are numbers, or codes that the caller chose.
fn of_numbers(column_type: Option<&Value>) -> Value<'static> {
    let column_type = column_type.and_then(Value::as_text).unwrap_or("numeric");
    Value::Dict(State::from([
        ("type".into(), Value::Text(column_type.into())),
        ("unit".into(), Value::Text("numbers".into())),
        ("categories".into(), Value::List(Vec::new())),
    ]))
}
