//! `preclear krm`: `pin` as a KRM function, for kustomize and kpt.

use preclear_engine::Context;
use preclear_engine::inputs::{self, Exclude, STANDARD_INPUT};
use preclear_engine::release::pin::pin_resource_list;

use crate::exit::{Exit, Result};
use crate::ui;

/// Pin images as a KRM function, for kustomize and kpt
///
/// It reads a ResourceList on standard input. Settings come from its functionConfig: `policy`,
/// `namespace`, `skip` and `update`, under `spec` or, in a ConfigMap, under `data`.
/// `preclear` with no arguments does the same.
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
