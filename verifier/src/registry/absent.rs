//! The answers by which some registries, against the specification, say that there is no evidence.

use std::str::FromStr;

use super::mirror::normal_prefix;
use super::transport::Response;

const NOT_IMPLEMENTED: u16 = 501;

pub(super) const HTML_HINT: &str =
    " but a web page. If that means that there are none, pass --means-absent HOST=html";

pub(super) fn forbidden_hint(host: &str) -> String {
    format!(". If this is how it says that there is no evidence, pass --means-absent {host}=403")
}

/// Why the referrers of an image are not known.
pub(super) fn unlisted(host: &str, answer: &Response) -> String {
    format!(
        "the referrers API of {host} answers {}, so evidence may be hidden. If it lacks that API, \
         pass --means-absent {host}={}",
        answer.complaint(),
        answer.status.as_u16()
    )
}

/// `HOST=ANSWER`, where the answer is `html` or a status such as `403`.
///
/// It applies only where a 404 would mean that an image has no evidence: to the referrers API and to
/// the tags that hold evidence. It is a setting because a real refusal looks the same, and could
/// hide a failing scan.
#[derive(Debug, Clone)]
pub struct MeansAbsent {
    host: String,
    answer: Answer,
}

#[derive(Debug, Clone, Copy)]
enum Answer {
    Status(u16),
    Html,
}

impl MeansAbsent {
    pub(super) fn applies(&self, host: &str, response: &Response) -> bool {
        let is_it = match self.answer {
            Answer::Status(status) => response.status == status,
            Answer::Html => response.status == 200 && response.is_html(),
        };
        self.host == host && is_it
    }
}

impl FromStr for MeansAbsent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write HOST=403 or HOST=html, with the host that is really asked";
        let (written, answer) = text.split_once('=').ok_or(FORM)?;
        let host = normal_prefix(written)
            .filter(|host| !host.contains('/'))
            .ok_or(FORM)?;
        let answer = match (answer, answer.parse()) {
            ("html", _) => Answer::Html,
            (_, Ok(NOT_IMPLEMENTED)) => Answer::Status(NOT_IMPLEMENTED),
            (_, Ok(408 | 429 | 500..=599)) => {
                return Err(format!(
                    "{answer} says that a registry has failed, and never means absent"
                ));
            }
            (_, Ok(status @ 400..=499)) => Answer::Status(status),
            _ => return Err(FORM.into()),
        };
        Ok(Self { host, answer })
    }
}
