//! One thing that is rendered by itself, and the object that asks for it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::Location;
use preclear_model::image::Reference;

use crate::inputs::Input;
use crate::recipe::Recipe;
use crate::release::pinned_tag;
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::resource::is_a_deployers_kind;
use crate::{Code, Finding, Reuse};

/// One thing that is rendered by itself: some files, an overlay or a chart's release.
#[derive(Clone)]
pub struct Unit {
    /// Its Target's position among those that were given.
    pub target: usize,
    /// A path from the Target's file, or a name such as `HelmRelease shop/web`.
    pub name: String,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The line of the Target, or the object, that asks for it.
    pub(crate) location: Location,
    /// Absent for a source that the Target names itself.
    pub(crate) declaration: Option<Declaration>,
    pub(crate) recipe: Arc<Recipe>,
    /// How the recipe falls short of what the cluster will do.
    pub(crate) caveats: Vec<Finding>,
    /// The values in the recipe that are guesses. Each message ends "an image depends on …".
    pub(crate) guessed: Vec<Finding>,
    /// The files that decided the recipe, or would if they were there. The strongest comes first.
    pub(crate) planned_from: Vec<PathBuf>,
    /// Whether a Secret's value may have gone into the recipe, and so into any of its objects.
    pub(crate) takes_a_secret: bool,
    pub(crate) rendered: Arc<Rendered>,
    /// The images that pinning found no place for.
    pub(crate) unplaced: Vec<Reference>,
    /// What would undo its pins once they are written.
    pub(crate) conflicts: Vec<Finding>,
    pub(crate) followed: BTreeSet<String>,
    pub(crate) meant: Arc<HashMap<Reference, Reference>>,
}

/// Which object a unit comes from.
#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub kind: String,
    pub name: String,
    /// The units whose objects went into the recipe. The first holds the object itself.
    pub needs: Vec<usize>,
    /// The object's position among that unit's resources.
    pub resource: usize,
    /// Which of an Application's sources.
    pub part: usize,
    pub depth: usize,
}

impl Unit {
    /// A unit that deploys nothing so far.
    pub(crate) fn new(target: usize, name: String, namespace: &str, location: &Location) -> Self {
        Self {
            target,
            name,
            namespace: namespace.into(),
            location: location.clone(),
            declaration: None,
            recipe: Arc::new(Recipe::Nothing),
            caveats: Vec::new(),
            guessed: Vec::new(),
            planned_from: Vec::new(),
            takes_a_secret: false,
            rendered: Arc::default(),
            unplaced: Vec::new(),
            conflicts: Vec::new(),
            followed: BTreeSet::new(),
            meant: Arc::default(),
        }
    }

    /// Whether it stands for an `images` source, whose images may run in any namespace.
    pub fn is_list(&self) -> bool {
        matches!(*self.recipe, Recipe::List(_))
    }

    /// Its objects: the files themselves, or the text that was rendered.
    pub fn inputs(&self) -> &[Input] {
        &self.rendered.inputs
    }

    /// Why it could not be rendered, or not as the cluster will.
    pub fn findings(&self) -> Vec<Finding> {
        let lacks_values = self
            .caveats
            .iter()
            .any(|caveat| matches!(caveat.code, Code::EncryptedValue | Code::UnsetVariable));
        let all = self.caveats.iter().chain(&self.rendered.findings).cloned();
        all.map(|mut finding| {
            // A chart may well insist on a value that only the cluster has.
            if lacks_values && finding.code == Code::RenderFailed {
                finding = Finding::warning(Code::NotRendered, &finding.message);
            }
            finding.message = format!("{}: {}", self.name, finding.message);
            finding
                .location
                .get_or_insert_with(|| self.location.clone());
            finding
        })
        .collect()
    }

    /// Whether no part of it is missing. If one is, it may use approvals that we cannot see.
    pub fn is_whole(&self) -> bool {
        self.omissions().is_empty()
    }

    /// The findings that say that a part of it is missing.
    pub fn omissions(&self) -> Vec<Finding> {
        let mut findings = self.findings();
        findings.retain(|finding| {
            finding.is_error() || matches!(finding.code, Code::NotRendered | Code::ApplicationSet)
        });
        findings
    }

    /// Whether a name is that of a unit which an object declares, and no Target names itself.
    pub fn is_declared(name: &str) -> bool {
        name.split_once(' ')
            .is_some_and(|(kind, _)| is_a_deployers_kind(kind))
    }

    /// What an `accept` may call it: its name, and that of its object if that is another.
    pub fn names(&self) -> Vec<&str> {
        let words = self.name.split_inclusive(' ').take(2).map(str::len).sum();
        let object = self.name[..words].trim_end_matches([' ', ',']);
        if self.declaration.is_some() && object != self.name {
            vec![&self.name, object]
        } else {
            vec![&self.name]
        }
    }

    /// An image with the tag that its sources ask for. A pin in a chart's values can hide that
    /// tag, and a release that raises it would then go unseen. It has no digest if the rendered
    /// one is known to be another tag's.
    pub fn meant(&self, image: &Reference) -> Reference {
        self.meant.get(image).unwrap_or(image).clone()
    }

    /// Whether a chart's values hold an image's digest without its name, which the chart may change.
    pub fn holds_digest_apart(&self, image: &Reference) -> bool {
        let Some(hex) = image.digest().and_then(|digest| digest.sha256_hex()) else {
            return false;
        };
        let mut pins = self.rendered.charts.iter().flat_map(|it| &it.written.pins);
        pins.any(|value| value.ends_with(hex) && !value.contains('/'))
    }

    /// Each `tag@digest` in its values that follows its chart's tag. A unit that could not be
    /// rendered keeps those that it had.
    pub fn followed(&self) -> BTreeSet<String> {
        let mut followed = self.followed.clone();
        if !self.inputs().is_empty() {
            followed.retain(|pin| {
                self.rendered
                    .pinned_tags()
                    .any(|held| Some(held) == pinned_tag(pin))
            });
        }
        followed
    }

    /// What is rendered from a Secret's value is never kept.
    pub(crate) fn reuse_at_most(&self, reuse: Reuse) -> Reuse {
        if self.takes_a_secret {
            Reuse::ThisRun
        } else {
            reuse
        }
    }

    /// Its rendering as this run's tools give it, with every object whole.
    pub(crate) fn afresh(&self, renderer: &Renderer) -> &Arc<Rendered> {
        if !self.rendered.cache.has_recalled() {
            return &self.rendered;
        }
        self.rendered.afresh.get_or_init(|| {
            let cache = renderer.cache.open(Reuse::Afresh);
            Arc::new(self.recipe.render(renderer, &Edits::new(), cache))
        })
    }

    /// Whether pinning has left it as another was.
    pub fn is_rendered_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rendered, &other.rendered) && Arc::ptr_eq(&self.meant, &other.meant)
    }

    pub(crate) fn gaps(&self) -> impl Iterator<Item = &Finding> {
        self.guessed.iter().chain(&self.rendered.guessed)
    }

    /// The repository's files that went into it. One that overrides another comes first.
    pub(crate) fn reads(&self) -> impl Iterator<Item = &PathBuf> {
        self.planned_from.iter().chain(&self.rendered.reads)
    }

    /// The rendered images that [`Sources::pin`](crate::Sources::pin) found no place for.
    pub fn unplaced(&self) -> &[Reference] {
        &self.unplaced
    }

    /// An error for each thing that would undo a pin. Only a unit that was pinned has any.
    pub fn conflicts(&self) -> &[Finding] {
        &self.conflicts
    }

    /// The positions of the units that hold its object and its values.
    pub fn needs(&self) -> &[usize] {
        self.declaration.as_ref().map_or(&[], |by| &by.needs)
    }
}
