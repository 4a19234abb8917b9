//! Renders some Targets: their own sources first, then all that those deploy.

use std::path::Path;
use std::sync::Arc;

use preclear_model::target::Target;

use crate::recipe::Recipe;
use crate::repository::Repository;
use crate::walk::{Selection, check_output};
use crate::{Context, Options, Result, Sources, files, select};

/// A chart that learns of one CRD may go on to install another. Real ones settle in one round.
const MOST_ROUNDS: usize = 4;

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
        let mut sources = Self::new(repository, options);

        for (target, folder) in targets {
            check_output(
                &folder.join(&target.output.text),
                &sources.renderer.repository,
            )
            .map_err(|error| error.at(target.output.location.clone()))?;
            sources.selections.push(Selection::new(target, folder)?);
        }
        sources.render_all(targets, context)?;
        for _ in 0..MOST_ROUNDS {
            let learn = |target: &usize| sources.learn_custom_apis(*target);
            if (0..targets.len()).filter(learn).count() == 0 {
                break;
            }
            sources.render_all(targets, context)?;
        }
        sources.report_gaps();
        sources.excuse_installed_charts();
        sources.resume_following();
        sources.require_exact_versions();
        Ok(sources)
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
