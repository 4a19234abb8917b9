//! The reference grammar of distribution/reference, as regexes that Go and Rust read alike.
//!
//! The parser and the generated CEL both use these, so that they cannot drift apart.

use std::sync::LazyLock;

use regex::Regex;

/// The longest reference, in characters.
pub const MAX_REFERENCE: usize = 1024;
/// The longest path of a repository, after it is normalised. The host does not count.
pub const MAX_REPOSITORY: usize = 255;

pub const DOCKER_HUB: &str = "docker.io";
pub const DOCKER_HUB_ALIASES: [&str; 3] = [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"];

pub const MAX_TAG: usize = 128;
const TAG: &str = "[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}";
/// A tag, but for [`MAX_TAG`].
pub const TAG_OF_ANY_LENGTH: &str = "[A-Za-z0-9_][A-Za-z0-9_.-]*";
/// A runtime takes this for the ID of a local image, so it is no repository.
pub const IMAGE_ID: &str = "^[0-9a-f]{64}$";

const SEGMENT: &str = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*";
const DOMAIN: &str = "[A-Za-z0-9]+(([.]|-+)[A-Za-z0-9]+)*";
const IPV6: &str = r"\[[0-9A-Fa-f:]+\]";
const PORT: &str = "[1-9][0-9]*";
const DIGEST: &str = "sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}";

fn name() -> String {
    format!("(({DOMAIN}|{IPV6})(:{PORT})?/)?{SEGMENT}(/{SEGMENT})*")
}

/// Matches exactly the well-formed references, apart from [`IMAGE_ID`] and the length limits.
pub fn reference() -> String {
    format!("^{}(:{TAG})?(@({DIGEST}))?$", name())
}

/// The name, tag and digest of a reference or of a pattern over references, none of them checked.
pub fn split(text: &str) -> (&str, Option<&str>, Option<&str>) {
    let (tagged, digest) = text
        .split_once('@')
        .map_or((text, None), |(a, b)| (a, Some(b)));
    match tagged.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag), digest),
        _ => (tagged, None, digest),
    }
}

#[expect(
    clippy::expect_used,
    reason = "only the constants above are compiled, and tests use each"
)]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the grammar is a valid regex")
}

pub(super) static IS_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{}$", name())));
pub(super) static IS_TAG: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{TAG}$")));
pub(super) static IS_DIGEST: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^({DIGEST})$")));
pub(super) static IS_IMAGE_ID: LazyLock<Regex> = LazyLock::new(|| compile(IMAGE_ID));
