//! Globs over repositories. `*` stays inside a path segment and `**` crosses segments.

use std::fmt;
use std::str::FromStr;

use regex::Regex;

use super::grammar::{DOCKER_HUB, split};
use super::repository::{is_host, normal_host, split_host};
use super::{Malformed, Repository};
use crate::Finding;

/// A pattern, normalised as repositories are. It prints in that normal form.
#[derive(Debug, Clone)]
pub struct Pattern {
    text: String,
    /// Absent when comparing [`Self::stem`] is enough.
    regex: Option<Regex>,
}

impl Pattern {
    pub fn matches(&self, repository: &Repository) -> bool {
        let name = repository.as_str();
        match &self.regex {
            Some(regex) => regex.is_match(name),
            None if self.is_exact() => name == self.text,
            None => name.starts_with(self.stem()),
        }
    }

    /// The registry of every match, unless there is a wildcard in that.
    pub fn host(&self) -> Option<&str> {
        self.stem().split_once('/').map(|(host, _)| host)
    }

    /// Whether it names one repository.
    pub fn is_exact(&self) -> bool {
        !self.text.contains('*')
    }

    /// The text that every match starts with.
    pub fn stem(&self) -> &str {
        match self.text.split_once('*') {
            Some(_) if spans_library(&self.text) => &self.text[..=DOCKER_HUB.len()],
            Some((stem, _)) => stem,
            None => &self.text,
        }
    }

    /// Whether this plainly matches all that another does. In doubt, no.
    pub fn covers(&self, narrow: &Self) -> bool {
        let start = self.text.strip_suffix("**");
        let start = start.filter(|start| !start.contains("**"));
        let matches_name = |regex: &Regex| narrow.is_exact() && regex.is_match(&narrow.text);
        self == narrow
            || start.is_some_and(|start| narrow.text.starts_with(start))
            || self.regex.as_ref().is_some_and(matches_name)
    }

    /// Whether a repository could match both. In doubt, yes.
    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self.is_exact(), other.is_exact()) {
            (true, _) => other.covers(self),
            (_, true) => self.covers(other),
            _ => self.stem().starts_with(other.stem()) || other.stem().starts_with(self.stem()),
        }
    }

    /// Whether one of `others` [covers](Self::covers) this.
    pub fn is_within(&self, others: &[Self]) -> bool {
        others.iter().any(|other| other.covers(self))
    }

    pub(crate) fn may_meet(&self, others: &[Self]) -> bool {
        others.iter().any(|other| self.may_overlap(other))
    }

    /// An anchored regex, which Go and Rust read alike, for exactly the matching repositories.
    pub fn to_regex(&self) -> String {
        to_regex(&self.text)
    }
}

/// `docker.io/re**` has to cover `redis`, which lives under `library/`, as well as `redhat/ubi`.
fn spans_library(text: &str) -> bool {
    matches!(text.split_once('/'), Some((DOCKER_HUB, path))
        if !path.contains('/') && path.contains("**") && !path.starts_with("**"))
}

fn to_regex(text: &str) -> String {
    let mut body = text
        .replace('[', r"\[")
        .replace(']', r"\]")
        .replace('.', "[.]")
        .split("**")
        .map(|part| part.replace('*', "[^/]*"))
        .collect::<Vec<_>>()
        .join(".*");
    if spans_library(text) {
        body = body.replacen('/', "/(library/)?", 1);
    }
    format!("^{body}$")
}

impl FromStr for Pattern {
    type Err = Finding;

    fn from_str(written: &str) -> Result<Self, Finding> {
        check_spelling(written)?;
        let text = normalise(written);
        let stem = text.strip_suffix("/**").unwrap_or(&text);
        if text == "**" || !stem.contains('*') {
            return Ok(Self { text, regex: None });
        }
        let too_complex = |_| Finding::invalid(format!("{written:?} is too complex"));
        let regex = Some(Regex::new(&to_regex(&text)).map_err(too_complex)?);
        Ok(Self { text, regex })
    }
}

fn check_spelling(written: &str) -> Result<(), Finding> {
    let refuse = |message: &str, help: String| {
        Err(Finding::invalid(format!("the pattern {written:?} {message}")).help(help))
    };
    if let Some((_, rest)) = written.split_once("://") {
        return refuse("has a URL scheme", format!("write `{rest}`"));
    }
    let (untagged, tag, digest) = split(written);
    let looks_like_host = untagged == "localhost" || untagged.contains('.');
    if !untagged.contains('/') && looks_like_host && !untagged.starts_with("**") {
        let host = written.trim_end_matches('*');
        let help = format!("write `{host}/**` for everything in it");
        return refuse("is only a registry", help);
    }
    if tag.is_some() || digest.is_some() {
        let part = if tag.is_some() { "tag" } else { "digest" };
        return refuse(
            &format!("has a {part}, but patterns match the repository only"),
            format!(
                "write `{untagged}`. A rule's `tags` limit tags, and an exception takes exact ones"
            ),
        );
    }
    if written == "*" {
        let help = "write `**` for every image, or `docker.io/library/*` for Docker Hub's own";
        return refuse("could mean two things", help.into());
    }
    if written.contains("***") {
        return refuse("has three stars in a row", "write `*` or `**`".into());
    }
    if written.len() > 1 && written.ends_with('/') {
        let help = format!("write `{written}**` for everything under it");
        return refuse("ends in a slash", help);
    }
    // A digit is valid wherever a wildcard is: in a host, a port or a path.
    let example = written.replace("**", "1").replace('*', "1");
    match example.parse::<Repository>() {
        Ok(_) => Ok(()),
        Err(Malformed::Name) if written.contains(['?', '[', '{', '^', '$', '+']) => refuse(
            "can match no repository",
            "the only wildcards are `*` and `**`".into(),
        ),
        Err(why) => refuse("can match no repository", why.to_string()),
    }
}

fn normalise(written: &str) -> String {
    let (host, path) = split_host(written);
    if written.starts_with("**") && !host.is_some_and(is_host) {
        return written.into();
    }
    let host = host.map_or(DOCKER_HUB.into(), normal_host);
    let official = host == DOCKER_HUB && !path.contains('/') && !path.contains("**");
    format!("{host}/{}{path}", if official { "library/" } else { "" })
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_repositories_and_agree_with_their_regex_and_stem() {
        for (pattern, repository, expected) in [
            ("**", "a.example/b/c", true),
            ("ubuntu", "index.docker.io/library/ubuntu", true),
            ("ubuntu", "ubuntu-extra", false),
            ("myregistry.io/**", "MyRegistry.io:443/a/b", true),
            ("myregistry.io/**", "myregistry.io.example.com/x", false),
            ("myregistry.io/**", "myregistry.io:5000/x", false),
            ("r.example/*", "r.example/a", true),
            ("r.example/*", "r.example/a/b", false),
            ("r.example/*", "rxexample.io/a", false),
            ("*.gcr.io/**", "eu.gcr.io/a", true),
            ("*.gcr.io/**", "evil.example/x.gcr.io/a", false),
            ("docker.io/*", "nginx", true),
            ("docker.io/*", "other/nginx", false),
            ("docker.io/**", "other/nginx", true),
            ("re**", "redis", true),
            ("re**", "redhat/ubi", true),
            ("re**", "nginx", false),
            ("**/pause", "registry.k8s.io/pause", true),
            ("acme/**", "acme/web", true),
            ("acme/**", "Acme/web", false),
            ("[::1]:*/a", "[::1]:5000/a", true),
        ] {
            let (parsed, name) = (
                pattern.parse::<Pattern>().unwrap(),
                repository.parse().unwrap(),
            );
            assert_eq!(parsed.matches(&name), expected, "{pattern} on {repository}");
            assert_eq!(
                Regex::new(&parsed.to_regex())
                    .unwrap()
                    .is_match(name.as_str()),
                expected
            );
            assert!(!expected || name.as_str().starts_with(parsed.stem()));
        }
    }

    #[test]
    fn a_misspelt_pattern_gets_the_right_spelling() {
        for (pattern, help) in [
            ("r.example/a/b:**", "`r.example/a/b`"),
            ("nginx:1.25", "`nginx`"),
            ("r.example:5000/a@sha256:*", "`r.example:5000/a`"),
            ("*", "`**`"),
            ("ghcr.io", "`ghcr.io/**`"),
            ("ghcr.io*", "`ghcr.io/**`"),
            ("localhost:5000", "`localhost:5000/**`"),
            ("ghcr.io/acme/", "`ghcr.io/acme/**`"),
            ("https://ghcr.io/**", "`ghcr.io/**`"),
            ("ghcr.io/a?", "only wildcards"),
            ("ghcr.io/Acme/**", "lower case"),
            ("", "optional host"),
        ] {
            let finding = pattern.parse::<Pattern>().unwrap_err();
            assert!(
                finding.help.as_ref().unwrap().contains(help),
                "{pattern}: {finding}"
            );
        }
    }
}
