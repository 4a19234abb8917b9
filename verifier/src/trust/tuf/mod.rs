//! Refreshing a built-in trust root through its TUF repository, and keeping it for later runs.

mod cache;
mod mirror;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use etcetera::BaseStrategy;
use futures_util::FutureExt;
use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::words::shown;
use sigstore_trust_root::{SigstoreInstance, TrustedRoot};
use sigstore_tuf::{Repository, StoreRepository, Updater};

use self::cache::Cache;
pub use self::mirror::TufMirror;
use crate::Access;
use crate::registry::TufRepository;

const TARGET: &str = "trusted_root.json";

/// Set once a command may use the network. Sign-offs are checked far from any [`crate::Verifier`],
/// and the built-in roots belong to the whole process, so this does too.
static NETWORK: OnceLock<Access> = OnceLock::new();

/// Lets a built-in trust root be refreshed when some evidence or sign-off is unknown to it. It does
/// nothing for an access that reads layouts.
pub fn allow_root_refresh(access: &Access) {
    if access.layouts.is_empty() {
        NETWORK.get_or_init(|| access.clone());
    }
}

/// Where the newer roots of one instance come from, and where they are kept.
pub(super) struct Tuf {
    name: SigstoreInstance,
    /// The TUF root that everything fetched or kept must lead back to.
    anchor: Vec<u8>,
    /// Absent for a user with no home.
    cache_file: Option<PathBuf>,
    network: &'static OnceLock<Access>,
}

/// A [`Tuf`] that may use the network.
pub(super) struct Client<'a> {
    tuf: &'a Tuf,
    access: &'a Access,
}

impl Tuf {
    pub(super) fn of(name: SigstoreInstance, built_in: &TrustedRoot) -> Self {
        // The file is named after the built-in root, so that what an older release of Preclear kept
        // never takes the place of a newer root.
        let version = Digest::of(serde_json::to_vec(built_in).unwrap_or_default());
        let file = format!(
            "preclear/tuf/{:.16}.json",
            version.sha256_hex().unwrap_or_default()
        );
        let folders = etcetera::choose_base_strategy().ok();
        Self {
            name,
            anchor: name.tuf_root().into(),
            cache_file: folders.map(|folders| folders.cache_dir().join(file)),
            network: &NETWORK,
        }
    }

    /// What an earlier run fetched. The cache is not trusted, so every signature is checked again.
    /// Expiry is not, since the built-in root that would be used instead is older still.
    pub(super) fn kept(&self) -> Option<TrustedRoot> {
        let cache = Arc::new(Cache::read(self.cache_file.as_ref()?)?);
        let repository = StoreRepository::new(Arc::clone(&cache));
        let root = self
            .update(repository, cache, Timestamp::UNIX_EPOCH)
            .now_or_never()?;
        root.inspect_err(|why| tracing::debug!("the kept trust root is not used: {why}"))
            .ok()
    }

    pub(super) fn client(&self) -> Option<Client<'_>> {
        Some(Client {
            tuf: self,
            access: self.network.get()?,
        })
    }

    /// The cache's versions are the lowest that are accepted, which stops a rollback.
    async fn update(
        &self,
        repository: impl Repository + 'static,
        cache: Arc<Cache>,
        now: Timestamp,
    ) -> Result<TrustedRoot, String> {
        let mut updater = Updater::new(repository, &self.anchor)
            .map_err(shown)?
            .with_store(cache);
        updater.refresh(now).await.map_err(shown)?;
        let json = updater.get_target(TARGET, now).await.map_err(shown)?;
        serde_json::from_slice(&json)
            .map_err(|cause| format!("its {TARGET} cannot be read: {}", shown(cause)))
    }
}

impl Client<'_> {
    /// It blocks. The caller may be inside a runtime, so the requests get a thread of their own.
    pub(super) fn refresh(&self) -> Result<TrustedRoot, String> {
        let url = mirror::url_of(self.tuf.name, &self.access.tuf_mirrors)?;
        let host = url
            .authority()
            .rsplit('@')
            .next()
            .unwrap_or_default()
            .to_owned();
        let file = self.tuf.cache_file.as_ref();
        let cache = Arc::new(file.and_then(|file| Cache::read(file)).unwrap_or_default());
        let fetch = || {
            let repository = TufRepository::new(url, self.access).map_err(|error| error.message)?;
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(shown)?;
            let root = runtime.block_on(self.tuf.update(
                repository,
                Arc::clone(&cache),
                Timestamp::now(),
            ));
            // A name lookup that hangs cannot be cancelled.
            runtime.shutdown_background();
            root
        };
        let fetched = std::thread::scope(|scope| scope.spawn(fetch).join());
        let root = fetched.unwrap_or_else(|_| Err("the TUF client failed".into()));
        let root = root.map_err(|why| format!("{host}: {why}"))?;
        // With a home that cannot be written, each run that needs the root fetches it.
        if let Some(Err(why)) = file.map(|file| cache.write(file)) {
            tracing::debug!("the refreshed trust root is not kept: {why}");
        }
        Ok(root)
    }
}
