//! `preclear krm`: `pin` as a KRM function, for kustomize and kpt.

use std::io::{BufRead, IsTerminal};
use std::sync::mpsc;
use std::time::Duration;

use preclear_engine::Context;
use preclear_engine::inputs::{self, Exclude, STANDARD_INPUT};
use preclear_engine::release::pin::pin_resource_list;

use crate::exit::{Exit, Result};
use crate::ui;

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
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let inputs = inputs::read(&[STANDARD_INPUT.into()], &Exclude::default())?;
        let pinned = pin_resource_list(inputs, context)?;
        pinned.findings.iter().for_each(ui::finding);
        if pinned.has_errors() {
            return Ok(Exit::Refused);
        }
        pinned
            .files
            .iter()
            .try_for_each(|file| ui::output(file.text()))?;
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
        sender.send(
            std::io::stdin()
                .lock()
                .fill_buf()
                .is_ok_and(|bytes| !bytes.is_empty()),
        )
    });
    receiver.recv_timeout(PATIENCE).unwrap_or(false)
}
