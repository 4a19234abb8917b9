//! Says why a lock is not trusted, and how to get one that is.

use std::fmt::Display;

use preclear_model::text::{self, Encoding};
use preclear_verifier::sign_off::{Invalid, SignOff};

use super::LockFile;
use super::file::Distrust;
use crate::approvals::signing::cannot_sign;
use crate::{Code, Finding};

const REBUILD: &str = "restore the lock and its sign-off from Git, or rebuild it from evidence \
    with `preclear approve --reverify --accept-unsigned`";
const OWN_LOCK: &str =
    "keep that repository in a lock of its own approver, or widen this approver's `images`";

pub(super) fn untrusted(file: &LockFile<'_>, why: impl Display) -> Finding {
    Finding::error(
        Code::LockUntrusted,
        format!("{} is not trusted: {why}", file.name),
    )
    .help(REBUILD)
}

pub(super) fn unsigned(file: &LockFile<'_>) -> Finding {
    let sign_off = file.sign_off_path();
    untrusted(
        file,
        format!(
            "it is unsigned, since its sign-off {} is missing",
            sign_off.display()
        ),
    )
}

/// Looks for an innocent cause first: some tool has saved the same text in another way.
pub(super) fn edited(file: &LockFile<'_>, bytes: &[u8], bundle: &[u8]) -> Finding {
    let Ok((source, encoding)) = text::decode("", bytes) else {
        return untrusted(file, Invalid::Edited);
    };
    let text = source.text();
    if text.lines().any(|line| line.starts_with("<<<<<<<")) {
        return untrusted(
            file,
            "it has been edited by a merge, and holds conflict markers",
        );
    }
    let changes: Vec<_> = [
        (text.contains("\r\n"), "its line ends were turned into CRLF"),
        (
            encoding == Encoding::Utf8Bom,
            "a byte-order mark (BOM) was added",
        ),
        (
            !matches!(encoding, Encoding::Utf8 | Encoding::Utf8Bom),
            "it was saved as UTF-16",
        ),
    ]
    .into_iter()
    .filter_map(|(happened, change)| happened.then_some(change))
    .collect();
    if changes.is_empty() || SignOff::read(bundle, text.replace("\r\n", "\n").as_bytes()).is_err() {
        return untrusted(file, Invalid::Edited);
    }
    let help = if encoding == Encoding::Utf8 {
        "Git does this on checkout: add `*.lock -text` to .gitattributes, delete the lock, \
         and check it out again"
    } else {
        "restore it from Git, or save it as UTF-8 with LF line ends and no byte-order mark"
    };
    untrusted(
        file,
        format!("{} after it was signed off", changes.join(" and ")),
    )
    .help(help)
}

pub(super) fn distrusted(file: &LockFile<'_>, why: &Distrust) -> Finding {
    let finding = untrusted(file, format!("it was signed off by {why}"));
    match why {
        Distrust::Stranger { .. } => finding,
        Distrust::OutOfScope { .. } => finding.help(OWN_LOCK),
    }
}

pub(super) fn wrong_key(file: &LockFile<'_>, why: &Distrust) -> Finding {
    let finding = cannot_sign(format!(
        "cannot sign off {}: the key is that of {why}",
        file.name
    ));
    finding.help(match why {
        Distrust::Stranger { .. } => "use the private key of a signer in `approvers`",
        Distrust::OutOfScope { .. } => OWN_LOCK,
    })
}

impl Display for Distrust {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stranger { policy, reasons } => {
                write!(
                    f,
                    "someone who is no approver of policy {policy:?} ({})",
                    reasons.join("; ")
                )
            }
            Self::OutOfScope {
                approver,
                repository,
            } => {
                write!(f, "{approver:?}, who may not approve {repository}")
            }
        }
    }
}
