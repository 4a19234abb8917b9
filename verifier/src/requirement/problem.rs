//! Why an image does not pass, and how certain that is.

use crate::store::FetchError;

/// In order, from the most certain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    Refused,
    /// Refused, but some evidence could not be judged: a trust root is too old for it, or its
    /// format is not supported. This never justifies removing an approval.
    Doubtful,
    /// Something could not be read, so there is no verdict.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Problem {
    pub kind: ProblemKind,
    pub summary: String,
    /// Each thing that was found, and why it did not count.
    pub details: Vec<String>,
}

impl Problem {
    pub fn refused(summary: impl Into<String>) -> Self {
        Self {
            kind: ProblemKind::Refused,
            summary: summary.into(),
            details: Vec::new(),
        }
    }

    pub fn unknown(why: impl std::fmt::Display) -> Self {
        Self {
            kind: ProblemKind::Unknown,
            ..Self::refused(format!("could not find out: {why}"))
        }
    }

    pub(crate) fn doubtful(summary: String) -> Self {
        Self {
            kind: ProblemKind::Doubtful,
            ..Self::refused(summary)
        }
    }

    /// Joins the failures of alternatives. It is only as certain as the least certain of them.
    pub(crate) fn of_all(summary: &str, problems: Vec<Self>) -> Self {
        let kinds = problems.iter().map(|problem| problem.kind);
        let kind = kinds.max().unwrap_or(ProblemKind::Refused);
        if let Some(unknown) = problems.iter().find(|it| it.kind == ProblemKind::Unknown) {
            return unknown.clone();
        }
        match <[Self; 1]>::try_from(problems) {
            Ok([only]) => only,
            Err(several) => Self {
                kind,
                summary: summary.into(),
                details: nested(several),
            },
        }
    }

    /// Joins failures of which any one is enough. It is as certain as the most certain of them.
    pub(crate) fn of_any(mut problems: Vec<Self>) -> Option<Self> {
        problems.sort_by_key(|problem| problem.kind);
        let mut problems = problems.into_iter();
        let mut first = problems.next()?;
        first.details.extend(nested(problems.collect()));
        Some(first)
    }

    pub(crate) fn about(self, what: &str) -> Self {
        Self {
            summary: format!("{what}: {}", self.summary),
            ..self
        }
    }
}

fn nested(problems: Vec<Problem>) -> Vec<String> {
    let mut lines = Vec::new();
    for problem in problems {
        lines.push(problem.summary);
        lines.extend(problem.details.iter().map(|line| format!("  {line}")));
    }
    lines
}

impl From<FetchError> for Problem {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Absent(why) => Self::refused(format!("it does not exist: {why}")),
            FetchError::Unavailable(why) => Self::unknown(why),
            FetchError::Unsupported(why) => Self::doubtful(format!("it cannot be approved: {why}")),
        }
    }
}
