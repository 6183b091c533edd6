//! What a coordinator asks of each block, and how the blocks' replies add up.

use super::wire::{seal, unseal, wire_enum, wire_struct};
use crate::Result;
use crate::error::{ensure, invalid};
use crate::fuzzy::iterate::Pulls;
use crate::gmm::density::{Density, Precision};
use crate::gmm::source::Moments;
use crate::gmm::tasks::add_each;
use crate::kmeans::{Draw, Drawn, Pick, Statistics};

/// A question, and the rows that it is meant for.
pub(super) struct Request {
    pub(super) n_columns: usize,
    pub(super) is_scaled: bool,
    pub(super) question: Question,
}

pub(super) enum Question {
    Statistics {
        centers: Vec<f64>,
        is_spherical: bool,
    },
    Draw {
        draw: Draw,
        is_spherical: bool,
    },
    Pulls {
        centers: Vec<f64>,
        m: f64,
    },
    /// The sums of the fuzzy objective and of the squared memberships.
    Fuzziness {
        centers: Vec<f64>,
        m: f64,
    },
    /// The rows at these ascending places among all rows with weight.
    Rows {
        ranks: Vec<usize>,
    },
    Moments {
        shares: OwnedShares,
        anchors: Vec<f64>,
        full: bool,
    },
    /// Of the rows in their original units.
    Likelihood {
        density: Density,
    },
}

/// [`Shares`](crate::gmm::source::Shares) that can travel.
pub(super) enum OwnedShares {
    Labels,
    Nearest(Vec<f64>),
    Posterior(Density),
}

pub(super) enum Answer {
    Statistics(Statistics),
    /// With the most rows that are wanted.
    Drawn(Drawn, usize),
    Pulls(Pulls),
    Moments(Moments),
    Rows(Vec<f64>),
    Sums(Vec<f64>),
}

/// An answer, and the checksum of the request that it answers.
pub(super) type Reply = (Answer, u64);

pub(super) fn mismatch() -> crate::Error {
    invalid!("a reply belongs to another request")
}

/// Adds the replies of consecutive blocks to one request, in the order of the blocks. The outcome
/// is the reply of those blocks together, so replies can be merged in a tree.
///
/// See [`Coordinator`](super::Coordinator) for an example.
pub fn merge_replies(replies: &[impl AsRef<[u8]>]) -> Result<Vec<u8>> {
    ensure!(!replies.is_empty(), "there must be at least one reply");
    let (mut total, request) = unseal::<Reply>(replies[0].as_ref())?.0;
    for reply in &replies[1..] {
        let (answer, answered) = unseal::<Reply>(reply.as_ref())?.0;
        match (&mut total, answer) {
            _ if answered != request => return Err(mismatch()),
            (Answer::Statistics(total), Answer::Statistics(more)) => total.merge(&more),
            (Answer::Drawn(total, count), Answer::Drawn(more, _)) => total.merge(&more, *count),
            (Answer::Pulls(total), Answer::Pulls(more)) => total.add(more),
            (Answer::Moments(total), Answer::Moments(more)) => total.add(more),
            (Answer::Rows(total), Answer::Rows(more)) => total.extend(more),
            (Answer::Sums(total), Answer::Sums(more)) => add_each(total, &more),
            _ => return Err(mismatch()),
        }
    }
    Ok(seal(&(total, request)))
}

wire_struct!(Request { n_columns, is_scaled, question });
wire_struct!(Statistics { weights, means, costs, fingerprint });
wire_struct!(Draw { count, centers, floors, seed });
wire_struct!(Drawn { values, picks });
wire_struct!(Pick { priority, index, weight, score, cluster });
wire_struct!(Pulls { masses, sums, costs });
wire_struct!(Moments { log_likelihood, masses, sums, products });
wire_struct!(Density { heights, means, precision });
wire_enum!(Precision {
    0: Full { 0: factors },
    1: Tied { factor: factor, origin: origin },
    2: Diag { 0: precisions },
    3: Spherical { 0: precisions },
});
wire_enum!(OwnedShares { 0: Labels {}, 1: Nearest { 0: centers }, 2: Posterior { 0: density } });
wire_enum!(Question {
    0: Statistics { centers: centers, is_spherical: is_spherical },
    1: Draw { draw: draw, is_spherical: is_spherical },
    2: Pulls { centers: centers, m: m },
    3: Fuzziness { centers: centers, m: m },
    4: Rows { ranks: ranks },
    5: Moments { shares: shares, anchors: anchors, full: full },
    6: Likelihood { density: density },
});
wire_enum!(Answer {
    0: Statistics { 0: statistics },
    1: Drawn { 0: drawn, 1: count },
    2: Pulls { 0: pulls },
    3: Moments { 0: moments },
    4: Rows { 0: values },
    5: Sums { 0: sums },
});
