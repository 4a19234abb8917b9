//! Reads the registries of charts and artifacts for the renderer, where helm cannot.

use preclear_model::image::{Digest, Reference};
use preclear_sources::Registries;
use preclear_verifier::{Access, Query, Resolved, Verifier};

use crate::{Code, Finding};

/// It takes no mirror or layout, which stand in for the registries of images.
#[derive(Debug)]
pub(super) struct SourceRegistries(Access);

impl SourceRegistries {
    pub(super) fn new(plain_http: &[String]) -> Self {
        Self(Access {
            plain_http: plain_http.into(),
            ..Access::default()
        })
    }
}

impl Registries for SourceRegistries {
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

    fn layer(
        &self,
        artifact: &Reference,
        choose: &dyn Fn(&[&str]) -> Option<usize>,
    ) -> Result<Option<Vec<u8>>, Finding> {
        let verifier = Verifier::open(&self.0, &[artifact.repository()])?;
        verifier.layer(artifact, choose).map_err(|problem| {
            let message = format!("cannot fetch the artifact {artifact}: {}", problem.summary);
            Finding::error(Code::ToolFailed, message)
        })
    }
}
