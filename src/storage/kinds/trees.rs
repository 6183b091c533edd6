//! Hierarchies, their cuts, and monothetic rules.

use ndarray::{Array2, CowArray, Ix2};

use crate::error::{ensure, invalid};
use crate::storage::field::record;
use crate::storage::{Field, Source, State, Value};
use crate::{
    Branch, Cell, Cut, Dendrogram, Diana, Input, Monothetic, MonotheticModel, Question, Result,
};

record!(Cut { labels, n_clusters });
record!(Diana { tree, coefficient });

/// SciPy's linkage matrix.
impl<'a> Field<'a> for Dendrogram {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.to_matrix().put("Z", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        Self::from_matrix(CowArray::<f64, Ix2>::take("Z", source)?.view())
    }
}

/// A question is a row of its column and its two branches, with `!c` for cluster `c`.
impl<'a> Field<'a> for Vec<Question> {
    fn put(self, name: &str, state: &mut State<'a>) -> Result<()> {
        let row = |question: &Question| {
            let [first, second] = question.branches.map(|branch| match branch {
                Branch::Question(question) => i64::from(question),
                Branch::Cluster(cluster) => !i64::from(cluster),
            });
            [question.column as i64, first, second]
        };
        Array2::from(self.iter().map(row).collect::<Vec<_>>()).put(name, state)
    }

    fn take(name: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let rows = Array2::<i64>::take(name, source)?;
        ensure!(rows.ncols() == 3, "the model's questions must have 3 columns");
        let index = |code: i64| code.try_into().unwrap_or(u32::MAX);
        let branch = |code: i64| match code {
            0.. => Branch::Question(index(code)),
            _ => Branch::Cluster(index(!code)),
        };
        let questions = rows.rows().into_iter().map(|row| Question {
            column: index(row[0]) as usize,
            branches: [row[1], row[2]].map(branch),
        });
        Ok(questions.collect())
    }
}

record!('static, Monothetic<u8> { model, labels, n_clusters });

/// A loaded model takes 0 for a column's first value and 1 for its second. The `values` can be of
/// any Python type, so their entry stays as it is, and the schema reads it.
impl<'a> Field<'a> for MonotheticModel<u8> {
    fn put(self, _: &str, state: &mut State<'a>) -> Result<()> {
        self.questions.put("questions", state)
    }

    fn take(_: &str, source: &mut dyn Source<'a>) -> Result<Self> {
        let n_columns = (Value::copy("values", source)?.as_list().map(<[_]>::len))
            .ok_or_else(|| invalid!("the model must list two values for each column"))?;
        Ok(Self { values: vec![[0, 1]; n_columns], questions: Field::take("questions", source)? })
    }
}

/// The state of a fit on values of any type.
pub(super) fn rules<T: Into<Cell>>(fit: Monothetic<T>) -> Result<State<'static>> {
    let Monothetic { labels, n_clusters, model: MonotheticModel { values, questions } } = fit;
    let pair = |[first, second]: [T; 2]| {
        Ok(Value::List(vec![first.into().into_value()?, second.into().into_value()?]))
    };
    let values = Value::List(values.into_iter().map(pair).collect::<Result<_>>()?);
    let model = MonotheticModel::<u8> { values: Vec::new(), questions };
    let mut state = Monothetic { labels, n_clusters, model }.into_state()?;
    values.put("values", &mut state)?;
    Ok(state)
}

/// The labels of rows that the schema has made 0 and 1.
pub(super) fn predict_answers(fit: &Monothetic<u8>, x: Input) -> Result<Vec<i32>> {
    let rows = super::dense(x)?;
    let answer = |(row, column)| u8::from(rows.get(row, column) != 0.0);
    fit.predict(Array2::from_shape_fn((rows.n_rows(), rows.n_columns()), answer).view())
}
