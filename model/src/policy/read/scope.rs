//! Checks names and label selectors as the API server will, so that the output always applies.

use std::collections::BTreeSet;

use crate::Finding;
use crate::policy::namespace_list::is_glob;
use crate::policy::{KUBE_SYSTEM, NamespaceList, Namespaces, Operator, Selector, raw};
use crate::shape::Place;

pub(super) fn namespaces(raw: raw::Namespaces, at: &Place<'_>) -> Namespaces {
    let listed = namespace_list(raw.exclude, &at.field("exclude"));
    let mut exclude = BTreeSet::from_iter(listed.names().map(String::from));
    let globs = listed
        .entries()
        .filter(|entry| is_glob(entry))
        .map(String::from);
    // The whole list has been read, so a part of it cannot fail.
    let exclude_globs = NamespaceList::new(globs.collect()).unwrap_or_default();

    if !raw.include_kube_system {
        exclude.insert(KUBE_SYSTEM.into());
    } else if listed.contains(KUBE_SYSTEM) {
        let finding = Finding::invalid("`exclude` leaves out kube-system, which this covers");
        at.field("includeKubeSystem")
            .error(finding.help("remove one of the two"));
    }
    Namespaces {
        selector: selector(raw.selector, &at.field("selector")),
        exclude,
        exclude_globs,
    }
}

pub(crate) fn namespace_list(entries: Vec<String>, at: &Place<'_>) -> NamespaceList {
    let valid = at
        .items(entries)
        .filter(|(entry, at)| at.check(name_or_glob(entry)).is_some());
    at.check(NamespaceList::new(valid.map(|(entry, _)| entry).collect()))
        .unwrap_or_default()
}

fn name_or_glob(entry: &str) -> Result<(), Finding> {
    if !is_glob(entry) {
        return check_namespace(entry);
    }
    if entry.chars().all(|c| c == '*') {
        let finding = Finding::invalid(format!("{entry:?} matches every namespace"));
        return Err(finding.help("write some of the name too, as in `team-*`"));
    }
    let help =
        "use lower-case letters, digits and inner hyphens; the only wildcards are `*` and `?`";
    require(
        is_dns_label(&entry.replace(['*', '?'], "a")),
        entry,
        "a glob over namespaces",
        help,
    )
}

pub fn check_namespace(name: &str) -> Result<(), Finding> {
    dns_label("a namespace's name", name)
}

pub(super) fn namespace_names(names: Vec<String>, at: &Place<'_>) -> BTreeSet<String> {
    for (name, at) in at.items(&names) {
        at.check(check_namespace(name));
    }
    names.into_iter().collect()
}

pub(super) fn selector(selector: Selector, at: &Place<'_>) -> Selector {
    for (key, value) in &selector.match_labels {
        at.field("matchLabels")
            .field(key)
            .check(label_key(key).and(label_value(value)));
    }
    for (requirement, at) in at
        .field("matchExpressions")
        .items(&selector.match_expressions)
    {
        at.field("key").check(label_key(&requirement.key));
        for (value, at) in at.field("values").items(&requirement.values) {
            at.check(label_value(value));
        }
        let operator = requirement.operator;
        let takes_values = matches!(operator, Operator::In | Operator::NotIn);
        if takes_values == requirement.values.is_empty() {
            let need = if takes_values { "needs" } else { "takes no" };
            at.field("operator")
                .error(Finding::invalid(format!("`{operator}` {need} `values`")));
        }
    }
    selector
}

fn is_word(text: &str, longest: usize, inner: &str, edge: fn(char) -> bool) -> bool {
    text.len() <= longest
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || inner.contains(c))
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, 63, "-", |c| {
        c.is_ascii_lowercase() || c.is_ascii_digit()
    })
}

fn is_label_word(text: &str) -> bool {
    is_word(text, 63, "-_.", |c| c.is_ascii_alphanumeric())
}

fn require(valid: bool, text: &str, what: &str, help: &str) -> Result<(), Finding> {
    if valid {
        Ok(())
    } else {
        Err(Finding::invalid(format!("{text:?} cannot be {what}")).help(help))
    }
}

pub(super) fn dns_label(what: &str, text: &str) -> Result<(), Finding> {
    let help = "use up to 63 lower-case letters, digits and inner hyphens";
    require(is_dns_label(text), text, what, help)
}

fn label_key(key: &str) -> Result<(), Finding> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_label_word(name)
        }
        None => is_label_word(key),
    };
    require(
        valid,
        key,
        "a label's key",
        "write `name` or `example.com/name`",
    )
}

fn label_value(value: &str) -> Result<(), Finding> {
    let help = "use up to 63 letters and digits, with `-`, `_` or `.` inside";
    require(
        value.is_empty() || is_label_word(value),
        value,
        "a label's value",
        help,
    )
}
