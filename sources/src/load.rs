//! Renders some Targets: their own sources first, then all that those deploy.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use preclear_model::target::Target;

use crate::recipe::Recipe;
use crate::repository::Repository;
use crate::sources::Pass;
use crate::walk::{Selection, check_output};
use crate::{Context, Options, Result, Reuse, Sources, files, select};

/// A chart that learns of one CRD may go on to install another. Real ones settle in one round.
const MOST_ROUNDS: usize = 5;

/// How much of a unit is made again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Afresh {
    Renderings,
    /// Its charts and artifacts are fetched again too, which fails while their repository is down.
    WithCharts,
}

impl Sources {
    /// Renders each Target, which comes with the folder of its file. A source that fails is a unit
    /// with an error, since it need not stop the other Targets.
    pub fn render(
        targets: &[(&Target, &Path)],
        mut options: Options,
        context: &Context<'_>,
    ) -> Result<Self> {
        for (target, folder) in targets {
            options.leave_out.push(folder.join(&target.output.text));
        }
        let first_folder = targets.first().map_or(Path::new("."), |(_, folder)| folder);
        let mut repository = Repository::around(first_folder, &options.leave_out);
        for (target, folder) in targets {
            repository
                .outputs
                .push(files::identity(&folder.join(&target.output.text)));
        }
        let mut sources = Self::new(repository, options, context);

        for (target, folder) in targets {
            check_output(
                &folder.join(&target.output.text),
                &sources.renderer.repository,
            )
            .map_err(|error| error.at(target.output.location.clone()))?;
            sources.selections.push(Selection::new(target, folder)?);
        }
        sources.pass = Pass::BeforeApis;
        sources.render_all(targets, context)?;
        sources.pass = Pass::Whole;
        let mut units = sources.units.iter();
        if units.any(|unit| sources.asks_about_apis(unit)) {
            sources.learn_custom_apis();
            sources.render_all(targets, context)?;
            sources.settle_apis(targets, context)?;
        }
        sources.finish();
        Ok(sources)
    }

    /// Renders the units at these positions again, with those that they were declared in. `targets`
    /// are those that were given before.
    pub fn render_afresh(
        &mut self,
        positions: &[(usize, Afresh)],
        targets: &[(&Target, &Path)],
        context: &Context<'_>,
    ) -> Result<()> {
        let (mut recalled, mut fetched) = (HashSet::new(), Vec::new());
        for (position, afresh) in positions {
            for unit in self.lineage(&self.units[*position]) {
                if *afresh == Afresh::WithCharts {
                    fetched.extend_from_slice(&unit.rendered.fetched);
                }
                if unit.rendered.cache.has_recalled() {
                    recalled.insert(Arc::as_ptr(&unit.rendered));
                }
            }
        }
        let renderer = &mut self.renderer;
        let replaced = renderer.charts.fetch_again(fetched, &renderer.options);
        if recalled.is_empty() && replaced.is_empty() {
            return Ok(());
        }

        renderer.options.reuse = Reuse::Afresh;
        self.renderings.forget_if(|rendered| {
            recalled.contains(&Arc::as_ptr(rendered))
                || rendered.fetched.iter().any(|it| replaced.contains(it))
        });
        self.render_all(targets, context)?;
        if !replaced.is_empty() {
            self.renderer.known_charts = Arc::default();
            self.settle_apis(targets, context)?;
        }
        self.finish();
        Ok(())
    }

    /// Renders again for as long as the charts learn of more CRDs.
    fn settle_apis(&mut self, targets: &[(&Target, &Path)], context: &Context<'_>) -> Result<()> {
        for _ in 0..MOST_ROUNDS {
            if !self.learn_custom_apis() {
                break;
            }
            self.render_all(targets, context)?;
        }
        Ok(())
    }

    fn finish(&mut self) {
        self.report_gaps();
        self.excuse_installed_charts();
        self.resume_following();
        self.require_exact_versions();
    }

    /// Only a recipe that is new to this run costs a rendering.
    fn render_all(&mut self, targets: &[(&Target, &Path)], context: &Context<'_>) -> Result<()> {
        self.units.clear();
        let mut units = Vec::new();
        for (index, (target, _)) in targets.iter().enumerate() {
            let selection = &self.selections[index];
            units.extend(select::units(index, target, selection, &self.renderer)?);
        }
        self.add(units, context);
        for target in 0..targets.len() {
            self.follow_declarations(target, context);
        }
        Ok(())
    }

    /// A chart among loose files needs no warning if some release is made from it.
    fn excuse_installed_charts(&mut self) {
        for index in 0..self.units.len() {
            let Recipe::LooseChart(folder) = &*self.units[index].recipe else {
                continue;
            };
            let mut reads = self.units.iter().flat_map(|unit| &unit.rendered.reads);
            if reads.any(|path| path.starts_with(folder)) {
                self.units[index].recipe = Arc::new(Recipe::Nothing);
                self.units[index].rendered = Arc::default();
            }
        }
    }
}
