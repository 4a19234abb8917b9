//! The policy that `init` makes for the repositories in use, and its cases.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::Repository;

/// Registries where anyone can have a path, so that a rule covers only the paths in use. Each
/// stands for its subdomains too.
const SHARED_REGISTRIES: [&str; 14] = [
    "cgr.dev",
    "codeberg.org",
    "docker.io",
    "ecr-public.aws.com",
    "gcr.io",
    "ghcr.io",
    "icr.io",
    "lscr.io",
    "nvcr.io",
    "pkg.dev",
    "public.ecr.aws",
    "quay.io",
    "registry.digitalocean.com",
    "registry.gitlab.com",
];

const POLICY: &str = "\
# Admit an image from the registries below once `preclear sync` has approved its digest.
#
# To demand a signature, save your cosign public key as keys/release.pub, and take the `#` from
# the `signedBy` line of the rule for your own images.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: images
spec:
  mode: warn # Change it to enforce when nothing that you run gets a warning.
  signers:
    gate: {key: keys/gate.pub} # signs approvals off
    release: {key: keys/release.pub} # signs your images, and is not read until a rule names it
  approvers: [gate]
  rules:
";

const CASES: &str = "\
apiVersion: preclear.dev/v1
kind: ImagePolicyTest
# The cases judge as the policy will when it enforces, whichever mode it has.
mode: enforce
";

/// The start of the repositories that each rule covers, with one of them that is in use. One that
/// does not end in `/` is a whole repository.
type Prefixes = BTreeMap<String, String>;

pub(super) fn policy_and_cases(repositories: &BTreeSet<Repository>) -> (String, String) {
    let mut prefixes = Prefixes::new();
    for repository in repositories {
        let example = || repository.to_string();
        prefixes
            .entry(prefix_of(repository))
            .or_insert_with(example);
    }
    (policy(&prefixes), cases(&prefixes))
}

/// A registry, or one owner's path in a registry that is shared.
fn prefix_of(repository: &Repository) -> String {
    let host = repository.host();
    let is_at = |shared: &&str| host == *shared || host.ends_with(&format!(".{shared}"));
    if !SHARED_REGISTRIES.iter().any(is_at) {
        return format!("{host}/");
    }
    match repository.path().split_once('/') {
        Some((owner, _)) => format!("{host}/{owner}/"),
        None => repository.to_string(),
    }
}

/// A repository's name has no character that means anything inside YAML's double quotes.
fn policy(prefixes: &Prefixes) -> String {
    let rule = |name: &str, pattern: &str| {
        format!(
            "    - name: \"{name}\"\n      images: [\"{pattern}\"]\n      # signedBy: [release]\n"
        )
    };
    let mut text = POLICY.to_owned();
    for prefix in prefixes.keys() {
        text += &match prefix.strip_suffix('/') {
            Some(name) => rule(name, &format!("{name}/**")),
            None => rule(&format!("only {prefix}"), prefix),
        };
    }
    if prefixes.is_empty() {
        text += "    # No image was found, so this covers every registry.\n";
        text += &rule("all", "**");
    }
    text
}

fn cases(prefixes: &Prefixes) -> String {
    let [approved, other] = ["a", "b"].map(|digit| format!("sha256:{}", digit.repeat(64)));
    let mut examples: Vec<_> = prefixes.values().map(String::as_str).collect();
    if examples.is_empty() {
        examples.push("registry.example.com/web");
    }
    let case = |name: &str, image: String, refusal: Option<&str>| {
        let expect = match refusal {
            Some(message) => format!("deny\n    message: {message}"),
            None => "admit".into(),
        };
        format!("  - name: \"{name}\"\n    image: \"{image}\"\n    expect: {expect}\n")
    };

    let mut text = CASES.to_owned();
    text += "# The cases take these made-up digests as approved.\napproved:\n";
    for example in &examples {
        text += &format!("  - \"{example}@{approved}\"\n");
    }
    text += "cases:\n";
    for example in &examples {
        let name = format!("an approved digest of {example} is admitted");
        text += &case(&name, format!("{example}@{approved}"), None);
    }
    let first = examples[0];
    let (unapproved, tag) = (format!("{first}@{other}"), format!("{first}:v1"));
    text += &case(
        "any other digest is refused",
        unapproved,
        Some("is not approved"),
    );
    text += &case("a bare tag is refused", tag, Some("has no digest"));
    if !prefixes.is_empty() {
        let elsewhere = format!("elsewhere.invalid/web@{approved}");
        text += &case(
            "another registry is refused",
            elsewhere,
            Some("matches no rule"),
        );
    }
    text
}
