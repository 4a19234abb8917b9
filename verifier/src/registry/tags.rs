//! Lists the tags of a repository.

use preclear_model::image::{Repository, Tag};
use serde::Deserialize;

use super::pace::Endpoint;
use super::retry::RequestError;
use super::{MAX_PAGES, Read, Registries, referrers};
use crate::store::{FetchError, Name};

const MAX_TAGS: usize = 200_000;
/// Some registries send every tag in one page, whatever size is asked for.
const MAX_PAGE_BYTES: u64 = 32 << 20;

#[derive(Deserialize)]
struct Page {
    /// It is null in a repository whose last tag was deleted.
    #[serde(deserialize_with = "Option::deserialize")]
    tags: Option<Vec<String>>,
}

impl Registries {
    /// All its tags, but for those under which evidence is kept.
    pub(crate) async fn tags(&self, at: &Repository) -> Result<Vec<Tag>, FetchError> {
        let (host, path) = self.locate(at);
        let mut read = Read::get(&path, Endpoint::Tags, "list?n=1000", MAX_PAGE_BYTES);
        let mut listed = Vec::new();
        for _ in 0..MAX_PAGES {
            let answer = host.read(&read, |answer| {
                let answer = answer?.success()?;
                let page = serde_json::from_slice::<Page>(&answer.body);
                let page =
                    page.map_err(|_| RequestError::transient("the answer is not a list of tags"))?;
                Ok((
                    page.tags.unwrap_or_default(),
                    referrers::next_page(&answer)?,
                ))
            });
            let (tags, next) = answer.await?;
            listed.extend(tags);
            if listed.len() > MAX_TAGS {
                break;
            }
            let Some(next) = next else {
                let tags = listed.iter().filter_map(|tag| tag.parse().ok());
                return Ok(tags
                    .filter(|tag| !Name::Tag(tag).is_evidence_tag())
                    .collect());
            };
            read.target = next;
        }
        Err(FetchError::Unavailable(format!(
            "{at} has over {MAX_TAGS} tags, or {MAX_PAGES} pages of them"
        )))
    }
}
