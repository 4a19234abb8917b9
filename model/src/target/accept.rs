//! What a Target's owners know that Preclear cannot see.

use super::raw;
use crate::shape::Place;
use crate::yaml::glob_matches;
use crate::{Code, Finding, Location};

/// The codes of the findings about what could not be rendered or seen. No other can be accepted,
/// so an entry cannot make an image admitted.
pub const UNSEEN: [Code; 10] = [
    Code::NotRendered,
    Code::EncryptedValue,
    Code::VersionRange,
    Code::ApplicationSet,
    Code::UnsetVariable,
    Code::HiddenImage,
    Code::InjectedImage,
    Code::ImageUnchecked,
    Code::LaterPodRefused,
    Code::NothingChecked,
];

/// One entry of `accept`.
#[derive(Debug, Clone)]
pub struct Accept {
    pub code: Code,
    /// Its `in`: a glob for the name of a source or an object.
    pub subject: String,
    pub reason: String,
    pub location: Location,
}

impl Accept {
    pub fn covers(&self, code: Code, subject: &str) -> bool {
        self.code == code && glob_matches(&self.subject, subject)
    }
}

pub(super) fn read((raw, at): (raw::Accept, Place<'_>)) -> Option<Accept> {
    if raw.reason.trim().is_empty() {
        let finding = Finding::invalid("this reason is empty");
        at.field("reason")
            .error(finding.help("say how its images get their approvals"));
    }
    if raw.subject.trim().is_empty() {
        let finding = Finding::invalid("this names nothing");
        at.field("in")
            .error(finding.help("copy the entry that the finding prints"));
    }
    let code = UNSEEN.into_iter().find(|code| code.name() == raw.code);
    let code = code.ok_or_else(|| {
        let names = UNSEEN.map(Code::name).join(", ");
        Finding::invalid(format!("{:?} cannot be accepted", raw.code))
            .help(format!("only what was not seen can: {names}"))
    });
    Some(Accept {
        code: at.field("code").check(code)?,
        subject: raw.subject,
        reason: raw.reason,
        location: at.location(),
    })
}
