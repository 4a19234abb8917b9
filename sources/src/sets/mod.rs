//! Objects that make other objects from a template: ApplicationSets and ResourceSets.

mod application_set;
mod clusters;
mod generators;
mod git;
mod go_template;
mod language;
mod resource_set;

use preclear_model::yaml;
use serde_json::Value;

pub(crate) use self::application_set::ApplicationSet;
pub(crate) use self::resource_set::ResourceSet;
use crate::Finding;
use crate::inputs::Input;

fn input(name: &str, objects: &[Value]) -> Result<Input, Finding> {
    let mut text = String::new();
    for object in objects {
        text += "---\n";
        text += &yaml::to_string(object)?;
    }
    Ok(Input::from_text(&format!("{name} (generated)"), text))
}
