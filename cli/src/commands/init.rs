//! `preclear init`.

use std::path::PathBuf;

use preclear_model::Finding;
use preclear_model::policy::json_schema;
use preclear_verifier::NewKey;

use crate::failure::{Exit, Result};
use crate::files::{self, Secrecy};
use crate::library::{LIBRARY, Template};
use crate::{policies, ui};

const CASES: &str = "preclear.test.yaml";
const SCHEMA: &str = "preclear.schema.json";
const PRIVATE_KEY: &str = "keys/gate.key";
const PUBLIC_KEY: &str = "keys/gate.pub";
const IGNORE: &str = "keys/.gitignore";

/// Start from a policy in the library, or list them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear init
  preclear init allowed-registries
  preclear init key-signed --key")]
pub(crate) struct Args {
    /// A policy in the library. Leave it out to list them
    name: Option<String>,
    /// Also make a key that signs locks off. COSIGN_PASSWORD, if it is set, encrypts it
    #[arg(long, requires = "name")]
    key: bool,
    /// Make that key and nothing else
    #[arg(long, conflicts_with_all = ["name", "key"])]
    key_only: bool,
    /// The folder to write in. No file in it is ever replaced
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let template = self.name.as_deref().map(Template::named).transpose()?;
        let makes_key = self.key || self.key_only;
        if template.is_none() && !makes_key {
            return list();
        }
        let password = std::env::var("COSIGN_PASSWORD").ok();
        let key = makes_key.then(|| NewKey::generate(password.as_deref())).transpose();
        let key = key.map_err(|why| Finding::error(format!("cannot make a key: {why}")))?;
        let hint = format!("# yaml-language-server: $schema={SCHEMA}\n");
        let policy = template.map(|it| it.policy.replace("\r\n", "\n"));
        let policy = policy.map(|it| if self.key { with_approver(&it) } else { it });
        // An editor takes the hint for one document only.
        let policy = policy.map(|it| hint.clone() + &it.replace("---\n", &format!("---\n{hint}")));
        let schema = format!("{:#}\n", json_schema());

        let mut wanted = Vec::new();
        if let Some((template, policy)) = template.zip(policy.as_deref()) {
            wanted.extend([
                (policies::DEFAULT, policy),
                (CASES, template.cases),
                (SCHEMA, &schema),
            ]);
        }
        if let Some(key) = &key {
            wanted.extend([
                (IGNORE, "*.key\n"),
                (PRIVATE_KEY, key.private_pem.as_str()),
                (PUBLIC_KEY, key.public_pem.as_str()),
            ]);
        }
        self.write(wanted)?;
        ui::status("\nNext:");
        if makes_key {
            let kept = match password {
                Some(_) => "COSIGN_PASSWORD opens it",
                None => "It is not encrypted: set COSIGN_PASSWORD first for a key that is",
            };
            let key = self.path(PRIVATE_KEY);
            ui::status(format_args!("  - Keep {} with your CI's secrets. {kept}.", key.display()));
        }
        let steps = template.map_or_else(|| vec![name_the_approver()], |it| self.steps(it));
        steps.iter().for_each(|step| ui::status(format_args!("  - {step}")));
        Ok(Exit::Fine)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.output.as_ref().map_or_else(|| name.into(), |folder| folder.join(name))
    }

    /// Writes nothing if any file is in the way.
    fn write(&self, mut wanted: Vec<(&str, &str)>) -> Result<()> {
        let is_there = |name: &str| self.path(name).symlink_metadata().is_ok();
        let kept =
            wanted.extract_if(.., |(name, _)| [SCHEMA, IGNORE].contains(name) && is_there(name));
        let kept: Vec<_> = kept.map(|(name, _)| name).collect();
        let in_the_way = wanted.iter().filter(|(name, _)| is_there(name)).map(|(name, _)| {
            Finding::error(format!(
                "{} already exists, so nothing was written",
                self.path(name).display()
            ))
            .help("move it, or choose another folder with --output")
        });
        let errors: Vec<_> = in_the_way.collect();
        if !errors.is_empty() {
            return Err(errors.into());
        }
        for (name, text) in wanted {
            let path = self.path(name);
            let secrecy = if name == PRIVATE_KEY { Secrecy::PrivateKey } else { Secrecy::Public };
            files::create(&path, text.as_bytes(), secrecy)?;
            ui::status(format_args!("Wrote {}", path.display()));
        }
        for name in kept {
            let advice = match name {
                IGNORE => "make sure that it ignores gate.key",
                _ => "`preclear schema` prints this release's",
            };
            ui::status(format_args!("Kept {}: {advice}", self.path(name).display()));
        }
        Ok(())
    }

    fn steps(&self, template: &Template) -> Vec<String> {
        let mut steps = vec![format!(
            "Edit {} as its first lines say, and {CASES} to match.",
            policies::DEFAULT
        )];
        if let Some(folder) = &self.output {
            steps.insert(0, format!("cd {}", ui::shell_word(&folder.to_string_lossy())));
        }
        let missing = template.key_files().filter(|name| !self.path(name).exists());
        steps.extend(missing.map(|name| match name {
            PUBLIC_KEY => "Make the key that signs locks off: preclear init --key-only".into(),
            _ => format!("Save your own public key as {name}."),
        }));
        steps.push("Run its cases: preclear test".into());
        if template.key_files().next().is_some() {
            steps.push(format!(
                "Approve your images: preclear approve manifests/ --signing-key {PRIVATE_KEY}"
            ));
        }
        steps.push("Write the admission policy: preclear compile -o cluster/policy".into());
        steps
    }
}

/// Where the sign-off key is optional, its three lines are comments.
fn with_approver(policy: &str) -> String {
    let lines = ["signers:", "  gate:", "approvers:"];
    lines
        .iter()
        .fold(policy.into(), |text, it| text.replace(&format!("  # {it}"), &format!("  {it}")))
}

fn name_the_approver() -> String {
    format!(
        "Name it in the policy: `signers: {{gate: {{key: {PUBLIC_KEY}}}}}` and `approvers: [gate]`."
    )
}

fn list() -> Result {
    let width = LIBRARY.iter().map(|it| it.name.len()).max().unwrap_or_default();
    let rows = LIBRARY.iter().map(|it| format!("{:width$}  {}\n", it.name, it.description()));
    ui::output(rows.collect::<String>())?;
    ui::status("\nStart from one with `preclear init NAME`.");
    Ok(Exit::Fine)
}
