//! Signatures made with a long-lived key.

use std::sync::Arc;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::{Finding, policy};
use sigstore_verify::PublicKeyVerificationPolicy;

use super::instance::Instance;
use super::root::{Root, need_log_entry};
use super::{Principal, Rejection, VerifiedSignature, unusable};
use crate::evidence::Signed;
use crate::keys::{KeyError, PublicKey};

pub(super) struct Signer {
    /// A signature by any of them counts.
    keys: Vec<PublicKey>,
    /// Why each other block of the key's file is no key.
    pub(super) unused: Vec<KeyError>,
    instance: Arc<Instance>,
    require_log: bool,
}

impl Signer {
    pub(super) fn prepare(
        signer: &policy::Signer,
        pem: &str,
        require_log: bool,
    ) -> Result<Self, Finding> {
        let instance = Instance::for_log(signer, require_log)?;
        let mut keys = PublicKey::all_in_pem(pem);
        let first = keys.next().unwrap_or(Err(KeyError::NotPem));
        let help = "give a PEM public key, as `cosign public-key --key KEY` prints it";
        let first = first.map_err(|why| unusable("key", signer, why).help(help))?;
        let mut prepared = Self {
            keys: vec![first],
            unused: Vec::new(),
            instance,
            require_log,
        };
        for later in keys {
            match later {
                Ok(key) => prepared.keys.push(key),
                Err(why) => prepared.unused.push(why),
            }
        }
        Ok(prepared)
    }

    pub(super) fn includes(&self, fingerprint: &Digest) -> bool {
        self.keys.iter().any(|key| key.fingerprint() == fingerprint)
    }

    pub(super) fn lapse(&self) -> Option<(Timestamp, &'static str)> {
        if self.require_log {
            self.instance.root().lapse()
        } else {
            None
        }
    }

    pub(super) fn verify(
        &self,
        signed: &Signed,
        subject: &Digest,
    ) -> Result<VerifiedSignature, Rejection> {
        let key = self.keys.iter().find(|key| key.made(signed));
        let key = key.ok_or_else(|| Rejection::stranger("it was not signed with that key"))?;
        let time = if self.require_log {
            need_log_entry(signed)?;
            self.instance
                .verify(|root| vouched_time(root, key, signed, subject))?
        } else {
            // The key alone decides. A log entry or a timestamp that verifies adds a time, and one
            // that does not is as good as absent.
            vouched_time(self.instance.root(), key, signed, subject).unwrap_or_default()
        };
        Ok(VerifiedSignature {
            principal: Principal::Key(key.fingerprint().clone()),
            signing_key: key.der().clone(),
            time: time
                .into_iter()
                .chain(self.instance.root().envelope_time(signed))
                .min(),
        })
    }
}

fn vouched_time(
    root: &Root,
    key: &PublicKey,
    signed: &Signed,
    subject: &Digest,
) -> Result<Option<Timestamp>, Rejection> {
    let policy = PublicKeyVerificationPolicy::new(key.der().clone());
    if signed.has_log_entry() {
        root.verify(signed, subject, &policy)
    } else if signed.bundled_timestamps().is_empty() {
        Ok(None)
    } else {
        root.verify(signed, subject, &policy.skip_tlog_unsafe())
    }
}
