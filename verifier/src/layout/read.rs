//! Answering a registry's questions from layouts on disk.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::PathBuf;

use preclear_model::Finding;
use preclear_model::image::{Digest, Repository, Tag};

use super::{Layout, blob_path, names, read_capped, read_index};
use crate::oci::{Descriptor, MAX_BLOB, MAX_MANIFEST, Manifest};
use crate::store::{FetchError, Fetched, Name, file_error};

/// A larger blob is a layer, and is not worth reading to see whether it is a referrer.
const MAX_REFERRER: u64 = 4 << 20;

/// The repository that an entry belongs to. An entry without one serves any by its digest.
type Owner = Option<Repository>;

#[derive(Default)]
pub(crate) struct Layouts {
    folders: Vec<PathBuf>,
    tags: HashMap<Tag, Vec<(Owner, Digest)>>,
    owners: HashSet<(Digest, Owner)>,
    referrers: HashMap<Digest, Vec<(Owner, Descriptor)>>,
    /// A listed manifest that cannot be read might be anyone's newest attestation.
    damage: Option<FetchError>,
    /// A bare tag does not say whose it is. If it served every repository, `db:v1` would resolve
    /// to the application's `v1`. So it serves only when the run asks about just one.
    only_repository: Option<Repository>,
}

impl Layouts {
    pub(crate) fn open(layouts: &[Layout], asked: &[&Repository]) -> Result<Self, Finding> {
        let only = asked
            .first()
            .filter(|first| asked.iter().all(|other| other == *first));
        let mut all = Self {
            folders: layouts.iter().map(|layout| layout.folder.clone()).collect(),
            only_repository: only.map(|repository| (*repository).clone()),
            ..Self::default()
        };
        for layout in layouts {
            let index = read_index(&layout.folder)?;
            for entry in &index {
                let Some(digest) = entry.sha256() else {
                    continue;
                };
                let (owner, tag) = names::of(entry, &index);
                let owner = owner.or(layout.repository.clone());
                if let Some(tag) = tag {
                    let tagged = all.tags.entry(tag).or_default();
                    tagged.push((owner.clone(), digest.clone()));
                }
                all.add(&owner, digest);
            }
            if index.iter().any(|it| names::cosign_kind(it).is_some()) {
                all.add_unlisted_referrers(layout)?;
            }
        }
        Ok(all)
    }

    /// cosign 3's `save` writes an image's referrers among the blobs, and lists them nowhere. In any
    /// other layout, an unlisted manifest is left over from a run that did not finish.
    fn add_unlisted_referrers(&mut self, layout: &Layout) -> Result<(), Finding> {
        let folder = layout.folder.join("blobs/sha256");
        let fail = |cause| file_error(&folder, cause);
        let mut digests = Vec::new();
        for entry in folder.read_dir().map_err(fail)? {
            let entry = entry.map_err(fail)?;
            let digest = format!("sha256:{}", entry.file_name().display()).parse::<Digest>();
            if entry.metadata().map_err(fail)?.len() <= MAX_REFERRER {
                digests.extend(digest);
            }
        }
        digests.sort();
        for digest in digests {
            let bytes = self.listed(&digest, MAX_REFERRER);
            match bytes.map(|bytes| Manifest::parse(&bytes)) {
                Ok(Ok(manifest)) if manifest.subject.is_some() => {
                    self.add(&layout.repository, digest)
                }
                Ok(_) => {}
                Err(damage) => self.damage = Some(damage),
            }
        }
        Ok(())
    }

    /// Records a listed manifest, and whatever an index among them lists in turn.
    fn add(&mut self, owner: &Owner, listed: Digest) {
        let mut pending = vec![listed.clone()];
        while let Some(digest) = pending.pop() {
            if self.owners.contains(&(digest.clone(), owner.clone())) {
                continue;
            }
            let bytes = match self.read(&digest, MAX_MANIFEST) {
                Ok(bytes) => bytes,
                // A copy of one platform of an index lacks the others.
                Err(FetchError::Absent(_)) if digest != listed => continue,
                Err(error) => {
                    self.damage = Some(FetchError::Unavailable(error.to_string()));
                    Vec::new()
                }
            };
            self.owners.insert((digest.clone(), owner.clone()));
            let Ok(manifest) = Manifest::parse(&bytes) else {
                continue;
            };
            pending.extend(manifest.manifests.iter().filter_map(Descriptor::sha256));
            if let Some(subject) = manifest.subject.as_ref().and_then(Descriptor::sha256) {
                let descriptor = manifest.descriptor(&digest, bytes.len());
                let referrers = self.referrers.entry(subject).or_default();
                referrers.push((owner.clone(), descriptor));
            }
        }
    }

    pub(crate) fn find(&self, at: &Repository, name: Name<'_>) -> Result<Fetched, FetchError> {
        let digest = match name {
            Name::Tag(tag) => self.resolve(at, tag)?,
            Name::Digest(digest) => {
                let has = |owner| self.owners.contains(&(digest.clone(), owner));
                if !has(None) && !has(Some(at.clone())) {
                    return Err(FetchError::Absent(format!(
                        "{at}@{digest} is not in the layout"
                    )));
                }
                digest
            }
        };
        Ok(Fetched {
            bytes: self.listed(digest, MAX_MANIFEST)?,
            digest: digest.clone(),
        })
    }

    fn resolve(&self, at: &Repository, tag: &Tag) -> Result<&Digest, FetchError> {
        // An evidence tag holds the digest that it is about, so it cannot be mistaken.
        let bare_will_do =
            Name::Tag(tag).is_evidence_tag() || self.only_repository.as_ref() == Some(at);
        let all = self.tags.get(tag).map_or(&[][..], Vec::as_slice);
        let mut found = all
            .iter()
            .filter(|(owner, _)| owner.as_ref().map_or(bare_will_do, |owner| owner == at));
        if let Some((_, digest)) = found.next() {
            if found.all(|(_, other)| other == digest) {
                return Ok(digest);
            }
            let why = format!("the layout has {at}:{tag} at two digests");
            return Err(FetchError::Unavailable(why));
        }
        let why = if all.iter().any(|(owner, _)| owner.is_none()) {
            format!(
                "the layout has a tag {tag}, but does not say of which repository. \
                 If it is this one, pass --layout {at}=DIR"
            )
        } else if self.tags.keys().all(|tag| Name::Tag(tag).is_evidence_tag()) {
            "the layout records no tags: name the image by digest".into()
        } else {
            format!("{at}:{tag} is not in the layout")
        };
        Err(FetchError::Absent(why))
    }

    pub(crate) fn referrers(
        &self,
        at: &Repository,
        of: &Digest,
    ) -> Result<Vec<Descriptor>, FetchError> {
        if let Some(damage) = &self.damage {
            return Err(damage.clone());
        }
        let all = self.referrers.get(of).into_iter().flatten();
        Ok(all
            .filter(|(owner, _)| owner.as_ref().is_none_or(|owner| owner == at))
            .map(|(_, found)| found.clone())
            .collect())
    }

    pub(crate) fn blob(&self, digest: &Digest) -> Result<Vec<u8>, FetchError> {
        self.listed(digest, MAX_BLOB)
    }

    /// Content that the layout lists and lacks was left out of the copy, not withdrawn.
    fn listed(&self, digest: &Digest, limit: u64) -> Result<Vec<u8>, FetchError> {
        self.read(digest, limit)
            .map_err(|error| FetchError::Unavailable(error.to_string()))
    }

    fn read(&self, digest: &Digest, limit: u64) -> Result<Vec<u8>, FetchError> {
        for folder in &self.folders {
            let path = blob_path(folder, digest);
            let why = match read_capped(&path, limit) {
                Ok(bytes) if Digest::of(&bytes) == *digest => return Ok(bytes),
                Ok(_) => "its content does not hash to its name".into(),
                Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
                Err(cause) => cause.to_string(),
            };
            let why = format!("{}: {why}", path.display());
            return Err(FetchError::Unavailable(why));
        }
        Err(FetchError::Absent(format!(
            "the layout lacks the content of {digest}"
        )))
    }
}
