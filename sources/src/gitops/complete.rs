//! Adds to a recipe what comes from its surroundings, whichever object it was made from.

use crate::guess::is_a_guess;
use crate::helm::{Chart, Release};
use crate::kustomize::Build;
use crate::recipe::Recipe;
use crate::render::Renderer;
use crate::repository::{Edits, not_rendered};
use crate::{Finding, Sources, Unit};

impl Sources {
    /// `kind` is that of the object, and `holder` the unit that has it.
    pub(super) fn complete(
        &self,
        mut recipe: Recipe,
        kind: &str,
        holder: &Unit,
        edits: &Edits,
    ) -> Result<Recipe, Finding> {
        match &mut recipe {
            Recipe::Chart(release) => self.complete_release(release, holder)?,
            Recipe::Build(build) if kind == "Application" => {
                self.show_the_cluster(build, holder, &self.renderer, edits)
            }
            Recipe::Unpacked(unpacked) if kind == "Application" => {
                if let Recipe::Build(build) = &mut unpacked.recipe {
                    let renderer = self.renderer.of_artifact(&unpacked.folder);
                    self.show_the_cluster(build, holder, &renderer, edits);
                }
            }
            _ => {}
        }
        Ok(recipe)
    }

    fn complete_release(&self, release: &mut Release, holder: &Unit) -> Result<(), Finding> {
        if let Chart::Remote(remote) = &release.chart
            && [&remote.address, &remote.name, &remote.version]
                .iter()
                .any(|it| is_a_guess(it))
        {
            let finding = not_rendered("a variable that has no value here chooses its chart");
            return Err(finding.help("write the chart and its version out"));
        }
        if let Some(build) = holder.recipe.build()
            && let Some(variables) = &build.variables
        {
            release.secrets.extend_from_slice(&variables.secrets);
        }
        // A guess need not have the form that the chart asks for.
        release.checks_schema &= !release.holds_a_guess();
        if release.api_versions.is_empty() {
            release.api_versions = self.selections[holder.target].apis.seen_by(&release.chart);
        }
        Ok(())
    }

    /// Argo CD tells an overlay's `helmCharts` the cluster's version and APIs.
    fn show_the_cluster(
        &self,
        build: &mut Build,
        holder: &Unit,
        renderer: &Renderer,
        edits: &Edits,
    ) {
        let selection = &self.selections[holder.target];
        let charts = build.charts(renderer, edits);
        if !charts.is_empty() && build.kubernetes.is_none() {
            build.kubernetes.clone_from(&selection.kubernetes);
        }
        if build.api_versions.is_empty() {
            build.api_versions.extend(
                charts
                    .iter()
                    .flat_map(|chart| selection.apis.seen_by(chart)),
            );
        }
    }
}
