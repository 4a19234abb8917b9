//! An audit's result, for programs.

use std::io::{self, Write};

use preclear_engine::cluster::audit::{ClusterReport, ExceptionUse, Owner, Report};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        version: u32,
        results: Results<'a>,
        drift: Option<Vec<Value>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        uncovered: Vec<Value>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        exceptions: Vec<Value>,
    }
    let mut document = Document {
        version: 1,
        results: Results(&report.clusters),
        drift: None,
        uncovered: Vec::new(),
        exceptions: report.exceptions.iter().map(exception).collect(),
    };
    for cluster in &report.clusters {
        if let Some(drift) = &cluster.drift {
            let objects = drift.iter().map(|one| in_cluster(json!(one), cluster));
            document.drift.get_or_insert_default().extend(objects);
        }
        for one in &cluster.uncovered {
            document.uncovered.push(in_cluster(json!(one), cluster));
        }
    }
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

/// Written one at a time: a large cluster's would take more memory than the audit itself.
struct Results<'a>(&'a [ClusterReport]);

impl Serialize for Results<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().flat_map(|cluster| {
            let owners = cluster.owners.iter();
            owners.map(move |owner| in_cluster(result(owner), cluster))
        }))
    }
}

fn in_cluster(mut value: Value, cluster: &ClusterReport) -> Value {
    if let Some(context) = &cluster.context {
        value["context"] = context.as_str().into();
    }
    value
}

fn result(owner: &Owner) -> Value {
    let running = owner.running.iter().map(|(running, pods)| {
        let mut running = json!(running);
        running["pods"] = json!(pods);
        running
    });
    let mut result = json!({
        "namespace": owner.id.namespace,
        "kind": owner.id.kind,
        "name": owner.id.name,
        "pods": owner.pods,
        "verdict": owner.verdict(),
        "refusals": owner.objections,
        "injected": owner.injected,
        "running": running.collect::<Value>(),
    });
    if !owner.refused_mirrors.is_empty() {
        result["staticPods"] = json!(owner.refused_mirrors);
    }
    result
}

fn exception(used: &ExceptionUse) -> Value {
    let exception = &used.exception;
    json!({
        "policy": used.policy,
        "file": exception.location.file(),
        "line": exception.location.line(),
        "images": exception.images.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "reason": exception.reason,
        "until": exception.until,
        "state": used.state,
        "usedIn": used.used_in,
    })
}
