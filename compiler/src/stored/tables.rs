//! Reads the tables out of a generated admission policy.

use preclear_model::Finding;
use preclear_model::approval::Release;
use preclear_model::approval::Snapshot;
use preclear_model::image::{Digest, Malformed, Reference, Repository};
use serde_json::Value;

use crate::generate::{APPROVED, APPROVED_TAGS, PINS, REVOKED};
use crate::offline;

/// Adds an object's approvals, pins and approved tags.
pub(super) fn read_approvals(object: &Value, snapshot: &mut Snapshot) -> Result<(), Finding> {
    let malformed = |why: Malformed| damaged(object, &why.to_string());
    let digest = |hex: &str| format!("sha256:{hex}").parse::<Digest>().map_err(malformed);

    for (repository, digests) in rows(object, APPROVED)? {
        let repository: Repository = repository.parse().map_err(malformed)?;
        let hexes = digests
            .as_str()
            .ok_or_else(|| damaged(object, "an older release compiled it"))?;
        let releases = snapshot.releases.entry(repository).or_default();
        for hex in hexes.split_whitespace() {
            releases.push(Release::new(digest(hex)?));
        }
    }
    for (repository, tags) in [rows(object, PINS)?, rows(object, APPROVED_TAGS)?].concat() {
        let repository: Repository = repository.parse().map_err(malformed)?;
        for (tag, hex) in tags.as_object().into_iter().flatten() {
            let key = (repository.clone(), tag.parse().map_err(malformed)?);
            snapshot
                .pins
                .insert(key, digest(hex.as_str().unwrap_or_default())?);
        }
    }
    Ok(())
}

pub(super) fn read_revocations(object: &Value, snapshot: &mut Snapshot) -> Result<(), Finding> {
    for (revoked, text) in rows(object, REVOKED)? {
        let reason = text.as_str().unwrap_or_default().to_owned();
        if let Ok(digest) = revoked.parse() {
            snapshot.revoked.insert(digest, reason);
            continue;
        }
        let image = revoked.parse::<Reference>().ok();
        let tag = image.and_then(|image| Some((image.repository().clone(), image.tag()?.clone())));
        let tag =
            tag.ok_or_else(|| damaged(object, &format!("{revoked:?} is no digest or tag")))?;
        snapshot.revoked_tags.insert(tag, reason);
    }
    Ok(())
}

/// Every row of a table, whose later variables have `_` and more after its name.
fn rows(object: &Value, table: &str) -> Result<Vec<(String, Value)>, Finding> {
    let mut rows = Vec::new();
    for variable in object["spec"]["variables"].as_array().into_iter().flatten() {
        if variable["name"]
            .as_str()
            .and_then(|name| name.split('_').next())
            != Some(table)
        {
            continue;
        }
        match offline::constant(variable["expression"].as_str().unwrap_or_default()) {
            Ok(Value::Object(map)) => rows.extend(map),
            _ => return Err(damaged(object, &format!("`{table}` is not a table"))),
        }
    }
    Ok(rows)
}

fn damaged(object: &Value, why: &str) -> Finding {
    let name = &object["metadata"]["name"];
    Finding::invalid(format!(
        "the admission policy {name} is not as Preclear wrote it: {why}"
    ))
}
