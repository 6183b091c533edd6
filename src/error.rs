//! The crate's one error type.

/// Why a call gave no result. Messages name the argument, the rule and the offending value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument breaks a rule.
    #[error("{0}")]
    Invalid(String),
    /// The job needs more memory than the process can have.
    #[error("{0}")]
    Memory(String),
    /// The call was stopped through its [`Control`](crate::Control).
    #[error("the call was cancelled")]
    Cancelled,
}

/// A value, or the crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::Invalid(format!($($message)+)) };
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

pub(crate) use {ensure, invalid};
