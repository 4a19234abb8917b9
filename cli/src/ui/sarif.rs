//! Findings as a SARIF 2.1.0 log, with the fields that GitHub's code scanning requires.

use std::collections::BTreeSet;

use preclear_engine::model::Location;
use preclear_engine::model::image::Digest;
use preclear_engine::words::printable;
use preclear_engine::{Code, Finding};
use serde_json::{Value, json};

/// Whether the command got as far as a verdict.
#[derive(PartialEq)]
pub(crate) enum Run {
    Finished,
    Failed,
}

pub(crate) fn log<'a>(findings: impl Iterator<Item = &'a Finding>, run: Run) -> Value {
    // Code scanning refuses a result that has no location, so such a remark is a notification.
    let (placed, remarks): (Vec<_>, Vec<_>) =
        findings.partition(|finding| finding.location.is_some());
    let mut codes: BTreeSet<_> = placed.iter().map(|finding| finding.code).collect();
    codes.insert(Code::ImagePolicy);
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "Preclear",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": codes.into_iter().map(rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": run == Run::Finished,
                "toolExecutionNotifications": remarks.into_iter().map(notification).collect::<Value>(),
            }],
            "columnKind": "unicodeCodePoints",
            "results": placed.into_iter().map(result).collect::<Value>(),
        }],
    })
}

fn rule(code: Code) -> Value {
    json!({
        "id": code,
        "shortDescription": {"text": code.meaning()},
        "fullDescription": {"text": code.meaning()},
        "help": {"text": code.remedy()},
    })
}

fn result(finding: &Finding) -> Value {
    // It follows a finding from one commit to the next, so the line's number is no part of it.
    let file = finding.location.as_ref().map_or("", Location::file);
    let fingerprint = Digest::of(format!("{file}\n{}", finding.message));
    json!({
        "ruleId": finding.code,
        "level": finding.level(),
        "message": message(finding),
        "locations": finding.location.iter().map(location).collect::<Value>(),
        "partialFingerprints": {"primaryLocationLineHash": fingerprint.sha256_hex()},
    })
}

fn notification(finding: &Finding) -> Value {
    json!({"descriptor": {"id": finding.code}, "level": finding.level(), "message": message(finding)})
}

fn message(finding: &Finding) -> Value {
    // A message reads `[text](target)` as a link.
    let text = finding
        .text()
        .replace('\\', r"\\")
        .replace('[', r"\[")
        .replace(']', r"\]");
    json!({"text": printable(&text)})
}

fn location(start: &Location) -> Value {
    let path = start.file().replace(std::path::MAIN_SEPARATOR, "/");
    let escape = |byte: u8| match byte {
        b'/' | b'.' | b'-' | b'_' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
            char::from(byte).into()
        }
        _ => format!("%{byte:02X}"),
    };
    json!({"physicalLocation": {
        "artifactLocation": {"uri": path.trim_start_matches("./").bytes().map(escape).collect::<String>()},
        "region": {
            "startLine": start.line(),
            "startColumn": start.column(),
        },
    }})
}
