//! The normalised Laplacian `I - D^(-1/2) A D^(-1/2)` of a graph, and polynomials in it.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};
use ndarray::{Array2, ArrayView2, ArrayViewMut2};

use crate::graph::CsrGraph;
use crate::kernel::dispatch;
use crate::run::{Run, blocks};
use crate::{Result, memory};

/// Vectors multiplied together: one cache line for each node.
pub(super) const WIDTH: usize = 8;
/// Stored entries in a task, about.
const TASK: usize = 1 << 14;
/// From this many entries, a row keeps several sums in flight.
const LONG_ROW: usize = 64;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([f64; WIDTH]);

/// Nodes are in breadth-first order, which keeps neighbours near in memory and each connected
/// component together.
pub(super) struct Laplacian {
    /// The graph's node at each position.
    pub(super) order: Vec<u32>,
    /// Each component's positions.
    pub(super) components: Vec<Range<usize>>,
    /// By position. A node without edges counts as having a loop as heavy as the heaviest edge.
    pub(super) degrees: Vec<f64>,
    /// The eigenvectors of eigenvalue 0, one for each component, each on its own positions.
    pub(super) null: Vec<f64>,
    starts: Vec<usize>,
    neighbors: Vec<u32>,
    weights: Vec<f64>,
}

impl Laplacian {
    pub(super) fn new(graph: &CsrGraph, run: &Run) -> Result<Self> {
        let (len, n_entries) = (graph.n_rows(), graph.n_entries());
        memory::require(12.0 * n_entries as f64 + 64.0 * len as f64, "the graph's Laplacian")?;
        let (mut order, mut positions) = (Vec::with_capacity(len), vec![u32::MAX; len]);
        let (mut components, mut starts) = (Vec::new(), vec![0]);
        let (mut neighbors, mut weights) =
            (Vec::with_capacity(n_entries), Vec::with_capacity(n_entries));
        let (mut degrees, heaviest) = (Vec::with_capacity(len), graph.heaviest());
        for root in 0..len {
            if positions[root] != u32::MAX {
                continue;
            }
            let first = order.len();
            positions[root] = first as u32;
            order.push(root as u32);
            while let Some(&node) = order.get(degrees.len()) {
                let mut degree = 0.0;
                for (other, weight) in graph.edges(node as usize) {
                    if positions[other as usize] == u32::MAX {
                        positions[other as usize] = order.len() as u32;
                        order.push(other);
                    }
                    let weight = (weight / heaviest).max(f64::MIN_POSITIVE);
                    neighbors.push(positions[other as usize]);
                    weights.push(weight);
                    degree += weight;
                }
                degrees.push(if degree > 0.0 { degree } else { 1.0 });
                starts.push(neighbors.len());
                if degrees.len() % 1024 == 0 {
                    run.check()?;
                }
            }
            components.push(first..order.len());
        }
        let mut null: Vec<f64> = degrees.iter().map(|degree| degree.sqrt()).collect();
        let inverses: Vec<f64> = null.iter().map(|root| root.recip()).collect();
        for (ends, inverse) in starts.windows(2).zip(&inverses) {
            for at in ends[0]..ends[1] {
                weights[at] = weights[at] * inverse * inverses[neighbors[at] as usize];
            }
        }
        for component in &components {
            let length = degrees[component.clone()].iter().sum::<f64>().sqrt();
            null[component.clone()].iter_mut().for_each(|value| *value /= length);
        }
        Ok(Self { order, components, degrees, null, starts, neighbors, weights })
    }

    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn is_small(&self) -> bool {
        self.len() <= 5000
    }

    /// The whole matrix, with the eigenvalues 0 moved above all others.
    pub(super) fn deflated_matrix(&self) -> Array2<f64> {
        let mut matrix = Array2::eye(self.len());
        for component in &self.components {
            for row in component.clone() {
                component.clone().for_each(|other| {
                    matrix[[row, other]] += 3.0 * self.null[row] * self.null[other]
                });
                for at in self.starts[row]..self.starts[row + 1] {
                    matrix[[row, self.neighbors[at] as usize]] -= self.weights[at];
                }
            }
        }
        matrix
    }

    /// Removes the eigenvectors of eigenvalue 0 from each column.
    pub(super) fn deflate(&self, vectors: &mut Array2<f64>) {
        let width = vectors.ncols();
        self.project(vectors.as_slice_mut().expect("the layout is standard"), |row| row, width);
    }

    /// [`Self::deflate`] for rows of `step` items, whose numbers `values` gives.
    fn project<T>(&self, items: &mut [T], values: impl Fn(&mut [T]) -> &mut [f64], step: usize) {
        let mut products = vec![0.0; values(&mut items[..step]).len()];
        dispatch!(_ => for component in &self.components {
            let rows = &mut items[component.start * step..component.end * step];
            let null = &self.null[component.clone()];
            products.fill(0.0);
            for (row, scale) in rows.chunks_exact_mut(step).zip(null) {
                products.iter_mut().zip(values(row)).for_each(|(sum, value)| *sum += scale * *value);
            }
            for (row, scale) in rows.chunks_exact_mut(step).zip(null) {
                values(row).iter_mut().zip(&products).for_each(|(value, sum)| *value -= scale * sum);
            }
        })
    }

    /// `out = by_neighbors * (I - L) x + by_own * x - out`.
    fn step(
        &self,
        x: &[Line],
        (by_neighbors, by_own): (f64, f64),
        out: &mut [Line],
        run: &Run,
    ) -> Result<()> {
        let step = (TASK * self.len() / (self.neighbors.len() + self.len())).max(1);
        run.for_each(out.chunks_mut(step).zip(blocks(self.len(), step)), |(out, rows)| {
            dispatch!(simd => for (Line(out), row) in out.iter_mut().zip(rows) {
                let sums: [f64; WIDTH] = self.sum_over_neighbors(simd, row, x).into();
                let own = x[row].0;
                *out = std::array::from_fn(|lane| by_neighbors * sums[lane] + by_own * own[lane] - out[lane]);
            })
        })
    }

    #[inline(always)]
    fn sum_over_neighbors<S: Simd>(&self, simd: S, row: usize, x: &[Line]) -> f64x8<S> {
        let span = self.starts[row]..self.starts[row + 1];
        let (others, weights) = (&self.neighbors[span.clone()], &self.weights[span]);
        let n_abreast = if others.len() < LONG_ROW { 0 } else { others.len() / 8 * 8 };
        let mut sums = [f64x8::splat(simd, 0.0); 4];
        for (others, weights) in
            others[..n_abreast].as_chunks::<8>().0.iter().zip(weights.as_chunks::<8>().0)
        {
            for at in 0..8 {
                sums[at % 4] = f64x8::from_slice(simd, &x[others[at] as usize].0)
                    .mul_add(weights[at], sums[at % 4]);
            }
        }
        let mut sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        for (&other, &weight) in others[n_abreast..].iter().zip(&weights[n_abreast..]) {
            sum += f64x8::from_slice(simd, &x[other as usize].0) * weight;
        }
        sum
    }

    /// Writes the product with [`WIDTH`] columns to `out`.
    pub(super) fn multiply(
        &self,
        x: ArrayView2<f64>,
        out: ArrayViewMut2<f64>,
        run: &Run,
    ) -> Result<()> {
        let mut product = vec![Line::default(); self.len()];
        self.step(&lines(x), (-1.0, 1.0), &mut product, run)?;
        store(&product, out);
        Ok(())
    }

    /// Applies to [`WIDTH`] columns the Chebyshev polynomial that stays within 1 on `damped` and
    /// grows fastest below it.
    pub(super) fn filter(
        &self,
        x: ArrayViewMut2<f64>,
        damped: &Range<f64>,
        degree: usize,
        run: &Run,
    ) -> Result<()> {
        let (center, radius) =
            (damped.start.midpoint(damped.end), (damped.end - damped.start) / 2.0);
        let (mut current, mut other) = (lines(x.view()), vec![Line::default(); self.len()]);
        // Rounding brings back the eigenvectors of 0, which grow fastest: by e^16 in so many steps.
        let interval = (16.0 / (center / radius).acosh()) as usize + 1;
        for step in 0..degree {
            if step % interval == interval - 1 {
                for lines in [&mut current, &mut other] {
                    self.project(lines, |lines| &mut lines[0].0, 1);
                }
            }
            let scale = if step == 0 { 1.0 } else { 2.0 } / radius;
            self.step(&current, (scale, scale * (center - 1.0)), &mut other, run)?;
            std::mem::swap(&mut current, &mut other);
            run.advance(1);
        }
        store(&current, x);
        Ok(())
    }
}

fn lines(x: ArrayView2<f64>) -> Vec<Line> {
    (0..x.nrows()).map(|row| Line(std::array::from_fn(|lane| x[[row, lane]]))).collect()
}

fn store(lines: &[Line], mut out: ArrayViewMut2<f64>) {
    for (row, Line(values)) in lines.iter().enumerate() {
        (0..WIDTH).for_each(|lane| out[[row, lane]] = values[lane]);
    }
}
