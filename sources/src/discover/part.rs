//! One thing in a repository that could be deployed, and the sources that name it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// Two of these and a dash are within Helm's limit on the name of a release.
const LONGEST_LABEL: usize = 26;

/// Its paths are resolved.
#[derive(Debug)]
pub(super) enum Part {
    /// The manifests that are directly in a folder.
    Manifests {
        folder: PathBuf,
        files: Vec<PathBuf>,
        /// Whether some object of them runs an image, or deploys something.
        may_run_images: bool,
    },
    /// A folder with Flux or Argo CD objects, which may refer to objects at any depth in it.
    Tree {
        folder: PathBuf,
        files: Vec<PathBuf>,
    },
    Overlay(PathBuf),
    Chart {
        folder: PathBuf,
        /// The files of values for its environments, by their names.
        environments: Vec<(String, PathBuf)>,
    },
    Helmfile {
        path: PathBuf,
        environments: Vec<String>,
    },
}

impl Part {
    pub(super) fn place(&self) -> &Path {
        match self {
            Self::Manifests { folder, .. }
            | Self::Tree { folder, .. }
            | Self::Overlay(folder)
            | Self::Chart { folder, .. } => folder,
            Self::Helmfile { path, .. } => path,
        }
    }

    pub(super) fn may_run_images(&self) -> bool {
        match self {
            Self::Manifests { may_run_images, .. } => *may_run_images,
            _ => true,
        }
    }

    /// The chart with only its own values, if it has environments. Each of those keeps its pins in
    /// its own file, which leaves such a release no place for any.
    pub(super) fn without_environments(&self) -> Option<Self> {
        match self {
            Self::Chart {
                folder,
                environments,
            } if !environments.is_empty() => Some(Self::Chart {
                folder: folder.clone(),
                environments: Vec::new(),
            }),
            _ => None,
        }
    }

    /// The files of which whatever deploys it must read one.
    pub(super) fn key_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Manifests { files, .. } | Self::Tree { files, .. } => files.clone(),
            Self::Overlay(folder) => crate::kustomize::file_in(folder).into_iter().collect(),
            Self::Chart { folder, .. } => vec![folder.join("Chart.yaml")],
            Self::Helmfile { path, .. } => vec![path.clone()],
        }
    }

    /// The entries of a Target in this folder that name it and nothing else.
    pub(super) fn sources(&self, from: &Path) -> Vec<Value> {
        let place = relative(self.place(), from);
        match self {
            Self::Manifests { files, .. } => files.iter().map(|it| relative(it, from)).collect(),
            Self::Tree { .. } | Self::Overlay(_) => vec![place],
            Self::Chart { environments, .. } if environments.is_empty() => {
                vec![json!({"chart": place})]
            }
            Self::Chart {
                folder,
                environments,
            } => {
                let chart = label(&folder.file_name().unwrap_or_default().to_string_lossy());
                let source = |(name, file): &(String, PathBuf)| {
                    json!({
                        "chart": place,
                        "values": [relative(file, from)],
                        "release": format!("{chart}-{}", label(name)),
                    })
                };
                environments.iter().map(source).collect()
            }
            Self::Helmfile { environments, .. } if environments.is_empty() => {
                vec![json!({"helmfile": place})]
            }
            Self::Helmfile { environments, .. } => environments
                .iter()
                .map(|name| json!({"helmfile": place, "environment": name}))
                .collect(),
        }
    }
}

pub(super) fn relative(path: &Path, from: &Path) -> Value {
    crate::select::name(path, from).into()
}

/// A DNS label that resembles a name.
pub(super) fn label(name: &str) -> String {
    let mut label = name
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    label.truncate(LONGEST_LABEL);
    match label.trim_matches('-') {
        "" => "unnamed".into(),
        label => label.into(),
    }
}
