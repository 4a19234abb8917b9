//! The Targets of a new project, for the sources that were named or else those that are found.

use std::path::Path;

use preclear_model::Severity;
use preclear_sources::{Discovery, discover};
use serde_json::{Value, json};

use super::text::editor_hint;
use super::{OUTPUT, Options, TARGET_SCHEMA};
use crate::release::targets::renderers;
use crate::{Code, Context, Finding, Result, Signing, files};

const ONLY_TARGET: &str = "cluster";
/// The output where the repository has a `cluster` folder of its own, which a tool may read whole.
const OTHER_OUTPUT: &str = "admission/policy";

#[derive(Debug)]
pub struct NewTarget {
    pub name: String,
    /// The folder for its compiled policy, from that of the project.
    pub output: String,
    sources: Vec<Value>,
}

#[derive(Default)]
pub(super) struct Targets {
    pub all: Vec<NewTarget>,
    pub found: Vec<&'static str>,
    /// Each is an entry for `sources`.
    pub left_out: Vec<String>,
}

impl Targets {
    pub(super) fn choose(folder: &Path, options: &Options, context: &Context<'_>) -> Result<Self> {
        let mut targets = Self::default();
        if !options.sources.is_empty() {
            let sources = options
                .sources
                .iter()
                .map(|path| named_source(folder, path));
            targets.add_only(sources.collect::<Result<_, _>>()?);
        } else if options.template.is_none() || is_in_this_checkout(folder) {
            let tools = renderers(&Signing::NoKey, &[]);
            let mut discovery =
                discover(Path::new("."), &Path::new(".").join(folder), tools, context)?;
            match discovery.missing_tool.take() {
                Some(error) if options.template.is_none() => return Err(error.into()),
                Some(error) => context.remark(error.with_severity(Severity::Warning)),
                None => {}
            }
            targets = Self::of(discovery, folder);
        }

        if options.reads_cluster {
            if targets.all.is_empty() {
                targets.add_only(Vec::new());
            }
            let [only] = &mut targets.all[..] else {
                let message = "this repository has several clusters, and --cluster reads one";
                let help = "name that one's folder with --source";
                return Err(Finding::error(Code::InvalidUsage, message)
                    .help(help)
                    .into());
            };
            only.sources.push(json!({"cluster": {}}));
        }
        if targets.all.is_empty() && options.template.is_none() {
            let message =
                "found no manifest, overlay, chart or helmfile here, so nothing was written";
            let help = "run this where you deploy from, or name a folder with --source.\n\
                        For a policy alone, `preclear init` lists the library. For a key alone, pass --key-only";
            return Err(Finding::error(Code::InvalidUsage, message)
                .help(help)
                .into());
        }
        Ok(targets)
    }

    fn add_only(&mut self, sources: Vec<Value>) {
        self.all.push(NewTarget {
            name: ONLY_TARGET.into(),
            output: OUTPUT.into(),
            sources,
        });
    }

    fn of(discovery: Discovery, folder: &Path) -> Self {
        let others = files::list(&folder.join("cluster")).unwrap_or_default();
        let is_taken = others.iter().any(|path| !path.ends_with(OUTPUT));
        let output = if is_taken { OTHER_OUTPUT } else { OUTPUT };
        let all = discovery.targets.into_iter().map(|found| NewTarget {
            output: match &found.name {
                Some(name) => format!("{output}/{name}"),
                None => output.into(),
            },
            name: found.name.unwrap_or_else(|| ONLY_TARGET.into()),
            sources: found.sources,
        });
        Self {
            all: all.collect(),
            found: discovery.nouns,
            left_out: discovery.left_out.iter().map(in_flow_style).collect(),
        }
    }

    /// Their documents. It is empty if there are none.
    pub(super) fn text(&self) -> String {
        let mut documents = Vec::new();
        for target in &self.all {
            let mut text = editor_hint(TARGET_SCHEMA);
            text += "apiVersion: preclear.dev/v1\nkind: Target\nmetadata:\n";
            let name = in_flow_style(&target.name.as_str().into());
            text += &format!("  name: {name}\nspec:\n  sources:\n");
            for source in &target.sources {
                text += &format!("    - {}\n", in_flow_style(source));
            }
            if documents.is_empty() && !self.left_out.is_empty() {
                text += "    # These seem not to be deployed. Take the `#` from any that is.\n";
                for source in &self.left_out {
                    text += &format!("    # - {source}\n");
                }
            }
            documents.push(text + &format!("  output: {}\n", target.output));
        }
        documents.join("---\n")
    }
}

/// Outside Git, the current folder could be anything, such as a home folder.
fn is_in_this_checkout(folder: &Path) -> bool {
    let here = files::identity(Path::new("."));
    let there = files::identity(&here.join(folder));
    files::checkout_of(&here).is_some_and(|top| files::checkout_of(&there) == Some(top))
}

fn named_source(folder: &Path, source: &Path) -> Result<Value, Finding> {
    let path = seen_from(folder, source)?;
    Ok(if source.join("Chart.yaml").is_file() {
        json!({"chart": path})
    } else if preclear_sources::is_helmfile(source) {
        json!({"helmfile": path})
    } else {
        path.into()
    })
}

/// YAML on one line. A string has quotes unless it is plainly no number, boolean or markup.
fn in_flow_style(value: &Value) -> String {
    let plain = regex::regex!(r"^[A-Za-z][A-Za-z0-9_./-]*$");
    let keyword = regex::regex!(r"(?i)^(y|n|yes|no|on|off|true|false|null)$");
    match value {
        Value::String(text) if plain.is_match(text) && !keyword.is_match(text) => text.clone(),
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(in_flow_style).collect();
            format!("[{}]", items.join(", "))
        }
        Value::Object(fields) => {
            let field = |(name, value)| format!("{name}: {}", in_flow_style(value));
            let fields: Vec<_> = fields.iter().map(field).collect();
            format!("{{{}}}", fields.join(", "))
        }
        // A JSON string is a YAML string, whatever it holds.
        _ => value.to_string(),
    }
}

/// A Target's paths are relative to its file, and have `/` on every system.
fn seen_from(folder: &Path, source: &Path) -> Result<String, Finding> {
    let relative = || {
        let folder = std::path::absolute(Path::new(".").join(folder)).ok()?;
        let path = pathdiff::diff_paths(std::path::absolute(source).ok()?, folder)?;
        let names: Option<Vec<_>> = path.iter().map(|name| name.to_str()).collect();
        path.is_relative().then_some(names?.join("/"))
    };
    match relative() {
        Some(path) if path.is_empty() => Ok(".".into()),
        Some(path) => Ok(path),
        None => {
            let message = format!("{} cannot be written as a relative path", source.display());
            let help = "run `init` in the folder for the policy, and name the source from there";
            Err(Finding::error(Code::InvalidUsage, message).help(help))
        }
    }
}
