//! One lock and its sign-off, as they are on disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use preclear_model::image::{Digest, Repository};
use preclear_model::lock::{Entry, Lock};
use preclear_model::policy::{Approver, Policy};
use preclear_model::{Finding, text};
use preclear_verifier::Turn;
use preclear_verifier::sign_off::{Invalid, SignOff};

use super::damage;
use crate::failure::{Failure, Result};
use crate::files;
use crate::policies::Loaded;

pub(crate) struct LockFile {
    pub path: PathBuf,
    pub identity: PathBuf,
    pub name: String,
    /// The policies that list it, by index.
    pub readers: BTreeSet<usize>,
    pub lock: Lock,
    pub trusted: bool,
    /// Of the bytes that were read. Absent when there is no such file yet.
    pub digest: Option<Digest>,
    /// Absent unless it is trusted.
    pub sign_off: Option<SignOff>,
    /// A run was killed after it wrote the lock, so its sign-off is still at [`Self::next_path`].
    pub interrupted: bool,
}

impl LockFile {
    pub(super) fn new(path: PathBuf, identity: PathBuf) -> Self {
        Self {
            name: path.display().to_string(),
            path,
            identity,
            readers: BTreeSet::new(),
            lock: Lock::default(),
            trusted: true,
            digest: None,
            sign_off: None,
            interrupted: false,
        }
    }

    pub(crate) fn is(&self, path: &Path) -> bool {
        self.identity == files::identity(path)
    }

    /// The error for entries that a run would have to vouch for, and cannot judge.
    pub(crate) fn holds_entries_of(&self, policy: &str) -> Finding {
        let name = &self.name;
        Finding::error(format!(
            "{name} also holds entries of policy {policy:?}, which this run cannot check"
        ))
        .help(if self.trusted {
            "pass that policy too with --policy, or drop them with `preclear prune --drop-policy`"
        } else {
            "pass that policy too with --policy, or delete them from the lock by hand"
        })
    }

    pub(crate) fn sign_off_path(&self) -> PathBuf {
        self.path.with_added_extension("sigstore.json")
    }

    /// Two files cannot be replaced in one step. So the new sign-off waits here while the lock is
    /// replaced, and at every moment one of the two sign-offs fits the lock.
    pub(crate) fn next_path(&self) -> PathBuf {
        self.path.with_added_extension("sigstore.json.next")
    }

    pub(super) fn load(&mut self, policies: &[Loaded], accept: bool) -> Result<()> {
        // Where turns cannot be taken, the worst that a concurrent write does is fail the check.
        let folder = files::folder_of(&self.identity);
        let _turn = Turn::to_read(&folder, || super::say_waiting(&folder));
        self.load_in_turn(policies, accept)
    }

    pub(super) fn load_in_turn(&mut self, policies: &[Loaded], accept: bool) -> Result<()> {
        let Some(bytes) = files::read_if_there(&self.path)? else { return Ok(()) };
        self.digest = Some(Digest::of(&bytes));
        let next = read_sign_off(&self.next_path())?;
        let next = next.and_then(|bundle| SignOff::read(&bundle, &bytes).ok());
        let current = match read_sign_off(&self.sign_off_path())? {
            None => Err(damage::unsigned(self)),
            Some(bundle) => SignOff::read(&bundle, &bytes).map_err(|why| match why {
                Invalid::Edited => damage::edited(self, &bytes, &bundle),
                why => damage::untrusted(self, why),
            }),
        };
        let checked = |sign_off: SignOff| -> Result<_> {
            let refuse = |why| Failure::refused([damage::distrusted(self, &why)]);
            // The lock is not even parsed until an approver is known to have signed it.
            let signers = self.signers(&sign_off, policies).map_err(refuse)?;
            let lock = Lock::parse(&text::decode(&self.name, bytes.as_slice())?.0)?;
            signers.cover(&lock).map_err(refuse)?;
            Ok((lock, sign_off))
        };
        let mut outcome = current.map_err(|why| Failure::refused([why])).and_then(checked);
        if outcome.is_err()
            && let Some(recovered @ Ok(_)) = next.map(checked)
        {
            (outcome, self.interrupted) = (recovered, true);
        }
        match outcome {
            Ok((lock, sign_off)) => (self.lock, self.sign_off) = (lock, Some(sign_off)),
            Err(_) if accept => {
                let (source, _) = text::decode(&self.name, bytes)?;
                (self.lock, self.trusted) = (Lock::parse_merged(&source)?, false);
            }
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Who made a sign-off. It must be an approver of every policy that reads this lock.
    pub(super) fn signers<'a>(
        &self,
        sign_off: &SignOff,
        policies: &'a [Loaded],
    ) -> std::result::Result<Signers<'a>, Distrust> {
        let each = self.readers.iter().map(|at| {
            let Loaded { policy, trust, .. } = &policies[*at];
            let stranger = |reasons| Distrust::Stranger { policy: policy.name.clone(), reasons };
            Ok((policy, sign_off.approvers(policy, trust).map_err(stranger)?))
        });
        each.collect::<std::result::Result<_, _>>().map(Signers)
    }
}

/// For each policy, the approvers that one signature belongs to.
pub(super) struct Signers<'a>(Vec<(&'a Policy, Vec<&'a Approver>)>);

pub(super) enum Distrust {
    Stranger { policy: String, reasons: Vec<String> },
    OutOfScope { approver: String, repository: Repository },
}

impl Signers<'_> {
    pub(super) fn cover(&self, lock: &Lock) -> std::result::Result<(), Distrust> {
        for (policy, approvers) in &self.0 {
            let outside = |entry: &&Entry| {
                entry.policy == policy.name
                    && !approvers.iter().any(|approver| approver.may_approve(&entry.repository))
            };
            if let Some(entry) = lock.entries().find(outside) {
                return Err(Distrust::OutOfScope {
                    approver: approvers
                        .first()
                        .map(|it| it.signer.name.clone())
                        .unwrap_or_default(),
                    repository: entry.repository.clone(),
                });
            }
        }
        Ok(())
    }
}

/// What is signed is inside the JSON, so how the file was saved does not matter.
fn read_sign_off(path: &Path) -> std::result::Result<Option<Vec<u8>>, Finding> {
    let decoded = |bytes: Vec<u8>| {
        text::decode("", bytes.as_slice()).map_or(bytes, |(source, _)| source.text().into())
    };
    Ok(files::read_if_there(path)?.map(decoded))
}
