//! What Flux's objects deploy.

mod chart;
mod fields;
mod generator;
mod kustomization;
mod release;
mod scan;
mod source;
mod values;

use serde_json::Value;

pub(super) use self::kustomization::kustomization;
pub(super) use self::release::helm_release;
use super::planner::Planner;
use crate::json::text;
use crate::recipe::Recipe;
use crate::sets::ResourceSet;

pub(super) fn resource_set(object: &Value, namespace: &str, planner: &mut Planner<'_>) -> Recipe {
    planner.check(&fields::RESOURCE_SET, &object["spec"], "spec.");
    Recipe::ResourceSet(Box::new(ResourceSet {
        name: text(&object["metadata"]["name"]).into(),
        namespace: namespace.into(),
        spec: object["spec"].clone(),
    }))
}
