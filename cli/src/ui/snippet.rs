//! A finding as annotated source.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use preclear_engine::Finding;
use preclear_engine::model::{Location, Severity};
use preclear_engine::words::printable;

use super::secrets::near_a_secret;

/// How much of a long line is shown on each side of a finding.
const CONTEXT: usize = 200;

pub(super) fn render(finding: &Finding, colour: anstream::ColorChoice) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    // In a CI log, a line of its own could be a command to the runner.
    let title = finding.message.replace(char::is_control, " ");
    let mut group = Group::with_title(level.primary_title(title));
    if let Some(at) = &finding.location {
        group = match snippet(at) {
            Some(snippet) => group.element(snippet),
            None => group.element(
                Origin::path(at.file())
                    .line(at.line())
                    .char_column(at.column()),
            ),
        };
    }
    if let Some(help) = &finding.help {
        group = group.element(Level::HELP.message(printable(help)));
    }
    let group = group.element(Level::NOTE.with_name("code").message(finding.code.name()));
    match colour {
        anstream::ColorChoice::Never => Renderer::plain().render(&[group]),
        _ => Renderer::styled().render(&[group]),
    }
}

/// The line that a finding starts on, unless it is very long or could hold a secret.
fn snippet(at: &Location) -> Option<Snippet<'_, annotate_snippets::Annotation<'_>>> {
    let (text, span) = (at.source().text(), at.span());
    let before = &text[text.floor_char_boundary(span.start.saturating_sub(CONTEXT))..span.start];
    let start = match before.rfind(['\n', '\r']) {
        Some(line_end) => span.start - before.len() + line_end + 1,
        None if before.len() == span.start => 0,
        None => return None,
    };
    let after = &text[span.start..text.floor_char_boundary(span.start + 2 * CONTEXT)];
    let end = span.start + after.find(['\n', '\r']).unwrap_or(after.len());
    if near_a_secret(at.source(), start) {
        return None;
    }
    let marked = AnnotationKind::Primary.span(span.start - start..span.end.min(end) - start);
    let line = Snippet::source(&text[start..end]).path(at.file());
    Some(line.line_start(at.line()).annotation(marked))
}

#[cfg(test)]
mod tests {
    use preclear_engine::Code;
    use preclear_engine::model::Source;

    use super::*;

    fn shown(text: &str) -> String {
        let at = text.find("hunter2").unwrap();
        let finding = Finding::error(Code::InvalidInput, "bad")
            .at(Source::new("f.yaml", text).at(at..at + 7));
        render(&finding, anstream::ColorChoice::Never)
    }

    #[test]
    fn source_is_shown_unless_its_document_holds_a_secret() {
        assert!(shown("kind: Secret\n---\nkind: Pod\nname: hunter2\n").contains("name: hunter2"));
        for text in [
            "data:\n  password: hunter2\nkind: Secret\n",
            "{\"kind\":\"Secret\",\n\"data\": \"hunter2\"}",
            "\nkey: \"-----BEGIN PRIVATE KEY----- hunter2\"",
        ] {
            let shown = shown(text);
            assert!(
                shown.contains("f.yaml:2:") && !shown.contains("hunter2"),
                "{shown}"
            );
        }
    }
}
