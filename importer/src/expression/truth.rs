//! The outcome of a condition, which can be true, false or an error.

use crate::formula::Formula;
use std::ops::Not;

/// Where neither formula holds, the condition ends in an error, and its tool refuses the Pod.
#[derive(Clone, PartialEq)]
pub(crate) struct Truth {
    pub holds: Formula,
    pub fails: Formula,
}

impl<T: Into<Formula>> From<T> for Truth {
    fn from(holds: T) -> Self {
        let holds = holds.into();
        let fails = !holds.clone();
        Self { holds, fails }
    }
}

impl Not for Truth {
    type Output = Self;

    fn not(self) -> Self {
        Self {
            holds: self.fails,
            fails: self.holds,
        }
    }
}

impl Truth {
    pub(crate) const ERROR: Self = Self {
        holds: Formula::FALSE,
        fails: Formula::FALSE,
    };

    /// As in CEL, one part that fails outweighs an error in another.
    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let pairs = parts.into_iter().map(|part| (part.holds, part.fails));
        let (holds, fails): (Vec<_>, Vec<_>) = pairs.unzip();
        Self {
            holds: Formula::all(holds),
            fails: Formula::any(fails),
        }
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        !Self::all(parts.into_iter().map(Not::not))
    }

    pub(crate) fn choice(condition: &Formula, then: Self, otherwise: Self) -> Self {
        Self {
            holds: condition.choose(then.holds, otherwise.holds),
            fails: condition.choose(then.fails, otherwise.fails),
        }
    }

    pub(crate) fn never_errs(&self) -> bool {
        self.fails == !self.holds.clone()
    }

    /// When a check refuses, given that this is its precondition.
    pub(crate) fn guards(self, refusal: Formula) -> Formula {
        if self.never_errs() {
            return self.holds.and(refusal);
        }
        (!self.fails).and((!self.holds).or(refusal))
    }
}
