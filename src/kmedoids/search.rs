//! The swap search.
//!
//! A *round* screens some candidates against fixed medoids, in parallel, and then prices the most
//! promising of each cluster exactly, making each swap that lowers the cost. Nearly all swaps are
//! found on short lists, so the quadratic round over all rows has little to do but prove the end.

use super::assignment::{Assignment, NearestTwo, Offer};
use super::problem::Columns;
use super::pruned::PrunedScreen;
use super::tabulated::TableScreen;
use super::{screen, start};
use crate::Result;
use crate::error::ensure_unchanged;
use crate::rng::Rng;

/// About how many candidates could be screened in the time of one exact trial and its swap.
const TRIAL_WORK: usize = 32;
/// Candidates measured together before their trials: the rows of one tile.
const TRIALS_AT_ONCE: usize = 4;

/// Trials in vain after which a round takes float32 to be too coarse.
const MOST_FALSE_TRIALS: usize = 8;

/// Which rows of each cluster a round screens.
#[derive(Debug, Clone, Copy, PartialEq)]
enum List {
    /// The few nearest to the medoid, in clusters that have changed.
    Nearest,
    /// Those, and the few that did best when last screened.
    Short,
    /// More of both kinds, in every cluster.
    Long,
    /// A good part of each cluster. A swap that only [`Self::All`] finds costs a second such round.
    Wide,
    All,
}

impl List {
    /// Whether the list is long enough to repay keeping its bounds in the [`Proof`].
    fn is_part_of_proof(self) -> bool {
        matches!(self, Self::Wide | Self::All)
    }

    /// How many rows of each kind a cluster gives. More means fewer rounds, but dearer ones.
    fn quota(self, size: usize) -> usize {
        match self {
            Self::Nearest => (size / 64).clamp(12, 32),
            Self::Short => (size / 128).clamp(2, 32),
            Self::Long => (size / 24).clamp(8, 256),
            Self::Wide => size / 8,
            Self::All => size,
        }
    }
}

/// What the longest rounds have shown, which spares later ones many rows.
#[derive(Default)]
struct Proof {
    nearest: Vec<NearestTwo>,
    /// With those nearest medoids, a lower bound on the change in cost that each row can bring.
    bounds: Vec<f64>,
}

impl Proof {
    fn update(&mut self, assignment: &Assignment) {
        let drift = assignment.drift_since(&self.nearest);
        self.bounds.iter_mut().for_each(|bound| *bound -= drift);
        self.bounds.resize(assignment.nearest.len(), f64::NEG_INFINITY);
        self.nearest.clone_from(&assignment.nearest);
    }
}

/// What bounds the candidates' changes in cost.
pub(super) enum Screen<'a> {
    Exact,
    Pruned(PrunedScreen),
    Table(&'a TableScreen),
}

pub(super) struct Search<'a> {
    pub(super) assignment: Assignment<'a>,
    screen: Screen<'a>,
    /// Each row's change in cost when last screened. Rows not yet seen are last, in random order.
    promise: Vec<f64>,
    /// The number of swaps when each cluster last changed.
    versions: Vec<u64>,
    /// Each cluster's version when it was last screened.
    screened: Vec<Option<u64>>,
    /// The versions when the long list last held nothing.
    settled: Vec<u64>,
    proof: Proof,
    n_swaps: u64,
    /// The rounds whose swaps left the total no lower, which rounding explains only now and then.
    n_idle_rounds: usize,
    /// The effort so far, in candidates screened.
    work: usize,
    rng: Rng,
}

impl<'a> Search<'a> {
    pub(super) fn new(assignment: Assignment<'a>, screen: Screen<'a>, mut rng: Rng) -> Self {
        let promise = assignment.nearest.iter().map(|_| f64::MAX * rng.uniform()).collect();
        let k = assignment.medoids.len();
        let (versions, screened) = (vec![0; k], vec![None; k]);
        Self {
            assignment,
            screen,
            promise,
            versions,
            screened,
            settled: Vec::new(),
            proof: Proof::default(),
            n_swaps: 0,
            n_idle_rounds: 0,
            work: 0,
            rng,
        }
    }

    /// Swaps until no swap lowers the cost. Returns the number of rounds over all rows, and whether
    /// the last of them found nothing.
    pub(super) fn finish(&mut self, max_iter: usize) -> Result<(usize, bool)> {
        let run = self.assignment.problem.run;
        for n_iter in 1..=max_iter {
            // A table screens all rows sooner than exact distances do a list.
            if !matches!(self.screen, Screen::Table(_)) {
                run.phase("swapping", 0);
                self.settle()?;
                while self.round(List::Wide)? {
                    self.settle()?;
                }
            }
            run.phase("trying every swap", self.assignment.problem.len());
            if !self.round(List::All)? {
                return Ok((n_iter, true));
            }
        }
        Ok((max_iter, false))
    }

    /// Looks for a better local optimum than the steepest way down leads to. The effort is bounded
    /// by a fraction of that of a round over all rows.
    pub(super) fn explore(&mut self) -> Result<()> {
        /// Random trials for each cluster. While all medoids are rough, any can still move far.
        const RANDOM_TRIALS: usize = 5;
        const MOST_KICKS: usize = 32;
        /// Few short rows can afford more effort than their rounds take.
        const LEAST_WORK: usize = 6000;
        let (n_rows, k) = (self.promise.len(), self.versions.len());
        let cost = self.assignment.problem.space.cost();
        let budget = (n_rows / 8).max(LEAST_WORK / (1 + cost / 128));
        let eligible = self.assignment.problem.eligible();
        self.assignment.problem.run.phase("exploring", 0);
        for _ in 0..(RANDOM_TRIALS * k).min(budget / TRIAL_WORK).div_ceil(TRIALS_AT_ONCE) {
            let rows = [(); TRIALS_AT_ONCE].map(|()| eligible[self.rng.below(eligible.len())]);
            let columns = self.assignment.problem.columns(&rows)?;
            rows.into_iter().try_for_each(|row| self.try_candidate(row, &columns))?;
        }
        self.settle()?;
        let end = self.work + budget;
        for _ in 0..MOST_KICKS.min(2 * (k - 1)) {
            if self.work < end {
                self.kick()?;
            }
        }
        Ok(())
    }

    /// Forces a dispensable medoid over to a costly row of another cluster, lets the medoids around
    /// both ends adjust, and keeps the outcome if it is better.
    fn kick(&mut self) -> Result<()> {
        /// Adjusting stops once this many rounds like the last would not win back the loss.
        const PATIENCE: f64 = 4.0;
        let Some(row) = start::draw_costly(&self.assignment, &mut self.rng) else { return Ok(()) };
        let (k, home) =
            (self.versions.len(), self.assignment.nearest[row as usize].cluster as usize);
        let columns = self.assignment.problem.columns(&[row])?;
        let offer = self.assignment.offer(row, &columns)?;
        let others = (0..2 + k / 4).map(|_| (home + 1 + self.rng.below(k - 1)) % k);
        let cluster = offer.cheapest(others).unwrap_or(home);
        let before = (self.assignment.clone(), self.versions.clone(), self.screened.clone());
        self.swap(cluster, &offer)?;
        let (to_beat, mut cost) = (before.0.cost(), self.assignment.cost());
        // The short list would undo the move at once.
        while self.round(List::Nearest)? {
            let earlier = std::mem::replace(&mut cost, self.assignment.cost());
            if cost - to_beat > PATIENCE * (earlier - cost) {
                break;
            }
        }
        while self.round(List::Short)? {}
        if self.assignment.cost() >= to_beat {
            (self.assignment, self.versions, self.screened) = before;
        }
        Ok(())
    }

    /// Swaps until the short and the long lists hold nothing more.
    fn settle(&mut self) -> Result<()> {
        if self.settled != self.versions {
            while self.round(List::Short)? || self.round(List::Long)? {}
            self.settled.clone_from(&self.versions);
        }
        Ok(())
    }

    /// Returns whether it swapped. If not, no row of the list has an improving swap.
    fn round(&mut self, list: List) -> Result<bool> {
        let members = self.assignment.members();
        let mut candidates = self.candidates(list, &members)?;
        if list.is_part_of_proof() {
            self.proof.update(&self.assignment);
            let n_listed = candidates.len();
            candidates.retain(|&row| self.proof.bounds[row as usize] < 0.0);
            self.assignment.problem.run.advance(n_listed - candidates.len());
        }
        if candidates.is_empty() {
            return Ok(false);
        }
        self.work += candidates.len() + 2 * TRIAL_WORK;
        let cost = self.assignment.cost();
        loop {
            let promising = self.screen(list, &members, &mut candidates)?;
            if let Some(has_swapped) = self.try_in_order(&promising)? {
                // Distances that another thread rewrites can make swaps go round in a circle.
                let has_fallen = !has_swapped || self.assignment.cost() < cost;
                self.n_idle_rounds += usize::from(!has_fallen);
                ensure_unchanged(self.n_idle_rounds <= 1000 + self.promise.len())?;
                return Ok(has_swapped);
            }
            candidates.retain(|&row| self.promise[row as usize] < 0.0);
        }
    }

    /// The candidates that may lower the cost, the best first, with their changes and clusters.
    fn screen(
        &mut self,
        list: List,
        members: &[Vec<u32>],
        candidates: &mut Vec<u32>,
    ) -> Result<Vec<(f64, u32, usize)>> {
        let changes = match &mut self.screen {
            Screen::Pruned(pruned) => {
                // A copy of a medoid can gain nothing, which no bound could show.
                candidates.retain(|&row| self.assignment.nearest[row as usize].first > 0.0);
                pruned.changes(&self.assignment, (members, &self.versions), candidates)?
            }
            Screen::Table(table) => table.changes(&self.assignment, candidates)?,
            Screen::Exact => {
                // Neighbouring rows of a condensed matrix share cache lines.
                candidates.sort_unstable();
                screen::changes(&self.assignment, candidates)?
            }
        };
        let mut promising = Vec::new();
        for (&row, change) in candidates.iter().zip(changes) {
            self.promise[row as usize] = change;
            if list.is_part_of_proof() {
                self.proof.bounds[row as usize] = change;
            }
            if change < 0.0 {
                promising.push((
                    change,
                    row,
                    self.assignment.nearest[row as usize].cluster as usize,
                ));
            }
        }
        promising.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(promising)
    }

    /// Tries candidates, given with their changes and clusters, in order. Returns whether it
    /// swapped, or `None` if the screen misled so often that it was made exact.
    fn try_in_order(&mut self, promising: &[(f64, u32, usize)]) -> Result<Option<bool>> {
        let (n_before, mut is_served) = (self.n_swaps, vec![false; self.versions.len()]);
        let mut columns = Columns::default();
        for (at, &(_, row, home)) in promising.iter().enumerate() {
            if at == MOST_FALSE_TRIALS
                && self.n_swaps == n_before
                && let Screen::Pruned(pruned) = &mut self.screen
                && !pruned.is_exact
            {
                pruned.is_exact = true;
                return Ok(None);
            }
            if is_served[home] {
                continue;
            }
            if !columns.has(row) {
                // The next trials are most likely those of the next clusters.
                let mut is_taken = is_served.clone();
                let next = promising[at..].iter().take(4096);
                let next = next.filter(|next| !std::mem::replace(&mut is_taken[next.2], true));
                let rows: Vec<u32> = next.map(|next| next.1).take(TRIALS_AT_ONCE).collect();
                columns = self.assignment.problem.columns(&rows)?;
            }
            self.try_candidate(row, &columns)?;
            // After a swap the screening is out of date, and a new round is cheaper than trials.
            is_served[home] = self.n_swaps > n_before;
        }
        Ok(Some(self.n_swaps > n_before))
    }

    /// Makes the best swap that brings in a row, if it lowers the cost.
    fn try_candidate(&mut self, row: u32, columns: &Columns) -> Result<()> {
        self.work += TRIAL_WORK;
        let offer = self.assignment.offer(row, columns)?;
        match offer.cheapest(0..self.versions.len()) {
            Some(cluster) if offer.improves(cluster) => self.swap(cluster, &offer),
            _ => Ok(()),
        }
    }

    fn swap(&mut self, cluster: usize, offer: &Offer) -> Result<()> {
        let dirty = self.assignment.swap(cluster, offer)?;
        self.n_swaps += 1;
        for (version, _) in self.versions.iter_mut().zip(dirty).filter(|pair| pair.1) {
            *version = self.n_swaps;
        }
        Ok(())
    }

    /// The list's rows, cluster by cluster.
    fn candidates(&mut self, list: List, members: &[Vec<u32>]) -> Result<Vec<u32>> {
        let is_listed = |&cluster: &usize| {
            let version = Some(self.versions[cluster]);
            let is_fresh = std::mem::replace(&mut self.screened[cluster], version) == version;
            !(is_fresh && matches!(list, List::Nearest | List::Short))
        };
        let clusters: Vec<usize> = (0..members.len()).filter(is_listed).collect();
        let Assignment { problem, medoids, nearest } = &self.assignment;
        let of_cluster = |&cluster: &usize| {
            let is_candidate =
                |&row: &u32| row != medoids[cluster] && problem.is_eligible[row as usize];
            let mut rows: Vec<u32> =
                members[cluster].iter().copied().filter(is_candidate).collect();
            let quota = list.quota(members[cluster].len());
            // Copies of the medoid would crowd out its neighbours.
            let remoteness = |row: usize| Some(nearest[row].first).filter(|&first| first > 0.0);
            let mut taken =
                least_first(&mut rows, quota, |row| remoteness(row).unwrap_or(f64::MAX));
            if list != List::Nearest {
                taken += least_first(&mut rows[taken..], quota, |row| self.promise[row]);
            }
            rows.truncate(taken);
            rows
        };
        let tasks =
            clusters.chunks((problem.rows_per_task * members.len()).div_ceil(problem.len()));
        let lists =
            problem.run.map(tasks, |task| task.iter().flat_map(of_cluster).collect::<Vec<_>>())?;
        Ok(lists.concat())
    }
}

/// Moves up to `count` rows with the least keys to the front, and returns how many.
fn least_first(rows: &mut [u32], count: usize, key: impl Fn(usize) -> f64) -> usize {
    if count < rows.len() {
        rows.select_nth_unstable_by(count, |&a, &b| {
            key(a as usize).total_cmp(&key(b as usize)).then(a.cmp(&b))
        });
    }
    count.min(rows.len())
}
