//! Kernels for soft clusterings. They work on a strip of rows at a time, stored so that a vector
//! holds one value of several rows, and always in double precision.

mod density;
mod factor;
mod moments;
mod posterior;
mod scatter;
mod strip;
mod tally;
#[cfg(test)]
mod tests;

pub(crate) use density::{
    Peaks, diagonal_scores, full_scores, pack_factor, spherical_scores, squared_distances, whiten,
};
pub(crate) use factor::{cholesky_row, dot, inverse_row};
pub(crate) use moments::add_deviations;
pub(crate) use posterior::{highest, posterior};
pub(crate) use strip::{
    Ahead, Columns, Line, STRIP, by_groups, lines, load_group, padded, read_rows, store_group,
    write_rows,
};
pub(crate) use tally::Tally;
