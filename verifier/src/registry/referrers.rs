//! One page of the referrers API's answer.

use reqwest::{StatusCode, header};

use super::absent;
use super::retry::RequestError;
use super::transport::Response;
use crate::oci::{Descriptor, Manifest};

/// What it lists, and the target of the next page if there is one.
pub(super) fn page(
    host: &str,
    answer: Response,
    first: bool,
) -> Result<(Vec<Descriptor>, Option<String>), RequestError> {
    // The specification says 404. Older registries answer with the others, but so does a proxy that
    // stands before a registry which has referrers.
    if matches!(answer.status.as_u16(), 400 | 404 | 405 | 406 | 501) {
        if first && answer.status == StatusCode::NOT_FOUND {
            return Ok((Vec::new(), None));
        }
        if first {
            return Err(RequestError::Unsupported(absent::unlisted(host, &answer)));
        }
        let why = format!("a later page failed: {}", answer.complaint());
        return Err(RequestError::Fatal(why));
    }
    let answer = answer.success()?;
    let parsed = Manifest::parse(&answer.body).ok();
    let Some(index) = parsed.filter(Manifest::is_index) else {
        let mut why = String::from("the answer is not a list of referrers");
        if answer.is_html() {
            why.push_str(absent::HTML_HINT);
        }
        return Err(RequestError::transient(why));
    };
    Ok((index.manifests, next_page(&answer)?))
}

/// The path and query of the page after this one, if there is one.
pub(super) fn next_page(answer: &Response) -> Result<Option<String>, RequestError> {
    let links = answer.headers.get_all(header::LINK);
    let mut links = links.iter().filter_map(|link| link.to_str().ok());
    let Some(link) = links.find_map(next_link) else {
        return Ok(None);
    };
    // Only the path is followed, so the credentials stay with the host that they belong to.
    let malformed = |_| RequestError::Fatal("its Link is malformed".into());
    let next = answer.url.join(link).map_err(malformed)?;
    let query = next
        .query()
        .map_or(String::new(), |query| format!("?{query}"));
    Ok(Some(format!("{}{query}", next.path())))
}

/// The target of `rel="next"` in a `Link` header (RFC 8288).
fn next_link(header: &str) -> Option<&str> {
    let is_next = |part: &str| {
        let bare = part.replace(['"', ' '], "");
        bare.eq_ignore_ascii_case("rel=next")
    };
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) = links.find(|(_, parameters)| parameters.split([';', ',']).any(is_next))?;
    Some(target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_found_among_other_links() {
        assert_eq!(next_link(r#"</a?n=1,2>; rel="next""#), Some("/a?n=1,2"));
        assert_eq!(next_link(r#"</p>; rel="prev", </n>;rel=next"#), Some("/n"));
        assert_eq!(next_link(r#"</p>; rel="prev""#), None);
    }
}
