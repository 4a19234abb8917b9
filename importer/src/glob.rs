//! Other tools' image patterns. They match a reference as text, tag and all. Ours match its
//! repository, however that is spelt.

use preclear_model::image::grammar::{DOCKER_HUB, DOCKER_HUB_ALIASES, MAX_REFERENCE, split};
use preclear_model::image::{Digest, Pattern, Tag, is_host};
use preclear_model::policy::TagGlobs;
use regex::Regex;

use crate::input::Field;

pub(crate) const MAX_WILDCARDS: usize = 16;

/// The text that a tool compares with its patterns.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Against {
    /// The reference as the manifest has it.
    Written,
    /// The reference with a registry, and a tag or a digest, always filled in.
    Qualified,
}

/// Which of a repository's images a pattern matches.
#[derive(Clone, PartialEq)]
pub(crate) enum Part {
    Whole,
    /// All but those that are written with a digest alone.
    AnyTag,
    AnyDigest,
    /// One tag, with no digest after it.
    Tag(Tag),
    /// A glob over tags. If it ends in `*`, any digest may follow the tag.
    Tags(String),
    Digest(Digest),
    /// Only the bare name, which means `latest`.
    Untagged,
    /// Some of them, or none, in a way that a policy cannot say.
    Other,
}

#[derive(Clone)]
pub(crate) struct Glob<'a> {
    pub at: Field<'a>,
    /// Repositories of which it matches some spelling.
    pub certain: Vec<Pattern>,
    /// With these, everything that it matches or was plainly meant to.
    pub possible: Vec<Pattern>,
    pub part: Part,
    /// Text between wildcards, as in `*-debug*`, can also be found in a tag.
    pub reaches_tags: bool,
    /// Whether the tool, too, takes every spelling of a Docker Hub name for the same repository.
    pub any_spelling: bool,
    /// It holds a variable or syntax that we do not read, so it could match anything.
    pub unreadable: bool,
}

impl<'a> Glob<'a> {
    /// A pattern in which `*` crosses `/`, and `?` is any character.
    pub(crate) fn crossing(at: Field<'a>, text: &str, against: Against) -> Vec<Self> {
        Self::read(at, &text.replace('*', "**"), against)
    }

    /// Plain text that is a whole reference.
    pub(crate) fn exact(at: Field<'a>, text: &str) -> Vec<Self> {
        Self::plain(at, text, "")
    }

    /// Plain text that starts a reference.
    pub(crate) fn prefix(at: Field<'a>, text: &str) -> Vec<Self> {
        Self::plain(at, text, "**")
    }

    fn plain(at: Field<'a>, text: &str, rest: &str) -> Vec<Self> {
        if has_wildcard(text) {
            return vec![Self::nothing(at)];
        }
        Self::read(at, &format!("{text}{rest}"), Against::Written)
    }

    pub(crate) fn nothing(at: Field<'a>) -> Self {
        Self {
            at,
            certain: Vec::new(),
            possible: Vec::new(),
            part: Part::Other,
            reaches_tags: false,
            any_spelling: false,
            unreadable: false,
        }
    }

    pub(crate) fn unreadable(at: Field<'a>) -> Self {
        Self {
            unreadable: true,
            ..Self::nothing(at)
        }
    }

    /// A pattern with our wildcards. `registry:5000**` has two readings: a tag, and a port.
    pub(crate) fn read(at: Field<'a>, text: &str, against: Against) -> Vec<Self> {
        let wildcards = text.replace("**", "*").matches(['*', '?']).count();
        if text.contains(['{', '[', '$', '\\'])
            || text.len() > MAX_REFERENCE
            || wildcards > MAX_WILDCARDS
        {
            return vec![Self::unreadable(at)];
        }
        let (name, tag, digest) = split(text);
        let image = Self::image(at, name, tag, digest, against);
        let Some((port, rest)) = tag.and_then(|tag| tag.split_at_checked(tag.find(['*', '?'])?))
        else {
            return vec![image];
        };
        let can_cross = rest.contains("**") || rest.contains('?');
        let is_about_tags = name.contains('/') || (name == "**" && port.is_empty());
        if is_about_tags || !can_cross || !port.bytes().all(|byte| byte.is_ascii_digit()) {
            return vec![image];
        }
        let part = if rest == "**" && digest.is_none() {
            Part::Whole
        } else {
            Part::Other
        };
        let registry = Self::of(at, &format!("{name}:{port}*/**"), part, against);
        if is_host(name) && !has_wildcard(name) {
            vec![registry]
        } else {
            vec![image, registry]
        }
    }

    fn image(
        at: Field<'a>,
        name: &str,
        tag: Option<&str>,
        digest: Option<&str>,
        against: Against,
    ) -> Self {
        let last = name.rsplit('/').next().unwrap_or_default();
        let first_star = last.find('*').map(|star| name.len() - last.len() + star);
        let tag = tag.map(|tag| shorten_stars(tag, "*"));
        let part = match (tag.as_deref(), digest) {
            (None, None) if name.ends_with('*') => Part::Whole,
            (None, None) => match first_star {
                // The text after the star has to end the reference, where the tag is.
                Some(star) => {
                    return Self::of(at, &format!("{}**", &name[..star]), Part::Other, against);
                }
                None if against == Against::Written => Part::Untagged,
                None => Part::Other,
            },
            (Some("*"), None) => Part::AnyTag,
            (Some(tag), None) if has_wildcard(tag) && is_tag_glob(tag) => Part::Tags(tag.into()),
            (Some(tag), None) => tag.parse().map_or(Part::Other, Part::Tag),
            (None | Some("*"), Some(digest))
                if matches!(digest.trim_end_matches('*'), "" | "sha256:")
                    && digest.ends_with('*') =>
            {
                Part::AnyDigest
            }
            (_, Some(digest)) => digest.parse().map_or(Part::Other, Part::Digest),
        };
        let reaches_tags = tag.is_none() && last.trim_end_matches('*').contains('*');
        Self {
            reaches_tags,
            ..Self::of(at, name, part, against)
        }
    }

    fn of(at: Field<'a>, name: &str, part: Part, against: Against) -> Self {
        let (certain, possible) = patterns(name, against);
        Self {
            certain,
            possible,
            part,
            ..Self::nothing(at)
        }
    }

    pub(crate) fn widest(&self) -> impl Iterator<Item = Pattern> {
        self.certain.iter().chain(&self.possible).cloned()
    }
}

/// What a name with our wildcards matches, as [`Glob::certain`] and [`Glob::possible`].
pub(crate) fn patterns(name: &str, against: Against) -> (Vec<Pattern>, Vec<Pattern>) {
    let (mut certain, short) = repositories(&shorten_stars(&name.replace('?', "**"), "**"));
    let mut possible = Vec::new();
    let first = name.split('/').next().unwrap_or_default();
    if against == Against::Written {
        certain.extend(short);
    } else if !first.starts_with('*') && !is_host(first) {
        possible = short;
    }
    if name.contains('?') {
        possible.append(&mut certain);
    }
    (valid(certain), valid(possible))
}

pub(crate) fn is_tag_glob(glob: &str) -> bool {
    TagGlobs::check(glob).is_ok()
}

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// A regex for the whole of a text in which `*` is any text and `?` any one character.
pub(crate) fn wildcard_regex(text: &str) -> String {
    let each = text.chars().map(|character| match character {
        '*' => ".*".into(),
        '?' => ".".into(),
        '-' | '#' | '&' | '~' => character.into(),
        _ => regex::escape(&character.to_string()),
    });
    each.collect()
}

pub(crate) fn wildcard_matches(pattern: &str, text: &str) -> bool {
    if !has_wildcard(pattern) {
        return pattern == text;
    }
    Regex::new(&format!("^{}$", wildcard_regex(pattern))).is_ok_and(|regex| regex.is_match(text))
}

fn shorten_stars(text: &str, run: &str) -> String {
    regex::regex!(r"\*{2,}").replace_all(text, run).into()
}

/// The patterns for names that start with a registry, and those for Docker Hub's short names.
/// Our patterns decide between the two by their first segment, so a wildcard there is spelt out.
fn repositories(name: &str) -> (Vec<String>, Vec<String>) {
    if name.starts_with("**") {
        return (vec![name.into()], Vec::new());
    }
    let (first, path) = name.split_at(name.find('/').unwrap_or(name.len()));
    if let Some((before, after)) = first.split_once("**") {
        let (mut hosted, mut short) = repositories(&format!("{before}*/**{after}{path}"));
        let within_segment = repositories(&format!("{before}*{after}{path}"));
        hosted.extend(within_segment.0);
        short.extend(within_segment.1);
        return (hosted, short);
    }
    if path.is_empty() {
        return (Vec::new(), vec![format!("{DOCKER_HUB}/library/{first}")]);
    }
    let mut hosts = Vec::new();
    let mut short = Vec::new();
    if is_host(first) {
        hosts.push(first.to_owned());
    } else {
        short.push(format!("{DOCKER_HUB}/{name}"));
        for (star, _) in first.match_indices('*') {
            let before = &first[..star];
            let after = &first[star + 1..];
            hosts.extend([".", ":"].map(|mark| format!("{before}*{mark}*{after}")));
        }
    }
    if first.contains('*') {
        let special = ["localhost"].into_iter().chain(DOCKER_HUB_ALIASES);
        let matching = special.filter(|host| wildcard_matches(first, host));
        hosts.extend(matching.map(Into::into));
    }
    (hosts.into_iter().map(|host| host + path).collect(), short)
}

/// A pattern that does not parse can match no well-formed image.
fn valid(texts: Vec<String>) -> Vec<Pattern> {
    let mut patterns: Vec<Pattern> = Vec::new();
    for pattern in texts.iter().filter_map(|text| text.parse().ok()) {
        if !patterns.iter().any(|kept| kept.covers(&pattern)) {
            patterns.push(pattern);
        }
    }
    patterns
}
