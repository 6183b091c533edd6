//! Saved models, in one format for Rust and Python. docs/saving.md defines it.
//!
//! | file | job |
//! | --- | --- |
//! | `value` | the tree of named values, or *state*, that stands for a model |
//! | `field`, `kinds` | each Rust type to and from its state, for files and for the bindings |
//! | `document`, `container`, `version`, `draft` | a state as JSON, as bytes, and on disk |
//! | `schema`, `encoding`, `cell` | reading a table's rows as Python read those of the fit |
//! | `infer` | the schema of a model that was fitted in Rust |
//! | `saved` | the public [`Saved`] |

mod cell;
pub(crate) mod container;
mod document;
mod draft;
mod encoding;
pub(crate) mod field;
mod infer;
mod kinds;
mod saved;
mod schema;
pub(crate) mod value;
pub(crate) mod version;

pub use cell::Cell;
pub(crate) use draft::Draft;
pub(crate) use field::{Field, Source};
pub use kinds::Choice;
pub use saved::{Saved, load};
pub use schema::Schema;
pub(crate) use value::{State, Value};

#[cfg(doctest)]
#[doc = include_str!("../../docs/saving.md")]
struct Manual;
