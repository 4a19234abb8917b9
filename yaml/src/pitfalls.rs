//! Text that kubectl reads differently from our parser, and slips that the parser cannot name.

use crate::Finding;

/// Line breaks in YAML 1.1 only. After one in a comment, kubectl sees fields that we would not.
const HIDDEN_BREAKS: [&str; 3] = ["\u{85}", "\u{2028}", "\u{2029}"];

/// The offset of a line break on which readers disagree, and the error for it.
pub(super) fn line_break(text: &str) -> Option<(usize, Finding)> {
    // `contains` is much quicker than `find`, and nearly always has the answer.
    let find = |needle: &str| text.contains(needle).then(|| text.find(needle)).flatten();
    if let Some(at) = find("\r\r\n") {
        let error =
            Finding::invalid("this line ends in CR CR LF: its line ends were converted twice");
        return Some((at, error.help("save the file with LF or CRLF line ends")));
    }
    let at = HIDDEN_BREAKS.into_iter().filter_map(find).min()?;
    let code = u32::from(text[at..].chars().next()?);
    let error = Finding::invalid(format!(
        "the invisible character U+{code:04X} is a line break to kubectl, but not to other tools"
    ));
    let help = format!("remove it, or write it as \\u{code:04X} inside double quotes");
    Some((at, error.help(help)))
}

/// The offset of a line such as `---#`, where kubectl ends a document and YAML does not.
pub(super) fn separator(text: &str) -> Option<(usize, Finding)> {
    let is_glued = |at: &usize| {
        let starts_line = *at == 0 || text[..*at].ends_with('\n');
        let next = text[at + 3..].chars().next().unwrap_or('\n');
        starts_line && !" \t\r\n".contains(next) && (next == '#' || next.is_whitespace())
    };
    let at = text.match_indices("---").map(|(at, _)| at).find(is_glued)?;
    let error = Finding::invalid("kubectl starts a new document here, and other tools do not");
    let help = "put a plain space or a line end after `---`";
    Some((at, error.help(help)))
}

/// What is unclear about an unquoted scalar in `[…]` or `{…}`, given the text that follows it.
pub(super) fn in_brackets(text: &str, after: &str, is_tagged: bool) -> Option<&'static str> {
    if text.starts_with(['?', ':']) {
        Some("text that starts with `?` or `:`")
    } else if after
        .strip_prefix(':')
        .is_some_and(|rest| rest.starts_with([',', '[', ']', '{', '}']))
    {
        Some("a `:` with no space after it")
    } else {
        (is_tagged && text.is_empty()).then_some("a tag with no value")
    }
}

/// Slips made in pasting, which the parser reports only by their effects, up to two lines later.
pub(super) fn likely_cause(text: &str, at: usize) -> Option<&'static str> {
    let at = text.floor_char_boundary(at);
    let end = text[at..]
        .find('\n')
        .map_or(text.len(), |length| at + length);
    let mut last_lines = text[..end].lines().rev().take(3);
    last_lines.find_map(|line| match line.trim_start() {
        _ if line.contains('\u{a0}') => Some("replace the no-break space (U+00A0) with a space"),
        start if start.starts_with("```") => Some("remove the Markdown fence"),
        start if start.starts_with("//") => Some("remove the `//` comment: JSON has none"),
        start if start.starts_with("<<<<<<<") => Some("resolve the merge conflict"),
        _ => None,
    })
}
