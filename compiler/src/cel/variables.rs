//! The named expressions of an admission policy: its variables and its match conditions.

use super::{Expr, name};

/// How every variable is read.
///
/// Before 1.34, an API server that compiles a changed policy writes to a map of its variables'
/// types while requests read that map, and Go then ends the process (kubernetes/kubernetes#135757).
/// Only the typed form `variables.name` reads it.
pub(crate) const VARIABLES: &str = "dyn(variables)";

#[derive(Debug)]
pub(crate) struct Named {
    pub name: String,
    /// It goes in the YAML, so it takes no room in the object.
    pub comment: &'static str,
    pub cel: String,
}

impl Named {
    pub(crate) fn new(name: &str, comment: &'static str, value: &Expr) -> Self {
        Self {
            name: name.into(),
            comment,
            cel: value.print(),
        }
    }
}

/// The expression that reads a variable.
pub(crate) fn variable(called: &str) -> Expr {
    name(&format!("{VARIABLES}.{called}"))
}

/// The `variables` of an admission policy. Each may use those before it.
#[derive(Debug, Default)]
pub(crate) struct Variables(Vec<Named>);

impl Variables {
    /// Adds a variable, and gives the expression that reads it, whose type is `dyn`.
    pub(crate) fn define(&mut self, variable: &str, comment: &'static str, value: Expr) -> Expr {
        self.define_printed(variable, comment, value.print())
    }

    /// The same for CEL that has been printed already.
    pub(crate) fn define_printed(
        &mut self,
        name: &str,
        comment: &'static str,
        cel: String,
    ) -> Expr {
        self.0.push(Named {
            name: name.into(),
            comment,
            cel,
        });
        variable(name)
    }

    pub(crate) fn into_printed(self) -> Vec<Named> {
        self.0
    }
}
