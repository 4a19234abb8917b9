//! Keeps what helm and kustomize have printed, so that a source is rendered only when something
//! that it reads has changed.
//!
//! An entry's key is the digest of every file and argument that the tools were given, and of their
//! versions. So no entry is ever out of date, and none depends on where the checkout is.

mod charts;
mod folder;
mod outline;
mod secrets;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use preclear_model::image::Digest;

pub(crate) use self::charts::Charts;
use self::folder::Folder;
pub(crate) use self::outline::WITHHELD;
pub(crate) use self::secrets::Secrets;
use crate::memo::Memo;
use crate::program::Program;
use crate::{Context, Finding, Options, files, git};

/// Raise it when the same inputs come to give another entry.
const FORMAT: u32 = 2;

/// A large chart's rendering has about 100 KB.
const MOST_BYTES: u64 = 256 << 20;

/// Where fetched charts and renderings are kept. A pull request must not supply either, so there
/// is no such place if Git tracks files in it.
pub(crate) fn location(context: &Context<'_>) -> Option<PathBuf> {
    let folder = files::identity(context.cache?);
    if files::checkout_of(&folder).is_some_and(|checkout| git::tracks_any(checkout, &folder)) {
        tracing::debug!("{folder:?} is not used as a cache, since Git tracks files in it");
        return None;
    }
    Some(folder)
}

/// What one rendering may take from earlier ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reuse {
    /// What any run has rendered.
    #[default]
    Cache,
    /// Only what this run has. The result is still kept for later runs.
    Afresh,
    /// The same, and the result is not kept.
    ThisRun,
}

pub(crate) struct Cache {
    location: Option<PathBuf>,
    folder: Option<Folder>,
    options: Options,
    /// `None` for a program that does not say. What it prints is then not kept.
    versions: Memo<Program, Option<String>>,
    /// What the programs have printed in this run, whole.
    printed: Memo<Digest, Result<Arc<str>, Finding>>,
}

impl Cache {
    pub(crate) fn new(location: Option<&Path>, options: &Options) -> Arc<Self> {
        Arc::new(Self {
            location: location.map(Into::into),
            folder: location.map(|it| Folder::new(it.join("renders"), MOST_BYTES)),
            options: options.clone(),
            versions: Memo::default(),
            printed: Memo::default(),
        })
    }

    pub(crate) fn open(self: &Arc<Self>, reuse: Reuse) -> CacheUse {
        CacheUse(Some(Arc::new(Opened {
            cache: Arc::clone(self),
            reuse,
            has_recalled: AtomicBool::new(false),
        })))
    }

    /// GitLab keeps only a cache that is inside the checkout.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        self.location
            .as_ref()
            .is_some_and(|it| path.starts_with(it))
    }

    fn key(&self, programs: &[Program], inputs: &str) -> Option<Digest> {
        let mut versions = Vec::new();
        for &program in programs {
            let ask = || program.version(&self.options);
            versions.push(self.versions.get(program, ask)?);
        }
        let paths: Vec<_> = self
            .options
            .image_paths
            .iter()
            .map(ToString::to_string)
            .collect();
        let ours = env!("CARGO_PKG_VERSION");
        Some(Digest::of(format!(
            "{ours} {FORMAT} {versions:?} {paths:?} {inputs}"
        )))
    }
}

/// The cache, as one rendering and its variants use it. The default reuses nothing at all.
#[derive(Clone, Default)]
pub(crate) struct CacheUse(Option<Arc<Opened>>);

struct Opened {
    cache: Arc<Cache>,
    reuse: Reuse,
    has_recalled: AtomicBool,
}

impl CacheUse {
    /// Whether anything has come from an earlier run. Some of its objects are then only outlines.
    pub(crate) fn has_recalled(&self) -> bool {
        let opened = self.0.as_ref();
        opened.is_some_and(|it| it.has_recalled.load(Ordering::Relaxed))
    }

    /// For a step on the way to an entry, which needs none of its own.
    pub(crate) fn for_this_run(&self) -> Self {
        let opened = self.0.as_ref();
        opened.map_or_else(Self::default, |it| it.cache.open(Reuse::ThisRun))
    }

    /// Runs a program once in this run for the same inputs.
    pub(crate) fn once(
        &self,
        inputs: &str,
        run: impl FnOnce() -> Result<String, Finding>,
    ) -> Result<String, Finding> {
        let Some(opened) = &self.0 else {
            return run();
        };
        let shared = || run().map(Arc::from);
        let printed = opened.cache.printed.get(Digest::of(inputs), shared)?;
        Ok(printed.to_string())
    }

    /// The text that `render` gives with these programs. `inputs` must differ whenever that text
    /// could. A failure is never kept, since it may not happen again.
    pub(crate) fn entry(
        &self,
        programs: &[Program],
        inputs: &str,
        render: impl FnOnce() -> Result<(String, Keep), Finding>,
    ) -> Result<String, Finding> {
        let Some((opened, folder, key)) = self.place(programs, inputs) else {
            return Ok(render()?.0);
        };

        if opened.reuse == Reuse::Cache
            && let Some(Ok(text)) = folder.read(&key).map(String::from_utf8)
        {
            opened.has_recalled.store(true, Ordering::Relaxed);
            return Ok(text);
        }

        let (text, keep) = render()?;
        let image_paths = &opened.cache.options.image_paths;
        let kept = match keep {
            Keep::Without(secrets) => secrets::withhold(&text, secrets, image_paths),
            Keep::Images => {
                let text = outline::without_inert(&text, image_paths);
                secrets::withhold(&text, Secrets::StayInPlace, image_paths)
            }
            Keep::Nothing => None,
        };
        match kept {
            Some(kept) => folder.write(&key, kept.as_bytes()),
            None => folder.remove(&key),
        }
        Ok(text)
    }

    fn place(&self, programs: &[Program], inputs: &str) -> Option<(&Opened, &Folder, Digest)> {
        let opened = self.0.as_deref().filter(|it| it.reuse != Reuse::ThisRun)?;
        let folder = opened.cache.folder.as_ref()?;
        Some((opened, folder, opened.cache.key(programs, inputs)?))
    }
}

/// What of a rendering later runs may have.
pub(crate) enum Keep {
    /// All but the values of its Secrets.
    Without(Secrets),
    /// Nor the content of objects that have nothing to do with images.
    Images,
    Nothing,
}
