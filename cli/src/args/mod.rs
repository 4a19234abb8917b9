//! The flags that several commands share.

mod cluster;
mod images;
mod registry;

use std::path::{Path, PathBuf};

use preclear_engine::inputs::{self, Exclude};
use preclear_engine::model::Finding;
use preclear_engine::model::policy::check_namespace;
use preclear_engine::{DEFAULT_POLICY_FILE, Manifests, Project, Signing};

pub(crate) use self::cluster::{ClusterArgs, OldFilesArg};
pub(crate) use self::images::ImageArgs;
pub(crate) use self::registry::{LookupArgs, RegistryArgs, duration};
use crate::exit::Result;

#[derive(clap::Args)]
pub(crate) struct PolicyArgs {
    /// Read this policy file, or this folder of them. Repeat it for more
    #[arg(short = 'p', long = "policy", value_name = "PATH", default_value = DEFAULT_POLICY_FILE)]
    pub policies: Vec<PathBuf>,
}

impl PolicyArgs {
    pub(crate) fn load(&self) -> Result<Project> {
        let project = Project::load(&self.policies)?;
        project
            .warnings()
            .for_each(|warning| crate::ui::finding(&warning));
        Ok(project)
    }
}

#[derive(clap::Args)]
pub(crate) struct ExcludeArg {
    /// Leave these out of the folders that are read, such as '**/testdata/**'. Repeat it for more
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl ExcludeArg {
    pub(crate) fn get(&self) -> Result<Exclude> {
        Ok(Exclude::globs(&self.exclude, Path::new("."))?)
    }
}

/// How manifests are read.
#[derive(clap::Args)]
pub(crate) struct ManifestArgs {
    /// Put objects that name no namespace in this one
    #[arg(short, long, value_name = "NS", default_value = "default", value_parser = namespace)]
    pub namespace: String,
    #[command(flatten)]
    pub exclude: ExcludeArg,
}

impl ManifestArgs {
    pub(crate) fn read(&self, paths: &[PathBuf]) -> Result<Manifests> {
        let mut manifests = Manifests::new(inputs::read(paths, &self.exclude.get()?)?);
        manifests.namespace.clone_from(&self.namespace);
        Ok(manifests)
    }
}

pub(crate) fn namespace(name: &str) -> std::result::Result<String, Finding> {
    check_namespace(name).map(|()| name.into())
}

#[derive(clap::Args)]
pub(crate) struct KeyArgs {
    /// Sign off with this private key: a file, env://VARIABLE, or a KMS URI. It is used only if needed
    ///
    /// A cosign.key is opened with COSIGN_PASSWORD, and a PKCS#8 key needs no password. For a URI
    /// such as awskms:///alias/gate, cosign is run.
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    signing_key: Option<String>,
    /// Have cosign sign with the identity of this CI job
    #[arg(long, conflicts_with = "signing_key")]
    keyless: bool,
}

impl KeyArgs {
    pub(crate) fn get(&self) -> Signing {
        match &self.signing_key {
            Some(key) => Signing::Key(key.clone()),
            None if self.keyless => Signing::Keyless,
            None => Signing::NoKey,
        }
    }
}
