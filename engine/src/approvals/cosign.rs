//! Has cosign sign, for a key in a KMS or for a CI job's own identity.

use std::process::Command;

use preclear_verifier::sign_off::{self, PREDICATE_TYPE, Subject};

use crate::{Code, Error, Finding, Result, files, tool};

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

    let mut cosign = Command::new("cosign");
    cosign.args([
        "attest-blob",
        "--yes",
        "--new-bundle-format",
        "--type",
        PREDICATE_TYPE,
    ]);
    cosign
        .arg("--statement")
        .arg(&statement)
        .arg("--bundle")
        .arg(&bundle);
    if let Identity::Kms { uri, is_logged } = identity {
        cosign.arg(format!("--key={uri}"));
        // A statement names private repositories, so it goes to a public log only if that is asked.
        if !is_logged {
            cosign.args(["--use-signing-config=false", "--tlog-upload=false"]);
        }
    }
    let help = "install cosign 2.6 or later";
    let output = tool::run_within(tool::Limits::CLIENT, &mut cosign, b"")
        .map_err(|error| error.help(help))?;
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
