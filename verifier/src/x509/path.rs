//! The path from a certificate to a trusted root (RFC 5280, section 6), which webpki builds.

use jiff::Timestamp;
use preclear_model::words::shown;
use rustls_pki_types::UnixTime;
use webpki::{EndEntityCert, Error, RevocationOptionsBuilder};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc5280::{ID_KP_CODE_SIGNING, ID_KP_TIME_STAMPING};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};

use super::{Authorities, Certificate, Crl};
use crate::trust::Rejection;

static CODE_SIGNING: ObjectIdentifier = ID_KP_CODE_SIGNING;
static TIME_STAMPING: ObjectIdentifier = ID_KP_TIME_STAMPING;

/// What a certificate is to be used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    CodeSigning,
    Timestamping,
}

impl Purpose {
    pub(super) fn oid(self) -> &'static ObjectIdentifier {
        match self {
            Self::CodeSigning => &CODE_SIGNING,
            Self::Timestamping => &TIME_STAMPING,
        }
    }
}

/// The certificates of one file.
pub(crate) struct Roots {
    /// Those that are trusted as they are.
    anchors: Vec<Certificate>,
    /// Those that another in the file issued. They are links, so that they can expire and be revoked.
    intermediates: Vec<Certificate>,
}

impl Roots {
    pub(crate) fn new(all: Vec<Certificate>) -> Self {
        let is_anchor = |certificate: &Certificate| {
            certificate.names_as_issuer(certificate)
                || !all.iter().any(|issuer| certificate.names_as_issuer(issuer))
        };
        let (anchors, intermediates) = all.iter().cloned().partition(is_anchor);
        Self {
            anchors,
            intermediates,
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Certificate> {
        self.anchors.iter().chain(&self.intermediates)
    }

    /// When the last of the trusted certificates expires.
    pub(crate) fn expires(&self) -> Option<Timestamp> {
        self.anchors.iter().map(Certificate::expires).max()
    }

    /// The path from `leaf` to a root, all valid at `time`. `offered` came with the signature.
    pub(crate) fn path<'a>(
        &'a self,
        leaf: &'a Certificate,
        offered: &'a [Certificate],
        purpose: Purpose,
        time: Timestamp,
        crls: &[Crl],
    ) -> Result<Vec<&'a Certificate>, Rejection> {
        check_leaf_usage(leaf, purpose).map_err(Rejection::invalid)?;
        leaf.check_valid_at(time).map_err(Rejection::unproven)?;
        if self.anchors.contains(leaf) && crls.is_empty() {
            return Ok(vec![leaf]);
        }
        let links: Vec<_> = offered.iter().chain(&self.intermediates).collect();
        // webpki takes anything for a root. A signer's own certificate must not certify others.
        let may_issue = |anchor: &&Certificate| anchor.is_authority() || *anchor == leaf;
        let mut roots: Vec<_> = self.anchors.iter().filter(may_issue).collect();
        // A root may be there twice, before and after it was renewed. The first that fits is used.
        roots.sort_by_key(|root| root.check_valid_at(time).is_err());
        let path = build(leaf, &links, &roots, purpose, time, crls).map_err(explain)?;
        // webpki looks at nothing of a root but its name and its key.
        for (depth, issuer) in path.iter().skip(1).enumerate() {
            issuer.check_valid_at(time).map_err(Rejection::unproven)?;
            check_issuer(issuer, depth).map_err(Rejection::invalid)?;
        }
        Ok(path)
    }
}

fn build<'a>(
    leaf: &'a Certificate,
    links: &[&'a Certificate],
    roots: &[&'a Certificate],
    purpose: Purpose,
    time: Timestamp,
    crls: &[Crl],
) -> Result<Vec<&'a Certificate>, Error> {
    let anchors = roots
        .iter()
        .map(|root| webpki::anchor_from_trusted_cert(&root.der));
    let anchors = anchors.collect::<Result<Vec<_>, _>>()?;
    let intermediates: Vec<_> = links.iter().map(|link| link.der.clone()).collect();
    let lists: Vec<_> = crls.iter().map(|crl| &crl.list).collect();
    // By default every certificate below the root needs a list, and one without is refused.
    let revocation = RevocationOptionsBuilder::new(&lists)
        .ok()
        .map(|options| options.build());
    let end_entity = EndEntityCert::try_from(&leaf.der)?;
    let verified = end_entity.verify_for_usage(
        webpki::ALL_VERIFICATION_ALGS,
        &anchors,
        &intermediates,
        UnixTime::since_unix_epoch(time.as_duration().try_into().unwrap_or_default()),
        webpki::KeyUsage::required_if_present(purpose.oid().as_bytes()),
        revocation,
        None,
    )?;
    let mut path = vec![leaf];
    for used in verified.intermediate_certificates() {
        path.extend(links.iter().find(|link| link.der == used.der()));
    }
    let root = anchors
        .iter()
        .position(|anchor| anchor == verified.anchor());
    path.extend(root.map(|at| roots[at]).filter(|root| *root != leaf));
    Ok(path)
}

fn explain(error: Error) -> Rejection {
    match error {
        Error::UnknownIssuer | Error::InvalidSignatureForPublicKey => Rejection::unproven(
            "its certificate does not lead to any of `roots`, or an intermediate is missing",
        ),
        Error::CertExpired { .. } | Error::CertNotValidYet { .. } => {
            Rejection::unproven("an intermediate certificate has expired, or is not valid yet")
        }
        Error::EndEntityUsedAsCa => {
            Rejection::invalid("its certificate was issued by one that is no authority")
        }
        Error::CertRevoked => Rejection::invalid("a certificate in its chain is revoked"),
        Error::UnknownRevocationStatus | Error::InvalidCrlSignatureForPublicKey => {
            Rejection::unjudged("`crls` lacks a genuine list from an authority in its chain")
        }
        Error::RequiredEkuNotFoundContext(_) => {
            Rejection::invalid("an authority in its chain may not certify keys for this use")
        }
        other => Rejection::unjudged(format!("its chain cannot be verified: {}", shown(other))),
    }
}

/// A company's authority also certifies web servers and people. Those may not release images.
fn check_leaf_usage(leaf: &Certificate, purpose: Purpose) -> Result<(), String> {
    let may_sign = leaf
        .extension::<KeyUsage>()?
        .is_none_or(|usage| usage.value.digital_signature());
    let has_purpose = match leaf.extension::<ExtendedKeyUsage>()? {
        Some(purposes) => purposes.value.0.contains(purpose.oid()),
        None => purpose == Purpose::CodeSigning,
    };
    match purpose {
        _ if may_sign && has_purpose => Ok(()),
        Purpose::CodeSigning => Err(leaf.fault("may not sign code")),
        Purpose::Timestamping => Err(leaf.fault("may not sign timestamps")),
    }
}

/// `depth` is the number of intermediates below this issuer.
fn check_issuer(issuer: &Certificate, depth: usize) -> Result<(), String> {
    let may_issue = issuer
        .extension::<KeyUsage>()?
        .is_none_or(|usage| usage.value.key_cert_sign());
    let constraints = issuer.extension::<BasicConstraints>()?;
    let deepest = constraints.and_then(|constraints| constraints.value.path_len_constraint);
    if may_issue && deepest.is_none_or(|deepest| depth <= deepest.into()) {
        return Ok(());
    }
    Err(format!(
        "{:?} may not issue the certificates below it",
        issuer.subject()
    ))
}

impl Authorities {
    /// A certificate that says where its revocation is published may be listed there. A root cannot
    /// be revoked.
    pub(crate) fn check_revocation_is_known<'a>(
        &self,
        chain: impl IntoIterator<Item = &'a Certificate>,
    ) -> Result<(), Rejection> {
        if self.skips_revocation || !self.crls.is_empty() {
            return Ok(());
        }
        for certificate in chain.into_iter().filter(|it| !it.names_as_issuer(it)) {
            if let Some(place) = certificate
                .revocation_source()
                .map_err(Rejection::unjudged)?
            {
                return Err(Rejection::unjudged(certificate.fault(format!(
                "may have been revoked at {place}: give the signer `crls`, or write `crls: skip`"
            ))));
            }
        }
        Ok(())
    }

    /// An old list says nothing of what has been revoked since.
    pub(crate) fn check_crls_current(&self, now: Timestamp) -> Result<(), Rejection> {
        for Crl {
            issuer,
            next_update,
            ..
        } in &self.crls
        {
            if let Some(due) = next_update.filter(|due| *due < now) {
                return Err(Rejection::unjudged(format!(
                    "the revocation list of {issuer:?} expired at {due}: put its current one in `crls`"
                )));
            }
        }
        Ok(())
    }
}
