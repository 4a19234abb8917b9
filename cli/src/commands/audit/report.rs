//! An audit's result, as text and as JSON.

use std::collections::BTreeSet;

use preclear_engine::audit::{Drift, DriftState as State, Impact, Owner};
use preclear_engine::model::policy::Verdict;
use preclear_engine::words;
use serde_json::{Value, json};

pub(super) fn json(impact: &Impact, drift: Option<&[Drift]>) -> Value {
    let results = impact.owners.iter().map(|(id, owner)| {
        let injected =
            owner.injected.iter().map(|(place, image)| json!({"place": place, "image": image}));
        let running = owner.running.iter().map(|(running, pods)| {
            let mut running = json!(running);
            running["pods"] = json!(pods);
            running
        });
        json!({
            "namespace": id.namespace,
            "kind": id.kind,
            "name": id.name,
            "pods": owner.pods,
            "verdict": owner.verdict(),
            "refusals": owner.objections,
            "injected": Vec::from_iter(injected),
            "running": Vec::from_iter(running),
        })
    });
    json!({"version": 1, "results": Vec::from_iter(results), "drift": drift})
}

pub(super) fn text(impact: &Impact, drift: Option<&[Drift]>, names_policy: bool) -> String {
    let (mut lines, mut namespace) = (Vec::new(), None);
    for (id, owner) in &impact.owners {
        let remarks = remarks(owner, names_policy);
        if remarks.is_empty() {
            continue;
        }
        if namespace.replace(&id.namespace) != Some(&id.namespace) {
            lines.push(format!("namespace {}", id.namespace));
        }
        let pods =
            if owner.pods == 0 { "no Pods now".into() } else { words::count(owner.pods, "Pod") };
        lines.push(format!("  {id} ({pods})"));
        lines.extend(remarks.iter().map(|remark| format!("    {remark}")));
    }
    if let Some(drift) = drift.filter(|drift| !drift.is_empty()) {
        lines.push("admission policy".into());
        lines.extend(drift.iter().map(|it| format!("  {}", drifted(it))));
    }
    lines.extend((!lines.is_empty()).then(String::new));
    let count = |verdict| impact.owners.values().filter(|it| it.verdict() == verdict).count();
    let (total, refused, warned) = (
        words::count(impact.owners.len(), "covered workload"),
        count(Verdict::Deny),
        count(Verdict::Warn),
    );
    lines.push(format!(
        "{total}: {refused} would be refused at the next restart, {warned} warned about."
    ));
    let doubted: BTreeSet<_> = impact
        .owners
        .iter()
        .flat_map(|(id, it)| it.running.values().flatten().map(|pod| (&id.namespace, pod)))
        .collect();
    if !doubted.is_empty() {
        lines.push(format!(
            "{} may not be running what is approved.",
            words::count(doubted.len(), "Pod")
        ));
    }
    lines.push(match drift {
        None => "Drift was not checked: the input has no admission policy.".into(),
        Some([]) => "The cluster's admission policy is what `compile` would write.".into(),
        Some(drift) => {
            format!(
                "Drift from what `compile` would write: {}.",
                words::count(drift.len(), "object")
            )
        }
    });
    lines.iter().map(|line| words::printable(&line.replace('\n', " ")) + "\n").collect()
}

fn remarks(owner: &Owner, names_policy: bool) -> Vec<String> {
    let objections = owner.objections.iter().map(|it| {
        let label = if it.verdict == Verdict::Deny { "refused: " } else { "warned:  " };
        let whose = if names_policy { format!(" (policy {:?})", it.policy) } else { String::new() };
        format!("{label} {}{whose}", it.message)
    });
    let injected = owner
        .injected
        .iter()
        .map(|(place, image)| format!("injected: {place}: {image} is in no template."));
    let running = owner.running.iter().map(|(running, pods)| {
        let more =
            if pods.len() > 1 { format!(" and {} more", pods.len() - 1) } else { String::new() };
        format!(
            "running:  {} (Pod {}{more})",
            running.message,
            pods.first().map_or("", String::as_str)
        )
    });
    objections.chain(injected).chain(running).collect()
}

fn drifted(Drift { kind, name, state, fields, .. }: &Drift) -> String {
    match state {
        State::Missing => format!("missing:  {kind} {name}"),
        State::Changed => format!("changed:  {kind} {name} differs in {}", fields.join(", ")),
        State::Leftover => format!(
            "leftover: {kind} {name} is still in force. Pass the policy and flags that it came from, or: kubectl delete {} {}",
            words::shell_word(kind.to_lowercase()),
            words::shell_word(name),
        ),
    }
}
