//! Putting numbers and other people's text into messages, so that text stays text.

/// `1 image`, `2 images`, `2 entries`.
pub fn count(number: usize, noun: &str) -> String {
    let stem = noun.strip_suffix('y');
    match stem.filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// Lines of text from a file or a registry, with nothing in them that could drive a terminal, start
/// a line unseen, or reverse the text that follows.
pub fn printable(text: &str) -> String {
    let is_hidden = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c != '\n' && (c.is_control() || is_hidden(c));
    text.replace(is_unsafe, "\u{fffd}")
}

/// The same on one line. In a CI log, a line of its own could be a command to the runner.
pub fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The start of such text, on one line, for quoting in a message.
pub fn shown(text: impl ToString) -> String {
    const MOST_CHARACTERS: usize = 400;
    let mut text = text.to_string().trim().to_owned();
    if let Some((end, _)) = text.char_indices().nth(MOST_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    printable(&text.replace(char::is_whitespace, " "))
}

/// Text as one word of a shell command that the user may copy.
pub fn shell_word(text: impl AsRef<std::ffi::OsStr>) -> String {
    let text = text.as_ref().to_string_lossy();
    let text = text.replace(char::is_control, "\u{fffd}");
    // Quoting fails only for a NUL, which is a control character.
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}

/// The same for a path, which must not pass for a flag.
pub fn shell_path(path: impl AsRef<std::path::Path>) -> String {
    let path = path.as_ref();
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        return shell_word(std::path::Path::new(".").join(path));
    }
    shell_word(path)
}

/// Text as a Markdown code span.
///
/// Backslashes would not stop a forge from making mentions and links. Inside a code span, which
/// only an equally long run of backticks ends, nothing is markup.
pub fn code_span(text: &str) -> String {
    let text = one_line(text);
    let runs = text.split(|c| c != '`');
    let longest_run = runs.map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run + 1);
    let pad = if longest_run > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{text}{pad}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_removed_and_length_is_bounded() {
        assert_eq!(shown("a\u{1b}[2J\n::error::b"), "a\u{fffd}[2J ::error::b");
        assert_eq!(printable("a\u{202e}b\n"), "a\u{fffd}b\n");
        assert_eq!(shown("é".repeat(1000)).chars().count(), 401);
    }
}
