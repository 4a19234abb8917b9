//! Puts stand-ins where a helmfile's files read the environment or a secret store.
//!
//! helmfile gets none of the real variables. A template may work a variable's name out, so the
//! function that would read it is replaced.

use regex::{Captures, NoExpand, regex};

use crate::guess::Guess;

/// The text with its stand-ins, or nothing if it reads neither.
pub(super) fn put_in(text: &str, guess: Guess) -> Option<String> {
    let reference = regex!(r#"(?:secret)?ref\+[a-z0-9]+://(?:\{\{.*?\}\}|[^\s"'+,])*\+?"#);
    let mut reads_one = reference.is_match(text);
    let text = reference.replace_all(text, NoExpand(&guess.text("secret")));

    // The innermost, since a release's template is a string in an action of its file.
    let action = regex!(r"\{\{(?:[^{]|\{[^{])*?\}\}");
    let token = regex!(r#""(?:\\.|[^"\\])*"|`[^`]*`|[.$\w]+"#);
    let text = action.replace_all(&text, |action: &Captures<'_>| {
        // Only the action's own kind of quote is known to be safe inside such a string.
        let quote = regex!(r#"\\?"|`"#).find(&action[0]);
        let quote = quote.map_or("\"", |it| it.as_str());
        let replaced = token.replace_all(&action[0], |token: &Captures<'_>| {
            let call = in_place_of(&token[0], guess, quote);
            reads_one |= call.is_some();
            call.unwrap_or_else(|| token[0].into())
        });
        replaced.into_owned()
    });
    if !reads_one {
        return None;
    }
    Some(text.into_owned())
}

/// For a function that reads the environment, the start of a call that takes the same argument.
fn in_place_of(function: &str, guess: Guess, quote: &str) -> Option<String> {
    let stand_in = guess.text("%s");
    Some(match (function, guess) {
        // A variable that may be unset is, so that its default counts.
        ("env" | "expandenv", Guess::First) => function.into(),
        ("requiredEnv", Guess::First) => format!("printf {quote}{stand_in}{quote}"),
        ("env" | "requiredEnv", Guess::Second) => format!("printf {quote}{stand_in}%.0s{quote}"),
        ("expandenv", Guess::Second) => format!("replace {quote}${quote} {quote}{stand_in}{quote}"),
        _ => return None,
    })
}
