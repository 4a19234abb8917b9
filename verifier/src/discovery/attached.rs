//! SBOMs, scans and VEX documents that `oras attach` has put beside an image.
//!
//! Such a file has no signature of its own. The manifest that attaches it is signed as an image is,
//! and that manifest names both the file and the image by digest.

use preclear_model::image::Digest;
use preclear_model::policy::predicate;

use super::reading::MAX_TOTAL;
use super::{
    Attestation, Attested, Evidence, EvidenceLocation, EvidenceSet, Payload, Search, label,
    unwanted,
};
use crate::Problem;
use crate::oci::Descriptor;
use crate::report;
use crate::requirement::Statement;
use crate::store::{FetchError, Name};

/// Each costs several requests.
const MAX_ATTACHMENTS: usize = 500;

/// A referrer of a type that is neither cosign's nor Notation's.
pub(super) struct Attachment {
    pub(super) digest: Digest,
    /// In lower case.
    pub(super) artifact_type: String,
    pub(super) place: EvidenceLocation,
}

/// Which attachments are worth their requests.
#[derive(Clone, Copy)]
pub(crate) enum Attachments<'a> {
    All,
    /// Those whose artifact type, which is any text that people like, suggests this predicate type.
    Resembling(&'a str),
}

impl Attachments<'_> {
    fn include(self, attachment: &Attachment) -> bool {
        let words: &[&str] = match self {
            Self::All => return true,
            Self::Resembling(predicate::SPDX) => &["spdx", "bom"],
            Self::Resembling(predicate::CYCLONEDX) => &["cyclonedx", "cdx", "bom"],
            Self::Resembling(predicate::VULN) => &["vuln", "scan", "trivy", "grype", "cve"],
            Self::Resembling(predicate::OPENVEX) => &["vex"],
            Self::Resembling(_) => &[],
        };
        words
            .iter()
            .any(|word| attachment.artifact_type.contains(word))
    }
}

impl<T> EvidenceSet<T> {
    /// Assesses every attestation and every attached file, or fails if some may have been missed.
    pub(crate) async fn search_everything(
        &mut self,
        search: &Search<'_, T>,
    ) -> Result<(), Problem> {
        self.search_attestations(search).await?;
        self.search_attachments(Attachments::All, search).await?;
        self.check_listed_in_full()
    }

    /// Assesses the files that a trusted signer may have attached. Call it after
    /// [`Self::search_attestations`], which lists them.
    pub(crate) async fn search_attachments(
        &mut self,
        which: Attachments<'_>,
        search: &Search<'_, T>,
    ) -> Result<(), Problem> {
        let chosen: Vec<_> = self
            .attachments
            .extract_if(.., |it| which.include(it))
            .collect();
        if chosen.len() > MAX_ATTACHMENTS {
            let why = format!("it has over {MAX_ATTACHMENTS} attached files");
            self.gaps.push((EvidenceLocation::Referrers, why));
        } else {
            for attachment in chosen {
                if let Err(error) = self.open_attachment(&attachment, search).await {
                    self.gaps.push((attachment.place, error.to_string()));
                }
            }
        }
        self.search_attestations(search).await
    }

    async fn open_attachment(
        &mut self,
        attachment: &Attachment,
        search: &Search<'_, T>,
    ) -> Result<(), FetchError> {
        let name = label("attachment", &attachment.digest);
        let signatures = self.signatures_of(&attachment.digest, search).await?;
        if !signatures
            .iter()
            .any(|it| (search.may_be_trusted)(&attachment.digest, &it.envelope))
        {
            self.foreign
                .push(format!("{name} is not signed by a signer of the rules"));
            return Ok(());
        }
        let manifest = match search
            .store
            .manifest(&self.repository, Name::Digest(&attachment.digest))
            .await
        {
            // Deleting a referrer leaves it listed under the fallback tag.
            Err(FetchError::Absent(_)) if attachment.place == EvidenceLocation::FallbackTag => {
                return Ok(());
            }
            fetched => fetched?.parse().map_err(FetchError::Unavailable)?,
        };
        // Anyone can list another image's signed scan here. Only its manifest says whose it is.
        if manifest
            .subject
            .as_ref()
            .and_then(Descriptor::sha256)
            .as_ref()
            != Some(&self.digest)
        {
            self.discarded
                .push(format!("{name}: it is for another image"));
            return Ok(());
        }
        let listed_as = label("referrer", &attachment.digest);
        self.foreign.retain(|note| !note.starts_with(&listed_as));
        for layer in &manifest.layers {
            self.read_file(&name, attachment, layer, &signatures, search)
                .await?;
        }
        Ok(())
    }

    async fn signatures_of(
        &mut self,
        manifest: &Digest,
        search: &Search<'_, T>,
    ) -> Result<Vec<Evidence>, FetchError> {
        let only_signatures = Search::<()> {
            store: search.store,
            memory: search.memory,
            predicate_types: Vec::new(),
            wants_notation: search.wants_notation,
            may_be_trusted: search.may_be_trusted,
            assess: &|_, _| Vec::new(),
        };
        let mut found = EvidenceSet::new(self.repository.clone(), manifest.clone());
        for place in EvidenceLocation::OF_SIGNATURES {
            found.search(place, &only_signatures).await;
        }
        if let Some(why) = found.gap_in(&EvidenceLocation::OF_SIGNATURES) {
            return Err(FetchError::Unavailable(why.into()));
        }
        self.unlisted = self.unlisted.take().or(found.unlisted);
        Ok(found.signatures)
    }

    async fn read_file(
        &mut self,
        name: &str,
        attachment: &Attachment,
        layer: &Descriptor,
        signatures: &[Evidence],
        search: &Search<'_, T>,
    ) -> Result<(), FetchError> {
        if layer.media_type.ends_with("gzip") || layer.media_type.ends_with("zstd") {
            self.discarded
                .push(format!("{name}: it is compressed, and so is not read"));
            return Ok(());
        }
        let (Some(digest), Ok(size)) = (layer.sha256(), u64::try_from(layer.size)) else {
            return Err(FetchError::Unavailable(format!(
                "{name} lacks a SHA-256 digest or a size"
            )));
        };
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_TOTAL {
            return Err(FetchError::Unavailable(format!(
                "its evidence is over {} MiB",
                MAX_TOTAL >> 20
            )));
        }
        let _reservation = search.memory.reserve(size).await;
        let bytes = search.store.blob(&self.repository, &digest, size).await?;
        let payload = Payload::File(&bytes);
        let Some(predicate_type) = predicate_type_of(payload) else {
            self.discarded.push(format!(
                "{name}: it is no SBOM, Trivy or Grype report, or OpenVEX"
            ));
            return Ok(());
        };
        if !predicate::is_any(predicate_type, &search.predicate_types) {
            self.discarded
                .push(format!("{name}: {}", unwanted(predicate_type)));
            return Ok(());
        }
        self.sighted
            .insert((predicate_type.into(), attachment.place));
        let attested = Attested {
            label: name,
            predicate_type,
            payload,
            envelopes: signatures.iter().map(|it| &it.envelope).collect(),
            signed: &attachment.digest,
        };
        self.assessments.extend((search.assess)(
            &self.digest,
            &Attestation::Readable(&attested),
        ));
        Ok(())
    }
}

fn predicate_type_of(file: Payload<'_>) -> Option<&'static str> {
    let predicate = Statement::read(file).ok()?.into_predicate();
    report::predicate_type(&report::unwrapped(predicate))
}
