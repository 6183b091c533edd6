//! From a problem to its medoids: which start, and which screen.

use super::problem::Problem;
use super::pruned::PrunedScreen;
use super::search::{Screen, Search};
use super::tabulated::TableScreen;
use super::{KMedoidsInit, KMedoidsOptions, descent, start};
use crate::error::{ensure, invalid};
use crate::metric::Dataset;
use crate::rng::Rng;
use crate::{Error, Result};

/// Up to this many rows BUILD is cheap enough to be one of the starts.
const BUILD_UP_TO: usize = 300;

/// Where one start led.
pub(super) struct Optimum {
    /// As rows of the space.
    pub(super) medoids: Vec<u32>,
    /// The number of passes over all possible swaps.
    pub(super) n_iter: usize,
    pub(super) converged: bool,
}

pub(super) struct Optimizer<'a> {
    pub(super) problem: Problem<'a>,
    table: Option<TableScreen>,
    k: usize,
    options: &'a KMedoidsOptions<'a>,
}

impl<'a> Optimizer<'a> {
    pub(super) fn new(
        dataset: &Dataset,
        problem: Problem<'a>,
        k: usize,
        options: &'a KMedoidsOptions<'a>,
    ) -> Result<Self> {
        let is_used = options.max_iter > 0 || options.init == KMedoidsInit::Build;
        let pays = is_used
            && problem.len() <= most_tabulated(dataset, &problem)
            && problem.suits_float32();
        let table = pays.then(|| TableScreen::new(&problem, k, !dataset.metric.is_precomputed()));
        // The table only saves time.
        let table = table.filter(|table| !matches!(table, Err(Error::Memory(_)))).transpose()?;
        Ok(Self { table, problem, k, options })
    }

    pub(super) fn optimize(&self, mut rng: Rng) -> Result<Optimum> {
        let Self { problem, options, .. } = self;
        let (table, k) = (self.table.as_ref(), self.k.min(problem.eligible().len()));
        problem.run.phase("choosing a start", 0);
        let mut start = match (options.init, table) {
            (KMedoidsInit::Auto, Some(screen)) => {
                let mut starts = descent::random_starts(problem, k, &mut rng);
                if problem.len() <= BUILD_UP_TO {
                    starts[0] = start::build(problem, k, table)?.medoids;
                }
                start::given(
                    problem,
                    &descent::best_from(problem, &screen.table, &starts, &mut rng)?,
                )
            }
            (KMedoidsInit::Auto, None) => start::spread(problem, k, &mut rng),
            (KMedoidsInit::Build, _) => start::build(problem, k, table),
            (KMedoidsInit::Random, _) => start::random(problem, k, &mut rng),
            (KMedoidsInit::Rows(rows), _) => start::given(problem, &number_start(problem, rows)?),
        }?;
        if options.max_iter == 0 || start.cost() == 0.0 {
            let converged = start.cost() == 0.0;
            return Ok(Optimum { medoids: problem.in_space(&start.medoids), n_iter: 0, converged });
        }
        if let Some(screen) = table.filter(|_| options.init != KMedoidsInit::Auto) {
            let starts = std::slice::from_ref(&start.medoids);
            let lower = start::given(
                problem,
                &descent::best_from(problem, &screen.table, starts, &mut rng)?,
            )?;
            if lower.cost() < start.cost() {
                start = lower;
            }
        }
        let screen = match table {
            Some(table) => Screen::Table(table),
            None => PrunedScreen::new(problem)?.map_or(Screen::Exact, Screen::Pruned),
        };
        let mut search = Search::new(start, screen, rng);
        if options.init == KMedoidsInit::Auto && table.is_none() {
            search.explore()?;
        }
        let (n_iter, converged) = search.finish(options.max_iter)?;
        Ok(Optimum { medoids: problem.in_space(&search.assignment.medoids), n_iter, converged })
    }
}

/// The most rows for which a table of all distances is kept. The dearer a distance, the more.
fn most_tabulated(dataset: &Dataset, problem: &Problem) -> usize {
    /// Their table takes 36 MB. Up to here several starts matter most.
    const FEW: usize = 3000;
    /// 268 MB.
    const MOST: usize = 8192;
    match problem.space.geometry() {
        _ if dataset.metric.is_precomputed() => FEW,
        // Coordinates offer bounds without a table.
        Some(geometry) => (FEW + 24 * geometry.rows.dims()).min(MOST),
        None => (FEW + 200 * dataset.cost()).min(MOST),
    }
}

/// The given rows, as the problem numbers them.
fn number_start(problem: &Problem, rows: &[usize]) -> Result<Vec<u32>> {
    let number = |&row: &usize| {
        let weightless =
            |_| invalid!("init must hold rows of positive weight, but row {row} has 0");
        let at = problem.rows.binary_search(&(row as u32)).map_err(weightless)?;
        ensure!(
            problem.is_eligible[at],
            "init has row {row}, which cannot be a medoid: it has under half as many values as the \
             median row"
        );
        Ok(at as u32)
    };
    rows.iter().map(number).collect()
}
