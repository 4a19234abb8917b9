//! A regex as wildcard patterns, where it is a choice among plain text and `.*`.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};

use super::text::Subject;
use crate::formula::{Atom, Formula, Read};
use crate::glob::has_wildcard;

const MAX_GLOBS: usize = 256;
/// The largest class, such as `[0-9]`, that is spelt out.
const MAX_CLASS: usize = 16;
/// Stand-ins for `^` and `$` while the patterns are put together. No image has them.
const START: char = '^';
const END: char = '$';

/// As in Go, the regex may match anywhere in the text.
pub(crate) fn matches(subject: &Subject, regex: &str) -> Read<Formula> {
    let unreadable = || format!("the regex `{regex}` says more than wildcards can");
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
    let parsed = parser.parse(regex).map_err(|_| unreadable())?;
    let mut ways = Vec::new();
    for glob in globs(&parsed).ok_or_else(unreadable)? {
        let glob = glob
            .strip_prefix(START)
            .map_or_else(|| format!("*{glob}"), Into::into);
        let glob = glob
            .strip_suffix(END)
            .map_or_else(|| format!("{glob}*"), Into::into);
        if glob.contains([START, END]) {
            return Err(unreadable());
        }
        // People forget to escape the dots of a host, and mean them as dots.
        let dotted = regex::regex!(r"\b\?\b").replace_all(&glob, ".");
        ways.push(subject.matches(&dotted)?);
        if dotted != glob {
            let difference = "a `.` between letters in the regex now matches only a dot";
            ways.push(Atom::Lost(difference).into());
        }
    }
    Ok(Formula::any(ways))
}

fn globs(regex: &Hir) -> Option<Vec<String>> {
    let globs = match regex.kind() {
        HirKind::Empty => vec![String::new()],
        HirKind::Literal(literal) => {
            let text = str::from_utf8(&literal.0).ok()?;
            if has_wildcard(text) || text.contains([START, END]) {
                return None;
            }
            vec![text.to_owned()]
        }
        HirKind::Look(Look::Start) => vec![START.into()],
        HirKind::Look(Look::End) => vec![END.into()],
        HirKind::Look(_) => return None,
        HirKind::Class(_) if is_anything(regex) => vec!["?".into()],
        HirKind::Class(class) if members(class).len() > MAX_CLASS => return None,
        HirKind::Class(class) => members(class).chars().map(String::from).collect(),
        HirKind::Capture(group) => globs(&group.sub)?,
        HirKind::Repetition(Repetition { min, max, sub, .. }) => match (min, max) {
            (0, None) if is_anything(sub) => vec!["*".into()],
            (1, None) if is_anything(sub) => vec!["?*".into()],
            (0, Some(1)) => [vec![String::new()], globs(sub)?].concat(),
            _ => return None,
        },
        HirKind::Alternation(choices) => {
            let choices: Option<Vec<_>> = choices.iter().map(globs).collect();
            choices?.concat()
        }
        HirKind::Concat(parts) => concatenation(parts)?,
    };
    (globs.len() <= MAX_GLOBS).then_some(globs)
}

fn concatenation(parts: &[Hir]) -> Option<Vec<String>> {
    let mut starts = vec![String::new()];
    for part in parts {
        let follows_algorithm = starts.iter().all(|start| start.ends_with("sha256:"));
        let endings = if follows_algorithm && is_digest(part) {
            vec!["*".into()]
        } else {
            globs(part)?
        };
        if starts.len() * endings.len() > MAX_GLOBS {
            return None;
        }
        starts = starts
            .iter()
            .flat_map(|start| endings.iter().map(move |ending| format!("{start}{ending}")))
            .collect();
    }
    Some(starts)
}

/// The characters of a class that a reference can have.
fn members(class: &Class) -> String {
    let has = |character: &char| match class {
        Class::Bytes(class) => class
            .iter()
            .any(|range| (char::from(range.start())..=char::from(range.end())).contains(character)),
        Class::Unicode(class) => class
            .iter()
            .any(|range| (range.start()..=range.end()).contains(character)),
    };
    alphabet().filter(has).collect()
}

fn alphabet() -> impl Iterator<Item = char> {
    ('!'..='~')
        .filter(|character| character.is_ascii_alphanumeric() || "-_./:@".contains(*character))
}

fn is_anything(regex: &Hir) -> bool {
    matches!(regex.kind(), HirKind::Class(class) if members(class).len() == alphabet().count())
}

/// Whether it matches the 64 digits of every digest.
fn is_digest(regex: &Hir) -> bool {
    let HirKind::Repetition(repetition) = regex.kind() else {
        return false;
    };
    let HirKind::Class(class) = repetition.sub.kind() else {
        return false;
    };
    let members = members(class);
    repetition.min <= 64
        && repetition.max.is_none_or(|max| max >= 64)
        && "0123456789abcdef".chars().all(|it| members.contains(it))
}
