//! How a command ends.

use preclear_engine::Failure;

/// A command's result. `main` prints an error's findings.
pub(crate) type Result<T = Exit> = preclear_engine::Result<T>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine = 0,
    Refused = 1,
    BadInput = 2,
    Unknown = 3,
}

impl Exit {
    pub(crate) fn refused_if(refused: bool) -> Self {
        if refused { Self::Refused } else { Self::Fine }
    }
}

impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused => Self::Refused,
            Failure::Invalid => Self::BadInput,
            Failure::Unknown => Self::Unknown,
        }
    }
}

impl From<Option<Failure>> for Exit {
    fn from(failure: Option<Failure>) -> Self {
        failure.map_or(Self::Fine, Self::from)
    }
}
