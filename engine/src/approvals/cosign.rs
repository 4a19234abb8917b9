//! Has cosign sign, for a key in a KMS or for a CI job's own identity.

use std::path::Path;
use std::process::Command;

use preclear_verifier::sign_off::{self, PREDICATE_TYPE, Subject};

use crate::{Code, Error, Finding, Result, files, tool};

const INSTALL: &str = "install cosign 2.6 or later";
const NO_SERVICES: &str = r#"{"mediaType":"application/vnd.dev.sigstore.signingconfig.v0.2+json"}"#;
const NO_AUTHORITIES: &str =
    r#"{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;

/// Major, minor and patch.
type Version = [u32; 3];

/// Who signs.
#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    /// A key that cosign reaches by this URI.
    Kms {
        uri: &'a str,
        is_logged: bool,
    },
    Keyless,
}

/// One call signs all the subjects. It needs cosign 2.6 or later.
pub(super) fn sign(subjects: &[Subject], identity: Identity<'_>) -> Result<String> {
    let scratch = preclear_system::cleanup::TempFolder::new()
        .map_err(|error| files::io_error("write in", &std::env::temp_dir(), &error))?;
    let statement = scratch.path().join("statement.json");
    let bundle = scratch.path().join("bundle.json");
    files::write_atomic(&statement, sign_off::statement(subjects).as_bytes())?;

    let version = version()?;
    let mut cosign = Command::new("cosign");
    cosign.args(["attest-blob", "--yes", "--type", PREDICATE_TYPE]);
    if version < [3, 0, 0] {
        cosign.arg("--new-bundle-format");
    }
    cosign
        .arg("--statement")
        .arg(&statement)
        .arg("--bundle")
        .arg(&bundle);
    if let Identity::Kms { uri, is_logged } = identity {
        cosign.arg(format!("--key={uri}"));
        // A statement names private repositories, so it goes to a public log only if that is asked.
        if !is_logged {
            keep_out_of_the_log(&mut cosign, version, scratch.path())?;
        }
    }
    let output = tool::run_within(tool::Limits::CLIENT, &mut cosign, b"")
        .map_err(|error| error.help(INSTALL))?;
    if !output.status.success() {
        let mut complaint = tool::complaint(&output.stderr);
        // The URI of a hardware key may hold its PIN.
        if let Identity::Kms { uri, .. } = identity {
            complaint = complaint.replace(uri, "the signing key");
        }
        let error = Finding::error(Code::ToolFailed, "cosign could not sign the approvals off");
        return Err(Error::unknown([error.help(complaint)]));
    }
    Ok(files::read_source(&bundle)?.text().into())
}

/// A build from source states none, and is taken to be the newest.
fn version() -> Result<Version> {
    let output = tool::run(Command::new("cosign").args(["version", "--json"]), b"")
        .map_err(|error| error.help(INSTALL))?;
    let stated: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let text = stated["gitVersion"].as_str().unwrap_or_default();
    let mut numbers = text
        .trim_start_matches('v')
        .split(['.', '-', '+'])
        .map(str::parse);
    Ok(match (numbers.next(), numbers.next(), numbers.next()) {
        (Some(Ok(major)), Some(Ok(minor)), Some(Ok(patch))) => [major, minor, patch],
        _ => [u32::MAX; 3],
    })
}

/// cosign 3 has deprecated `--tlog-upload`, in favour of a signing config that names no log.
fn keep_out_of_the_log(cosign: &mut Command, version: Version, scratch: &Path) -> Result<()> {
    if version < [3, 0, 4] {
        cosign.args(["--use-signing-config=false", "--tlog-upload=false"]);
        return Ok(());
    }
    // Without a trust root of its own, cosign would fetch the public one.
    for (name, json) in [
        ("signing-config", NO_SERVICES),
        ("trusted-root", NO_AUTHORITIES),
    ] {
        let file = scratch.join(format!("{name}.json"));
        files::write_atomic(&file, json.as_bytes())?;
        cosign.arg(format!("--{name}")).arg(file);
    }
    Ok(())
}
