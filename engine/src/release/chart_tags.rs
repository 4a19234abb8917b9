//! Looks up a chart's tag for the renderer, where helm cannot.

use preclear_model::image::{Digest, Reference};
use preclear_sources::TagResolver;
use preclear_verifier::{Access, Query, Resolved, Verifier};

use crate::{Code, Finding};

/// It takes no mirror or layout, since helm fetches the chart from its own registry.
#[derive(Debug)]
pub(super) struct ChartTags(Access);

impl ChartTags {
    pub(super) fn new(plain_http: &[String]) -> Self {
        Self(Access {
            plain_http: plain_http.into(),
            ..Access::default()
        })
    }
}

impl TagResolver for ChartTags {
    fn resolve(&self, chart: &Reference) -> Result<Digest, Finding> {
        let verifier = Verifier::open(&self.0, &[chart.repository()])?;
        let query = Query {
            image: chart.clone(),
            platform: None,
            known: Vec::new(),
        };
        let why = match verifier.resolve(&[query], &|| {}).pop() {
            Some(Ok(Resolved::Found { digest, .. })) => return Ok(digest),
            Some(Err(problem)) => problem.summary,
            Some(Ok(Resolved::Unchanged)) | None => "the registry gave no digest".into(),
        };
        Err(Finding::error(
            Code::ToolFailed,
            format!("cannot fetch the chart {chart}: {why}"),
        ))
    }
}
