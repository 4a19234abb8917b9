//! An audit's result, for a terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};

use preclear_engine::cluster::audit::{
    ClusterReport, Drift, DriftState, ExceptionState, ExceptionUse, Owner, Report,
};
use preclear_engine::model::policy::Verdict;
use preclear_engine::words::{count, printable, shell_word};

/// A longer list ends in "and 12 more". The JSON has them all.
const MOST_NAMED: usize = 10;

/// With several policies, `names_policy` has each refusal say whose it is.
pub(super) fn write(out: &mut dyn Write, report: &Report, names_policy: bool) -> io::Result<()> {
    let mut line = |text: String| writeln!(out, "{}", printable(&text.replace('\n', " ")));
    for (position, cluster) in report.clusters.iter().enumerate() {
        if position > 0 {
            line(String::new())?;
        }
        if let Some(context) = &cluster.context {
            line(format!("context {context}"))?;
        }
        let mut namespace = None;
        for owner in &cluster.owners {
            let remarks = remarks(owner, names_policy);
            if remarks.is_empty() {
                continue;
            }
            if namespace.replace(&owner.id.namespace) != Some(&owner.id.namespace) {
                line(format!("namespace {}", owner.id.namespace))?;
            }
            line(format!("  {} ({})", owner.id, pods(owner.pods)))?;
            for (label, remark) in remarks {
                line(format!("    {:9} {remark}", format!("{label}:")))?;
            }
        }
        let drift = cluster.drift.as_deref().unwrap_or_default();
        if !drift.is_empty() {
            line("admission policy".into())?;
        }
        for (label, remark) in drift.iter().map(|object| drifted(object, cluster)) {
            line(format!("  {:9} {remark}", format!("{label}:")))?;
        }
        if namespace.is_some() || !drift.is_empty() {
            line(String::new())?;
        }
        summary(cluster).into_iter().try_for_each(&mut line)?;

        let uncovered = cluster.uncovered.iter();
        let uncovered = uncovered.map(|one| format!("{} ({})", one.namespace, pods(one.pods)));
        if !cluster.uncovered.is_empty() {
            let named = some_of(uncovered);
            line(format!("No policy covers these namespaces: {named}."))?;
        }
    }

    let exceptions = report.exceptions.iter();
    let exceptions: Vec<_> = exceptions.filter_map(needs_attention).collect();
    if !exceptions.is_empty() {
        line(String::new())?;
        line("exceptions".into())?;
    }
    exceptions.into_iter().try_for_each(line)
}

/// What the cluster comes to, in sentences that hold no text of anyone else's.
pub(super) fn summary(cluster: &ClusterReport) -> Vec<String> {
    let mut sentences = vec![format!(
        "{}: {} would be refused at the next restart, {} warned about.",
        count(cluster.owners.len(), "covered workload"),
        cluster.count(Verdict::Deny),
        cluster.count(Verdict::Warn),
    )];
    let mut doubted = 0;
    for owner in &cluster.owners {
        let pods: BTreeSet<_> = owner.running.iter().flat_map(|(_, pods)| pods).collect();
        doubted += pods.len();
    }
    if doubted > 0 {
        let pods = count(doubted, "Pod");
        sentences.push(format!("{pods} may not be running what is approved."));
    }
    sentences.push(match cluster.drifted() {
        _ if cluster.drift.is_none() => {
            "Drift was not checked: the input has no admission policy.".into()
        }
        0 => "The cluster's admission policy is what `compile` would write.".into(),
        drifted => format!(
            "Drift from what `compile` would write: {}.",
            count(drifted, "object")
        ),
    });
    sentences
}

/// Each with its label.
pub(super) fn remarks(owner: &Owner, names_policy: bool) -> Vec<(&'static str, String)> {
    let mut remarks = Vec::new();
    for objection in &owner.objections {
        let mut remark = objection.message.clone();
        if names_policy {
            remark += &format!(" (policy {:?})", objection.policy);
        }
        match objection.verdict {
            Verdict::Deny => remarks.push(("refused", remark)),
            _ => remarks.push(("warned", remark)),
        }
    }
    for pod in &owner.refused_mirrors {
        let remark = format!(
            "Pod {pod} mirrors a static Pod, which would keep running where kubectl cannot see it. \
             Pin its image in the node's manifest, add an exception, or exclude the namespace."
        );
        remarks.push(("static", remark));
    }
    for injected in &owner.injected {
        let remark = format!("{}: {} is in no template.", injected.place, injected.image);
        remarks.push(("injected", remark));
    }
    for (running, pods) in &owner.running {
        let first = pods.first().map_or("", String::as_str);
        let more = match pods.len() {
            0 | 1 => String::new(),
            all => format!(" and {} more", all - 1),
        };
        let remark = format!("{} (Pod {first}{more})", running.message);
        remarks.push(("running", remark));
    }
    remarks
}

/// With its label.
pub(super) fn drifted(drift: &Drift, cluster: &ClusterReport) -> (&'static str, String) {
    let Drift { kind, name, .. } = drift;
    match drift.state {
        DriftState::Missing => ("missing", format!("{kind} {name}")),
        DriftState::Changed if !drift.is_failure() => {
            let namespaces = some_of(drift.provider_exclusions.iter().cloned());
            let remark = format!("GKE Autopilot has left {namespaces} out of {kind} {name}");
            ("provider", remark)
        }
        DriftState::Changed => {
            // The variables hold the approvals, and the match conditions only follow from them.
            let mut fields = drift.fields.clone();
            fields.sort_by_key(|field| field != "spec.variables");
            let fields = fields.join(", ");
            ("changed", format!("{kind} {name} differs in {fields}"))
        }
        DriftState::Leftover => {
            let mut remark = format!(
                "{kind} {name} is still in force. Pass the policy and flags that it came from, or: kubectl delete {} {}",
                shell_word(kind.to_lowercase()),
                shell_word(name),
            );
            if let Some(context) = &cluster.context {
                remark += &format!(" --context {}", shell_word(context));
            }
            ("leftover", remark)
        }
    }
}

fn needs_attention(used: &ExceptionUse) -> Option<String> {
    let exception = &used.exception;
    let until = exception.until.unwrap_or_default();
    let users = match used.used_in.len() {
        0 => String::new(),
        _ => format!(", and is used in {}", some_of(used.used_in.iter().cloned())),
    };
    let (label, what) = match used.state {
        ExceptionState::Unused => ("unused:", "is used by no covered workload".into()),
        ExceptionState::Ending => ("ending:", format!("ends at {until}{users}")),
        ExceptionState::Ended => ("ended:", format!("ended at {until}{users}")),
        _ => return None,
    };
    let images = some_of(exception.images.iter().map(ToString::to_string));
    let at = &exception.location;
    let remark = format!("{at}: the exception for {images} {what}.");
    Some(format!("  {label:9} {remark}"))
}

fn pods(number: usize) -> String {
    if number == 0 {
        "no Pods now".into()
    } else {
        count(number, "Pod")
    }
}

fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named = names.take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 {
        named
    } else {
        format!("{named} and {more} more")
    }
}
