//! Finds fields that a container runtime would read, and we would not.
//!
//! Runtimes are written in Go, which matches field names in any case and lets the last one win. So
//! `"User": "app", "user": "root"` would pass a condition on `User`, and run as root.

use preclear_model::words::shown;
use serde_json::Value;

use crate::Problem;

const MANIFEST: &[&str] = &["mediaType", "manifests", "config", "layers", "annotations"];
const DESCRIPTOR: &[&str] = &["mediaType", "digest", "size", "platform", "annotations"];
const PLATFORM: &[&str] = &["os", "architecture", "variant", "os.version"];
const CONFIG_FILE: &[&str] = &[
    "config",
    "created",
    "os",
    "architecture",
    "history",
    "rootfs",
];
const CONFIG: &[&str] = &[
    "User",
    "Env",
    "Entrypoint",
    "Cmd",
    "Volumes",
    "WorkingDir",
    "Labels",
    "ExposedPorts",
    "StopSignal",
];

/// Stops a manifest that shows us one child or config, and a runtime another.
pub(crate) fn check_manifest(manifest: &Value) -> Result<(), Problem> {
    check("manifest", manifest, MANIFEST)?;
    let listed = ["manifests", "layers"]
        .into_iter()
        .filter_map(|field| manifest[field].as_array());
    for descriptor in listed.flatten().chain([&manifest["config"]]) {
        check("manifest", descriptor, DESCRIPTOR)?;
        check("manifest", &descriptor["platform"], PLATFORM)?;
    }
    Ok(())
}

pub(crate) fn check_config(file: &Value) -> Result<(), Problem> {
    check("config", file, CONFIG_FILE)?;
    check("config", &file["config"], CONFIG)
}

fn check(document: &str, object: &Value, known: &[&str]) -> Result<(), Problem> {
    let folded = |name: &str| name.to_uppercase().to_lowercase();
    let is_odd = |name: &&String| {
        !known.contains(&name.as_str()) && known.iter().any(|proper| folded(proper) == folded(name))
    };
    match object
        .as_object()
        .and_then(|fields| fields.keys().find(is_odd))
    {
        Some(name) => Err(Problem::refused(format!(
            "its {document} spells {:?} oddly",
            shown(name)
        ))),
        None => Ok(()),
    }
}
