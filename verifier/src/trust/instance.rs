//! The Sigstore instance that a signer names, whose trust root may be replaced during a run.

use std::sync::{Arc, LazyLock, OnceLock};

use preclear_model::Finding;
use preclear_model::policy::{Signer, TrustRoot};
use preclear_model::words::shown;
use serde::Deserialize;
use sigstore_trust_root::{SigstoreInstance, TrustedRoot};

use super::root::Root;
use super::tuf::Tuf;
use super::{Certainty, Rejection, unusable};

type Made = Result<Arc<Instance>, String>;

/// They are shared by all policies, so that a run refreshes each once at most.
static PUBLIC_GOOD: LazyLock<Made> = LazyLock::new(|| {
    built_in(
        SigstoreInstance::PublicGood,
        "let `preclear verify` reach Sigstore's TUF repository, or point `trustRoot` at the \
         trusted_root.json that `cosign initialize` fetches",
    )
});
static GITHUB: LazyLock<Made> = LazyLock::new(|| {
    built_in(
        SigstoreInstance::GitHub,
        "let `preclear verify` reach GitHub's TUF repository, or point `trustRoot` at GitHub's \
         line of `gh attestation trusted-root`",
    )
});

pub(super) struct Instance {
    /// The root that is built in, or that is in the policy's file.
    given: Arc<Root>,
    /// Absent for a file.
    tuf: Option<Tuf>,
    /// What an earlier run fetched.
    kept: OnceLock<Option<Arc<Root>>>,
    /// What this run fetched, or why it could not.
    refreshed: OnceLock<Result<Arc<Root>, String>>,
}

fn built_in(name: SigstoreInstance, how_to_refresh: &'static str) -> Made {
    let material = TrustedRoot::from_embedded(name).map_err(shown)?;
    let tuf = Tuf::of(name, &material);
    Ok(Instance::new(
        Root::new(material, how_to_refresh)?,
        Some(tuf),
    ))
}

impl Instance {
    pub(super) fn new(given: Arc<Root>, tuf: Option<Tuf>) -> Arc<Self> {
        Arc::new(Self {
            given,
            tuf,
            kept: OnceLock::new(),
            refreshed: OnceLock::new(),
        })
    }

    /// The instance of a signer who needs only its log, and that only if `require_log`.
    pub(super) fn for_log(signer: &Signer, require_log: bool) -> Result<Arc<Self>, Finding> {
        Self::of(signer, |material| {
            let is_lacking = require_log && material.tlogs.is_empty();
            is_lacking.then_some("`requireLog` needs a transparency log, and it has none")
        })
    }

    pub(super) fn for_keyless(signer: &Signer) -> Result<Arc<Self>, Finding> {
        Self::of(signer, |material| {
            if material.certificate_authorities.is_empty() {
                return Some("it has no certificate authority");
            }
            let is_lacking = material.tlogs.is_empty() && material.timestamp_authorities.is_empty();
            is_lacking.then_some("it has neither a transparency log nor a timestamp authority")
        })
    }

    fn of(
        signer: &Signer,
        lack: impl Fn(&TrustedRoot) -> Option<&'static str>,
    ) -> Result<Arc<Self>, Finding> {
        let help = "`cosign trusted-root create` writes a trusted_root.json";
        let unusable = |why: String| unusable("trust root", signer, why).help(help);
        let instance = match &signer.trust_root {
            TrustRoot::PublicGood => PUBLIC_GOOD.clone(),
            TrustRoot::GitHub => GITHUB.clone(),
            TrustRoot::File(json) => Self::of_file(json),
        };
        let instance = instance.map_err(unusable)?;
        match lack(&instance.given.material) {
            Some(why) => Err(unusable(why.into())),
            None => Ok(instance),
        }
    }

    fn of_file(json: &serde_json::Value) -> Made {
        let material = TrustedRoot::deserialize(json).map_err(shown)?;
        let how_to_refresh =
            "replace the `trustRoot` file with the instance's current trusted_root.json";
        Ok(Self::new(Root::new(material, how_to_refresh)?, None))
    }

    /// The newest root that is at hand with no request.
    pub(super) fn root(&self) -> &Root {
        if let Some(Ok(refreshed)) = self.refreshed.get() {
            return refreshed;
        }
        let kept = self
            .kept
            .get_or_init(|| self.given.replaced_by(self.tuf.as_ref()?.kept()?).ok());
        kept.as_ref().unwrap_or(&self.given)
    }

    /// Verifies under [`Self::root`], and again under a refreshed one if that does not know the
    /// evidence.
    pub(super) fn verify<T>(
        &self,
        verify: impl Fn(&Root) -> Result<T, Rejection>,
    ) -> Result<T, Rejection> {
        let rejection = match verify(self.root()) {
            Err(rejection) if rejection.certainty == Certainty::UnknownToRoot => rejection,
            outcome => return outcome,
        };
        let Some(client) = self.tuf.as_ref().and_then(Tuf::client) else {
            return Err(rejection);
        };
        match self
            .refreshed
            .get_or_init(|| self.given.replaced_by(client.refresh()?))
        {
            Ok(root) => verify(root),
            Err(why) => Err(Rejection::new(
                Certainty::RootUnavailable,
                format!(
                    "the trust root could not be refreshed: {why}. {}",
                    rejection.why
                ),
            )),
        }
    }
}
