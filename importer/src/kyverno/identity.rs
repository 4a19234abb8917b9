//! The identity that a `keyless` attestor trusts.

use std::collections::BTreeMap;

use preclear_model::policy::Claim;

use super::context::constant;
use crate::expression::jmespath::JmesPath;
use crate::glob::has_wildcard;
use crate::input::Field;
use crate::note::Notes;
use crate::signer::{self, Text, Who};

/// Fulcio's extensions as Kyverno names them, and the last number of each one's object identifier.
const EXTENSIONS: [(&str, u8, Claim); 5] = [
    ("githubWorkflowTrigger", 2, Claim::GithubWorkflowTrigger),
    ("githubWorkflowSha", 3, Claim::GithubWorkflowSha),
    ("githubWorkflowName", 4, Claim::GithubWorkflowName),
    (
        "githubWorkflowRepository",
        5,
        Claim::GithubWorkflowRepository,
    ),
    ("githubWorkflowRef", 6, Claim::GithubWorkflowRef),
];

pub(super) fn read(variables: &JmesPath, keyless: Field<'_>, notes: &mut Notes) -> Who {
    for path in ["rekor.ignoreTlog", "ctlog.ignoreSCT"] {
        let lenient = keyless.at(path);
        if lenient.is_true() {
            notes.stricter(lenient, signer::LOGS_ARE_CHECKED);
        }
    }
    Who::Keyless {
        issuer: text(variables, keyless, "issuer", notes),
        subject: text(variables, keyless, "subject", notes),
        claims: claims(variables, keyless.get("additionalExtensions"), notes),
    }
}

fn text(variables: &JmesPath, keyless: Field<'_>, name: &str, notes: &mut Notes) -> Text {
    let wildcard = keyless.get(name).if_set();
    let Some(regex) = keyless.get(&format!("{name}RegExp")).if_set() else {
        return match wildcard {
            Some(wildcard) => Text::wildcard(&constant(variables, wildcard, notes)),
            None => Text::anything(keyless, name, notes),
        };
    };
    if wildcard.is_some() {
        let message = format!("both `{name}` and `{name}RegExp` had to match");
        let help = format!("write one `{name}Regex` that says both");
        notes.unsupported(regex, message, help);
    }
    Text::unanchored(regex, &constant(variables, regex, notes), notes)
}

fn claims(
    variables: &JmesPath,
    extensions: Field<'_>,
    notes: &mut Notes,
) -> BTreeMap<Claim, String> {
    let mut claims = BTreeMap::new();
    for (key, field) in extensions.entries() {
        let known = EXTENSIONS.iter().find(|(name, number, _)| {
            key == *name || key == format!("1.3.6.1.4.1.57264.1.{number}")
        });
        let value = constant(variables, field, notes);
        if known.is_none() || has_wildcard(&value) {
            let message = format!("the extension `{key}` is unknown, or its value has a wildcard");
            let help = "give one of the signer's `claims` an exact value, or use `subjectRegex`";
            notes.unsupported(field, message, help);
        }
        claims.extend(known.map(|(_, _, claim)| (*claim, value)));
    }
    claims
}
