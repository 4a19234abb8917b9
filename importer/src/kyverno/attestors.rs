//! The attestors and attestations of a `verifyImages` entry. Every set of attestors must be met,
//! each by `count` of its entries, or by all.

use super::context::{constant, filled};
use super::{attestations, identity};
use crate::demand::Demand;
use crate::evidence::{Attestation, Evidence, no_notary_attestation};
use crate::expression::jmespath::JmesPath;
use crate::input::Field;
use crate::keys::{Entry, Key};
use crate::note::Notes;
use crate::signer::{self, Log, PUBLIC_REKOR, Root, Signer, Who};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Cosign,
    Notary,
}

/// Reads attestors into demands for their signatures on one thing.
#[derive(Clone)]
struct Reader<'a> {
    variables: &'a JmesPath,
    entry: Field<'a>,
    format: Format,
    /// Absent for the image itself.
    attestation: Option<Attestation>,
}

pub(super) fn demand(variables: &JmesPath, entry: Field<'_>, notes: &mut Notes) -> Demand {
    let formats = [
        ("Cosign", Format::Cosign),
        ("SigstoreBundle", Format::Cosign),
        ("Notary", Format::Notary),
    ];
    let format = entry.get("type").word(&formats).unwrap_or(Format::Cosign);
    signer::note_credentials(entry.get("imageRegistryCredentials"), notes);

    let image = Reader {
        variables,
        entry,
        format,
        attestation: None,
    };
    let mut all = vec![image.sets(entry.get("attestors"), notes)];
    if !entry.get("attestations").is_set() {
        all.extend(image.older_form(notes));
    }
    for at in entry.get("attestations").items() {
        let mut reader = image.clone();
        reader.attestation = Some(attestations::read(variables, at, notes));
        all.push(reader.attested(at, notes));
    }
    Demand::all(all)
}

impl Reader<'_> {
    fn attested(&self, at: Field<'_>, notes: &mut Notes) -> Demand {
        let older = self.older_form(notes).unwrap_or_default();
        let own = Demand::all([older, self.sets(at.get("attestors"), notes)]);
        if !own.is_nothing() {
            return own;
        }
        if let Some(of_image) = self.entry.get("attestors").if_set() {
            let message =
                "this attestation names no attestors, so it must now come from those of the image";
            notes.stricter(at, message);
            return self.sets(of_image, notes);
        }
        let message = "this attestation names no attestors, so anyone may have signed it";
        let help = "find out who signs it, and give their public key as the signer's `key`";
        let who = Who::Key(Key::missing(at, message, help, notes), Log::Required);
        self.signed(at, "signing-key", who, Root::PublicGood, notes)
    }

    fn sets(&self, sets: Field<'_>, notes: &mut Notes) -> Demand {
        Demand::all(sets.items().map(|set| self.set(set, notes)))
    }

    fn set(&self, set: Field<'_>, notes: &mut Notes) -> Demand {
        notes.only(set, "count entries");
        let mut parts = Vec::new();
        for entry in set.required("entries").items() {
            parts.extend(self.attestor(entry, notes));
        }
        let count = match set.get("count").count() {
            None | Some(0) => parts.len(),
            Some(count) => count,
        };
        if count > parts.len() && !notes.any_unsupported() {
            set.get("count")
                .invalid("`count` is more than the number of entries");
        }
        Demand::at_least(count, parts, set, notes)
    }

    /// Several keys in one entry count as several entries.
    fn attestor(&self, at: Field<'_>, notes: &mut Notes) -> Vec<Demand> {
        notes.only(
            at,
            "keys keyless certificates attestor annotations repository signatureAlgorithm",
        );
        signer::default_hash(at.get("signatureAlgorithm"), notes);
        if let Some(nested) = at.get("attestor").if_set() {
            return vec![self.set(nested, notes)];
        }
        if self.format == Format::Notary {
            return vec![self.notary(at, notes)];
        }
        if let Some(keyless) = at.get("keyless").if_set() {
            notes.only(
                keyless,
                "issuer issuerRegExp subject subjectRegExp additionalExtensions roots rekor ctlog",
            );
            return vec![self.keyless(at, keyless, notes)];
        }
        if let Some(certificates) = at.get("certificates").if_set() {
            return vec![self.certificates(at, certificates, notes)];
        }
        let holder = at.required("keys");
        notes.only(
            holder,
            "publicKeys kms secret signatureAlgorithm rekor ctlog",
        );
        signer::default_hash(holder.get("signatureAlgorithm"), notes);
        let written = holder.get("publicKeys");
        let keys = match holder.get("secret").if_set().filter(|_| !written.is_set()) {
            Some(secret) => {
                Key::referred(secret, secret.get("namespace").text(), Entry::Cosign, notes)
            }
            None => self.read_keys(written.or(holder.get("kms")), notes),
        };
        self.keys(at, holder, keys, notes)
    }

    /// Before attestors, an entry held one key or identity itself.
    fn older_form(&self, notes: &mut Notes) -> Option<Demand> {
        let entry = self.entry;
        if let Some(key) = entry.get("key").if_set() {
            let keys = self.read_keys(key, notes);
            return Some(Demand::all(self.keys(entry, entry, keys, notes)));
        }
        entry.get("issuer").if_set()?;
        Some(self.keyless(entry, entry, notes))
    }

    fn read_keys(&self, at: Field<'_>, notes: &mut Notes) -> Vec<Key> {
        let filled = filled(self.variables, at);
        Key::read(at, filled.as_deref().unwrap_or(at.text()), notes)
    }

    fn keys(
        &self,
        at: Field<'_>,
        holder: Field<'_>,
        mut keys: Vec<Key>,
        notes: &mut Notes,
    ) -> Vec<Demand> {
        let (log, root) = self.log(holder, notes);
        if self.attestation.is_some() {
            // Kyverno splits an entry's keys for signatures only.
            keys.truncate(1);
        }
        let each = keys.into_iter().map(|key| Who::Key(key, log));
        each.map(|who| self.signed(at, "signing-key", who, root.clone(), notes))
            .collect()
    }

    fn certificates(&self, at: Field<'_>, holder: Field<'_>, notes: &mut Notes) -> Demand {
        notes.only(holder, "cert certChain rekor ctlog");
        let (log, root) = self.log(holder, notes);
        let own = constant(self.variables, holder.get("cert"), notes);
        let chain = constant(self.variables, holder.get("certChain"), notes);
        if !chain.is_empty() && holder.at("ctlog.ignoreSCT").flag() != Some(true) {
            notes.looser(holder, signer::NO_SCT);
        }
        let who = Who::certified(holder, &own, &chain, log, notes);
        self.signed(at, "certificate", who, root, notes)
    }

    /// Both fields go into one trust store, and any identity is trusted.
    fn notary(&self, at: Field<'_>, notes: &mut Notes) -> Demand {
        let holder = at.get("certificates");
        no_notary_attestation(at, self.attestation.as_ref(), notes);
        let roots =
            ["cert", "certChain"].map(|name| constant(self.variables, holder.get(name), notes));
        let who = Who::notation(holder, &roots.join("\n"), "", notes);
        // Kyverno ignores `annotations` and `repository` for Notary.
        Evidence::signed_by(vec![Signer::new("notary", who, &Root::PublicGood)]).into()
    }

    /// Whether a key's or a certificate's signatures must be in a log, and whose log that is.
    fn log(&self, holder: Field<'_>, notes: &mut Notes) -> (Log, Root) {
        let require_log = holder.at("rekor.ignoreTlog").flag() != Some(true);
        let root = if require_log {
            self.root(holder, notes)
        } else {
            Root::PublicGood
        };
        signer::no_timestamp_for_key(holder.at("ctlog.tsaCertChain"), notes);
        if require_log && !holder.get("rekor").is_set() {
            notes.info(holder, "Kyverno demands an entry in Rekor unless `rekor.ignoreTlog` is set, so the signer has `requireLog`");
        }
        (Log::required_if(require_log), root)
    }

    fn keyless(&self, at: Field<'_>, keyless: Field<'_>, notes: &mut Notes) -> Demand {
        let who = identity::read(self.variables, keyless, notes);
        let root = self.root(keyless, notes);
        self.signed(at, "identity", who, root, notes)
    }

    fn root(&self, holder: Field<'_>, notes: &mut Notes) -> Root {
        let rekor = holder.get("rekor");
        let ctlog = holder.get("ctlog");
        notes.only(rekor, "url pubkey ignoreTlog");
        notes.only(ctlog, "pubkey ignoreSCT tsaCertChain");
        let own = [
            holder.get("roots"),
            self.entry.get("roots"),
            rekor.get("pubkey"),
            ctlog.get("pubkey"),
            ctlog.get("tsaCertChain"),
        ];
        Root::public_unless(rekor.get("url"), PUBLIC_REKOR, &own, notes)
    }

    fn signed(&self, at: Field<'_>, name: &str, who: Who, root: Root, notes: &mut Notes) -> Demand {
        let signers = vec![Signer::new(name, who, &root)];
        let repository = at.get("repository").or(self.entry.get("repository"));
        let annotations = at.get("annotations").or(self.entry.get("annotations"));
        let attestation = self.attestation.as_ref();
        let mut evidence =
            Evidence::of_attestor(signers, attestation, annotations, repository, notes);
        for (key, value) in &mut evidence.annotations {
            *value = constant(self.variables, annotations.get(key), notes);
        }
        evidence.into()
    }
}
