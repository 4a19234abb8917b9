//! CEL that parses and normalises image references, as `preclear_model::image` does in Rust.

use preclear_model::image::grammar::{
    self, DOCKER_HUB, DOCKER_HUB_ALIASES, IMAGE_ID, MAX_REFERENCE, MAX_REPOSITORY,
};

use crate::cel::{Expr, Variables, all, cases, list, texts};

pub(super) const REFERENCES: &str = "references";

/// Everything before the tag or digest.
pub(super) const NAME: &str = "^([^@]*/)?[^:@]*";
/// The first segment and its slash, if that names a registry.
const HOST: &str = "^(localhost|[^/@]*[.:A-Z][^/@]*)/";
const TAG: &str = ":[^:/]+$";
/// The start of a malformed image, up to anything that could break the message's line.
const PRINTABLE: &str = r"^[^\x00-\x1f\x7f-\x9f]{0,100}";

/// Parses the `image` of each item in a list. Each result has these strings, and the `extra` ones:
/// `image` as written, `repository`, `tag` (`latest` if implied) and `digest`.
pub(super) fn parse(
    variables: &mut Variables,
    items: &Expr,
    extra: impl Fn(&Expr) -> Vec<(&'static str, Expr)>,
) -> Expr {
    parse_as(REFERENCES, variables, items, extra)
}

/// The same, into a variable of this name.
pub(super) fn parse_as(
    name: &str,
    variables: &mut Variables,
    items: &Expr,
    extra: impl Fn(&Expr) -> Vec<(&'static str, Expr)>,
) -> Expr {
    let parts = items.map("c", |c| {
        let image = c.field("image");
        let host = image.find(HOST);
        texts(
            extra(c).into_iter().chain([
                ("image", image.clone()),
                (
                    "host",
                    host.call::<Expr>("lowerAscii", [])
                        .call("replace", [":443/", "/"]),
                ),
                ("path", image.find(NAME).call("substring", [host.size()])),
                (
                    "tag",
                    image.split("@").at(0).find(TAG).call("replace", [":", ""]),
                ),
                ("digest", (image + "@").split("@").at(1)),
            ]),
        )
    });
    let references = variables
        .define("parts", "Each image, cut into its parts.", parts)
        .map("p", |p| {
            let (tag, digest) = (p.field("tag"), p.field("digest"));
            let carried = extra(p).into_iter().map(|(key, _)| key).chain(["image"]);
            texts(carried.map(|key| (key, p.field(key))).chain([
                ("repository", repository(p)),
                ("tag", tag.is("").and(digest.is("")).then("latest", &tag)),
                ("digest", digest),
            ]))
        });
    variables.define(
        name,
        "Each image in its normal spelling. A malformed one has no repository.",
        references,
    )
}

/// The normal spelling, or the empty string when the grammar refuses the image.
fn repository(parts: &Expr) -> Expr {
    let (image, host, path) = (
        parts.field("image"),
        parts.field("host"),
        parts.field("path"),
    );
    let grammatical = all([
        image.size().at_most(MAX_REFERENCE),
        !image.matches(IMAGE_ID),
        image.matches(grammar::reference()),
    ]);
    let hub = DOCKER_HUB_ALIASES.map(|alias| format!("{alias}/"));
    let on_hub = host.is_in(list([String::new()].into_iter().chain(hub)));
    let library = path.call("contains", ["/"]).then("", "library/");
    let is_longer = |path: Expr| Expr::from(MAX_REPOSITORY).below(path.size());
    let hub_path = library + &path;
    cases(
        [
            ((!grammatical).or(is_longer(path.clone())), "".into()),
            (
                on_hub,
                is_longer(hub_path.clone())
                    .then("", Expr::from(format!("{DOCKER_HUB}/")) + hub_path),
            ),
            (host.matches("[.:]|^localhost/"), host.clone() + &path),
        ],
        host.call("replace", ["/", ":443/"]) + path,
    )
}

pub(super) fn is_malformed(reference: &Expr) -> Expr {
    reference.field("repository").is("")
}

/// The image as a refusal names it. A malformed one is quoted, and cut short.
pub(super) fn shown(reference: &Expr) -> Expr {
    let image = reference.field("image");
    is_malformed(reference).then(Expr::from("\"") + image.find(PRINTABLE) + "\"", &image)
}

/// What a runtime goes by: `@` and the digest, or else `:` and the tag.
pub(super) fn version(reference: &Expr) -> Expr {
    let digest = reference.field("digest");
    digest.is("").then(
        Expr::from(":") + reference.field("tag"),
        Expr::from("@") + &digest,
    )
}

/// An image with no digest, as written but with an implied `latest` written out.
pub(super) fn with_tag(image: &Expr) -> Expr {
    image.clone() + image.matches(TAG).then("", ":latest")
}
