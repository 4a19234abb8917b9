//! `preclear krm`: `pin` as a KRM function, for kustomize and kpt.

use std::io::{BufRead, IsTerminal};
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use preclear_model::Finding;
use preclear_model::shape::not_one_of;
use preclear_model::yaml::{self, Node};

use crate::failure::{Exit, Failure, Result};
use crate::inputs::{self, Input};
use crate::pinning::{self, Options};
use crate::{locks, policies, ui};

/// Kustomize has its input ready before it starts us, so this only has to outlast a busy machine.
const PATIENCE: Duration = Duration::from_secs(3);

/// Pin the ResourceList on standard input, as a KRM function for kustomize and kpt
///
/// Settings come from its functionConfig: `policy`, `namespace`, `skip` and `update`, under `spec`
/// or, in a ConfigMap, under `data`. `preclear` with no arguments does the same.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  preclear krm < resource-list.yaml")]
pub(crate) struct Args;

impl Args {
    pub(crate) fn run(self) -> Result {
        let inputs = inputs::read(&["-".into()])?;
        let Settings { policy, namespace, options } = settings(&resource_list(&inputs)?)?;
        let policies = policies::load(&policy)?;
        let approvals = locks::approvals(&policies)?;

        let pinned = pinning::pin(&inputs, &policies, &approvals, &namespace, &options)?;
        if pinned.has_errors() {
            return Err(Failure::refused(pinned.findings));
        }
        pinned.findings.iter().for_each(ui::finding);
        pinned.files.iter().try_for_each(|file| ui::output(file.result.text()))?;
        Ok(Exit::Fine)
    }
}

/// Whether we were started as an exec function is: with no arguments, and with input on a pipe.
/// A script that only wants the usage may leave its pipe open and silent, so the wait is limited.
pub(crate) fn is_implied() -> bool {
    if std::env::args_os().len() > 1 || std::io::stdin().is_terminal() {
        return false;
    }
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        sender.send(std::io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty()))
    });
    receiver.recv_timeout(PATIENCE).unwrap_or(false)
}

fn resource_list(inputs: &[Input]) -> Result<Node> {
    let mut documents = inputs.iter().flat_map(|input| yaml::manifests(&input.source));
    let list = documents.next().transpose()?.filter(|it| policies::kind(it) == "ResourceList");
    list.ok_or_else(|| {
        Finding::error("standard input is not a ResourceList")
            .help("to pin plain manifests, run `preclear pin -`")
            .into()
    })
}

struct Settings {
    policy: Vec<PathBuf>,
    namespace: String,
    options: Options,
}

fn settings(list: &Node) -> std::result::Result<Settings, Finding> {
    let mut settings = Settings {
        policy: vec![policies::DEFAULT.into()],
        namespace: "default".into(),
        options: Options::default(),
    };
    let config = list.get("functionConfig");
    let sections = ["spec", "data"].into_iter().filter_map(|name| config?.get(name));
    for section in sections.filter(|section| !section.is_null()) {
        for (key, value) in section.entries().ok_or_else(|| expected("a mapping", section))? {
            match key.text().unwrap_or_default() {
                "policy" => settings.policy = words(value)?.into_iter().map(Into::into).collect(),
                "namespace" => {
                    settings.namespace =
                        value.text().ok_or_else(|| expected("a name", value))?.into();
                }
                "skip" => {
                    let skip = words(value)?.into_iter().map(str::parse);
                    let skip = skip.collect::<std::result::Result<_, Finding>>();
                    settings.options.skip = skip.map_err(|error| error.at(value.location()))?;
                }
                "update" => {
                    let update = value.as_bool().or_else(|| value.text()?.parse().ok());
                    settings.options.update =
                        update.ok_or_else(|| expected("true or false", value))?;
                }
                other => {
                    let known = ["policy", "namespace", "skip", "update"];
                    return Err(not_one_of("setting", other, &known).at(key.location()));
                }
            }
        }
    }
    if settings.policy.is_empty() {
        return Err(Finding::error("the setting `policy` names no policy"));
    }
    Ok(settings)
}

/// A list, or text with commas, since a ConfigMap holds only text.
fn words(value: &Node) -> std::result::Result<Vec<&str>, Finding> {
    match (value.items(), value.text()) {
        (Some(items), _) => {
            items.iter().map(|it| it.text().ok_or_else(|| expected("text", it))).collect()
        }
        (_, Some(text)) => Ok(text.split(',').map(str::trim).filter(|it| !it.is_empty()).collect()),
        _ => Err(expected("a list or text", value)),
    }
}

fn expected(what: &str, found: &Node) -> Finding {
    Finding::error(format!("the functionConfig needs {what} here")).at(found.location())
}
