//! The means of dense rows, which are read in place and compared as residuals.

use std::ops::Range;

use super::means::{Blend, Change, Means, Member, Rival};
use super::{Found, search};
use crate::Result;
use crate::kernel::centers::residuals::{
    CenterPanel, Residuals, Scaled, add_scaled, dot, padded, residual,
};
use crate::kernel::centers::transfers::Candidates;
use crate::kernel::centers::{Span, squared_distance};
use crate::kernel::{Aligned, BLOCK, PADDING, dispatch};
use crate::kmeans::data::{Data, Element};
use crate::kmeans::sums::Weighted;
use crate::rng::Rng;
use crate::run::{Run, blocks, rows_per_block};

/// The centres in one panel, when rows meet them all.
const PAGE: usize = 128;

/// Choosing among distances takes as long for each as this many more columns would.
const PAIR_OVERHEAD: usize = 64;

/// The centres that a row meets in a sweep. Half will do in few columns, where a cluster borders
/// on fewer, and for clusters of few rows, where preparing the centres takes most of the time.
const CANDIDATES: usize = 64;
const FEW_DIMS: usize = 4;
const FEW_ROWS: usize = 16;

/// [`search`] on dense rows.
pub(in crate::kmeans) fn search_dense(
    data: &Data,
    weights: Option<&[f64]>,
    k: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Option<Found>> {
    crate::memory::require(48.0 * k as f64 * data.dims() as f64, "holding the centres")?;
    if data.is_double() {
        search(DenseMeans::<f64>::new(data, k), (data.len(), weights), k, rng, run)
    } else {
        search(DenseMeans::<f32>::new(data, k), (data.len(), weights), k, rng, run)
    }
}

/// Whichever of `count` searches, side by side, leaves the least inertia.
pub(in crate::kmeans) fn best_of_searches(
    rows: &Weighted,
    k: usize,
    count: usize,
    rng: &mut Rng,
    run: &Run,
) -> Result<Option<Found>> {
    let (data, dims) = (&rows.data, rows.data.dims());
    let search = |rng: &mut Rng| search_dense(data, rows.weights.as_deref(), k, rng, run);
    if count == 1 {
        return search(rng);
    }
    let scored = |found: Found| {
        let (mut buffer, mut inertia) = (vec![0.0; dims], 0.0);
        dispatch!(_ => for &Member { row, cluster, .. } in &found.members {
            let center = &found.centers[cluster as usize * dims..][..dims];
            let values = data.row(row as usize, &mut buffer);
            inertia += rows.weight(row as usize) * squared_distance(values, center);
        });
        (inertia, found)
    };
    let seeds: Vec<u64> = (0..count).map(|_| rng.next_u64()).collect();
    let outcomes =
        run.map(seeds.into_iter(), |seed| Ok(search(&mut Rng::new(seed))?.map(scored)))?;
    let outcomes = outcomes.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(outcomes.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1))
}

/// Means in the rows' own precision.
struct DenseMeans<'a, T> {
    n_candidates: usize,
    data: &'a Data<'a>,
    dims: usize,
    /// What lengths are multiplied by.
    scale: T,
    /// A point amid the rows.
    origin: Vec<T>,
    means: Vec<T>,
    /// What each mean is multiplied by to give its centre.
    factors: Vec<T>,
    /// The means before the last blend, whose memory the next one takes without clearing it.
    spare: Vec<T>,
}

/// Consecutive clusters' centres, after the origin.
struct Page {
    clusters: Range<usize>,
    panel: CenterPanel,
    candidates: Candidates,
}

struct Scratch<T> {
    /// Made when first needed.
    residuals: Option<(Residuals, CenterPanel)>,
    origin: Vec<T>,
    row: Vec<T>,
    ahead: Vec<Span>,
    /// Padded residuals.
    floats: Aligned<f32>,
}

impl<'a, T: Element> DenseMeans<'a, T> {
    /// There must be some rows.
    fn new(data: &'a Data<'a>, k: usize) -> Self {
        let quantizer = data.quantizer();
        let origin: Vec<T> = quantizer.origin.iter().map(|&value| T::from_f64(value)).collect();
        let (scale, factors) = (T::from_f64(quantizer.scale), vec![T::from_f64(1.0)]);
        let needs_few = data.dims() <= FEW_DIMS || data.len() < FEW_ROWS * k;
        let n_candidates = if needs_few { CANDIDATES / 2 } else { CANDIDATES };
        Self {
            n_candidates,
            data,
            dims: data.dims(),
            scale,
            means: origin.clone(),
            origin,
            factors,
            spare: Vec::new(),
        }
    }

    #[inline(always)]
    fn center(&self, cluster: usize) -> Scaled<'_, T> {
        let values = &self.means[cluster * self.dims..][..self.dims];
        Scaled { values, factor: self.factors[cluster] }
    }

    #[inline(always)]
    fn read_center(&self, cluster: usize, out: &mut [T]) {
        let Scaled { values, factor } = self.center(cluster);
        out.iter_mut().zip(values).for_each(|(out, &value)| *out = value * factor);
    }

    #[inline(always)]
    fn factor_of(&self, mean: &[T]) -> T {
        if !self.data.is_spherical() {
            return T::from_f64(1.0);
        }
        let mut lanes = [0.0; 8];
        for values in mean.chunks(8) {
            lanes.iter_mut().zip(values).for_each(|(lane, value)| *lane += value.to_f64().powi(2));
        }
        T::from_f64(lanes.iter().sum::<f64>().max(1e-12).sqrt().recip())
    }

    fn page(&self, clusters: Range<usize>, inverse_masses: &[f32]) -> Page {
        let (mut residuals, mut candidates) = (Residuals::new(self.dims), Candidates::default());
        let mut panel = residuals.panel(PAGE);
        residuals.load_panel(
            &mut panel,
            1 + clusters.len(),
            #[inline(always)]
            |at, out| match at {
                0 => out.fill(0.0),
                _ => residual(self.center(clusters.start + at - 1), &self.origin, self.scale, out),
            },
        );
        let masses = [0.0].iter().chain(&inverse_masses[clusters.clone()]);
        candidates.set(masses.copied(), self.curvature());
        Page { clusters, panel, candidates }
    }

    /// Sets the rivals' distances.
    fn measure(&self, members: &[Member], rivals: &mut [Rival], scratch: &mut Scratch<T>) {
        let Scratch { origin, row, floats, .. } = scratch;
        dispatch!(simd => for (member, rival) in members.iter().zip(rivals) {
            let values = T::row(self.data, member.row as usize, row);
            let own = (member.cluster, &mut rival.own_distance);
            for (cluster, out) in [own, (rival.cluster, &mut rival.distance)] {
                let mut center = self.center(cluster as usize).values;
                if self.data.is_spherical() {
                    self.read_center(cluster as usize, origin);
                    center = origin;
                }
                residual(values, center, self.scale, floats);
                *out = dot(simd, floats, floats);
            }
        })
    }

    fn load_rows(
        &self,
        residuals: &mut Residuals,
        members: &[Member],
        origin: &[T],
        buffer: &mut [T],
    ) {
        // The caller has asked for the rows if they are few.
        let is_many = members.len() > residuals.chunk();
        residuals.load(
            members.len(),
            #[inline(always)]
            |at, out| {
                if is_many {
                    self.fetch_ahead(at, |at| members.get(at).map(|member| member.row));
                }
                residual(
                    T::row(self.data, members[at].row as usize, buffer),
                    origin,
                    self.scale,
                    out,
                );
            },
        );
    }

    /// Starts fetching the row that comes some way after position `at`.
    #[inline(always)]
    fn fetch_ahead(&self, at: usize, row_at: impl Fn(usize) -> Option<u32>) {
        let lead = (2048 / self.data.bytes_per_row()).clamp(1, 16);
        for at in if at == 0 { 1 } else { at + lead }..=at + lead {
            if let Some(row) = row_at(at) {
                self.data.prefetch(row as usize);
            }
        }
    }
}

impl<T: Element> Means for DenseMeans<'_, T> {
    type Scratch = Scratch<T>;

    fn n_candidates(&self) -> usize {
        self.n_candidates
    }

    fn pair_cost(&self) -> f64 {
        (self.dims + PAIR_OVERHEAD) as f64
    }

    fn scratch(&self) -> Scratch<T> {
        Scratch {
            residuals: None,
            origin: vec![T::default(); self.dims],
            row: vec![T::default(); self.dims],
            ahead: Vec::new(),
            floats: Aligned::new(dispatch!(simd => padded(simd, self.dims))),
        }
    }

    fn curvature(&self) -> f32 {
        if self.data.is_spherical() { self.scale.to_f64().powi(-2) as f32 } else { 0.0 }
    }

    fn concentration(&self, cluster: usize) -> f64 {
        self.factors[cluster].to_f64().recip()
    }

    fn compare(
        &self,
        members: &[Member],
        clusters: &[u32],
        scratch: &mut Scratch<T>,
        out: &mut [f32],
    ) {
        let Scratch { residuals, origin, row, ahead, .. } = scratch;
        let (residuals, panel) = residuals.get_or_insert_with(|| {
            let residuals = Residuals::new(self.dims);
            let panel = residuals.panel(self.n_candidates);
            (residuals, panel)
        });
        let (chunk, stride) = (residuals.chunk(), clusters.len().next_multiple_of(PADDING));
        members.iter().take(chunk).for_each(|member| self.data.prefetch(member.row as usize));
        dispatch!(_ => self.read_center(clusters[0] as usize, origin));
        residuals.load_panel(
            panel,
            clusters.len(),
            #[inline(always)]
            |at, out| {
                residual(self.center(clusters[at] as usize), origin, self.scale, out);
            },
        );
        for (first, part) in (0..).step_by(chunk).zip(members.chunks(chunk)) {
            self.load_rows(residuals, part, origin, row);
            let next = members.iter().skip(first + chunk).take(chunk);
            ahead.clear();
            ahead.extend(next.map(|member| self.data.span(member.row as usize)));
            residuals.distances(part.len(), panel, ahead, &mut out[first * stride..]);
        }
    }

    fn rivals(&self, members: &[Member], inverse_masses: &[f32], run: &Run) -> Result<Vec<Rival>> {
        let pages = run.map(blocks(inverse_masses.len(), PAGE - 1), |clusters| {
            self.page(clusters, inverse_masses)
        })?;
        let mut rivals = vec![Rival::default(); members.len()];
        run.try_for_each(
            members.chunks(BLOCK).zip(rivals.chunks_mut(BLOCK)),
            || (Residuals::new(self.dims), self.scratch(), vec![0.0; BLOCK * PAGE]),
            |(residuals, scratch, distances), (members, rivals)| {
                self.load_rows(residuals, members, &self.origin, &mut scratch.row);
                let mut least = [f32::INFINITY; BLOCK];
                for Page { clusters, panel, candidates } in &pages {
                    residuals.distances(members.len(), panel, &[], distances);
                    let rows = members.iter().zip(distances.chunks_exact_mut(candidates.stride()));
                    dispatch!(simd => for (at, (member, distances)) in rows.enumerate() {
                        if clusters.contains(&(member.cluster as usize)) {
                            distances[1 + member.cluster as usize - clusters.start] = f32::INFINITY;
                        }
                        let best = candidates.cheapest(simd, distances, member.weight);
                        if let Some((lane, cost)) = best.filter(|best| best.1 < least[at]) {
                            (rivals[at].cluster, least[at]) = ((clusters.start + lane - 1) as u32, cost);
                        }
                    });
                }
                // One origin is too coarse for some rows, so it only proposes.
                self.measure(members, rivals, scratch);
                Ok(())
            },
        )?;
        Ok(rivals)
    }

    fn separations(
        &self,
        cluster: usize,
        others: &[u32],
        scratch: &mut Scratch<T>,
        out: &mut [f32],
    ) {
        let Scratch { origin, floats, .. } = scratch;
        dispatch!(simd => {
            self.read_center(cluster, origin);
            if self.dims < PADDING {
                for (out, &other) in out.iter_mut().zip(others) {
                    let Scaled { values, factor } = self.center(other as usize);
                    let offsets = values.iter().zip(&*origin).map(|(&x, &y)| (x * factor - y) * self.scale);
                    *out = offsets.map(|offset| (offset * offset).to_f64() as f32).sum();
                }
                return;
            }
            let offset = &mut floats[..padded(simd, self.dims)];
            for (out, &other) in out.iter_mut().zip(others) {
                residual(self.center(other as usize), origin, self.scale, offset);
                *out = dot(simd, offset, offset);
            }
        })
    }

    fn update(&mut self, changes: &[&[Change]], weights: &[f64], run: &Run) -> Result<()> {
        let (mut means, mut factors) =
            (std::mem::take(&mut self.means), std::mem::take(&mut self.factors));
        let (dims, len) = (self.dims, dispatch!(simd => padded(simd, self.dims)));
        let n_changes: usize = changes.iter().map(|changes| changes.len()).sum();
        let step = (rows_per_block(2 * dims + 32) * changes.len() / n_changes.max(1)).max(1);
        let tasks = means.chunks_mut(step * dims).zip(factors.chunks_mut(step));
        run.try_for_each(
            tasks.zip(changes.chunks(step).zip(weights.chunks(step))),
            || (vec![T::default(); dims], Aligned::<f32>::new(2 * len)),
            |(row, floats), ((means, factors), (changes, weights))| {
                let (sums, offset) = floats.split_at_mut(len);
                let clusters = means.chunks_exact_mut(dims).zip(factors).zip(changes.iter().zip(weights));
                dispatch!(simd => for ((mean, factor), (changes, weight)) in clusters {
                    if changes.is_empty() {
                        continue;
                    }
                    sums.fill(0.0);
                    for (at, change) in changes.iter().enumerate() {
                        self.fetch_ahead(at, |at| changes.get(at).map(|change| change.row));
                        residual(T::row(self.data, change.row as usize, row), mean, self.scale, offset);
                        add_scaled(simd, sums, offset, (f64::from(change.weight) / weight) as f32);
                    }
                    let unit = self.scale.to_f64().recip();
                    for (value, &sum) in mean.iter_mut().zip(&*sums) {
                        *value = T::from_f64(value.to_f64() + f64::from(sum) * unit);
                    }
                    *factor = self.factor_of(mean);
                });
                Ok(())
            },
        )?;
        (self.means, self.factors) = (means, factors);
        Ok(())
    }

    fn blend(&mut self, blends: &[Blend], run: &Run) -> Result<()> {
        let (dims, step) = (self.dims, rows_per_block(self.dims));
        let (mut means, len) = (std::mem::take(&mut self.spare), blends.len() * dims);
        if means.len() < len {
            means = vec![T::default(); len];
        }
        means.truncate(len);
        let mut factors = vec![T::default(); blends.len()];
        let tasks = means.chunks_mut(step * dims).zip(factors.chunks_mut(step));
        run.for_each(tasks.zip(blends.chunks(step)), |((means, factors), blends)| {
            for ((mean, factor), blend) in means.chunks_exact_mut(dims).zip(factors).zip(blends) {
                let [base, other] = [blend.base, blend.other].map(|id| self.center(id as usize));
                mean.copy_from_slice(base.values);
                *factor = base.factor;
                if blend.share > 0.0 {
                    let share = T::from_f64(blend.share);
                    mean.iter_mut()
                        .zip(other.values)
                        .for_each(|(x, &y)| *x = *x - (*x - y) * share);
                    *factor = self.factor_of(mean);
                }
            }
        })?;
        (self.spare, self.factors) = (std::mem::replace(&mut self.means, means), factors);
        Ok(())
    }

    fn centers(&self) -> Vec<f64> {
        let mut centers = Vec::with_capacity(self.means.len());
        for (mean, &factor) in self.means.chunks_exact(self.dims).zip(&self.factors) {
            centers.extend(mean.iter().map(|&x| (x * factor).to_f64()));
        }
        centers
    }
}
