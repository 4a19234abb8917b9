//! Reads one cluster's objects, and keeps only what an audit needs of each.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use preclear_compiler::drift;
use preclear_workloads::live::{Container, Inventory, Workload};
use preclear_workloads::{Object, Scope};
use serde_json::Value;

use super::{Options, Origin};
use crate::cluster::kubectl::{Cluster, MUTATING, VALIDATING};
use crate::inputs::{self, InputFile};
use crate::{Code, Context, Error, Finding, Result, TrustedApprovals};

pub(super) struct Dump {
    /// Absent if it was read from files.
    pub cluster: Option<Cluster>,
    pub scope: Scope,
    /// Those that have a Namespace object.
    pub namespaces: BTreeSet<String>,
    pub inventory: Inventory,
    /// Admission policies and their bindings.
    pub admission: Vec<Value>,
}

impl Dump {
    pub(super) fn read(
        origin: &Origin,
        trusted: &TrustedApprovals<'_>,
        options: &Options,
        context: &Context<'_>,
    ) -> Result<Self> {
        let selectors = trusted.policies().flat_map(|it| it.pods.requirements());
        let mut reader = Reader {
            selected_labels: selectors.map(|requirement| requirement.key).collect(),
            scope: Scope::new("default", [], []),
            namespaces: BTreeSet::new(),
            workloads: Vec::new(),
            container_lists: HashSet::new(),
            admission: Vec::new(),
        };
        let cluster = match origin {
            Origin::Dump(paths, exclude) => {
                let files = inputs::find(paths, exclude)?;
                Error::collect(files.iter().map(|file| reader.file(file, context)))?;
                None
            }
            Origin::Live(cluster) => {
                cluster.read_workloads(|object| reader.object(&object))?;
                cluster.read(VALIDATING, |object| reader.object(&object))?;
                if options.compile.mutate {
                    cluster.read(MUTATING, |object| reader.object(&object))?;
                }
                Some(cluster.clone())
            }
        };
        Ok(Self {
            cluster,
            scope: reader.scope,
            namespaces: reader.namespaces,
            inventory: reader.workloads.into_iter().collect(),
            admission: reader.admission,
        })
    }
}

struct Reader {
    /// The labels by which some policy selects Pods. No other is worth its memory.
    selected_labels: HashSet<String>,
    scope: Scope,
    namespaces: BTreeSet<String>,
    workloads: Vec<Workload>,
    container_lists: HashSet<Arc<[Container]>>,
    admission: Vec<Value>,
}

impl Reader {
    fn file(&mut self, file: &InputFile, context: &Context<'_>) -> Result<(), Finding> {
        let objects = file.stream(|object| self.object(&object))?;
        if objects == 0 && file.is_blank() {
            let warning =
                Finding::warning(Code::IncompleteDump, format!("{} is empty", file.name()));
            context.remark(warning.help("check the command that wrote it"));
        }
        Ok(())
    }

    fn object(&mut self, object: &Object) -> Result<(), Finding> {
        match (object.group(), object.kind()) {
            ("", "Status") => {
                let error = Finding::invalid("this is an error from the API server, not a dump");
                return Err(error.at(object.location()).help(super::how_to_dump()));
            }
            ("", "Namespace") => {
                self.scope.learn(object);
                self.namespaces.insert(object.name().into());
            }
            (group, kind) if drift::is_compared(group, kind) => {
                self.admission.push(object.to_json())
            }
            _ if object.is_workload() => {
                let mut workload = Workload::read(object, self.scope.namespace(object))?;
                // A new map, because an emptied one keeps its memory.
                let labels = std::mem::take(&mut workload.labels).into_iter();
                let selected = labels.filter(|(key, _)| self.selected_labels.contains(key));
                workload.labels.extend(selected);
                workload.share_containers(&mut self.container_lists);
                self.workloads.push(workload);
            }
            _ => {}
        }
        Ok(())
    }
}
