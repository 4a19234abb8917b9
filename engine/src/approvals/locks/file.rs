//! One lock and its sign-off, as they are on disk.

use std::path::{Path, PathBuf};

use preclear_model::approval::Lock;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Approver, SignerKind};
use preclear_model::text;
use preclear_system::FileLock;
use preclear_verifier::sign_off::{Invalid, SignOff};

use super::{LockId, damage};
use crate::project::policies::PolicyId;
use crate::{Code, Coded, Context, Error, Finding, LoadedPolicy, Result, files};

pub(crate) struct LockFile<'a> {
    pub id: LockId,
    /// For messages.
    pub name: String,
    pub(super) path: PathBuf,
    pub(super) identity: PathBuf,
    /// The policies that list it.
    pub(super) readers: Vec<&'a LoadedPolicy>,
    pub(super) state: LockState,
}

pub(super) enum LockState {
    Missing,
    Trusted(Box<TrustedLock>),
    /// It has no sign-off.
    Unsigned(Rejection),
    /// It has been edited, or whoever signed it off may not.
    Damaged(Rejection),
}

/// A lock whose exact bytes an approver of all its repositories has signed.
pub(super) struct TrustedLock {
    lock: Lock,
    /// For each policy that reads it, the names of the approvers who signed it off.
    pub approvers: Vec<(PolicyId, Vec<String>)>,
    digest: Digest,
    /// A run was killed after it wrote the lock, so the sign-off is still at
    /// [`LockFile::next_path`].
    pub is_interrupted: bool,
}

pub(super) struct Rejection {
    bytes: Vec<u8>,
    pub error: Error,
}

impl LockState {
    /// The only way to approvals that count.
    pub(super) fn trusted(&self) -> Option<&Lock> {
        match self {
            Self::Trusted(trusted) => Some(&trusted.lock),
            Self::Missing | Self::Unsigned(_) | Self::Damaged(_) => None,
        }
    }

    pub(super) fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Unsigned(rejection) | Self::Damaged(rejection) => Some(rejection),
            Self::Missing | Self::Trusted(_) => None,
        }
    }

    pub(super) fn is_interrupted(&self) -> bool {
        matches!(self, Self::Trusted(trusted) if trusted.is_interrupted)
    }

    /// Of the bytes that were read.
    pub(super) fn digest(&self) -> Option<Digest> {
        match self {
            Self::Missing => None,
            Self::Trusted(trusted) => Some(trusted.digest.clone()),
            Self::Unsigned(rejection) | Self::Damaged(rejection) => {
                Some(Digest::of(&rejection.bytes))
            }
        }
    }
}

impl<'a> LockFile<'a> {
    pub(super) fn new(id: LockId, path: PathBuf, identity: PathBuf) -> Self {
        let name = path.display().to_string();
        Self {
            id,
            name,
            path,
            identity,
            readers: Vec::new(),
            state: LockState::Missing,
        }
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        self.identity == files::identity(path)
    }

    pub(crate) fn is_read_by(&self, policy: &LoadedPolicy) -> bool {
        self.readers.iter().any(|reader| reader.id == policy.id)
    }

    /// The policy of this name, if it is one that lists this lock.
    pub(crate) fn reader(&self, name: &str) -> Option<&'a LoadedPolicy> {
        self.readers
            .iter()
            .copied()
            .find(|reader| reader.name == name)
    }

    pub(crate) fn trusted(&self) -> Option<&Lock> {
        self.state.trusted()
    }

    /// The name of the approver on whose sign-off a policy trusts this lock for a repository.
    pub(crate) fn approver(
        &self,
        policy: &LoadedPolicy,
        repository: &Repository,
    ) -> Option<String> {
        let LockState::Trusted(trusted) = &self.state else {
            return None;
        };
        let (_, names) = trusted.approvers.iter().find(|(id, _)| *id == policy.id)?;
        let mut approvers = policy
            .approvers
            .iter()
            .filter(|approver| names.contains(&approver.signer.name));
        approvers
            .find(|approver| approver.may_approve(repository))
            .map(|approver| approver.signer.name.clone())
    }

    /// What an unsigned or damaged lock claims, on both sides of any conflict markers. Each claim
    /// must be proved again.
    pub(crate) fn claims(&self) -> Result<Option<Lock>, Finding> {
        let Some(Rejection { bytes, .. }) = self.state.rejection() else {
            return Ok(None);
        };
        let (source, _) = text::decode(&self.name, bytes.as_slice()).coded(Code::InvalidLock)?;
        Lock::parse_merged(&source)
            .coded(Code::InvalidLock)
            .map(Some)
    }

    /// The error for entries that a run would have to vouch for, and cannot judge.
    pub(crate) fn holds_entries_of(&self, policy: &str) -> Finding {
        let name = &self.name;
        let message =
            format!("{name} also holds entries of policy {policy:?}, which this run cannot check");
        Finding::error(Code::CannotSign, message).help(match self.state.rejection() {
            None => "pass that policy too with --policy, or drop them with `preclear prune --drop-policy`",
            Some(_) => "pass that policy too with --policy, or delete them from the lock by hand",
        })
    }

    pub(super) fn sign_off_path(&self) -> PathBuf {
        self.path.with_added_extension("sigstore.json")
    }

    /// Two files cannot be replaced in one step. So the new sign-off waits here while the lock is
    /// replaced, and at every moment one of the two sign-offs fits the lock.
    pub(super) fn next_path(&self) -> PathBuf {
        self.path.with_added_extension("sigstore.json.next")
    }

    pub(super) fn load(&mut self, context: &Context<'_>) -> Result<(), Finding> {
        // Where the folder cannot be locked, the worst that a concurrent write does is fail the check.
        let folder = files::folder_of(&self.identity);
        let _file_lock = FileLock::to_read(&folder, || context.progress.wait_for(&folder));
        self.state = self.read_state()?;
        Ok(())
    }

    /// The state on disk now. The caller keeps other runs out of the folder.
    pub(super) fn read_state(&self) -> Result<LockState, Finding> {
        let Some(bytes) = files::read_if_there(&self.path)? else {
            return Ok(LockState::Missing);
        };
        let current = read_sign_off(&self.sign_off_path())?;
        let error = match current.as_ref().map(|bundle| self.check(&bytes, bundle)) {
            Some(Ok(trusted)) => return Ok(LockState::Trusted(Box::new(trusted))),
            Some(Err(error)) => error,
            None => Error::refused([damage::unsigned(self)]),
        };
        if let Some(next) = read_sign_off(&self.next_path())?
            && let Ok(trusted) = self.check(&bytes, &next)
        {
            return Ok(LockState::Trusted(Box::new(TrustedLock {
                is_interrupted: true,
                ..trusted
            })));
        }
        let rejection = Rejection { bytes, error };
        Ok(if current.is_some() {
            LockState::Damaged(rejection)
        } else {
            LockState::Unsigned(rejection)
        })
    }

    fn check(&self, bytes: &[u8], bundle: &[u8]) -> Result<TrustedLock> {
        let sign_off = SignOff::read(bundle, bytes).map_err(|why| match why {
            Invalid::Edited => Error::refused([damage::edited(self, bytes, bundle)]),
            why => Error::refused([damage::untrusted(self, why)]),
        })?;
        let refuse = |why| Error::refused([damage::distrusted(self, &why)]);
        // The lock is not even parsed until an approver is known to have signed it.
        let signers = self.signers(&sign_off).map_err(refuse)?;
        let (source, _) = text::decode(&self.name, bytes).coded(Code::InvalidLock)?;
        let lock = Lock::parse(&source).coded(Code::InvalidLock)?;
        signers.cover(&lock).map_err(refuse)?;
        Ok(TrustedLock {
            lock,
            approvers: signers.names(),
            digest: Digest::of(bytes),
            is_interrupted: false,
        })
    }

    /// Who made a sign-off. It must be an approver of every policy that reads this lock, or one
    /// policy's approver could add entries for another.
    pub(super) fn signers(&self, sign_off: &SignOff) -> Result<Signers<'a>, Distrust> {
        let mut signers = Vec::new();
        for policy in &self.readers {
            match sign_off.approvers(policy, &policy.trust) {
                Ok(approvers) => signers.push((*policy, approvers)),
                Err(reasons) => {
                    return Err(Distrust::Stranger {
                        policy: policy.name.clone(),
                        reasons,
                    });
                }
            }
        }
        Ok(Signers(signers))
    }
}

/// For each policy, the approvers that one signature belongs to.
pub(super) struct Signers<'a>(Vec<(&'a LoadedPolicy, Vec<&'a Approver>)>);

/// Why a genuine signature is no sign-off.
pub(super) enum Distrust {
    Stranger {
        policy: String,
        reasons: Vec<String>,
    },
    OutOfScope {
        approver: String,
        repository: Repository,
    },
}

impl Signers<'_> {
    fn names(&self) -> Vec<(PolicyId, Vec<String>)> {
        let names = |approvers: &[&Approver]| {
            approvers
                .iter()
                .map(|approver| approver.signer.name.clone())
                .collect()
        };
        self.0
            .iter()
            .map(|(policy, approvers)| (policy.id, names(approvers)))
            .collect()
    }

    /// Whether the very key that signed a lock off has made this signature too.
    pub(super) fn share_a_key_with(&self, lock: &TrustedLock) -> bool {
        self.0
            .iter()
            .zip(&lock.approvers)
            .any(|((_, approvers), (_, earlier))| {
                let signers = approvers.iter().map(|approver| &approver.signer);
                signers
                    .filter(|signer| matches!(signer.kind, SignerKind::Key { .. }))
                    .any(|signer| earlier.contains(&signer.name))
            })
    }

    /// Stops a team's approver from approving another team's repository.
    pub(super) fn cover(&self, lock: &Lock) -> Result<(), Distrust> {
        for (policy, approvers) in &self.0 {
            let may_approve = |repository| {
                approvers
                    .iter()
                    .any(|approver| approver.may_approve(repository))
            };
            let mut entries = lock.entries().filter(|entry| entry.policy == policy.name);
            if let Some(entry) = entries.find(|entry| !may_approve(&entry.repository)) {
                let approver = approvers
                    .first()
                    .map(|approver| approver.signer.name.clone());
                let repository = entry.repository.clone();
                return Err(Distrust::OutOfScope {
                    approver: approver.unwrap_or_default(),
                    repository,
                });
            }
        }
        Ok(())
    }
}

/// What is signed is inside the JSON, so how the file was saved does not matter.
fn read_sign_off(path: &Path) -> Result<Option<Vec<u8>>, Finding> {
    let decoded = |bytes: Vec<u8>| match text::decode("", bytes.as_slice()) {
        Ok((source, _)) => source.text().into(),
        Err(_) => bytes,
    };
    Ok(files::read_if_there(path)?.map(decoded))
}
