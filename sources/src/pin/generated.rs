//! Where a release takes a value when its object is in no file, since a template has made it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use preclear_model::yaml::Node;
use preclear_model::yaml::edit::path;

use super::entries::field;
use super::places::{File, Places};
use crate::compare::images;
use crate::json::{given, items};
use crate::recipe::Recipe;
use crate::release::Release;
use crate::unit::Declaration;
use crate::{Sources, Unit, files};

/// How a place holds values, with the path to it.
pub(super) enum Form {
    Values(Vec<String>),
    /// A list of `{name, value}`.
    Parameters(Vec<String>),
}

/// A file, the position of a document in it, and a place there.
type Place<'a> = (&'a File, usize, Form);

/// The ApplicationSet or the ResourceSet that has made a unit's object.
pub(super) fn set_of<'a>(sources: &'a Sources, unit: &Unit) -> Option<&'a Declaration> {
    let holder = &sources.units[*unit.needs().first()?];
    match *holder.recipe {
        Recipe::ApplicationSet(_) | Recipe::ResourceSet(_) => holder.declaration.as_ref(),
        _ => None,
    }
}

/// Whether a generated Application could have a file to itself, instead of this one. A file that a
/// missing one would override is meant for several, even if the Target shows only one of them.
pub(super) fn has_a_better_place(places: &Places<'_>, file: &File) -> bool {
    let unit = places.unit;
    let shares_it =
        |other: &Unit| other.name != unit.name && other.rendered.reads.contains(&file.path);
    let is_shared = || overrides(places).is_some() && places.sources.units.iter().any(shares_it);
    set_of(places.sources, unit).is_some() && (missing_values(places).is_some() || is_shared())
}

/// The strongest `.argocd-source` file that the release does not share. It may be missing.
fn overrides<'a>(places: &'a Places<'_>) -> Option<&'a File> {
    let paths = places.unit.planned_from.iter();
    paths
        .filter(|path| is_override(path))
        .find_map(|path| places.at(path))
}

/// The strongest file of values that the release would read if it were there.
fn missing_values<'a>(places: &'a Places<'_>) -> Option<&'a File> {
    let repository = &places.sources.renderer.repository;
    let may_create = |path: &&PathBuf| {
        !path.exists() && !is_override(path) && files::is_yaml(path) && !repository.is_ours(path)
    };
    let paths = places.unit.planned_from.iter();
    paths.filter(may_create).find_map(|path| places.at(path))
}

fn is_override(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with(".argocd-source")
}

/// A file that belongs to the one application comes first. `may_be_weak` says that nothing would
/// override a file of values.
pub(super) fn places_for_values<'a>(places: &'a Places<'_>, may_be_weak: bool) -> Vec<Place<'a>> {
    if let Some(file) = missing_values(places).filter(|_| may_be_weak) {
        return vec![(file, 0, Form::Values(Vec::new()))];
    }
    if let Some(file) = overrides(places) {
        return vec![(file, 0, in_application(places, "helm"))];
    }
    if all_alike(places) {
        in_template(places)
    } else {
        Vec::new()
    }
}

/// `valuesObject` would take the place of an Application's `values`.
fn in_application(places: &Places<'_>, helm: &str) -> Form {
    let has_text = places.unit.declaration.as_ref().is_some_and(|by| {
        let spec =
            &places.sources.units[by.needs[0]].rendered.resources()[by.resource].json["spec"];
        let source = items(&spec["sources"])
            .get(by.part)
            .unwrap_or(&spec["source"]);
        given(&source["helm"]["values"]).is_some() && source["helm"].get("valuesObject").is_none()
    });
    if has_text {
        Form::Parameters(path(&format!("{helm}.parameters")))
    } else {
        Form::Values(path(&format!("{helm}.valuesObject")))
    }
}

/// Whether every release that may come from the same template has the same images, so that one pin
/// serves them all.
fn all_alike(places: &Places<'_>) -> bool {
    let (sources, unit) = (places.sources, places.unit);
    let (Some(own), Some(release)) = (&unit.declaration, places.release()) else {
        return false;
    };
    let holder = &sources.units[own.needs[0]];
    let is_sibling = |other: &&Unit| {
        let Some(by) = &other.declaration else {
            return false;
        };
        let its_holder = &sources.units[by.needs[0]];
        match (&*holder.recipe, &*other.recipe) {
            (Recipe::Helmfile(_), _) => {
                // Two environments may each have a link to one file.
                let file = |unit: &Unit| unit.recipe.source().map(crate::files::identity);
                by.name == own.name && file(its_holder) == file(holder)
            }
            (Recipe::ResourceSet(_), Recipe::Chart(other)) => {
                its_holder.name == holder.name && has_one_name(other, release)
            }
            _ => its_holder.name == holder.name && by.part == own.part,
        }
    };
    let unpinned = |unit: &Unit| -> HashSet<_> {
        images(unit.inputs())
            .iter()
            .map(|image| unit.meant(image).unpinned())
            .collect()
    };
    let own = unpinned(unit);
    sources
        .units
        .iter()
        .filter(is_sibling)
        .all(|other| unpinned(other) == own)
}

fn has_one_name(one: &Release, other: &Release) -> bool {
    one.chart.release_name() == other.chart.release_name()
}

fn in_template<'a>(places: &'a Places<'_>) -> Vec<Place<'a>> {
    let Some(own) = &places.unit.declaration else {
        return Vec::new();
    };
    let holder = &places.sources.units[own.needs[0]];
    let mut found = Vec::new();
    for file in &places.files {
        let declaring = places.sources.declaring(holder, &file.input);
        for (at, document) in file.documents.iter().enumerate() {
            let is_the_set = declaring.iter().any(|it| it.span() == document.span());
            let positions = |list: &str, key: &str, wanted: &str| -> Vec<_> {
                let items = document.at(list).and_then(Node::items).unwrap_or_default();
                (0..items.len())
                    .filter(|at| field(&items[*at], key) == wanted)
                    .collect()
            };
            match *holder.recipe {
                Recipe::ApplicationSet(_) if is_the_set => {
                    let source = match document.at("spec.template.spec.sources") {
                        Some(_) => format!("sources.{}", own.part),
                        None => "source".into(),
                    };
                    found.push((
                        file,
                        at,
                        in_application(places, &format!("spec.template.spec.{source}.helm")),
                    ));
                }
                Recipe::ResourceSet(_) if is_the_set => {
                    for index in positions("spec.resources", "kind", "HelmRelease") {
                        found.push((
                            file,
                            at,
                            Form::Values(path(&format!("spec.resources.{index}.spec.values"))),
                        ));
                    }
                }
                Recipe::Helmfile(_) => {
                    for index in positions("releases", "name", &own.name) {
                        found.push((
                            file,
                            at,
                            Form::Parameters(path(&format!("releases.{index}.set"))),
                        ));
                    }
                }
                _ => {}
            }
        }
    }
    found
}
