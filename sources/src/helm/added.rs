//! Makes a helmfile's `dependencies` those of the staged chart.

use std::path::Path;

use serde_json::{Value, json};

use super::stage::{CHART, Stage, parse_values};
use crate::Finding;
use crate::json::{items, text};
use crate::render::Rendered;
use crate::repository::not_rendered;

impl Stage<'_> {
    pub(super) fn add_dependencies(&mut self, rendered: &mut Rendered) -> Result<(), Finding> {
        let release = self.release;
        if release.dependencies.is_empty() {
            return Ok(());
        }

        // A chart of `apiVersion: v1` lists its dependencies in a file of their own.
        let mut list = Path::new(CHART).join("requirements.yaml");
        if self.scratch.get(&list).is_none() {
            list.set_file_name("Chart.yaml");
        }
        let mut declaring = self.read_mapping(&list)?;
        let mut entries = items(&declaring["dependencies"]).to_vec();

        for (position, dependency) in release.dependencies.iter().enumerate() {
            let folder = Path::new(CHART).join(format!("charts/added-{position}"));
            self.chart(&dependency.chart, &folder, 1, rendered)?;
            let about = self.read_mapping(&folder.join("Chart.yaml"))?;
            let key = dependency.alias.as_deref().unwrap_or(text(&about["name"]));
            entries.push(json!({
                "name": about["name"],
                "version": about["version"],
                "alias": dependency.alias,
                "condition": format!("{key}.enabled"),
            }));
        }

        declaring["dependencies"] = entries.into();
        self.scratch.write(list, declaring.to_string());
        Ok(())
    }

    pub(super) fn read_mapping(&self, path: &Path) -> Result<Value, Finding> {
        match self
            .scratch
            .get(path)
            .and_then(|it| parse_values(it.text()))
        {
            Some(mapping) if mapping.is_object() => Ok(mapping),
            _ => {
                let finding = not_rendered("its `dependencies` need charts that are folders");
                Err(finding.help("unpack the chart, or take it from a repository"))
            }
        }
    }
}
