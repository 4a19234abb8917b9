//! Flux's `postBuild` substitution.

use std::collections::BTreeMap;

use regex::{Captures, regex};

use crate::guess::Guess;
use crate::helm::parse_values;
use crate::{Code, Finding};

/// As a label or an annotation with the value `disabled`, it exempts an object.
const SWITCH: &str = "kustomize.toolkit.fluxcd.io/substitute";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variables {
    pub values: BTreeMap<String, Variable>,
    /// Whether some come from an object that is not in the sources, which may set any name.
    pub has_unknown_names: bool,
    /// The values that came from a Secret.
    pub secrets: Vec<String>,
    pub guess: Guess,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Variable {
    Known(String),
    /// An object that is not in the sources may override it.
    Likely(String),
    Encrypted,
}

impl Variables {
    /// Takes note of an object that is not in the sources, and overrides all before it.
    pub(crate) fn add_unknown(&mut self) {
        self.has_unknown_names = true;
        for variable in self.values.values_mut() {
            if let Variable::Known(value) = variable {
                *variable = Variable::Likely(value.clone());
            }
        }
    }

    pub(crate) fn substitute(&self, built: &str, guessed: &mut Vec<Finding>) -> String {
        // `$$`, or `${name}` with whatever follows the name, which may hold another variable.
        let pattern = regex!(r"\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*)((?:\$\{[^}\n]*\}|[^}\n])*)\}");
        let mut has_guessed = false;
        let mut replace = |found: &Captures<'_>| {
            let Some(name) = found.get(1).map(|name| name.as_str()) else {
                return "$".to_owned();
            };
            let value = self.value(name, &found[2]);
            has_guessed |= !matches!(value, Some(Variable::Known(_)));
            match value {
                Some(Variable::Known(value)) => value,
                Some(Variable::Likely(value)) => self.guess.instead_of(value),
                Some(Variable::Encrypted) | None => self.guess.text(name),
            }
        };
        let mut text = String::new();
        for document in built.split_inclusive("\n---\n") {
            if is_exempt(document) {
                text += document;
            } else {
                text += &pattern.replace_all(document, &mut replace);
            }
        }
        if has_guessed {
            let message = "a variable that the sources do not settle";
            let help = "give it a value in the Kustomization's `postBuild.substitute`";
            guessed.push(Finding::warning(Code::UnsetVariable, message).help(help));
        }
        text
    }

    /// Of the shell's functions on a variable, only plain defaults are known.
    fn value(&self, name: &str, function: &str) -> Option<Variable> {
        let variable = self.values.get(name).cloned();
        if function.is_empty() {
            return variable;
        }
        let mut signs = [":=", ":-", "="].iter();
        let default = signs.find_map(|sign| function.strip_prefix(sign))?;
        match variable {
            Some(Variable::Known(value) | Variable::Likely(value)) if value.is_empty() => {}
            Some(variable) => return Some(variable),
            None => {}
        }
        if default.contains("${") {
            None
        } else if self.has_unknown_names {
            Some(Variable::Likely(default.into()))
        } else {
            Some(Variable::Known(default.into()))
        }
    }
}

fn is_exempt(document: &str) -> bool {
    if !document.contains(SWITCH) {
        return false;
    }
    let metadata = &parse_values(document).unwrap_or_default()["metadata"];
    metadata["labels"][SWITCH] == "disabled" || metadata["annotations"][SWITCH] == "disabled"
}
