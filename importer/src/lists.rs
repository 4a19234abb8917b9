//! Lists of image patterns, by their role. Where a pattern has no exact equal, one that demands or
//! refuses is widened, and one that admits or exempts is narrowed.

use std::collections::BTreeMap;

use preclear_model::image::grammar::DOCKER_HUB;
use preclear_model::image::{Pattern, Tag};
use preclear_model::policy::{Admit, Unmatched};

use super::draft::{Draft, Rule, every_image};
use super::glob::{Glob, Part, has_wildcard, is_tag_glob};
use super::note::Notes;
use crate::input::Field;

pub(crate) const TAG_BESIDE_DIGEST: &str =
    "a refused tag is now also refused when a digest follows it";
pub(crate) const NEEDS_DIGEST: &str = "nothing resolves tags at admission now, so these images need a digest in their manifests, which `preclear pin` writes";

/// The repositories of which a rule demands something.
pub(crate) fn demanded(globs: &[Glob<'_>], notes: &mut Notes) -> Vec<Pattern> {
    let mut images = Vec::new();
    for glob in globs {
        if glob.unreadable {
            images.extend(every_image());
        }
        if !is_usable(glob, notes) {
            continue;
        }
        let text = glob.at.text();
        match glob.part {
            Part::Whole => {}
            Part::AnyTag => notes.stricter(
                glob.at,
                "a pattern that ends in `:*` now also covers images that are written with a digest alone",
            ),
            _ => notes.stricter(
                glob.at,
                format!("`{text}` now covers every tag and digest: a rule is chosen by repository only"),
            ),
        }
        images.extend(widened(glob, notes));
    }
    images
}

fn widened(glob: &Glob<'_>, notes: &mut Notes) -> Vec<Pattern> {
    let text = glob.at.text();
    if let Some(wider) = glob.possible.first() {
        notes.stricter(
            glob.at,
            format!("`{text}` is read as `{wider}`, which matches more"),
        );
    }
    if glob.reaches_tags {
        notes.looser(
            glob.at,
            format!("`{text}` could match by the tag, but now matches by repository only"),
        );
    }
    glob.widest().collect()
}

fn is_usable(glob: &Glob<'_>, notes: &mut Notes) -> bool {
    let text = glob.at.text();
    let matches_something = glob.widest().next().is_some();
    if glob.unreadable {
        notes.unsupported(
            glob.at,
            format!("the pattern `{text}` holds a variable, or more than plain wildcards"),
            "list the repositories, with `*` inside a path segment and `**` across segments",
        );
    } else if !matches_something {
        notes.info(
            glob.at,
            format!("`{text}` can match no image, and is left out"),
        );
    }
    matches_something
}

/// Says where letting a whole repository through lets more references through than the glob did.
pub(crate) fn note_spellings(glob: &Glob<'_>, notes: &mut Notes) {
    let on_hub = |pattern: &Pattern| pattern.stem().starts_with(&format!("{DOCKER_HUB}/"));
    if !glob.any_spelling && glob.certain.iter().any(on_hub) {
        notes.looser(
            glob.at,
            "every spelling of a Docker Hub name now counts: `nginx` is `docker.io/library/nginx`",
        );
    }
    if matches!(glob.part, Part::AnyTag | Part::Tags(_)) {
        notes.looser(
            glob.at,
            "a pattern with a wildcard for the tag now also lets through a digest with no tag",
        );
    }
}

/// What a list lets through: whole repositories, and exact references.
#[derive(Default)]
pub(crate) struct Exempt {
    pub repositories: Vec<Pattern>,
    pub references: Vec<String>,
}

pub(crate) fn exempt(globs: &[Glob<'_>], notes: &mut Notes) -> Exempt {
    let mut exempt = Exempt::default();
    globs.iter().for_each(|glob| exempt.add(glob, notes));
    exempt
}

impl Exempt {
    fn add(&mut self, glob: &Glob<'_>, notes: &mut Notes) {
        if !is_usable(glob, notes) {
            return;
        }
        let text = glob.at.text();
        match (&glob.part, glob.certain.as_slice()) {
            (Part::Whole | Part::AnyTag, [_, ..]) => {
                self.repositories.extend(glob.certain.iter().cloned());
                let open_host = |pattern: &&Pattern| {
                    !pattern.stem().contains('/') && !pattern.stem().is_empty()
                };
                if let Some(host) = glob.certain.iter().find(open_host) {
                    let stem = host.stem();
                    notes.info(glob.at, format!("`{text}` also lets through any registry whose name starts with `{stem}`, as it did before: consider naming the registry in full"));
                }
                if glob.reaches_tags {
                    notes.stricter(glob.at, format!("`{text}` no longer matches by the tag"));
                }
            }
            (Part::Tag(tag), [one]) if one.is_exact() => {
                self.references.push(format!("{one}:{tag}"))
            }
            (Part::Digest(digest), [one]) if one.is_exact() => {
                self.references.push(format!("{one}@{digest}"))
            }
            (Part::Untagged, [one]) if one.is_exact() => {
                notes.looser(glob.at, format!("`{text}` matched only with no tag, and may now also be written with `:latest`"));
                self.references.push(format!("{one}:{}", Tag::latest()));
            }
            _ => {
                return notes.stricter(glob.at, format!("`{text}` has no exact equal, and lets nothing through now: list whole repositories or exact references"));
            }
        }
        note_spellings(glob, notes);
    }
}

/// Makes a draft admit only what these patterns match.
pub(crate) fn allow_only(draft: &mut Draft, name: &str, globs: &[Glob<'_>], mut notes: Notes) {
    let mut whole = Exempt::default();
    let mut partial: Vec<Rule> = Vec::new();
    for glob in globs {
        let (admit, tags) = match &glob.part {
            Part::Tags(tags) if tags.ends_with('*') && !glob.certain.is_empty() => {
                (Admit::Any, Some(tags.clone()))
            }
            Part::AnyDigest if !glob.certain.is_empty() => (Admit::Pinned, None),
            _ => {
                whole.add(glob, &mut notes);
                continue;
            }
        };
        note_spellings(glob, &mut notes);
        let is_alike = |rule: &&mut Rule| rule.images == glob.certain && rule.admit == admit;
        if let Some(rule) = partial.iter_mut().find(is_alike) {
            rule.allow_tags.extend(tags);
            continue;
        }
        let mut limited = partial.iter().flat_map(|rule| &rule.images);
        if limited.any(|earlier| glob.certain.iter().any(|it| earlier.may_overlap(it))) {
            notes.stricter(glob.at, "where two patterns limit the tags or digests of one repository, both must now be met");
        }
        partial.push(Rule {
            allow_tags: tags.into_iter().collect(),
            ..Rule::new(name, glob.certain.clone(), admit)
        });
    }
    // Every rule that matches must be met, but the source's list needed only one.
    for rule in &mut partial {
        let overlaps = |whole: &Pattern| rule.images.iter().any(|it| it.may_overlap(whole));
        rule.exclude.clone_from(&whole.repositories);
        rule.exclude.retain(overlaps);
    }
    partial.insert(0, Rule::new(name, whole.repositories, Admit::Any));
    draft.unmatched = Unmatched::Deny;
    draft.exempt(&whole.references);
    draft.add(partial, notes);
}

/// Makes a draft refuse what these patterns match.
pub(crate) fn refuse(draft: &mut Draft, name: &str, globs: &[Glob<'_>], mut notes: Notes) {
    let mut whole = Vec::new();
    let mut by_tag: BTreeMap<String, Vec<Pattern>> = BTreeMap::new();
    for glob in globs {
        let tag = match &glob.part {
            Part::Tag(tag) => tag.to_string(),
            Part::Tags(tags) => tags.clone(),
            Part::Digest(digest) => {
                notes.stricter(
                    glob.at,
                    "a refused digest is now revoked, in every repository",
                );
                draft.revoked.push(digest.clone());
                continue;
            }
            _ => {
                whole.extend(demanded(std::slice::from_ref(glob), &mut notes));
                continue;
            }
        };
        if !tag.ends_with('*') {
            notes.stricter(glob.at, TAG_BESIDE_DIGEST);
        }
        if is_usable(glob, &mut notes) {
            let images = widened(glob, &mut notes);
            by_tag.entry(tag).or_default().extend(images);
        }
    }
    let mut rules = vec![Rule::new(name, whole, Admit::Never)];
    for (tag, images) in by_tag {
        let mut rule = Rule::new(name, images, Admit::Any);
        rule.deny_tags.push(tag);
        rules.push(rule);
    }
    draft.add(rules, notes);
}

/// How a tool reads a list of tags.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tags {
    Exact,
    Globs,
}

/// The entries of a list of tags that can match one.
pub(crate) fn tags(list: Field<'_>, read_as: Tags, notes: &mut Notes) -> Vec<String> {
    let usable = list.items().filter(|item| {
        let text = item.text();
        let usable = is_tag_glob(text) && (read_as == Tags::Globs || !has_wildcard(text));
        if !usable {
            notes.info(*item, format!("`{text}` can match no tag, and is left out"));
        }
        usable
    });
    usable.map(|item| item.text().into()).collect()
}
