//! An audit's result, as a report that can be handed to an auditor.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{self, Write};

use preclear_engine::TrustedApprovals;
use preclear_engine::cluster::audit::{ClusterReport, ExceptionState, ExceptionUse, Report};
use preclear_engine::model::image::Reference;
use preclear_engine::model::policy::{Admit, Rule};
use preclear_engine::words::code_span;

use super::text;

pub(super) fn write(
    out: &mut dyn Write,
    report: &Report,
    trusted: &TrustedApprovals<'_>,
) -> io::Result<()> {
    let outcome = match report.is_clean() {
        true => "No covered workload would be refused, and no drift was found.",
        false => "**Some workloads would be refused, or the admission policy has drifted.**",
    };
    writeln!(out, "# Container image audit\n")?;
    writeln!(
        out,
        "Judged as of {} by Preclear {}, as if every policy were in enforce mode. {outcome}",
        report.at.strftime("%F %R UTC"),
        env!("CARGO_PKG_VERSION"),
    )?;
    for cluster in &report.clusters {
        write_cluster(out, cluster, trusted.iter().len() > 1)?;
    }
    write_policies(out, trusted)?;

    let columns = [
        "Policy",
        "Images",
        "Namespaces",
        "Reason",
        "Until",
        "State",
        "Used in",
    ];
    let has_exceptions = trusted.iter().any(|(it, _)| !it.exceptions.is_empty());
    if report.exceptions.is_empty() && has_exceptions {
        writeln!(out, "\n## Exceptions\n")?;
        writeln!(out, "Not reviewed, since no covered workload was seen.")?;
    } else {
        let rows = report.exceptions.iter().map(exception);
        table(out, "## Exceptions", columns, rows)?;
    }

    let mut revoked = Vec::new();
    for (policy, approvals) in trusted.iter() {
        for (digest, reason) in approvals.revoked() {
            revoked.push([cell(&policy.name), cell(digest), cell(reason)]);
        }
    }
    let columns = ["Policy", "Digest", "Reason"];
    table(out, "## Revoked digests", columns, revoked)?;

    let mut accepted = Vec::new();
    for target in trusted.project().targets().unwrap_or_default() {
        for entry in &target.accept {
            let subject = cell(&entry.subject);
            accepted.push([
                cell(&target.name),
                cell(entry.code),
                subject,
                cell(&entry.reason),
            ]);
        }
    }
    let columns = ["Target", "Finding", "In", "Reason"];
    table(out, "## Accepted without being seen", columns, accepted)?;

    let mut images = Vec::new();
    for (image, grounds) in &report.images {
        images.push([cell(image), cells(grounds), approvals_of(image, trusted)]);
    }
    let columns = ["Image", "Decision", "Approved by"];
    table(out, "## Images of covered workloads", columns, images)
}

/// Who signed off an image's digest, and when.
fn approvals_of(image: &str, trusted: &TrustedApprovals<'_>) -> String {
    let Ok(image) = image.parse::<Reference>() else {
        return String::new();
    };
    let Some(digest) = image.digest() else {
        return String::new();
    };
    let mut approvals = BTreeSet::new();
    for (policy, _) in trusted.iter() {
        for stored in trusted.stored(&policy.name, image.repository(), digest) {
            let day = stored.entry.verified.strftime("%F");
            approvals.insert(format!("{} on {day}", cell(&stored.approver)));
        }
    }
    approvals.into_iter().collect::<Vec<_>>().join(", ")
}

fn write_cluster(
    out: &mut dyn Write,
    cluster: &ClusterReport,
    names_policy: bool,
) -> io::Result<()> {
    match &cluster.context {
        Some(name) => writeln!(out, "\n## Cluster {}\n", code_span(name))?,
        None => writeln!(out, "\n## Cluster\n")?,
    }
    for sentence in text::summary(cluster) {
        writeln!(out, "- {sentence}")?;
    }
    if !cluster.assumed.is_empty() {
        let assumed = cells(&cluster.assumed);
        writeln!(
            out,
            "- These namespaces' labels are unknown, so they count as covered: {assumed}."
        )?;
    }

    let mut findings = Vec::new();
    for owner in &cluster.owners {
        for (label, remark) in text::remarks(owner, names_policy) {
            let namespace = cell(&owner.id.namespace);
            findings.push([namespace, cell(&owner.id), label.into(), cell(remark)]);
        }
    }
    let columns = ["Namespace", "Workload", "Finding", "Detail"];
    table(out, "### Findings", columns, findings)?;

    let uncovered = cluster.uncovered.iter();
    let rows = uncovered.map(|one| [cell(&one.namespace), one.pods.to_string()]);
    let columns = ["Namespace", "Pods"];
    table(out, "### Namespaces that no policy covers", columns, rows)?;
    let Some(drift) = &cluster.drift else {
        return Ok(());
    };
    let drift = drift.iter().map(|object| text::drifted(object, cluster));
    let drift = drift.map(|(label, remark)| [label.into(), cell(remark)]);
    let columns = ["State", "Detail"];
    table(out, "### Drift of the admission policy", columns, drift)
}

fn write_policies(out: &mut dyn Write, trusted: &TrustedApprovals<'_>) -> io::Result<()> {
    let policies = trusted.iter().map(|(policy, approvals)| {
        let approvers = policy.approvers.iter();
        [
            cell(&policy.name),
            policy.mode.to_string(),
            policy.unmatched.to_string(),
            cells(approvers.map(|approver| &approver.signer.name)),
            approvals.approved().count().to_string(),
        ]
    });
    let columns = [
        "Policy",
        "Mode",
        "An image with no rule",
        "Approvers",
        "Approved digests",
    ];
    table(out, "## Policies", columns, policies)?;
    let rules = trusted.iter().flat_map(|(policy, _)| {
        policy.rules.iter().map(|rule| {
            [
                cell(&policy.name),
                cell(&rule.name),
                cells(&rule.images),
                admits(rule).into(),
                cell(&rule.location),
            ]
        })
    });
    let columns = ["Policy", "Rule", "Images", "Admits", "Written at"];
    table(out, "## Rules", columns, rules)
}

fn admits(rule: &Rule) -> &'static str {
    match rule.admit {
        Admit::ApprovedTag => "approved digests, and their tags",
        Admit::Approved => "approved digests",
        Admit::Pinned => "any digest",
        Admit::Any => "any tag or digest",
        Admit::Never => "nothing",
    }
}

fn exception(used: &ExceptionUse) -> [String; 7] {
    let exception = &used.exception;
    let state = match used.state {
        ExceptionState::Unused => "unused",
        ExceptionState::Ending => "**ends soon**",
        ExceptionState::Ended => "**ended**",
        _ => "active",
    };
    let until = exception.until.map(|until| until.to_string());
    [
        cell(&used.policy),
        cells(&exception.images),
        if exception.namespaces.is_empty() {
            "all".into()
        } else {
            cells(&exception.namespaces)
        },
        cell(&exception.reason),
        until.unwrap_or("no end".into()),
        state.into(),
        cells(&used.used_in),
    ]
}

/// An auditor needs to see that a section is empty, so it is never left out.
fn table<const N: usize>(
    out: &mut dyn Write,
    heading: &str,
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    writeln!(out, "\n{heading}\n")?;
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return writeln!(out, "None.");
    }
    writeln!(out, "| {} |\n|{}", columns.join(" | "), "---|".repeat(N))?;
    rows.try_for_each(|row| writeln!(out, "| {} |", row.join(" | ")))
}

/// In a table, a bar ends the cell even inside a code span.
fn cell(text: impl Display) -> String {
    code_span(&text.to_string()).replace('|', "\\|")
}

fn cells(texts: impl IntoIterator<Item = impl Display>) -> String {
    texts.into_iter().map(cell).collect::<Vec<_>>().join(", ")
}
