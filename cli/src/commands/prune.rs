//! `preclear prune`.

use std::collections::HashSet;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use preclear_model::Finding;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::lock::{Entry, Retention};
use preclear_workloads::{Object, live, objects};
use serde_json::json;

use crate::failure::{Exit, Result};
use crate::inputs;
use crate::locks::{Drafts, Locks, SigningArgs};
use crate::policies::{Loaded, PolicyArgs};
use crate::ui::{self, Format};

/// Remove old approvals from the locks, and sign them off again
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
#[command(after_help = "Example:
  kubectl get pods,replicasets,deployments,statefulsets,daemonsets,cronjobs -A -o json > live.json
  preclear prune manifests/ live.json --keep 10 --keep-days 90 --signing-key cosign.key")]
pub(crate) struct Args {
    /// Manifests or cluster dumps. Whatever they use is kept
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Keep the last N digests of each repository
    #[arg(long, value_name = "N", group = "what")]
    keep: Option<usize>,
    /// Keep whatever was approved in the last T days
    #[arg(long, value_name = "T", group = "what")]
    keep_days: Option<u16>,
    /// Remove every entry of a policy that no longer exists
    #[arg(long, value_name = "NAME", group = "what")]
    drop_policy: Vec<String>,
    /// Prune only this lock
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// List what would be removed, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    signing: SigningArgs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let policies = self.policy.load()?;
        if let Some(policy) = policies.iter().find(|it| self.drop_policy.contains(&it.name)) {
            let error = Finding::error(format!("policy {:?} still exists", policy.name));
            return Err(error.help("to remove its entries all the same, pass --keep 0").into());
        }
        let locks = Locks::read(&policies)?;
        let used = Used::read(&self.inputs, &policies)?;
        let mut drafts = Drafts::new(&locks);
        let mut removed = Vec::new();
        for at in locks.chosen(self.lock.as_deref())? {
            for entry in self.to_remove(&locks, at, &used) {
                drafts.drafts[at].remove(entry);
                removed.push((&locks.files[at].name, entry));
            }
        }
        let written = if self.dry_run { Vec::new() } else { drafts.save(&self.signing)? };
        if self.format == Format::Json {
            let each = removed.iter().map(|(lock, entry)| json!({"lock": lock, "entry": entry}));
            ui::json(&json!({"version": 1, "removed": Vec::from_iter(each), "written": written}))?;
            return Ok(Exit::Fine);
        }
        let line = |(lock, entry): &(_, &Entry)| format!("{lock}: {}\n", entry.image());
        ui::output(removed.iter().map(line).collect::<String>())?;
        let did = if self.dry_run { "Would remove" } else { "Removed" };
        ui::status(format_args!("{did} {}.", ui::count(removed.len(), "entry")));
        Ok(Exit::Fine)
    }

    fn to_remove<'a>(&self, locks: &'a Locks<'_>, at: usize, used: &Used) -> Vec<&'a Entry> {
        let file = &locks.files[at];
        let policy_of = |entry: &Entry| {
            file.readers.iter().map(|it| &locks.policies[*it]).find(|it| it.name == entry.policy)
        };
        let revoked = |entry: &Entry, digest| {
            policy_of(entry).is_some_and(|it| it.revoked.contains_key(digest))
        };
        let mut entries = match (self.keep, self.keep_days) {
            (None, None) => Vec::new(),
            (last, days) => {
                let since = days.map(|days| {
                    Timestamp::now() - SignedDuration::from_hours(24 * i64::from(days))
                });
                let usable = |entry: &Entry| {
                    let mut digests = entry.via.iter().chain([&entry.digest]);
                    policy_of(entry)
                        .is_some_and(|policy| !digests.any(|it| policy.revoked.contains_key(it)))
                };
                file.lock.outdated(Retention { last: last.unwrap_or(0), since }, usable)
            }
        };
        // Only its entry says that a child belongs to a revoked index.
        entries.retain(|entry| {
            policy_of(entry).is_some()
                && !used.has(entry)
                && !entry.via.iter().any(|index| revoked(entry, index))
        });
        entries
            .extend(file.lock.entries().filter(|entry| self.drop_policy.contains(&entry.policy)));
        entries
    }
}

/// What manifests and cluster dumps refer to, in any namespace.
#[derive(Default)]
struct Used {
    /// In any repository, since a node reports a digest under whichever name it first pulled.
    digests: HashSet<Digest>,
    tags: HashSet<(Repository, Tag)>,
}

impl Used {
    fn read(arguments: &[PathBuf], policies: &[Loaded]) -> Result<Self> {
        let mut used = Self::default();
        for argument in arguments {
            // Most likely the command that was to write it failed, and running images would go.
            let failed = |name: &str| {
                let message = format!("{name} holds no Kubernetes object");
                Err(Finding::error(message).help("nothing was pruned").into())
            };
            let mut any = false;
            for input in inputs::read(std::slice::from_ref(argument))? {
                if input.source.text().trim().is_empty() {
                    return failed(input.source.name());
                }
                for object in objects(&input.source) {
                    let object = object?;
                    if (object.group(), object.kind()) == ("", "Status") {
                        return failed(input.source.name());
                    }
                    used.add(&object, policies)?;
                    any = true;
                }
            }
            if !any {
                return failed(&argument.to_string_lossy());
            }
        }
        Ok(used)
    }

    fn add(&mut self, object: &Object, policies: &[Loaded]) -> Result<()> {
        let images = object.images(policies.iter().flat_map(|policy| &policy.image_paths))?;
        for image in images.iter().filter_map(|image| image.text().parse::<Reference>().ok()) {
            match image.digest() {
                Some(digest) => drop(self.digests.insert(digest.clone())),
                None => self
                    .tags
                    .extend(image.effective_tag().map(|it| (image.repository().clone(), it))),
            }
        }
        self.digests.extend(live::reported_digests(object));
        Ok(())
    }

    fn has(&self, entry: &Entry) -> bool {
        entry.via.iter().chain([&entry.digest]).any(|digest| self.digests.contains(digest))
            || entry
                .tags
                .iter()
                .any(|tag| self.tags.contains(&(entry.repository.clone(), tag.clone())))
    }
}
