//! The one client for clusters: the user's own `kubectl`. Objects go in on standard input, so what
//! is sent is what was read and checked.

use std::collections::HashSet;
use std::process::{Command, Output};

use preclear_workloads::Object;
use preclear_workloads::live::read_dump;
use serde_json::Value;

use crate::tool::Limits;
use crate::{Code, Error, Finding, Result, tool};

pub(super) const VALIDATING: &str = "validatingadmissionpolicies,validatingadmissionpolicybindings";
/// Most clusters do not serve these kinds, and kubectl fails when it is asked for them there.
pub(super) const MUTATING: &str = "mutatingadmissionpolicies,mutatingadmissionpolicybindings";
const GROUP: &str = "admissionregistration.k8s.io";

/// One cluster, by its name in the kubeconfig. Any failure to talk to it is
/// [`Failure::Unknown`](crate::Failure::Unknown).
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cluster {
    context: Option<String>,
}

impl Cluster {
    /// The cluster of each context, once. With no context, it is kubectl's current one.
    pub fn each(contexts: &[String]) -> Vec<Self> {
        if contexts.is_empty() {
            return vec![Self::default()];
        }
        let mut seen = HashSet::new();
        let distinct = contexts.iter().filter(|context| seen.insert(*context));
        let contexts = distinct.cloned().map(Some);
        contexts.map(|context| Self { context }).collect()
    }

    /// Absent for kubectl's current context.
    pub fn context(&self) -> Option<&str> {
        self.context.as_deref()
    }

    /// Hands over each object of these kinds, in every namespace. Act on them only once this has
    /// succeeded: when it may list only some kinds, kubectl prints those as a whole list, and fails.
    pub(crate) fn read(
        &self,
        kinds: &str,
        each: impl FnMut(Object) -> Result<(), Finding>,
    ) -> Result<()> {
        let mut command = self.command(&["get", kinds, "--all-namespaces", "--output=json"]);
        let streamed = tool::stream(Limits::LISTING, &mut command, b"", |stdout| {
            read_dump("kubectl's output", stdout, each)
        });
        let (read, ran) = streamed.map_err(|error| Error::unknown([error]))?;
        // A kubectl that failed in silence was most likely stopped because its output was damaged.
        if read.is_ok() || !ran.stderr.is_empty() {
            self.check(&ran)?;
        }
        read.map_err(|damage| self.failed(&damage.message))
    }

    /// The `apiVersion` of MutatingAdmissionPolicy, if the cluster serves that.
    pub(super) fn mutation_api(&self) -> Result<Option<String>> {
        let ran = self.start(&["api-resources", "--api-group", GROUP], &Value::Null)?;
        let table = String::from_utf8_lossy(&ran.stdout);
        let version_of = |resource: &str| {
            let row = table.lines().find(|row| row.starts_with(resource))?;
            row.split_whitespace().find(|cell| cell.starts_with(GROUP))
        };
        // kubectl also fails when some other API group is down, after it has printed this one.
        if version_of("validatingadmissionpolicies ").is_none() {
            self.check(&ran)?;
            return Err(self.failed("it has no ValidatingAdmissionPolicy, which came in 1.30"));
        }
        Ok(version_of("mutatingadmissionpolicies ").map(Into::into))
    }

    /// Runs kubectl with an object on its standard input, and demands that it succeeds.
    pub(super) fn run(&self, arguments: &[&str], input: &Value) -> Result<Output> {
        let ran = self.start(arguments, input)?;
        self.check(&ran)?;
        Ok(ran)
    }

    pub(super) fn failed(&self, why: &str) -> Error {
        let cluster = match self.context() {
            Some(name) => format!("the cluster of context {name:?}"),
            None => "the cluster".into(),
        };
        let error = Finding::error(Code::ToolFailed, format!("cannot use {cluster}: {why}"));
        let help = "check that kubectl reaches it and has the rights, and run this again";
        Error::unknown([error.help(help)])
    }

    fn start(&self, arguments: &[&str], input: &Value) -> Result<Output> {
        tool::run_within(
            Limits::CLIENT,
            &mut self.command(arguments),
            input.to_string().as_bytes(),
        )
        .map_err(|error| Error::unknown([error]))
    }

    fn check(&self, ran: &Output) -> Result<()> {
        if ran.status.success() {
            return Ok(());
        }
        let complaint = tool::complaint(&ran.stderr);
        Err(self.failed(&format!("kubectl ended with {}: {complaint}", ran.status)))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        // A kuberc can change what a command does, for example make `delete` ask first.
        command.env("KUBERC", "off").args(arguments);
        if let Some(name) = &self.context {
            command.arg(format!("--context={name}"));
        }
        command
    }
}
