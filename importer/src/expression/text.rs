//! Text that is known only at admission, and what matching it with a wildcard pattern means.

use preclear_model::image::grammar::MAX_REFERENCE;
use preclear_model::policy::{LabelRequirement, Operator, check_namespace};
use regex::regex;

use super::reference;
use crate::formula::{Atom, Formula, Owner, Read};
use crate::glob::{MAX_WILDCARDS, has_wildcard, wildcard_matches};

#[derive(Clone, PartialEq)]
pub(crate) enum Subject {
    /// The image, as the manifest has it.
    Image,
    /// The image with its registry, and with its digest or else its tag.
    Reference,
    /// The image with its registry and tag.
    ReferenceWithTag,
    Registry,
    /// The repository without its registry.
    Path,
    /// The last segment of the repository.
    Name,
    /// The tag, which is `latest` if there is no digest either.
    Tag,
    Digest,
    /// The first or last piece of some text that was split.
    Piece {
        of: Box<Subject>,
        separator: char,
        end: End,
    },
    ContainerName,
    Namespace,
    /// The value of a label that is there.
    Label(Owner, String),
    Operation,
    /// The kind of the object.
    Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    First,
    Last,
}

impl Subject {
    /// In the pattern, `*` is any text and `?` is any one character.
    pub(crate) fn matches(&self, glob: &str) -> Read<Formula> {
        let glob = &simplified(glob);
        if glob.len() > MAX_REFERENCE || glob.matches(['*', '?']).count() > MAX_WILDCARDS {
            return Err("a pattern is too long, or has too many wildcards".into());
        }
        Ok(match self {
            Self::Label(owner, key) => label(*owner, key, glob)?,
            _ if glob == "*" => Formula::TRUE,
            _ if glob.is_empty() => Formula::FALSE,
            Self::Image => reference::written(glob),
            Self::Reference => reference::qualified(glob),
            Self::ReferenceWithTag => reference::with_tag(glob, Formula::TRUE),
            Self::Registry => reference::registry(glob),
            Self::Path => reference::path(glob),
            Self::Name => reference::last_segment(glob),
            Self::Tag => reference::effective_tag(glob),
            Self::Digest => reference::digest(glob),
            Self::Piece { of, separator, end } => piece(of, *separator, *end, glob)?,
            Self::ContainerName => return Err("it depends on a container's name".into()),
            Self::Namespace => {
                let is_possible = check_namespace(&glob.replace(['*', '?'], "a")).is_ok();
                Formula::from(Atom::Namespace(glob.clone())).and(is_possible)
            }
            Self::Operation => operation(glob),
            Self::Kind => kind(glob),
        })
    }
}

/// `?*` is the idiom for "not empty", which no part of a reference is.
fn simplified(glob: &str) -> String {
    let glob = regex!(r"\*+").replace_all(glob, "*");
    let whole_part = regex!(r"(^|[/:@])(?:\?\*|\*\?)($|[/:@])");
    // Twice, since two neighbours share their separator.
    let glob = whole_part.replace_all(&glob, "$1*$2");
    whole_part.replace_all(&glob, "$1*$2").into()
}

fn label(owner: Owner, key: &str, glob: &str) -> Read<Formula> {
    if glob == "*" {
        return Ok(Formula::TRUE);
    }
    if has_wildcard(glob) {
        return Err("a policy cannot select labels by a wildcard".into());
    }
    let requirement = LabelRequirement {
        key: key.into(),
        operator: Operator::In,
        values: vec![glob.into()],
    };
    Ok(Atom::Label(owner, requirement).into())
}

/// Preclear judges an image when it is first used, which is nearly always at creation.
fn operation(glob: &str) -> Formula {
    let is_update = Formula::from(Atom::Lost("an update is now judged as a creation is"));
    let matches = |operation| wildcard_matches(glob, operation);
    match (matches("CREATE"), matches("UPDATE")) {
        (true, false) => !is_update,
        (false, true) => is_update,
        (both, _) => both.into(),
    }
}

/// One rule holds for Pods and for the workloads that make them, so it is the one for Pods.
fn kind(glob: &str) -> Formula {
    let is_workload = Formula::from(Atom::Lost("a workload is now judged as its Pods are"));
    if wildcard_matches(glob, "Pod") {
        !is_workload
    } else {
        is_workload
    }
}

/// Says a pattern over a piece as patterns over the whole, where no `*` has to stop at the separator.
fn piece(whole: &Subject, separator: char, end: End, glob: &str) -> Read<Formula> {
    if glob.contains(separator) {
        return Ok(Formula::FALSE);
    }
    let is_image = *whole == Subject::Image && separator == '/';
    let (inner_end, outer_end) = match end {
        End::First => (glob.strip_suffix('*'), format!("{glob}{separator}*")),
        End::Last => (glob.strip_prefix('*'), format!("*{separator}{glob}")),
    };
    // No slash follows the `:` or `@` of a last segment.
    let ends_name = |start: &str| !has_wildcard(start) && start.contains([':', '@']);
    let is_open = glob.strip_suffix('*').is_some_and(ends_name);
    let stays_in_segment = is_image && end == End::Last && is_open;
    if !has_wildcard(glob) || stays_in_segment {
        Ok(whole.matches(glob)?.or(whole.matches(&outer_end)?))
    } else if inner_end.is_some_and(|rest| !has_wildcard(rest)) {
        whole.matches(glob)
    } else if is_image && end == End::First && glob.contains('.') {
        Subject::Registry.matches(glob)
    } else {
        Err("it searches inside a piece of split text".into())
    }
}
