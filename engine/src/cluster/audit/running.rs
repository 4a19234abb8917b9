//! What a container really runs, by the `imageID` that its kubelet reports.

use preclear_model::approval::Approvals;
use preclear_model::image::Reference;
use preclear_workloads::live::{Container, manifest_digest};
use serde::Serialize;

use super::Running;

/// Why a container may not be running what is approved.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The digest that it reports is revoked.
    Revoked,
    /// It was pulled by tag, and no approval has what the tag gave.
    Unapproved,
    /// The report neither proves nor rules out that it runs what is approved.
    Unconfirmed,
}

/// `image` is the container's, under the name that the rules see.
pub(super) fn doubt(
    container: &Container,
    image: &Reference,
    approvals: &Approvals,
    needs_approval: bool,
) -> Option<Running> {
    let image_id = container.image_id.as_ref()?;
    let (state, words) = compare(image, image_id, approvals, needs_approval)?;
    Some(Running {
        place: container.place.to_string(),
        image: container.image.clone(),
        image_id: image_id.clone(),
        state,
        message: format!("{}: {} {words}", container.place, container.image),
    })
}

/// What is wrong or in doubt, and the words for it.
fn compare(
    image: &Reference,
    image_id: &str,
    approvals: &Approvals,
    needs_approval: bool,
) -> Option<(State, String)> {
    let running = manifest_digest(image_id);
    if let Some(digest) = &running
        && let Some(reason) = approvals.revoked().get(digest)
    {
        let words = format!("runs {digest}, which is revoked ({reason:?}).");
        return Some((State::Revoked, words));
    }
    let is_approved = |digest| approvals.approves(image.repository(), digest);
    if !needs_approval || running.as_ref().is_some_and(is_approved) {
        return None;
    }
    let locked = image
        .effective_tag()
        .and_then(|tag| approvals.resolve(image.repository(), &tag));
    Some(match (running.as_ref(), image.digest(), locked) {
        // The runtime checked that digest when it pulled, and the digest is judged as written.
        (None, Some(_), _) => return None,
        (Some(running), Some(asked), _) if running == asked => return None,
        (Some(running), Some(_), _) => (
            State::Unconfirmed,
            format!(
                "reports {running}: the same content under an index, a child or a copy, or else it has not restarted since its image changed."
            ),
        ),
        (Some(running), None, Some(locked)) => (
            State::Unapproved,
            format!(
                "runs {running}, not the {locked} that is approved for its tag: another build, or one platform of that index."
            ),
        ),
        (Some(running), None, None) => (
            State::Unapproved,
            format!("runs {running}, which is not approved."),
        ),
        (None, None, _) => (
            State::Unconfirmed,
            format!("reports only the local ID {image_id}, so its digest is unknown."),
        ),
    })
}
