//! `preclear init`.

use std::path::{Path, PathBuf};

use preclear_engine::DEFAULT_POLICY_FILE;
use preclear_engine::authoring::init::{
    CASES, IGNORE, LIBRARY, OUTPUT, Options, PRIVATE_KEY, PUBLIC_KEY, Provider, Template, init,
};
use preclear_engine::words::shell_path;

use crate::exit::{Exit, Result};
use crate::ui;

/// Start from a policy in the library, or list them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear init
  preclear init allowed-registries
  preclear init key-signed --key --cluster
  preclear init key-signed --key --source 'apps/*/overlays/prod' --provider gke")]
pub(crate) struct Args {
    /// Start from this policy of the library. Leave it out to list them
    name: Option<String>,
    /// Write a Target with these sources: manifests, overlays or charts, by path or glob
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "name")]
    source: Vec<PathBuf>,
    /// Take what the cluster runs as a source, which `sync --live` reads
    #[arg(long, requires = "name")]
    cluster: bool,
    /// Leave out the system namespaces of gke, eks, aks or openshift
    #[arg(long, value_name = "NAME", requires = "name")]
    provider: Option<String>,
    /// Also make a key that signs approvals off. COSIGN_PASSWORD, if it is set, encrypts it
    #[arg(long, requires = "name")]
    key: bool,
    /// Make a key that signs approvals off, and nothing else
    #[arg(long, conflicts_with_all = ["name", "key"])]
    key_only: bool,
    /// Write in this folder. No file in it is ever replaced
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let options = Options {
            template: self.name.as_deref().map(Template::named).transpose()?,
            sources: self.source.clone(),
            reads_cluster: self.cluster,
            provider: self.provider.as_deref().map(Provider::named).transpose()?,
            makes_key: self.key || self.key_only,
            password: std::env::var("COSIGN_PASSWORD").ok(),
        };
        if options.template.is_none() && !options.makes_key {
            return list();
        }
        let report = init(self.folder(), &options)?;
        for path in &report.written {
            ui::status(format_args!("Wrote {}", path.display()));
        }
        for path in &report.kept {
            let advice = if path.ends_with(IGNORE) {
                "it ignores gate.key already"
            } else {
                "`preclear schema` prints this release's"
            };
            ui::status(format_args!("Kept {}: {advice}", path.display()));
        }
        ui::status("\nNext:");
        for step in self.next_steps(&options) {
            ui::status(format_args!("  - {step}"));
        }
        Ok(Exit::Fine)
    }

    fn folder(&self) -> &Path {
        self.output.as_deref().unwrap_or(Path::new(""))
    }

    fn next_steps(&self, options: &Options) -> Vec<String> {
        let mut steps = Vec::new();
        if options.makes_key {
            let protection = match options.password {
                Some(_) => "COSIGN_PASSWORD opens it",
                None => "It is not encrypted: set COSIGN_PASSWORD first for a key that is",
            };
            let key = self.folder().join(PRIVATE_KEY);
            let key = key.display();
            steps.push(format!("Keep {key} with your CI's secrets. {protection}."));
        }
        let Some(template) = options.template else {
            steps.push(format!(
                "Name it in the policy: `signers: {{gate: {{key: {PUBLIC_KEY}}}}}` and `approvers: [gate]`."
            ));
            return steps;
        };
        if let Some(folder) = &self.output {
            steps.push(format!("cd {}", shell_path(folder)));
        }
        steps.push(format!(
            "Edit {DEFAULT_POLICY_FILE} as its first lines say, and {CASES} to match."
        ));
        let key_files = template.key_files();
        let missing = key_files
            .iter()
            .filter(|name| !self.folder().join(name).exists());
        steps.extend(missing.map(|&name| match name {
            PUBLIC_KEY => "Make the key that signs approvals off: preclear init --key-only".into(),
            _ if name.ends_with(".crt") => format!("Save your authority's certificate as {name}."),
            _ => format!("Save your own public key as {name}."),
        }));
        steps.push("Run its cases: preclear test".into());

        let signing = format!(" --signing-key {PRIVATE_KEY}");
        if !options.has_target() {
            if !key_files.is_empty() {
                steps.push(format!(
                    "Approve your images: preclear approve manifests/{signing}"
                ));
            }
            steps.push(format!(
                "Write the admission policy: preclear compile -o {OUTPUT}"
            ));
        } else {
            let signing = if options.makes_key || !key_files.is_empty() {
                &signing
            } else {
                ""
            };
            let live = if self.cluster { " --live" } else { "" };
            steps.push(format!(
                "Approve, pin and compile: preclear sync{live}{signing}"
            ));
            if self.cluster && !self.source.is_empty() {
                steps.push("Roll out the sources that it has pinned.".into());
            }
            steps.push(format!(
                "Install the admission policy: preclear apply {OUTPUT}"
            ));
        }
        steps
    }
}

fn list() -> Result {
    let lengths = LIBRARY.iter().map(|template| template.name.len());
    let width = lengths.max().unwrap_or_default();
    let rows = LIBRARY
        .iter()
        .map(|template| format!("{:width$}  {}\n", template.name, template.description()));
    ui::output(rows.collect::<String>())?;
    ui::status("\nStart from one with `preclear init NAME`.");
    Ok(Exit::Fine)
}
