//! Leaves out the exceptions that have ended where the API server may not know it.

use std::borrow::Cow;
use std::path::Path;

use jiff::Timestamp;
use preclear_compiler::{File, has_exception_until};
use preclear_model::policy::{Exception, Policy};

use super::compiled_files;
use crate::Finding;

/// The policy without its ended exceptions for ephemeral containers. Kubernetes 1.30 tells no time
/// when one is added to a Pod, so there such an exception would hold for as long as the Pod is older.
///
/// One that `kept` has stays.
pub(crate) fn without_ended<'a>(
    policy: &'a Policy,
    now: Timestamp,
    kept: &[File],
) -> Cow<'a, Policy> {
    let goes = |exception: &Exception| {
        exception.ephemeral_only
            && exception
                .until
                .is_some_and(|end| end <= now && !has_exception_until(kept, end))
    };
    let mut policy = Cow::Borrowed(policy);
    if policy.exceptions.iter().any(goes) {
        policy
            .to_mut()
            .exceptions
            .retain(|exception| !goes(exception));
    }
    policy
}

/// A check keeps what its folder has, so that it does not fail on what only the clock has changed.
pub(crate) fn kept_for_check(is_check: bool, folder: &Path) -> Result<Vec<File>, Finding> {
    if !is_check {
        return Ok(Vec::new());
    }
    Ok(compiled_files(folder)?
        .into_iter()
        .map(|(name, text)| File { name, text })
        .collect())
}
