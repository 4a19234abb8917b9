//! What the admission policies say to a request.

use preclear_model::policy::Verdict;
use preclear_model::workload::Place;
use serde_json::Value;

use crate::generate;
use crate::objects::Action;

#[derive(Debug, Default)]
pub struct Response {
    /// The API server reports any one of those that deny, and every warning.
    pub objections: Vec<Objection>,
    /// The policies that were applied only because the namespace's labels are unknown.
    pub assumed: Vec<String>,
    /// The object after mutation. Of a new one's Pod spec, only the names and images are left.
    pub object: Value,
}

/// A validation that failed.
#[derive(Debug)]
pub struct Objection {
    /// The ImagePolicy's name.
    pub policy: String,
    pub action: Action,
    /// Whether it comes from the object that holds the revocations.
    pub is_revocation: bool,
    /// What the API server says.
    pub message: String,
    /// Every refused image, of which the message names the first few.
    pub refusals: Vec<Refusal>,
}

#[derive(Debug, serde::Deserialize)]
pub struct Refusal {
    /// `container "web"` or `volume "models"`.
    pub place: String,
    pub message: String,
}

impl Refusal {
    /// Whether an exception covered the image, and has ended.
    pub fn has_expired(&self) -> bool {
        self.message.contains(generate::HAS_EXPIRED)
    }

    /// The start of its message: the place and the image.
    fn subject(&self) -> &str {
        let start = self.place.len() + ": ".len();
        let image = self.message.get(start..).and_then(|rest| rest.find(' '));
        image.map_or(&self.message, |length| &self.message[..start + length])
    }

    /// Which of some images it is about. `describe` gives the place and the text of one.
    pub fn among<'a, T>(
        &self,
        images: &'a [T],
        describe: impl Fn(&T) -> (Place, &str),
    ) -> Option<&'a T> {
        // A custom resource may give two containers one name.
        let named = || {
            images
                .iter()
                .filter(|it| describe(it).0.to_string() == self.place)
        };
        named()
            .find(|it| self.message.contains(&format!(" {} ", describe(it).1)))
            .or(named().next())
    }
}

impl Response {
    /// Leaves out what a gate says of an image that is revoked.
    pub(super) fn drop_repeats(&mut self) {
        let mut revoked = Vec::new();
        for objection in self.objections.iter().filter(|it| it.is_revocation) {
            let subjects = objection.refusals.iter().map(|it| it.subject().to_owned());
            revoked.extend(subjects.map(|subject| (objection.policy.clone(), subject)));
        }
        self.objections.retain_mut(|objection| {
            if objection.is_revocation || objection.refusals.is_empty() {
                return true;
            }
            let policy = &objection.policy;
            objection
                .refusals
                .retain(|it| !revoked.contains(&(policy.clone(), it.subject().into())));
            !objection.refusals.is_empty()
        });
    }

    pub fn verdict(&self) -> Verdict {
        self.objections
            .iter()
            .map(|it| it.action.verdict())
            .max()
            .unwrap_or(Verdict::Admit)
    }
}

impl Action {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Audit => Verdict::Admit,
            Self::Warn => Verdict::Warn,
            Self::Deny => Verdict::Deny,
        }
    }
}
