//! What a wildcard pattern over an image's text says of its repository, tag and digest.
//!
//! In these patterns `*` is any text, so it can run from the name into the tag or the digest. Each
//! way to divide the pattern at the `:` and the `@` is therefore tried.

use preclear_model::image::grammar::{DOCKER_HUB, DOCKER_HUB_ALIASES};
use preclear_model::image::is_host;
use regex::regex;

use crate::formula::{Atom, Formula};
use crate::glob::{self, Against, is_tag_glob, wildcard_matches};

const SPELLING: &str = "every spelling of a repository now counts alike: `nginx` is `docker.io/library/nginx`, and capitals or `:443` in a registry change nothing";
const PORT: &str = "a registry's port no longer counts as a tag";
const DIGITS: &str = "a pattern no longer matches by the digits of a digest";
const ALGORITHM: &str = "a digest of any algorithm now counts";

/// The whole reference, as the manifest has it.
pub(super) fn written(glob: &str) -> Formula {
    let mut ways = vec![name_and_tag(glob).and(unless_open(glob, Atom::HasDigest.into()))];
    for (before, after) in divisions(glob, '@') {
        ways.push(if_possible(digest(after), || name_and_tag(before)));
    }
    Formula::any(ways)
}

fn name_and_tag(glob: &str) -> Formula {
    let mut ways = vec![name(glob, Against::Written).and(unless_open(glob, has_tag()))];
    for (before, after) in divisions(glob, ':') {
        ways.push(if_possible(tag(after), || name(before, Against::Written)));
    }
    Formula::any(ways)
}

/// The reference with its registry filled in, and then its digest, or else its tag.
pub(super) fn qualified(glob: &str) -> Formula {
    let mut ways = vec![with_tag(glob, !Formula::from(Atom::HasDigest))];
    for (before, after) in divisions(glob, '@') {
        ways.push(if_possible(digest(after), || {
            name(before, Against::Qualified)
        }));
    }
    Formula::any(ways)
}

/// The reference with its registry filled in, and then its tag where `shows_tag` holds.
pub(super) fn with_tag(glob: &str, shows_tag: Formula) -> Formula {
    let mut ways = Vec::new();
    if glob.ends_with('*') {
        ways.push(name(glob, Against::Qualified));
    }
    for (before, after) in divisions(glob, ':') {
        let ending = effective_tag(after).and(shows_tag.clone());
        ways.push(if_possible(ending, || name(before, Against::Qualified)));
    }
    Formula::any(ways)
}

/// A pattern that ends in `*` takes whatever follows. Any other demands that nothing does.
fn unless_open(glob: &str, follows: Formula) -> Formula {
    if glob.ends_with('*') {
        Formula::TRUE
    } else {
        !follows
    }
}

/// The patterns for the text before and after a separator. A last `*` is left to [`unless_open`].
fn divisions(glob: &str, separator: char) -> Vec<(&str, &str)> {
    let mut divisions = Vec::new();
    for (index, character) in glob.char_indices() {
        if character == '*' && index + 1 < glob.len() {
            divisions.push((&glob[..=index], &glob[index..]));
        } else if character == separator || character == '?' {
            divisions.push((&glob[..index], &glob[index + 1..]));
        }
    }
    divisions
}

/// Spares the work on a name when its ending cannot occur.
fn if_possible(ending: Formula, start: impl FnOnce() -> Formula) -> Formula {
    if ending == Formula::FALSE {
        ending
    } else {
        start().and(ending)
    }
}

pub(super) fn has_tag() -> Formula {
    Atom::Tag("*".into()).into()
}

fn tag(glob: &str) -> Formula {
    if is_tag_glob(glob) {
        Atom::Tag(glob.into()).into()
    } else {
        Formula::FALSE
    }
}

/// The tag as written, or `latest` if there is neither tag nor digest.
pub(super) fn effective_tag(glob: &str) -> Formula {
    let is_bare = !has_tag().or(Atom::HasDigest);
    tag(glob).or(is_bare.and(is_tag_glob(glob) && wildcard_matches(glob, "latest")))
}

pub(super) fn digest(glob: &str) -> Formula {
    if let Ok(digest) = glob.parse() {
        return Atom::Digest(digest).into();
    }
    if !regex!(r"^[0-9a-fsh:*?]*$").is_match(glob) {
        return Formula::FALSE;
    }
    // No pattern has a `#`, so only its wildcards can match these stand-ins for the digits.
    let matches_every = |algorithm: &str, digits| {
        wildcard_matches(glob, &format!("{algorithm}:{}", "#".repeat(digits)))
    };
    if matches_every("sha256", 64) {
        let other_algorithm =
            Formula::from(Atom::Lost(ALGORITHM)).and(!matches_every("sha512", 128));
        return Formula::from(Atom::HasDigest).and(!other_algorithm);
    }
    let (start, digits) = glob.split_once(':').unwrap_or(("*", glob));
    let can_start = wildcard_matches(start, "sha256") && glob.starts_with(['*', '?', 's']);
    let can_fill = digits.contains('*') || digits.len() >= 64;
    Formula::from(Atom::Lost(DIGITS)).and(can_start && can_fill && !digits.contains(':'))
}

fn name(glob: &str, against: Against) -> Formula {
    let whole = repositories(&glob.replace('*', "**"), against);
    let mut matched = spelt_one_way(whole);
    // A last `:` can only be a port's, if the `*` after it takes in a slash.
    if let Some((host, after)) = glob.split_once(':')
        && let Some((port, rest)) = after.split_once('*')
        && !host.contains('/')
        && !after.contains(['/', ':', '@'])
        && regex!("^[0-9?]*$").is_match(port)
    {
        let with_port =
            format!("{host}:{port}").replace('*', "**") + "*/**" + &rest.replace('*', "**");
        let is_meant = is_host(host) || port.len() >= 4;
        let hosted = repositories(&with_port, against);
        matched = matched.or(if is_meant {
            spelt_one_way(hosted)
        } else {
            Formula::from(Atom::Lost(PORT)).and(hosted != Formula::FALSE)
        });
    }
    matched.or(Formula::from(Atom::Lost(SPELLING)).and(needs_odd_spelling(glob)))
}

/// Whether a pattern with an open start can match text that the normal spelling does not have.
fn needs_odd_spelling(glob: &str) -> bool {
    let start = glob.split('/').next().unwrap_or_default();
    if !start.contains(['*', '?']) {
        return false;
    }
    let spelt =
        |host: &str| wildcard_matches(start, host) || wildcard_matches(glob, &format!("{host}/#"));
    let has_alias = DOCKER_HUB_ALIASES.into_iter().any(spelt) && !spelt(DOCKER_HUB);
    has_alias
        || start.contains("docker")
        || start.contains("443")
        || start.contains(|character: char| character.is_ascii_uppercase()) && start.contains('.')
}

/// The source matched one spelling of these repositories, and a policy matches them all.
fn spelt_one_way(repositories: Formula) -> Formula {
    if repositories == Formula::TRUE {
        return repositories;
    }
    repositories.and(!Formula::from(Atom::Lost(SPELLING)))
}

/// The repositories that a glob with our own wildcards matches.
fn repositories(glob: &str, against: Against) -> Formula {
    if !glob.is_empty() && glob.bytes().all(|byte| byte == b'*') {
        return Formula::TRUE;
    }
    let (certain, possible) = glob::patterns(glob, against);
    if glob.contains('?') && !possible.is_empty() {
        return Atom::SomeRepositories(possible).into();
    }
    Formula::in_repositories(certain)
}

pub(super) fn registry(glob: &str) -> Formula {
    match glob {
        "*" => Formula::TRUE,
        _ if glob.contains('/') => Formula::FALSE,
        _ => spelt_one_way(repositories(&format!("{glob}/**"), Against::Qualified)),
    }
}

/// The repository without its registry.
pub(super) fn path(glob: &str) -> Formula {
    if glob == "*" {
        return Formula::TRUE;
    }
    let anywhere = format!("*/{}", glob.replace('*', "**"));
    spelt_one_way(repositories(&anywhere, Against::Qualified))
}

/// The last segment of the repository.
pub(super) fn last_segment(glob: &str) -> Formula {
    match glob {
        "*" => Formula::TRUE,
        _ if glob.contains('/') => Formula::FALSE,
        _ => repositories(&format!("**/{glob}"), Against::Qualified),
    }
}
