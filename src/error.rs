//! The crate's one error type.

use std::io;
use std::path::Path;

/// Why a call gave no result. Messages name the argument, the rule and the offending value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument breaks a rule.
    #[error("{0}")]
    Invalid(Invalid),
    /// The job needs more memory than the process can have.
    #[error("{0}")]
    Memory(String),
    /// The call was stopped through its [`Control`](crate::Control).
    #[error("the call was cancelled")]
    Cancelled,
    /// A file could not be opened, read or written.
    #[error("{}: {message}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: Box<Path>,
        /// The class of the failure.
        kind: io::ErrorKind,
        /// The system's number for it.
        code: Option<i32>,
        /// The system's words for it.
        message: Box<str>,
    },
}

impl Error {
    pub(crate) fn io(path: &Path, error: &io::Error) -> Self {
        let (kind, code) = (error.kind(), error.raw_os_error());
        Self::Io { path: path.into(), kind, code, message: error.to_string().into() }
    }
}

/// The message of an [`Error::Invalid`], and the place of the offending value if it has one.
///
/// ```
/// use fast_cluster::{Error, kmeans, ndarray::array};
///
/// let x = array![[0.0, 1.0], [f64::NAN, 2.0]];
/// let Err(Error::Invalid(fault)) = kmeans(x.view(), 1, &Default::default()) else { panic!() };
/// assert_eq!((fault.row(), fault.column()), (Some(1), Some(0)));
/// assert!(fault.contains("at row 1, column 0"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    message: String,
    pub(crate) place: Option<Box<Place>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) row: usize,
    pub(crate) column: Option<usize>,
    /// The message with `{row}` left open, for a caller whose rows are part of a larger whole.
    pub(crate) template: String,
}

impl Invalid {
    /// The row of the input or of its weights or labels.
    pub fn row(&self) -> Option<usize> {
        Some(self.place.as_ref()?.row)
    }

    /// The column of the input.
    pub fn column(&self) -> Option<usize> {
        self.place.as_ref()?.column
    }

    pub(crate) fn at((row, column): (usize, Option<usize>), template: String) -> Self {
        let message = template.replacen("{row}", &row.to_string(), 1);
        Self { message, place: Some(Box::new(Place { row, column, template })) }
    }
}

impl From<String> for Invalid {
    fn from(message: String) -> Self {
        Self { message, place: None }
    }
}

impl std::ops::Deref for Invalid {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

/// A value, or the crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+).into()) };
}

/// An [`Error::Invalid`] at `(row, column)`, where the column is optional. The message has `{row}`.
macro_rules! invalid_row {
    ($place:expr, $($message:tt)+) => {
        $crate::Error::Invalid($crate::Invalid::at($place, format!($($message)+, row = "{row}")))
    };
}

/// Returns an [`Error::Invalid`] unless the rule holds. A comparison with NaN never holds.
macro_rules! ensure {
    ($rule:expr, $($message:tt)+) => {
        let holds: bool = $rule;
        if !holds {
            return Err($crate::error::invalid!($($message)+).into());
        }
    };
}

/// [`ensure`] for a rule about one row, with the arguments of [`invalid_row`].
macro_rules! ensure_row {
    ($rule:expr, $($rest:tt)+) => {
        let holds: bool = $rule;
        if !holds {
            return Err($crate::error::invalid_row!($($rest)+).into());
        }
    };
}

/// Fails unless a rule holds that only another thread's write to checked input can break.
#[inline(always)]
pub(crate) fn ensure_unchanged(holds: bool) -> Result<()> {
    ensure!(holds, "X changed while it was being read");
    Ok(())
}

pub(crate) use {ensure, ensure_row, invalid, invalid_row};
