//! The `k` lightest links that one row has been offered.

use fearless_simd::Simd;

use super::Link;
use crate::bits;
use crate::kernel::spanning::{PLACES, Ranking};

/// A sorted list for small `k`. For large `k`, a pile that is cut back by selection now and then,
/// which costs O(1) a link where insertion would cost O(k).
#[derive(Clone)]
pub(super) struct Shortlist {
    k: usize,
    ranking: Ranking,
    pile: Vec<Link>,
    /// The size at which the pile is next cut back.
    due: usize,
}

impl Shortlist {
    pub(super) fn new(k: usize) -> Self {
        Self { k, ranking: Ranking::EMPTY, pile: Vec::new(), due: k }
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        (self.ranking.weights, self.due) = (Ranking::EMPTY.weights, self.k);
        self.pile.clear();
    }

    /// Offers a link, and lowers `limit` to a weight that later links need not reach.
    #[inline]
    pub(super) fn offer(&mut self, link: Link, limit: &mut f64) {
        if link.weight >= *limit {
            return;
        }
        if self.k > PLACES {
            self.pile.push(link);
            return self.cut_back_at(self.due, limit);
        }
        let (Ranking { weights, points }, mut place) = (&mut self.ranking, self.k - 1);
        while place > 0 && weights[place - 1] > link.weight {
            (weights[place], points[place]) = (weights[place - 1], points[place - 1]);
            place -= 1;
        }
        (weights[place], points[place]) = (link.weight, link.point);
        *limit = limit.min(weights[self.k - 1]);
    }

    /// Offers `weights[b]` for point `first + b`, for each bit `b` of `chosen`, all below `limit`.
    #[inline(always)]
    pub(super) fn offer_all<S: Simd>(
        &mut self,
        simd: S,
        (weights, first, chosen): (&[f64], u32, u64),
        limit: &mut f64,
    ) {
        if self.k <= PLACES {
            self.ranking.enter(simd, weights, first, chosen);
            *limit = limit.min(self.ranking.weights[self.k - 1]);
            return;
        }
        for lane in bits::ones(chosen) {
            self.pile.push(Link { weight: weights[lane], point: first + lane as u32 });
        }
        self.cut_back_at(self.due, limit);
    }

    #[inline(always)]
    fn cut_back_at(&mut self, size: usize, limit: &mut f64) {
        if self.pile.len() >= size {
            *limit = limit.min(Link::select(&mut self.pile, self.k - 1).weight);
            self.pile.truncate(self.k);
            self.due = self.k + self.k / 2;
        }
    }

    /// The list, which is sorted if `k` is at most [`PLACES`]. If it is full, `limit` becomes at
    /// most its heaviest weight.
    #[inline]
    pub(super) fn links(&mut self, limit: &mut f64) -> &mut [Link] {
        if self.k > PLACES {
            self.cut_back_at(self.k, limit);
        } else {
            let Ranking { weights, points } = &self.ranking;
            let links = weights[..self.k].iter().zip(points);
            let links = links.map(|(&weight, &point)| Link { weight, point });
            self.pile.clear();
            self.pile.extend(links.take_while(|link| link.weight < f64::INFINITY));
        }
        &mut self.pile
    }
}
