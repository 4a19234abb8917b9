//! Renders some Targets: their own sources first, then all that those deploy.

use std::path::Path;
use std::sync::Arc;

use preclear_model::target::Target;

use crate::recipe::Recipe;
use crate::repository::Repository;
use crate::walk::{Selection, check_output};
use crate::{Context, Options, Result, Sources, select};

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
        let repository = Repository::around(first_folder, &options.leave_out);
        let mut sources = Self::new(repository, options);

        let mut units = Vec::new();
        for (index, (target, folder)) in targets.iter().enumerate() {
            check_output(
                &folder.join(&target.output.text),
                &sources.renderer.repository,
            )
            .map_err(|error| error.at(target.output.location.clone()))?;
            let selection = Selection::new(target, folder)?;
            units.extend(select::units(index, target, &selection, &sources.renderer)?);
            sources.selections.push(selection);
        }
        sources.add(units, context);
        for target in 0..targets.len() {
            sources.follow_declarations(target, context);
        }
        sources.excuse_installed_charts();
        sources.resume_following();
        Ok(sources)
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
