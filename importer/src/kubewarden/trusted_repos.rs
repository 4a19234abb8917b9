//! trusted-repos: filters on registries, tags and images, of which an image must pass all.

use preclear_model::image::Reference;
use preclear_model::image::grammar::DOCKER_HUB;
use preclear_model::policy::Admit;

use crate::draft::{Draft, Rule, every_image};
use crate::glob::{Against, Glob, Part, has_wildcard, wildcard_matches};
use crate::input::Field;
use crate::lists;
use crate::note::Notes;

pub(super) fn read(settings: Field<'_>, blank: &Draft, mut shared: Notes) -> Vec<Draft> {
    shared.only(settings, "registries tags images");
    shared.only(settings.get("registries"), "allow reject");
    shared.only(settings.get("images"), "allow reject");
    shared.only(settings.get("tags"), "reject");

    let mut drafts = Vec::new();
    for (filter, action) in [
        ("registries", "allow"),
        ("images", "allow"),
        ("registries", "reject"),
        ("images", "reject"),
        ("tags", "reject"),
    ] {
        let Some(list) = settings.get(filter).get(action).if_set() else {
            continue;
        };
        let name = format!("{action}-{filter}");
        let mut notes = shared.clone();
        let mut draft = blank.clone();
        draft.suffix.clone_from(&name);
        if filter == "tags" {
            draft.add(vec![rejected_tags(&name, list, &mut notes)], notes);
            drafts.push(draft);
            continue;
        }
        let each = list.items().flat_map(|item| match filter {
            "registries" => registry(item),
            _ => image(item, action == "allow", &mut notes),
        });
        let mut globs: Vec<_> = each.collect();
        globs.iter_mut().for_each(|glob| glob.any_spelling = true);
        match action {
            "allow" => lists::allow_only(&mut draft, &name, &globs, notes),
            _ => lists::refuse(&mut draft, &name, &globs, notes),
        }
        drafts.push(draft);
    }
    if drafts.is_empty() {
        let mut draft = blank.clone();
        draft.add(Vec::new(), shared);
        drafts.push(draft);
    }
    drafts
}

fn rejected_tags(name: &str, list: Field<'_>, notes: &mut Notes) -> Rule {
    let deny_tags = lists::tags(list, lists::Tags::Globs, notes);
    if deny_tags.iter().any(|tag| wildcard_matches(tag, "latest")) {
        notes.looser(
            list,
            "a digest with no tag counted as `latest`, but now passes",
        );
    }
    Rule {
        deny_tags,
        ..Rule::new(name, every_image(), Admit::Any)
    }
}

fn registry(item: Field<'_>) -> Vec<Glob<'_>> {
    if item.text().contains('/') {
        return vec![Glob::nothing(item)];
    }
    let host = if item.text() == "*" {
        "**".into()
    } else {
        item.text().replace("**", "*") + "/**"
    };
    Glob::read(item, &host, Against::Qualified)
}

/// An entry with no tag matches a repository with any tag, and also that path on any registry.
fn image<'a>(item: Field<'a>, allows: bool, notes: &mut Notes) -> Vec<Glob<'a>> {
    let text = item.text();
    let mut name = text.replace('*', "**");
    let mut paths = Vec::new();
    if has_wildcard(text) {
        if text.contains([':', '@']) {
            return Glob::crossing(item, text, Against::Qualified);
        }
        let first = text.split('/').next().unwrap_or_default();
        if !first.contains('.') && !first.starts_with('*') {
            paths.push(name.clone());
        }
        if text.contains('/') && !first.contains(['.', '*', '?']) && first != "localhost" {
            name = format!("{DOCKER_HUB}/{name}");
        }
    } else {
        let Ok(image) = text.parse::<Reference>() else {
            return vec![Glob::unreadable(item)];
        };
        // The parser that it uses fills in `latest`, so it cannot tell that from no tag.
        if image.digest().is_some() || image.tag().is_some_and(|tag| tag.as_str() != "latest") {
            return Glob::exact(item, text);
        }
        let repository = image.repository();
        name = repository.to_string();
        if repository.host() == DOCKER_HUB {
            paths.push(repository.path().into());
            paths.extend(repository.path().strip_prefix("library/").map(String::from));
        }
    }
    let whole = |name: &str| {
        let last = name.rsplit('/').next().unwrap_or_default();
        let mut globs = Glob::read(item, &format!("{name}:*"), Against::Qualified);
        for glob in &mut globs {
            glob.part = Part::Whole;
            glob.reaches_tags = last.trim_end_matches('*').contains('*');
        }
        globs
    };
    let mut globs = whole(&name);
    if !allows {
        globs.extend(paths.iter().flat_map(|path| whole(&format!("*/{path}"))));
    } else if !paths.is_empty() {
        notes.stricter(
            item,
            "a Docker Hub name no longer admits the same path on every other registry",
        );
    }
    globs
}
