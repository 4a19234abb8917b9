//! Text from a registry or from unverified evidence, made safe to show.

const MAX_SHOWN: usize = 400;

/// One bounded line, with nothing that a terminal or a CI log would act on.
pub(crate) fn shown(text: impl ToString) -> String {
    let text = text.to_string();
    let mut line: String = text
        .trim()
        .chars()
        .take(MAX_SHOWN)
        .map(|c| {
            if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}') {
                ' '
            } else {
                c
            }
        })
        .collect();
    if text.trim().chars().nth(MAX_SHOWN).is_some() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_line_breaks_are_removed_and_length_is_bounded() {
        assert_eq!(shown("a\u{1b}[2J\n::error::b"), "a [2J ::error::b");
        assert_eq!(shown("é".repeat(1000)).chars().count(), MAX_SHOWN + 1);
    }
}
