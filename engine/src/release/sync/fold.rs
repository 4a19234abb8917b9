//! Reports one cause once, however many sources or objects have it.

use std::collections::HashMap;

use crate::{Code, Finding};

/// The first finding of each cause, which names the others in its help.
pub(super) fn once_each(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut positions = HashMap::new();
    let mut folded: Vec<(Finding, Vec<String>)> = Vec::new();
    for finding in findings {
        let Some((subject, cause)) = subject_and_cause(&finding) else {
            folded.push((finding, Vec::new()));
            continue;
        };
        let subject = subject.to_owned();
        let key = (
            finding.code,
            finding.is_error(),
            cause.to_owned(),
            finding.help.clone(),
        );
        let position = *positions.entry(key).or_insert(folded.len());
        match folded.get_mut(position) {
            Some((_, subjects)) if subjects.contains(&subject) => {}
            Some((_, subjects)) => subjects.push(subject),
            None => folded.push((finding, vec![subject])),
        }
    }
    folded
        .into_iter()
        .map(|(finding, subjects)| with_others(finding, &subjects))
        .collect()
}

/// These messages start with the name of a source, or of an object and its container.
fn subject_and_cause(finding: &Finding) -> Option<(&str, &str)> {
    let (subject, rest) = finding.message.split_once(": ")?;
    match finding.code {
        Code::RenderFailed | Code::ToolFailed | Code::ToolMissing | Code::NoPlaceToPin => {
            Some((subject, rest))
        }
        Code::ImagePolicy => Some((
            subject,
            rest.split_once("\": ").map_or(rest, |(_, cause)| cause),
        )),
        _ => None,
    }
}

fn with_others(mut finding: Finding, subjects: &[String]) -> Finding {
    if let [_, others @ ..] = subjects
        && !others.is_empty()
    {
        finding.message += &format!(" (and {} more like it)", others.len());
        let help = finding.help.map(|help| help + "\n").unwrap_or_default();
        finding.help = Some(
            format!("The same holds for {}.\n{help}", others.join(", "))
                .trim_end()
                .into(),
        );
    }
    finding
}
