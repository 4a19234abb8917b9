//! What a chart asks of the cluster: which APIs it serves, and its version.

use std::collections::{BTreeSet, HashMap};

use preclear_model::image::Reference;
use rayon::prelude::*;
use regex::regex;

use super::known::{Definitions, defined_in};
use crate::compare::images;
use crate::recipe::Recipe;
use crate::release::{Chart, Release};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::{Code, Finding, Sources, Unit};

/// The APIs of a Target's clusters.
pub(crate) struct Apis {
    /// The built-in ones, and those that the Target names.
    given: BTreeSet<String>,
    /// For each chart, those of the sources' CRDs that it asks about. Were it told of all, every
    /// chart would have to be rendered twice.
    custom: HashMap<Chart, BTreeSet<String>>,
}

impl Apis {
    pub(crate) fn new(kubernetes: Option<&str>, named: &[String]) -> Self {
        let minor = kubernetes.and_then(|version| version.split('.').nth(1)?.parse().ok());
        let mut given = BTreeSet::new();
        for line in include_str!("built_in_kinds.txt").lines() {
            if let [since, version, kinds @ ..] = &line.split(' ').collect::<Vec<_>>()[..]
                && since
                    .parse()
                    .is_ok_and(|since: u32| since <= minor.unwrap_or(30))
            {
                given.insert((*version).into());
                given.extend(kinds.iter().map(|kind| format!("{version}/{kind}")));
            }
        }
        for api in named {
            given.insert(api.clone());
            given.insert(regex!(r"/[A-Z]\w*$").replace(api, "").into());
        }
        Self {
            given,
            custom: HashMap::new(),
        }
    }

    /// What `.Capabilities.APIVersions` has for a chart.
    pub(crate) fn seen_by(&self, chart: &Chart) -> Vec<String> {
        let custom = self.custom.get(chart).into_iter().flatten();
        self.given.iter().chain(custom).cloned().collect()
    }
}

impl Sources {
    pub(crate) fn asks_about_apis(&self, unit: &Unit) -> bool {
        matches!(&*unit.recipe, Recipe::Chart(release) if release.interest(&self.renderer).asks())
    }

    /// Notes the CRDs of each Target's sources that its charts ask about, and says if any is new.
    pub(crate) fn learn_custom_apis(&mut self) -> bool {
        let mut is_new = false;
        for target in 0..self.selections.len() {
            is_new |= self.learn_custom_apis_of(target);
        }
        is_new
    }

    fn learn_custom_apis_of(&mut self, target: usize) -> bool {
        let renderer = &self.renderer;
        let units: Vec<_> = self.units.iter().filter(|it| it.target == target).collect();
        if !units.iter().any(|unit| self.asks_about_apis(unit)) {
            return false;
        }

        let defined_by = |unit: &&Unit| {
            let in_objects = || {
                let texts = unit.inputs().iter().map(|input| input.source.text());
                texts.flat_map(defined_in).collect()
            };
            let mut defined = unit.rendered.definitions.get_or_init(in_objects).clone();
            if let Recipe::Chart(release) = &*unit.recipe {
                defined.extend(release.definitions(renderer).iter().cloned());
            }
            defined
        };
        let defined: Definitions = units.par_iter().flat_map(defined_by).collect();

        let mut is_new = false;
        for unit in units {
            let Recipe::Chart(release) = &*unit.recipe else {
                continue;
            };
            let interest = release.interest(renderer);
            let custom = &mut self.selections[target].apis.custom;
            let known = custom.entry(release.chart.clone()).or_default();
            for (group, api) in &defined {
                if interest.may_ask_about_any || interest.groups.contains(group) {
                    is_new |= known.insert(api.clone());
                }
            }
        }
        is_new
    }

    /// Reports each image whose tag comes from a part of the version that its Target leaves open.
    pub(crate) fn require_exact_versions(&mut self) {
        self.units.par_iter_mut().for_each(|unit| {
            let gaps = tags_from_the_version(unit, &self.renderer);
            unit.caveats.extend(gaps);
        });
    }
}

/// A tag that looks like the version is tested, by rendering for another one that fits the Target.
fn tags_from_the_version(unit: &Unit, renderer: &Renderer) -> Vec<Finding> {
    let (Recipe::Chart(release), [installed]) = (&*unit.recipe, &unit.rendered.charts[..]) else {
        return Vec::new();
    };
    let (likeness, other) = match release.kubernetes.as_deref() {
        None => (regex!(r"1\.[2-9]\d"), "1.99.1".into()),
        Some(version) if version.matches('.').count() == 1 => {
            (regex!(r"1\.[3-9]\d\.0"), format!("{version}.1"))
        }
        Some(_) => return Vec::new(),
    };
    let bare = |image: Reference| unit.meant(&image).unpinned();
    let mut suspects: BTreeSet<_> = images(unit.inputs()).into_iter().map(bare).collect();
    suspects.retain(|image| {
        image
            .tag()
            .is_some_and(|tag| likeness.is_match(tag.as_str()))
    });
    if suspects.is_empty() {
        return Vec::new();
    }

    let other = Release {
        kubernetes: Some(other),
        left_out: installed.hiding(&unit.followed),
        ..installed.release.clone()
    };
    let mut rendered = Rendered::new(installed.cache.clone());
    drop(other.render(renderer, &Edits::new(), &mut rendered));
    let others: Vec<_> = images(&rendered.inputs)
        .iter()
        .map(Reference::unpinned)
        .collect();
    suspects.retain(|image| {
        !others.contains(image)
            && others
                .iter()
                .any(|it| it.repository() == image.repository())
    });
    let finding = |image: Reference| {
        let message = format!("the tag of {image} depends on the cluster's version");
        let help = "write all of that version in the Target, as in `kubernetes: 1.34.3`, \
                    or set the tag in the values";
        Finding::warning(Code::NotRendered, message).help(help)
    };
    suspects.into_iter().map(finding).collect()
}
