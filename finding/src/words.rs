//! Putting numbers and other people's text into messages, so that text stays text.

/// `1 image`, `2 images`, `2 entries`.
pub fn count(number: usize, noun: &str) -> String {
    match noun
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']))
    {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// Lines of text from a file or a registry, with nothing in them that could drive a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// The same on one line. In a CI log, a line of its own could be a command to the runner.
pub fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Text as one word of a shell command that the user may copy.
pub fn shell_word(text: impl AsRef<std::ffi::OsStr>) -> String {
    let text = text
        .as_ref()
        .to_string_lossy()
        .replace(char::is_control, "\u{fffd}");
    // Quoting fails only for a NUL, which is a control character.
    shlex::try_quote(&text).unwrap_or_default().into_owned()
}

/// Text as a Markdown code span.
///
/// Backslashes would not stop a forge from making mentions and links. Inside a code span, which
/// only an equally long run of backticks ends, nothing is markup.
pub fn code_span(text: &str) -> String {
    let text = one_line(text);
    let longest_run = text
        .split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest_run + 1);
    let pad = if longest_run > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{text}{pad}{fence}")
}
