//! Flux's `postBuild` substitution.

use std::collections::{BTreeMap, BTreeSet};

use regex::{Captures, regex};

use crate::{Code, Finding};

/// As a label or an annotation, in the spelling that kustomize prints.
const DISABLED: &str = "kustomize.toolkit.fluxcd.io/substitute: disabled";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variables {
    pub values: BTreeMap<String, String>,
    /// Those that came from a Secret.
    pub secrets: Vec<String>,
}

impl Variables {
    /// A variable with no value here may have one in the cluster, so it is left as it is written.
    pub(crate) fn substitute(&self, built: &str, warnings: &mut Vec<Finding>) -> String {
        // `$$`, or `${name}` with whatever follows the name.
        let pattern = regex!(r"\$\$|\$\{([A-Za-z_][A-Za-z0-9_]*)([^}\n]*)\}");
        let mut unknown = BTreeSet::new();
        let mut replace = |found: &Captures<'_>| {
            let Some(name) = found.get(1) else {
                return "$".to_owned();
            };
            self.value(name.as_str(), &found[2]).unwrap_or_else(|| {
                unknown.insert(format!("${{{}}}", name.as_str()));
                found[0].to_owned()
            })
        };
        let documents = built.split_inclusive("\n---\n").map(|document| {
            if document.contains(DISABLED) {
                document.into()
            } else {
                pattern.replace_all(document, &mut replace)
            }
        });
        let text = documents.collect();
        if !unknown.is_empty() {
            let message = format!(
                "the sources have no value for {}",
                unknown.into_iter().collect::<Vec<_>>().join(", ")
            );
            let help =
                "an image with such a variable is not checked: give it a value in `postBuild`";
            warnings.push(Finding::warning(Code::UnsetVariable, message).help(help));
        }
        text
    }

    /// Of the shell's functions on a variable, only defaults are known.
    fn value(&self, name: &str, function: &str) -> Option<String> {
        let value = self.values.get(name).map(|value| value.replace('\n', ""));
        if function.is_empty() {
            return value;
        }
        let default = [":=", ":-", "="]
            .iter()
            .find_map(|sign| function.strip_prefix(sign))?;
        Some(
            value
                .filter(|value| !value.is_empty())
                .unwrap_or_else(|| default.into()),
        )
    }
}
