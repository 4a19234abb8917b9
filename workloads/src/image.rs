//! An image as written at one place in an object.

use std::ops::Range;

use preclear_model::image::Reference;
use preclear_model::policy::Joined;
use preclear_model::workload::Place;
use preclear_model::yaml::Found;
use preclear_model::{Finding, Location};

use crate::read::{RENDER_CHART, helm_action};

/// What an image is used as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Container,
    InitContainer,
    EphemeralContainer,
    Volume,
    /// A place that a policy declares, such as an argument. It is in no Pod that we can foresee.
    Declared,
}

#[derive(Debug, Clone)]
pub struct Image {
    /// The string that holds the image.
    pub(crate) holder: Found,
    /// The image's bytes in that string's value.
    pub(crate) range: Range<usize>,
    /// The whole image, where the holder is only the last of several fields that make it up.
    joined: Option<String>,
    role: Role,
    name: String,
    pub(crate) may_pin: bool,
}

impl Image {
    /// An image that is a whole string. An empty one leaves the choice to a controller.
    pub(crate) fn whole(holder: Found, role: Role, name: &str) -> Result<Option<Self>, Finding> {
        let Some(text) = holder.node.as_str() else {
            let message = format!("an image is a string, not {}", holder.node.describe());
            return Err(Finding::invalid(message).at(holder.node.location()));
        };
        let range = 0..text.len();
        Ok(Self::part(holder, range, role, name))
    }

    pub(crate) fn part(holder: Found, range: Range<usize>, role: Role, name: &str) -> Option<Self> {
        if range.is_empty() {
            return None;
        }
        Some(Self {
            holder,
            range,
            joined: None,
            role,
            name: name.into(),
            may_pin: true,
        })
    }

    pub(crate) fn joined(joined: Joined, name: &str) -> Option<Self> {
        let range = 0..joined.last_field.node.text()?.len();
        let last_field = Self::part(joined.last_field, range, Role::Declared, name)?;
        Some(Self {
            joined: Some(joined.text),
            ..last_field
        })
    }

    pub fn text(&self) -> &str {
        self.joined.as_deref().unwrap_or(self.held_text())
    }

    /// Whether a digest may be written here. If not, the Pod will have the image as it is now, and
    /// only a rule such as `admit: approved-tag` can admit a tag.
    pub fn may_pin(&self) -> bool {
        self.may_pin
    }

    /// What the holder has of the image.
    pub(crate) fn held_text(&self) -> &str {
        &self.holder_text()[self.range.clone()]
    }

    /// What the holder must have in place of [`held_text`](Self::held_text) for the image to be
    /// another. There is none if that needs a change to other fields.
    pub(crate) fn held_text_for<'a>(&self, other: &'a str) -> Option<&'a str> {
        other.strip_prefix(self.text().strip_suffix(self.held_text())?)
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// The name of the container or volume, or the declared path.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn place(&self) -> Place {
        match self.role {
            Role::Volume => Place::Volume(self.name.clone()),
            _ => Place::Container(self.name.clone()),
        }
    }

    /// Whether the API server will see this image in the spec of a Pod.
    pub fn is_in_pod(&self) -> bool {
        self.role != Role::Declared
    }

    pub fn location(&self) -> Location {
        let holder = self.holder.node.location();
        self.literal_span()
            .map_or_else(|| holder.clone(), |span| holder.source().at(span))
    }

    /// The parsed image, or an error that says it is a placeholder or how it is malformed.
    pub fn reference(&self) -> Result<Reference, Finding> {
        let text = self.text();
        let placeholder =
            || Finding::invalid(format!("{text:?} is a template placeholder, not an image"));
        let error = match text.parse() {
            Ok(reference) => return Ok(reference),
            Err(_) if self.is_helm_action() => placeholder().help(RENDER_CHART),
            Err(_) if is_placeholder(text) => placeholder().help("fill it in first"),
            Err(why) => Finding::invalid(format!("{text:?} is not an image reference: {why}")),
        };
        Err(error.at(self.location()))
    }

    pub(crate) fn is_helm_action(&self) -> bool {
        helm_action(self.text()).is_some()
    }

    /// Where the file spells the image out. It does not, if the image has an escape in it.
    pub(crate) fn literal_span(&self) -> Option<Range<usize>> {
        let (holder, text) = (self.holder.node.location(), self.held_text());
        let written = &holder.source().text()[holder.span()];
        // Counted from the end, because a block scalar may start with a comment.
        let later = self.holder_text()[self.range.end..].rmatches(text).count();
        let start = holder.span().start + written.rmatch_indices(text).nth(later)?.0;
        Some(start..start + text.len())
    }

    pub(crate) fn holder_text(&self) -> &str {
        self.holder.node.text().unwrap_or_default()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.holder.position == other.holder.position
            && self.range.start < other.range.end
            && other.range.start < self.range.end
    }
}

/// Whether text waits for a tool to fill it in: `{{ .image }}`, `$(params.image)`, `${IMAGE}`,
/// `<image>`, `%IMAGE%` or `ko://…`. None of these is a well-formed reference.
pub fn is_placeholder(text: &str) -> bool {
    let is_between = |open, close| {
        text.split_once(open)
            .is_some_and(|(_, r)| r.contains(close))
    };
    text.contains('$')
        || text.contains("{{")
        || text.starts_with("ko://")
        || is_between('{', '}')
        || is_between('<', '>')
        || is_between('%', '%')
}
