//! Tells an image reference from other text. A false alarm teaches people to skip the warnings, so
//! only what is plainly an image counts.

use std::ops::Range;

use preclear_model::image::{Reference, grammar};
use regex::regex;

/// An image in a longer text.
pub(super) struct Mention<'a> {
    pub range: Range<usize>,
    /// The word before it, such as a flag or a key, and where that starts.
    pub label: Option<(usize, &'a str)>,
}

/// Whether a key, a flag or a variable's name says that its value is an image.
pub(super) fn announces_image(name: &str) -> bool {
    let ends_with = |ending: &str| {
        let letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
        let last = letters.take(ending.len()).map(|it| it.to_ascii_lowercase());
        last.eq(ending.bytes().rev())
    };
    let endings = ["image", "images", "imagename", "imageref"];
    endings.into_iter().any(ends_with) || name.starts_with("RELATED_IMAGE")
}

/// `is_announced` says that the name under which the text stands [`announces_image`].
pub(super) fn is_image(text: &str, is_announced: bool) -> bool {
    let has_path = text.contains('/');
    if !(is_announced || text.contains("@sha256:") || has_path && text.contains(':')) {
        return false;
    }
    let Ok(reference) = text.parse::<Reference>() else {
        return false;
    };
    let (name, ..) = grammar::split(text);
    let host = name.split_once('/').map(|(first, _)| first);
    let has_host = host.is_some_and(|host| host.contains(['.', ':']) || host == "localhost");
    // `kubernetes.io/os:linux` and `10.0.0.0/8:80` are well-formed references too. An image has a
    // tag that reads as a version or a commit, or a host that reads as a registry.
    let version = regex!(r":(latest|v[0-9][^/]*|[^/]*[0-9]\.[0-9][^/]*|([^/]*-)?[0-9a-f]{7,})$");
    let registry =
        regex!(r"^[^/]*(registry|docker|harbor|quay|cr\.|pkg\.dev|cgr\.dev|jfrog)[^/]*/");
    match reference.tag() {
        _ if reference.digest().is_some() => true,
        // A dot in the last part makes it a file, as in `example.com/logo.png`.
        None => {
            is_announced && has_host && !name.rsplit('/').take(1).any(|last| last.contains('.'))
        }
        Some(tag) if is_announced => has_path || !is_host_and_port(name, tag.as_str()),
        Some(_) => has_host && (version.is_match(text) || registry.is_match(text)),
    }
}

/// `tag: v1@sha256:…` is a part of an image, and not an image that is named `v1`.
fn is_pinned_tag(label: &str, text: &str) -> bool {
    regex!("(?i)(tag|version):?$").is_match(label) && regex!(r"^[\w.-]+@").is_match(text)
}

/// `postgres:16` is an image, and `images:8080` and `images.example:80` are addresses.
fn is_host_and_port(name: &str, tag: &str) -> bool {
    tag.parse::<u16>()
        .is_ok_and(|port| port >= 80 || name.contains('.'))
}

/// The images in an argument, a script or a whole file, but not in its comment lines or its URLs.
pub(super) fn mentions(text: &str, is_announced: bool) -> Vec<Mention<'_>> {
    let mut mentions = Vec::new();
    if !is_announced && !text.contains([':', '/']) {
        return mentions;
    }
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    for line in text.lines().filter(|it| !it.trim_start().starts_with('#')) {
        let mut label: Option<&str> = None;
        for word in line.split(|c: char| c.is_whitespace() || "\"'`,;()[]{}<>|".contains(c)) {
            if word.contains("://") {
                label = None;
                continue;
            }
            for part in word.split('=').filter(|part| !matches!(*part, "" | ":")) {
                if !label.is_some_and(|label| is_pinned_tag(label, part))
                    && is_image(part, is_announced || label.is_some_and(announces_image))
                {
                    let range = offset(part)..offset(part) + part.len();
                    mentions.push(Mention {
                        range,
                        label: label.map(|word| (offset(word), word)),
                    });
                }
                label = Some(part);
            }
        }
    }
    mentions
}

/// A regex for `imagePaths` that finds the mentioned image again, whatever its tag becomes.
pub(super) fn regex_for(text: &str, mention: &Mention<'_>) -> String {
    let (name, tag, digest) = grammar::split(&text[mention.range.clone()]);
    // Alone, `redis:` would match an address too.
    let label = mention.label.filter(|(_, word)| announces_image(word));
    let before = label.map_or("", |(start, _)| &text[start..mention.range.start]);
    let after = if tag.or(digest).is_some() { "[:@]" } else { "" };
    format!("{}({}{after})", regex::escape(before), regex::escape(name))
}
