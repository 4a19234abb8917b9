//! The words of a refusal, and the CEL that puts several into one message.

use crate::cel::{Expr, Variables, function, list, texts};
use crate::objects::{Action, Effect};

/// The variable that lists each refused image, as its `place` and a `message`.
pub(crate) const REFUSALS: &str = "refusals";

pub(super) const MALFORMED: &str =
    "is malformed: it is not a valid image reference. Write [host/]path[:tag][@sha256:digest].";
pub(super) const UNMATCHED: &str =
    "matches no rule. Use another image, or add a rule or an exception.";

pub(super) const UNMATCHED_COPY: &str =
    "matches no rule. Under a mirror's name, use a digest that is approved for the original.";

pub(crate) const HAS_EXPIRED: &str = " Its exception has expired.";

/// A message may have 5 KiB. That holds so many refusals up to this long, or so many of any length.
const MOST_SHOWN: usize = 5;
const LONGEST_USUAL: usize = 700;
const FEWEST_SHOWN: usize = 3;

/// What to do about an image, in a workload that a source can hold and in any other object.
#[derive(Clone, Copy)]
pub(super) enum Remedy {
    Always(&'static str),
    Either {
        in_source: &'static str,
        elsewhere: &'static str,
    },
}

pub(super) const ADD_A_DIGEST: Remedy = Remedy::Either {
    in_source: "Run `preclear sync`.",
    elsewhere: "Add its digest.",
};
pub(super) const PIN_IT: Remedy = Remedy::Either {
    in_source: "Run `preclear sync`.",
    elsewhere: "Use an approved digest, or list the image in a Target's `images` source and give its rule `admit: approved-tag`.",
};
pub(super) const APPROVE_IT: Remedy = Remedy::Either {
    in_source: "Run `preclear sync`, then apply the policy.",
    elsewhere: "Use an approved image, or list this one in a Target's `images` source.",
};

impl Remedy {
    /// The end of a refusal, from the quote that closes the rule's name.
    pub(super) fn after_rule(self, is_generated: &Expr) -> Expr {
        let ending = |remedy: &str| Expr::from(format!("\"). {remedy}"));
        match self {
            Self::Always(remedy) => ending(remedy),
            Self::Either {
                in_source,
                elsewhere,
            } => is_generated.then(ending(elsewhere), ending(in_source)),
        }
    }
}

pub(super) fn revocation(reason: &Expr) -> Expr {
    Expr::from("is revoked")
        + reason.is("").then("", Expr::from(" (") + reason + ")")
        + ". Use another digest."
}

/// How a refusal starts: `container "web": nginx`.
pub(super) fn subject(place: Expr, image: Expr) -> Expr {
    place + ": " + image
}

/// Defines [`REFUSALS`] from verdicts, which each have a `place`, an `image` and a `problem`.
pub(super) fn define_refusals(
    variables: &mut Variables,
    verdicts: &Expr,
    note: impl FnOnce(&Expr) -> Option<Expr>,
) -> Expr {
    let refusals = verdicts.map("v", |v| {
        let subject = subject(v.field("place"), v.field("image"));
        let mut message = subject.clone() + " " + v.field("problem");
        if let Some(note) = note(&subject) {
            message = message + note;
        }
        texts([("place", v.field("place")), ("message", message)])
    });
    variables.define(
        REFUSALS,
        "A sentence for each image that is refused.",
        refusals,
    )
}

/// Fails if there are refusals. Variables are lazy, so a request with nothing pending works out none.
pub(super) fn validation(
    variables: &mut Variables,
    pending: &Expr,
    refusals: &Expr,
    help: Option<&str>,
    action: Action,
) -> Effect {
    let message = summary(variables, refusals, help);
    let nothing_pending = pending.size().is(0);
    Effect::Validate {
        expression: nothing_pending.or(refusals.size().is(0)).print(),
        message: nothing_pending.then("", message).print(),
        action,
    }
}

/// The first few refusals on one line, how many more there are, and the policy's `help`.
fn summary(variables: &mut Variables, refusals: &Expr, help: Option<&str>) -> Expr {
    let has_long = refusals.exists("r", |r| {
        Expr::from(LONGEST_USUAL).below(r.field("message").size())
    });
    let comment = "How many refusals fit in a message.";
    let most = function(
        "int",
        variables.define("shown", comment, has_long.then(FEWEST_SHOWN, MOST_SHOWN)),
    );

    let shown = list(0..MOST_SHOWN).filter("n", |n| n.below(&most).and(n.below(refusals.size())));
    let shown = shown.map("n", |n| function("string", refusals.at(n).field("message")));
    let more = function("string", refusals.size().minus(&most));
    let more = Expr::from(" And ") + more + " more: `preclear check` lists them all.";
    let mut message = shown.call("join", [" "]) + refusals.size().at_most(&most).then("", more);
    if let Some(help) = help {
        message = message + format!(" {help}");
    }
    function(
        "string",
        variables.define("message", "What the client is told.", message),
    )
}

/// User text as a message can quote it: the API server drops a message that has a line break or is
/// too long.
pub(crate) fn quotable(text: &str) -> String {
    const LONGEST: usize = 200;
    const CUT: &str = "...";
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    // A reason that is read back from the output has been cut already.
    if line.strip_suffix(CUT).unwrap_or(&line).len() <= LONGEST {
        return line;
    }
    format!("{}{CUT}", &line[..line.floor_char_boundary(LONGEST)])
}
