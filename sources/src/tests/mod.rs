//! Rendering and pinning with the real kustomize and helm.
//!
//! In these tests `<web:v1>` stands for the digest of that image, in what is written and read.

mod argo;
mod automation;
mod capabilities;
#[cfg(unix)]
mod chart_repositories;
mod chart_shapes;
mod charts;
mod deployed_charts;
mod flux;
mod gaps;
mod gitops;
mod helmfile;
mod helmfile_additions;
mod helmfile_inputs;
mod kustomizations;
mod operators;
mod overlays;
mod pin_places;
mod sets;
mod untrusted;

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_model::image::{Digest, Reference};
use preclear_model::target::Target;
use preclear_model::{Source, yaml};
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};
use preclear_workloads::{Image, Object, known_places};
use regex::{Captures, Regex};
use tempfile::TempDir;

use super::{Followed, Options, Pinned, Sources, Unit};
use crate::{Code, Context, Finding, Result, inputs};

struct Checkout {
    folder: TempDir,
    options: Options,
    /// The `spec` of each Target, without its `output`.
    targets: Vec<String>,
    /// What the last run left in the state.
    followed: RefCell<Vec<Followed>>,
}

impl Checkout {
    fn new(spec: &str) -> Option<Self> {
        Self::with_helm(Set::Current, spec)
    }

    fn with_helm(set: Set, spec: &str) -> Option<Self> {
        let programs = [tool(set, "helm")?, tool(Set::Current, "kustomize")?];
        let folder = TempDir::new().unwrap();
        let options = Options {
            path: std::env::join_paths(programs.iter().flat_map(|path| path.parent())).ok(),
            ..Options::default()
        };
        fs::create_dir_all(folder.path().join("repository/.git")).unwrap();
        Some(Self {
            folder,
            options,
            targets: vec![spec.into()],
            followed: RefCell::default(),
        })
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join("repository").join(name)
    }

    fn write(&self, name: &str, text: &str) -> &Self {
        let label = Regex::new(r"<([a-z-]+:[a-z0-9.]+)>").unwrap();
        let text = label.replace_all(text, |found: &Captures<'_>| digest(&found[1]));
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), &*text).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        labelled(&fs::read_to_string(self.path(name)).unwrap())
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{text}");
        self.write(name, &text.replacen(old, new, 1));
    }

    fn try_render(&self) -> Result<Sources> {
        let read = |(index, spec): (usize, &String)| {
            let text = format!(
                "{{apiVersion: preclear.dev/v1, kind: Target, metadata: {{name: t{index}}},
                  spec: {{output: policy, {spec}}}}}"
            );
            let source = Source::new("preclear.yaml", text);
            Target::read(&source, &yaml::documents(&source).next().unwrap().unwrap()).unwrap()
        };
        let targets: Vec<_> = self.targets.iter().enumerate().map(read).collect();
        let root = self.path("");
        let targets: Vec<_> = targets
            .iter()
            .map(|target| (target, root.as_path()))
            .collect();
        let options = Options {
            followed: self.followed.borrow().clone(),
            ..self.options.clone()
        };
        let cache = self.folder.path().join("cache");
        let context = Context {
            cache: Some(&cache),
            ..context()
        };
        Sources::render(&targets, options, &context)
    }

    fn render(&self) -> Sources {
        self.try_render().unwrap()
    }

    /// The images, where there is no finding.
    fn images(&self) -> Vec<String> {
        let sources = self.render();
        assert_reports(&findings(sources.units()), &[]);
        images(sources.units())
    }

    fn findings(&self) -> Vec<Finding> {
        findings(self.render().units())
    }

    /// An overlay of one Pod, with more lines in its kustomization.
    fn overlay(&self, folder: &str, image: &str, more: &str) -> &Self {
        self.write(&format!("{folder}/pod.yaml"), &pod("web", image))
            .write(
                &format!("{folder}/kustomization.yaml"),
                &format!("resources: [pod.yaml]\n{more}"),
            )
    }

    /// Pins every image, and writes the edits.
    fn pin(&self) -> Pinned {
        let sources = self.render();
        let errors: Vec<_> = findings(sources.units())
            .into_iter()
            .filter(Finding::is_error)
            .collect();
        assert!(errors.is_empty(), "{errors:#?}");
        let pinned = sources.pin(|_| true, &choose, &context()).unwrap();
        for edit in &pinned.edits {
            assert_eq!(edit.before, fs::read(&edit.path).ok().map(Digest::of));
            fs::create_dir_all(edit.path.parent().unwrap()).unwrap();
            fs::write(&edit.path, edit.after.bytes()).unwrap();
        }
        let mut followed = self.followed.borrow_mut();
        followed.clear();
        for unit in &pinned.units {
            for pin in unit.followed() {
                followed.push(Followed {
                    target: unit.target,
                    source: unit.name.clone(),
                    pin,
                });
            }
        }
        pinned
    }

    /// The same where every image has a place. Gives the images that are then deployed.
    fn sync(&self) -> Vec<String> {
        let pinned = self.pin();
        assert!(pinned.unplaced.is_empty(), "{:#?}", pinned.unplaced);
        images(&pinned.units)
    }

    fn followed(&self) -> Vec<String> {
        let followed = self.followed.borrow();
        followed.iter().map(|it| labelled(&it.pin)).collect()
    }

    fn git(&self, arguments: &str) {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", self.folder.path().join("none"))
            .current_dir(self.path(""));
        git.args(["-c", "user.name=t", "-c", "user.email=t@example.com"])
            .args(arguments.split(' '));
        Run::of(&mut git).exits(0);
    }
}

fn context() -> Context<'static> {
    Context::at(jiff::Timestamp::UNIX_EPOCH)
}

/// The label itself, in hex, so that it can be read back.
fn digest(label: &str) -> String {
    let hex: String = format!("{label:32}")
        .bytes()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("sha256:{hex}")
}

fn labelled(text: &str) -> String {
    let label = |found: &Captures<'_>| {
        let byte = |at| u8::from_str_radix(&found[1][at..at + 2], 16).unwrap() as char;
        format!(
            "<{}>",
            (0..64).step_by(2).map(byte).collect::<String>().trim()
        )
    };
    Regex::new("sha256:([0-9a-f]{64})")
        .unwrap()
        .replace_all(text, label)
        .into()
}

/// As `sync` chooses: each image gets the digest of the tag that is meant.
fn choose(unit: &Unit, object: &Object) -> Vec<(Image, Reference)> {
    let changed = |image: Image| {
        let meant = unit.meant(&image.reference().ok()?);
        let name = meant.repository().as_str().rsplit('/').next().unwrap();
        let wanted = meant.pinned(
            digest(&format!("{name}:{}", meant.effective_tag()?))
                .parse()
                .unwrap(),
        );
        (wanted != meant).then_some((image, wanted))
    };
    object
        .images(known_places())
        .unwrap()
        .into_iter()
        .filter_map(changed)
        .collect()
}

/// Sorted, and without the registry that they all have.
fn images(units: &[Unit]) -> Vec<String> {
    let objects = units.iter().flat_map(|unit| inputs::objects(unit.inputs()));
    let images = objects.flat_map(|object| object.unwrap().images(known_places()).unwrap());
    let mut images: Vec<_> = images
        .map(|image| labelled(image.text()).replace("r.example/", ""))
        .collect();
    images.sort();
    images
}

fn findings(units: &[Unit]) -> Vec<Finding> {
    units.iter().flat_map(Unit::findings).collect()
}

fn names(sources: &Sources) -> Vec<&str> {
    sources
        .units()
        .iter()
        .map(|unit| unit.name.as_str())
        .collect()
}

fn assert_reports(found: &[Finding], expected: &[(Code, &str)]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (code, words) in expected {
        let is_it = |found: &Finding| found.code == *code && found.to_string().contains(words);
        assert!(
            found.iter().any(is_it),
            "no {code} with {words:?} in {found:#?}"
        );
    }
}

fn pod(name: &str, image: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n  - name: main\n    image: {image}\n"
    )
}
