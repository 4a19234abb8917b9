//! A statement about a Pod or one of its images, whichever language it was written in.

use std::ops::Not;

use preclear_model::image::{Digest, Pattern};
use preclear_model::policy::LabelRequirement;

/// The error says why a check cannot be carried over.
pub(crate) type Read<T> = Result<T, String>;

/// Reads every item, or fails with the first that cannot be read.
pub(crate) fn each<I, T>(
    items: impl IntoIterator<Item = I>,
    read: impl FnMut(I) -> Read<T>,
) -> Read<Vec<T>> {
    items.into_iter().map(read).collect()
}

/// Repeats are looked for only among this many parts, to keep long lists linear.
const MAX_COMPARED: usize = 32;
/// The most ways to hold that are spelt out.
const MAX_TERMS: usize = 4096;

/// Negation is always pushed down to the atoms, so each one's effect on the whole is plain.
#[derive(Clone, PartialEq)]
pub(crate) enum Formula {
    /// The atom has this truth value.
    Is(Atom, bool),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Atom {
    /// The formula holds for the image of some container in these lists.
    SomeImage(Lists, Box<Formula>),
    /// The Pod has this optional list of containers.
    HasList(Lists),
    /// The namespace's name matches a glob.
    Namespace(String),
    Label(Owner, LabelRequirement),
    Repository(Pattern),
    /// The image is in some of these repositories, but no pattern says which.
    SomeRepositories(Vec<Pattern>),
    /// A tag is written, and matches a glob.
    Tag(String),
    HasDigest,
    Digest(Digest),
    /// CEL over a document that belongs to the image.
    Condition(Document, String),
    /// The time in a field of such a document is longer ago than `age`.
    OlderThan {
        document: Document,
        field: String,
        age: String,
    },
    /// There are at least so many of these signatures.
    Signed(Signatures, usize),
    /// A rare case that a policy cannot tell from the usual one. It is taken to be false, and the
    /// text becomes a note.
    Lost(&'static str),
}

/// The signatures of some attestors on the image, or on the attestation with this name.
#[derive(Clone, PartialEq)]
pub(crate) struct Signatures {
    pub attestation: Option<String>,
    pub attestors: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    Pod,
    Namespace,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Document {
    /// The image's config file and manifest.
    Config,
    /// The attestation with this name.
    Attestation(String),
}

/// A set of a Pod's lists of containers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Lists(u8);

impl Lists {
    pub(crate) const CONTAINERS: Self = Self(0b001);
    pub(crate) const INIT: Self = Self(0b010);
    pub(crate) const EPHEMERAL: Self = Self(0b100);
    pub(crate) const ALL: Self = Self(0b111);

    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Atom {
    pub(crate) fn document(&self) -> Option<&Document> {
        match self {
            Self::Condition(document, _) | Self::OlderThan { document, .. } => Some(document),
            _ => None,
        }
    }

    /// Whether it says where a Pod is, and nothing about its images.
    pub(crate) fn is_scope(&self) -> bool {
        matches!(self, Self::Namespace(_) | Self::Label(..))
    }
}

impl From<Atom> for Formula {
    fn from(atom: Atom) -> Self {
        Self::Is(atom, true)
    }
}

impl From<bool> for Formula {
    fn from(value: bool) -> Self {
        if value { Self::TRUE } else { Self::FALSE }
    }
}

impl Not for Formula {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Is(atom, value) => Self::Is(atom, !value),
            Self::All(parts) => Self::Any(parts.into_iter().map(Not::not).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Not::not).collect()),
        }
    }
}

impl Formula {
    pub(crate) const TRUE: Self = Self::All(Vec::new());
    pub(crate) const FALSE: Self = Self::Any(Vec::new());

    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut kept = Vec::new();
        for part in parts.into_iter().flat_map(Self::conjuncts) {
            let compared = &kept[..kept.len().min(MAX_COMPARED)];
            let contradicts = |other: &Self| match (&part, other) {
                (Self::Is(a, a_value), Self::Is(b, b_value)) => a_value != b_value && a == b,
                _ => false,
            };
            if part == Self::FALSE || compared.iter().any(contradicts) {
                return Self::FALSE;
            }
            if !compared.contains(&part) {
                kept.push(part);
            }
        }
        if kept.len() == 1 {
            kept.remove(0)
        } else {
            Self::All(kept)
        }
    }

    pub(crate) fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        !Self::all(parts.into_iter().map(Not::not))
    }

    pub(crate) fn and(self, other: impl Into<Self>) -> Self {
        Self::all([self, other.into()])
    }

    pub(crate) fn or(self, other: impl Into<Self>) -> Self {
        Self::any([self, other.into()])
    }

    /// `then` where this holds, and `otherwise` elsewhere.
    pub(crate) fn choose(&self, then: Self, otherwise: Self) -> Self {
        let (holds, fails) = (self.clone(), !self.clone());
        match (then, otherwise) {
            (then, otherwise) if then == otherwise => then,
            (then, otherwise) if then == Self::TRUE => holds.or(otherwise),
            (then, otherwise) if otherwise == Self::TRUE => fails.or(then),
            (then, otherwise) => holds.and(then).or(fails.and(otherwise)),
        }
    }

    pub(crate) fn in_repositories(patterns: Vec<Pattern>) -> Self {
        Self::any(patterns.into_iter().map(|it| Atom::Repository(it).into()))
    }

    pub(crate) fn some_image(lists: Lists, body: Self) -> Self {
        if body == Self::FALSE {
            body
        } else {
            Atom::SomeImage(lists, Box::new(body)).into()
        }
    }

    pub(crate) fn conjuncts(self) -> Vec<Self> {
        match self {
            Self::All(parts) => parts,
            _ => vec![self],
        }
    }

    pub(crate) fn disjuncts(self) -> Vec<Self> {
        match self {
            Self::Any(parts) => parts,
            _ => vec![self],
        }
    }

    /// Each atom with the value that it is asked to have. It does not look inside `SomeImage`.
    pub(crate) fn literals(&self) -> Vec<(&Atom, bool)> {
        match self {
            Self::Is(atom, value) => vec![(atom, *value)],
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::literals).collect(),
        }
    }

    pub(crate) fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.literals().into_iter().map(|(atom, _)| atom)
    }

    pub(crate) fn mentions(&self, is_wanted: impl Fn(&Atom) -> bool) -> bool {
        self.atoms().any(is_wanted)
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Is(Atom::SomeImage(_, body), _) => 1 + body.size(),
            Self::Is(Atom::Condition(_, cel), _) => cel.len(),
            Self::Is(..) => 1,
            Self::All(parts) | Self::Any(parts) => 1 + parts.iter().map(Self::size).sum::<usize>(),
        }
    }

    /// Puts a formula in the place of each atom for which there is one. The function is also told
    /// which value the atom is asked to have.
    pub(crate) fn replace(&self, with: &mut impl FnMut(&Atom, bool) -> Option<Self>) -> Self {
        match self {
            Self::Is(atom, value) => match with(atom, *value) {
                Some(replacement) if *value => replacement,
                Some(replacement) => !replacement,
                None => self.clone(),
            },
            Self::All(parts) => Self::all(parts.iter().map(|part| part.replace(with))),
            Self::Any(parts) => Self::any(parts.iter().map(|part| part.replace(with))),
        }
    }

    /// What is left once some atoms are known.
    pub(crate) fn given(&self, known: impl Fn(&Atom) -> Option<bool>) -> Self {
        self.replace(&mut |atom, _| known(atom).map(Self::from))
    }

    pub(crate) fn assuming(&self, known: &Atom, value: bool) -> Self {
        self.given(|atom| (atom == known).then_some(value))
    }

    /// A formula that is made of conditions only, as CEL that may be joined to more with `&&`.
    pub(crate) fn to_cel(&self) -> Read<String> {
        const MIXED: &str =
            "it mixes a condition on the image's contents with one on its tag, digest or age";

        match self {
            _ if *self == Self::TRUE => Ok("true".into()),
            _ if *self == Self::FALSE => Ok("false".into()),
            Self::Is(Atom::Condition(_, cel), true) => Ok(cel.clone()),
            Self::Is(Atom::Condition(_, cel), false) => Ok(format!("!({cel})")),
            Self::Is(..) => Err(MIXED.into()),
            Self::All(parts) => Ok(each(parts, Self::to_cel)?.join(" && ")),
            Self::Any(parts) => Ok(format!("({})", each(parts, Self::to_cel)?.join(" || "))),
        }
    }

    /// False only if it plainly contradicts itself.
    pub(crate) fn can_hold(&self) -> bool {
        self.terms().is_none_or(|terms| !terms.is_empty())
    }

    /// The ways in which it can hold, each a list of literals. `None` if there are too many.
    pub(crate) fn terms(&self) -> Option<Vec<Vec<(&Atom, bool)>>> {
        let mut terms = Vec::new();
        match self {
            Self::Is(atom, value) => terms.push(vec![(atom, *value)]),
            Self::Any(parts) => {
                for part in parts {
                    terms.extend(part.terms()?);
                    if terms.len() > MAX_TERMS {
                        return None;
                    }
                }
            }
            Self::All(parts) => {
                terms.push(Vec::new());
                for part in parts {
                    let choices = part.terms()?;
                    if terms.len() * choices.len() > MAX_TERMS {
                        return None;
                    }
                    terms = terms
                        .iter()
                        .flat_map(|term| choices.iter().filter_map(|choice| joined(term, choice)))
                        .collect();
                }
            }
        }
        Some(terms)
    }
}

/// `None` if the two contradict each other.
fn joined<'a>(
    term: &[(&'a Atom, bool)],
    more: &[(&'a Atom, bool)],
) -> Option<Vec<(&'a Atom, bool)>> {
    let mut joined = term.to_vec();
    for &(atom, value) in more {
        match term.iter().find(|(known, _)| *known == atom) {
            Some((_, known)) if *known != value => return None,
            Some(_) => {}
            None => joined.push((atom, value)),
        }
    }
    Some(joined)
}
