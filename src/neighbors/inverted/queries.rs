//! The index's queries, each as the goal of a search.

use super::Inverted;
use super::search::Goal;
use crate::kernel::BLOCK;
use crate::metric::{Space, SparseSpace};
use crate::neighbors::top_k::TopK;
use crate::neighbors::{Hit, Neighbor, Pass, Query, Ties, Visitor};
use crate::run::Run;
use crate::{Result, bits};

impl Inverted<'_> {
    /// See [`Index::nearest_outside`](crate::neighbors::Index::nearest_outside).
    pub(in crate::neighbors) fn nearest(
        &self,
        pass: &Pass,
        queries: &[(usize, Query)],
        answer: &mut dyn FnMut(usize, &mut [Neighbor], f64),
        run: &Run,
    ) -> Result<()> {
        let (space, found) = (self.space, TopK::new(pass.k));
        let mut goal = Nearest { space, pass, row: 0, query: Query::ANY, found };
        self.with_scratch(|scratch| {
            for &(row, query) in queries {
                run.confirm()?;
                (goal.row, goal.query) = (row, query);
                goal.found.clear(pass.k);
                self.search(row, 0, &mut goal, scratch);
                scratch.drain(|_, _| ());
                let found = goal.found.neighbors(pass, &mut goal.query.limit);
                if matches!(pass.ties, Ties::FirstFound) {
                    found.sort_unstable_by_key(Neighbor::order);
                }
                answer(row, found, goal.query.limit);
            }
            Ok(())
        })
    }

    /// See [`Index::radius`](crate::neighbors::Index::radius).
    pub(in crate::neighbors) fn radius(
        &self,
        rows: &[u32],
        radius: f64,
        visitor: &mut dyn Visitor,
        run: &Run,
    ) -> Result<()> {
        let n_blocks = self.points.len().div_ceil(BLOCK);
        let Some(first) = (0..n_blocks).find(|&block| !visitor.skips(block)) else { return Ok(()) };
        let mut candidates = Vec::new();
        self.with_scratch(|scratch| {
            for (at, &row) in rows.iter().enumerate() {
                run.confirm()?;
                self.search(row as usize, (first * BLOCK) as u32, &mut Within(radius), scratch);
                scratch.drain(|block, points| candidates.push((block, at as u32, points)));
            }
            Ok(())
        })?;
        candidates.sort_unstable();
        let mut hits = Vec::new();
        for alike in candidates.chunk_by(|a, b| a.0 == b.0) {
            let block = alike[0].0 as usize;
            if visitor.skips(block) {
                continue;
            }
            run.confirm()?;
            hits.clear();
            let all = alike.iter().map(|&(_, row, points)| Hit { row: row as usize, points });
            hits.extend(all.filter(|hit| visitor.wants(hit.row, block)));
            visitor.narrow(block * BLOCK, &mut hits);
            hits.retain_mut(|Hit { row, points }| {
                let distance =
                    |lane| self.space.distance(rows[*row] as usize, block * BLOCK + lane);
                *points = bits::retain(*points, |lane| distance(lane) <= radius);
                *points != 0
            });
            visitor.visit(block * BLOCK, &hits);
        }
        Ok(())
    }
}

/// The candidates are left marked as met, and measured later.
struct Within(f64);

impl Goal for Within {
    fn limit_from(&self, _: u32) -> f64 {
        self.0.next_up()
    }

    fn offer(&mut self, _: u32) {}
}

struct Nearest<'a> {
    space: &'a SparseSpace<'a>,
    pass: &'a Pass<'a>,
    row: usize,
    query: Query,
    found: TopK,
}

impl Goal for Nearest<'_> {
    fn n_wanted(&self) -> usize {
        self.pass.k + 1
    }

    /// Measuring a point mostly waits for its row, and these reads all wait at the same time.
    fn prepare(&self, candidates: &[(f64, u32)]) {
        let touch = |&(_, point): &(f64, u32)| {
            let (columns, values) = self.space.points.matrix.row(point as usize);
            let ends = [values.first(), values.last()].map(|end| end.map_or(0, |x| x.to_bits()));
            u64::from(columns.last().copied().unwrap_or(0)) ^ ends[0] ^ ends[1]
        };
        std::hint::black_box(candidates.iter().map(touch).fold(0, |a, b| a ^ b));
    }

    fn settle(&mut self) -> f64 {
        self.found.neighbors(self.pass, &mut self.query.limit);
        self.limit_from(0)
    }

    fn limit_from(&self, point: u32) -> f64 {
        let limit = self.found.limit_from(point, self.query.limit);
        // No weight is below the row's own core distance.
        if limit > self.query.core { limit } else { -1.0 }
    }

    fn offer(&mut self, point: u32) {
        let (Self { pass, query, .. }, at) = (&*self, point as usize);
        let core = pass.cores.map_or(0.0, |cores| cores.of_point[at]).max(query.core);
        let limit = self.limit_from(point);
        if core >= limit || (query.skip.0..=query.skip.1).contains(&pass.components[at]) {
            return;
        }
        let weight = self.space.distance(self.row, at).max(core);
        if weight < limit {
            self.found.offer([Neighbor { weight, point }], self.pass, &mut self.query.limit);
        }
    }
}
