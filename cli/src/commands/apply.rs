//! `preclear apply`.

use std::path::PathBuf;
use std::time::Duration;

use preclear_engine::cluster::Cluster;
use preclear_engine::cluster::apply::{self, Destination, Options, Report};
use preclear_engine::words::count;
use preclear_engine::{Context, Finding};
use serde::Serialize;
use serde_json::json;

use crate::args::{PolicyArgs, duration};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Install the compiled policy, and wait until it is in force
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear apply --target production
  preclear apply clusters/prod/policy --context prod && kubectl apply -k apps/ --context prod")]
pub(crate) struct Args {
    /// Apply this folder, which `sync` or `compile` wrote. Without it, each Target's folder goes to each of its contexts
    #[arg(value_name = "DIR", conflicts_with_all = ["target", "policies"])]
    folder: Option<PathBuf>,
    /// Apply only this Target's folder
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Apply only to this context of the kubeconfig. Without it, a Target's `contexts` are used, or else the current one
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Go on even if a workload that is running could not replace its Pods
    #[arg(long)]
    allow_refusals: bool,
    /// End a switch to warn that was made by hand, so that the policy has its own `mode` again
    #[arg(long)]
    enforce: bool,
    /// Print the ClusterRole that this command needs, and apply nothing
    #[arg(long, exclusive = true)]
    print_role: bool,
    /// Wait this long for a change to come into force
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// One cluster in the JSON report.
#[derive(Serialize)]
struct Outcome<'a> {
    target: &'a str,
    context: Option<&'a str>,
    #[serde(flatten)]
    report: Option<&'a Report>,
    errors: &'a [Finding],
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        if self.print_role {
            ui::output(apply::cluster_role())?;
            return Ok(Exit::Fine);
        }
        let options = Options {
            allow_refusals: self.allow_refusals,
            enforce: self.enforce,
            timeout: self.timeout,
        };
        let Some(folder) = &self.folder else {
            return self.apply_targets(&options, context);
        };
        let cluster = Cluster::each(self.context.as_slice()).remove(0);
        match cluster.context() {
            Some(name) => ui::status(format_args!("In context {name:?}:")),
            None => ui::status("In the current context, and no other:"),
        }
        let report = apply::apply(folder, &cluster, &options, context)?;
        if self.format == Format::Json {
            ui::report(&report)?;
        }
        describe(&report);
        Ok(Exit::Fine)
    }

    fn apply_targets(&self, options: &Options, context: &Context<'_>) -> Result {
        let destinations = apply::destinations(
            &self.policy.policies,
            self.target.as_deref(),
            self.context.as_deref(),
        )?;
        let results = apply::apply_each(&destinations, options, context);

        let mut outcomes = Vec::new();
        for (
            Destination {
                target, cluster, ..
            },
            result,
        ) in destinations.iter().zip(&results)
        {
            match cluster.context() {
                Some(name) => ui::status(format_args!("Target {target:?} in context {name:?}:")),
                None => ui::status(format_args!("Target {target:?} in the current context:")),
            }
            let errors = result
                .as_ref()
                .err()
                .map_or(&[][..], |error| &error.findings);
            errors.iter().for_each(ui::finding_again);
            result.iter().for_each(describe);
            outcomes.push(Outcome {
                target,
                context: cluster.context(),
                report: result.as_ref().ok(),
                errors,
            });
        }
        if self.format == Format::Json {
            ui::report(&json!({"clusters": outcomes}))?;
        }
        let failures: Vec<_> = results
            .iter()
            .filter_map(|it| it.as_ref().err())
            .map(|it| it.failure)
            .collect();
        ui::status(format_args!(
            "Applied to {} of {}.",
            results.len() - failures.len(),
            count(results.len(), "cluster")
        ));
        Ok(failures.into_iter().min().into())
    }
}

fn describe(report: &Report) {
    report.warnings.iter().for_each(ui::finding_again);
    if report.has_revoked {
        ui::status("Put revocations in force that the cluster lacked.");
    }
    for (policy, lifted) in &report.lifted {
        for name in lifted {
            ui::status(format_args!("Policy {policy:?} no longer revokes {name}."));
        }
    }
    for object in &report.deleted {
        ui::status(format_args!("Deleted {object}."));
    }
    for policy in &report.policies {
        ui::status(format_args!("Policy {policy:?} is in force."));
    }
    for policy in &report.others {
        ui::status(format_args!(
            "The cluster also has policy {policy:?}, which was left alone."
        ));
    }
}
