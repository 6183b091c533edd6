//! Models that go on learning: online k-means and BIRCH's tree.

use crate::error::ensure;
use crate::storage::field::record;
use crate::storage::{Field, Source, State, Value};
use crate::{
    BirchState, BirchTree, BirchTreeOptions, Criterion, OnlineKMeans, OnlineKMeansState, Result,
    SparseRows, memory,
};

record!('a, BirchTreeOptions { threshold, max_subclusters, criterion, branching } then mark_no_budget);
record!('a, BirchState {
    options,
    scaling as "scales",
    n_seen,
    n_rebuilds,
    n_columns as "tree_columns",
    node_sizes,
    means as "entry_means",
    weights as "entry_weights",
    deviations as "entry_deviations",
});

/// Version 1 wants the entry even so.
fn mark_no_budget(state: &mut State) -> Result<()> {
    Value::Null.put("max_subclusters", state)
}

impl<'a> Field<'a> for Criterion {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        self.name().to_owned().put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        String::take(name, source)?.parse()
    }
}

impl<'a> Field<'a> for BirchTree {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        memory::require(self.n_bytes(), "a copy of the BIRCH tree")?;
        self.to_state().put("", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Self::from_state(&Field::take("", source)?)
    }
}

/// Centres that still need their scales go by another name, so that no reader takes them as they are.
fn rows_name(has_scales: bool) -> &'static str {
    if has_scales { "unscaled_rows" } else { "rows" }
}

impl<'a> Field<'a> for OnlineKMeans {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        let own = self.0;
        own.k.put("k", state)?;
        own.forget.map_or(Value::Null, Value::Float).put("forget", state)?;
        own.is_random.put("is_random", state)?;
        own.seed.put("seed", state)?;
        own.n_seen.put("n_seen", state)?;
        own.n_columns.put("n_columns", state)?;
        own.is_seeded.put("is_seeded", state)?;
        own.rows.put(rows_name(!own.scales.is_empty()), state)?;
        own.weights.put("weights", state)?;
        own.n_spare.put("n_spare", state)?;
        Option::<SparseRows<'a>>::put(own.sparse_rows, "sparse_rows", state)?;
        (!own.scales.is_empty()).then(|| own.scales.into_flattened()).put("scales", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let scales = <Option<Vec<f64>> as Field>::take("scales", source)?.unwrap_or_default();
        let (scales, rest) = scales.as_chunks();
        ensure!(rest.is_empty(), "the stream's scales must be three numbers for each centre");
        let owned = |rows: SparseRows| {
            let (n_columns, (starts, columns, values)) = (rows.n_columns(), rows.into_parts());
            let (starts, columns) = (starts.into_owned(), columns.into_owned());
            SparseRows::trusted(starts, columns, values.into_owned(), n_columns)
        };
        Self::from_state(OnlineKMeansState {
            k: Field::take("k", source)?,
            forget: Field::take("forget", source)?,
            is_random: Field::take("is_random", source)?,
            seed: Field::take("seed", source)?,
            n_seen: Field::take("n_seen", source)?,
            n_columns: Field::take("n_columns", source)?,
            is_seeded: Field::take("is_seeded", source)?,
            rows: Field::take(rows_name(!scales.is_empty()), source)?,
            weights: Field::take("weights", source)?,
            n_spare: Field::take("n_spare", source)?,
            sparse_rows: <Option<SparseRows> as Field>::take("sparse_rows", source)?.map(owned),
            scales: scales.to_vec(),
        })
    }
}
