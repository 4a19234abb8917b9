//! Reads a folder of records, and trusts each only under an approver's sign-off.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::policy::Approver;
use preclear_verifier::sign_off::SignOff;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Records, RejectedRecord, Restored, SIGN_OFFS, SignOffFile, StoredRecord};
use crate::approvals::lock;
use crate::approvals::record::{Record, path_of, plain_text};
use crate::{Code, Finding, LoadedPolicy, Result, files};

/// How far another machine's clock may run ahead of this one.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);
/// A real record has a few kilobytes at most.
const LARGEST_RECORD: usize = 1 << 20;

/// For the hash of each record that some sign-off names, the approvers who have signed it.
type Signatures<'a> = HashMap<Digest, Vec<&'a Approver>>;

enum Verdict {
    Trusted(StoredRecord),
    Foreign(StoredRecord),
    Rejected(RejectedRecord),
}

impl<'a> Records<'a> {
    /// A folder that is missing holds no records.
    pub(crate) fn read(
        policy: &'a LoadedPolicy,
        restored: &Restored,
        now: Timestamp,
    ) -> Result<Self> {
        let folder = policy.records_folder();
        // A run writes a sign-off before its records, so they are listed in the other order.
        let mut paths = record_paths(&folder)?;
        let is_record = |path: &&PathBuf| {
            path.starts_with(&folder) && !path.starts_with(folder.join(SIGN_OFFS))
        };
        paths.extend(restored.keys().filter(is_record).cloned());
        let (sign_offs, signatures) = read_sign_offs(policy, &folder.join(SIGN_OFFS), restored)?;
        let reader = Reader {
            policy,
            folder: &folder,
            restored,
            signatures,
            now,
        };
        let verdicts: Result<Vec<_>, _> = paths
            .into_par_iter()
            .map(|path| reader.read(path))
            .collect();

        let mut trusted = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut trust = |stored: StoredRecord| {
            let entry = &stored.record.entry;
            let digests = trusted.entry(entry.repository.clone()).or_default();
            // Nearly every digest has one record, and a new list would make room for four.
            let of_digest = digests.entry(entry.digest.clone());
            of_digest
                .or_insert_with(|| Vec::with_capacity(1))
                .push(stored);
        };
        let mut foreign = Vec::new();
        let mut rejected = Vec::new();
        for verdict in verdicts?.into_iter().flatten() {
            match verdict {
                Verdict::Trusted(record) => trust(record),
                Verdict::Foreign(record) => foreign.push(record),
                Verdict::Rejected(record) => rejected.push(record),
            }
        }
        let locks = if policy.keeps_approvals() {
            lock::read_all(policy)?
        } else {
            Vec::new()
        };
        for lock in &locks {
            for record in lock.records.clone() {
                trust(StoredRecord {
                    path: lock.path.clone(),
                    record,
                    content: None,
                });
            }
        }

        Ok(Self {
            policy,
            locks,
            folder,
            trusted,
            rejected,
            foreign,
            sign_offs,
            added: Vec::new(),
            removed: BTreeSet::new(),
            is_tidied: false,
        })
    }
}

fn read_file(path: &Path, restored: &Restored) -> Result<Option<Vec<u8>>, Finding> {
    match restored.get(path) {
        Some(bytes) => Ok(Some(bytes.clone())),
        None => files::read_if_there(path),
    }
}

fn record_paths(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    if !folder.is_dir() {
        let message = format!("{} is not a folder", folder.display());
        return Err(Finding::error(Code::InvalidPolicy, message)
            .help("`approvals` names a folder, and `locks` names lock files"));
    }
    let mut paths = Vec::new();
    for entry in WalkDir::new(folder)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != SIGN_OFFS)
    {
        let entry = entry.map_err(|error| files::io_error("list", folder, &error.into()))?;
        // Passing it over would drop its approvals in silence, and following it could lead anywhere.
        if entry.depth() > 0 && entry.path_is_symlink() {
            let message = format!(
                "{} is a symbolic link, and records are read only from files and folders",
                entry.path().display()
            );
            return Err(Finding::error(Code::FileError, message)
                .help("put what it points to in its place, or delete it"));
        }
        if entry.file_type().is_file()
            && entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "yaml")
        {
            paths.push(entry.into_path());
        }
    }
    paths.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// A sign-off that cannot be read vouches for nothing, and its records are then unsigned.
fn read_sign_offs<'a>(
    policy: &'a LoadedPolicy,
    folder: &Path,
    restored: &Restored,
) -> Result<(Vec<SignOffFile>, Signatures<'a>), Finding> {
    let mut paths = if folder.is_dir() {
        files::list(folder)?
    } else {
        Vec::new()
    };
    paths.extend(
        restored
            .keys()
            .filter(|path| path.starts_with(folder))
            .cloned(),
    );
    let read = |path: PathBuf| {
        let bundle = read_file(&path, restored)?.and_then(plain_text);
        let sign_off = bundle.and_then(|bundle| SignOff::parse(bundle.as_bytes()).ok());
        Ok(sign_off.map(|sign_off| {
            let covers = sign_off
                .subjects()
                .iter()
                .map(|subject| subject.digest.clone())
                .collect();
            (
                SignOffFile { path, covers },
                sign_off
                    .approvers(policy, &policy.trust)
                    .unwrap_or_default(),
            )
        }))
    };
    let bundles = paths.into_par_iter().filter(|path| {
        path.extension()
            .is_some_and(|extension| extension == "json")
    });
    let read: Result<Vec<_>, Finding> = bundles.map(read).collect();

    let mut sign_offs = Vec::new();
    let mut signatures = Signatures::new();
    for (file, approvers) in read?.into_iter().flatten() {
        for content in &file.covers {
            signatures
                .entry(content.clone())
                .or_default()
                .extend(&approvers);
        }
        sign_offs.push(file);
    }
    Ok((sign_offs, signatures))
}

struct Reader<'a> {
    policy: &'a LoadedPolicy,
    folder: &'a Path,
    restored: &'a Restored,
    signatures: Signatures<'a>,
    now: Timestamp,
}

impl Reader<'_> {
    /// Nothing, if another run has just deleted it.
    fn read(&self, path: PathBuf) -> Result<Option<Verdict>, Finding> {
        let Some(bytes) = read_file(&path, self.restored)? else {
            return Ok(None);
        };
        let text = Some(bytes)
            .filter(|bytes| bytes.len() <= LARGEST_RECORD)
            .and_then(plain_text);
        let source = Source::new(path.display().to_string(), text.unwrap_or_default());
        let content = Digest::of(source.text());
        let record = match Record::parse(&source) {
            Ok(record) => record,
            // An approver's own record that cannot be read is from a later release.
            Err(finding)
                if self
                    .signatures
                    .get(&content)
                    .is_some_and(|signed| !signed.is_empty()) =>
            {
                return Err(finding.with_code(Code::InvalidLock));
            }
            Err(_) => {
                return Ok(Some(reject(
                    &source,
                    path,
                    None,
                    "it has been edited, and is no approval any more",
                )));
            }
        };
        let is_in_place = path.ends_with(path_of(&record.entry.repository, &content));
        if is_in_place && record.entry.policy != self.policy.name {
            return Ok(Some(Verdict::Foreign(StoredRecord {
                path,
                record,
                content: Some(content),
            })));
        }
        Ok(Some(match self.objection(&path, &record, &content) {
            // It would decide its tag against every record until then.
            None if record.entry.verified.duration_since(self.now) > CLOCK_SKEW => {
                self.reject_as_early(&source, path, record)
            }
            None => Verdict::Trusted(StoredRecord {
                path,
                record,
                content: Some(content),
            }),
            Some(why) => reject(
                &source,
                path,
                Some(record).filter(|record| record.entry.policy == self.policy.name),
                &why,
            ),
        }))
    }

    /// An approver did sign it, so the likelier fault is this machine's clock.
    fn reject_as_early(&self, source: &Arc<Source>, path: PathBuf, record: Record) -> Verdict {
        let (dated, now) = (record.entry.verified, self.now);
        let why = format!(
            "it is dated {dated:.0}, which is in the future: this machine's clock says {now:.0}"
        );
        let mut verdict = reject(source, path, Some(record), &why);
        if let Verdict::Rejected(rejected) = &mut verdict {
            rejected.error.help = Some(
                "if this clock is slow, set it. If it is right, the record is wrong: delete it"
                    .into(),
            );
        }
        verdict
    }

    fn objection(&self, path: &Path, record: &Record, content: &Digest) -> Option<String> {
        let Record {
            entry, approver, ..
        } = record;
        if path != self.folder.join(path_of(&entry.repository, content)) {
            return Some("it has been edited or moved since it was written".into());
        }
        let Some(signers) = self.signatures.get(content) else {
            return Some(format!(
                "it is unsigned, since no sign-off in {SIGN_OFFS} covers it"
            ));
        };
        // Otherwise one approver could put another's name on a record.
        let named: Vec<_> = signers
            .iter()
            .filter(|signer| signer.signer.name == *approver)
            .collect();
        if named.is_empty() {
            let policy = &self.policy.name;
            return Some(format!(
                "it names the approver {approver:?}, and no approver of policy {policy:?} by that name signed it off"
            ));
        }
        // Otherwise one team's approver could approve another team's repository.
        if !named
            .iter()
            .any(|signer| signer.may_approve(&entry.repository))
        {
            return Some(format!(
                "it was signed off by {approver:?}, who may not approve {}",
                entry.repository
            ));
        }
        None
    }
}

fn reject(source: &Arc<Source>, path: PathBuf, claim: Option<Record>, why: &str) -> Verdict {
    let error = Finding::error(Code::RecordUntrusted, format!("{} is not trusted: {why}", source.name()))
        .help("delete it, or restore it from Git. `preclear sync` approves the image again if a source uses it");
    Verdict::Rejected(RejectedRecord {
        path,
        claim,
        content: Digest::of(source.text()),
        error: error.at(source.at(0..0)),
    })
}
