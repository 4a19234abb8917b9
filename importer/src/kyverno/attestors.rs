//! The attestors and attestations of a `verifyImages` entry. Every set of attestors must be met,
//! each by `count` of its entries, or by all.

use std::collections::BTreeMap;

use preclear_model::Finding;
use preclear_model::policy::Claim;

use super::conditions;
use crate::demand::{Attestation, Demand, Evidence};
use crate::field::Field;
use crate::glob::has_wildcard;
use crate::note::Notes;
use crate::signer::{self, Key, PUBLIC_REKOR, Root, Signer, Text, Who};

/// Fulcio's extensions as Kyverno names them, and the last number of each one's object identifier.
const EXTENSIONS: [(&str, u8, Claim); 5] = [
    ("githubWorkflowTrigger", 2, Claim::GithubWorkflowTrigger),
    ("githubWorkflowSha", 3, Claim::GithubWorkflowSha),
    ("githubWorkflowName", 4, Claim::GithubWorkflowName),
    ("githubWorkflowRepository", 5, Claim::GithubWorkflowRepository),
    ("githubWorkflowRef", 6, Claim::GithubWorkflowRef),
];

/// What the attestors are to have signed.
struct Reader<'a> {
    entry: Field<'a>,
    /// Absent for the image itself.
    attestation: Option<Attestation>,
}

pub(super) fn demand(rule: Field<'_>, entry: Field<'_>, notes: &mut Notes) -> Demand {
    let kind = entry.get("type");
    if kind.word(&[("Cosign", false), ("SigstoreBundle", false), ("Notary", true)]) == Some(true) {
        Key::notary(kind, notes);
        return Demand::impossible();
    }
    signer::note_credentials(entry.get("imageRegistryCredentials"), notes);
    let (sets, attestations) = (entry.get("attestors"), entry.get("attestations"));
    let image = Reader { entry, attestation: None };
    let mut all = vec![image.sets(sets, notes)];
    if !attestations.is_set() {
        all.extend(image.older_form(notes));
    }
    for at in attestations.items() {
        let reader = Reader { entry, attestation: Some(attestation(rule, at, notes)) };
        let own = Demand::all(
            reader.older_form(notes).into_iter().chain([reader.sets(at.get("attestors"), notes)]),
        );
        all.push(if !own.is_nothing() {
            own
        } else if sets.is_set() {
            notes.stricter(
                at,
                "this attestation names no attestors, so it must now come from those of the image",
            );
            reader.sets(sets, notes)
        } else {
            let message = "this attestation names no attestors, so anyone may have signed it";
            let key =
                Key::missing(at, message, "find out who signs it, save their public key", notes);
            reader.signed(
                at,
                "signing-key",
                Who::Key { key, require_log: true },
                Root::PublicGood,
                notes,
            )
        });
    }
    Demand::all(all)
}

fn attestation(rule: Field<'_>, at: Field<'_>, notes: &mut Notes) -> Attestation {
    notes.only(at, "name type predicateType attestors conditions");
    let kind = at.get("predicateType").if_set().filter(|_| !at.get("type").is_set());
    let kind = kind.unwrap_or_else(|| at.required("type"));
    let predicate_type = constant(kind, notes).to_owned();
    if !predicate_type.contains([':', '/']) {
        notes.unsupported(
            kind,
            "Kyverno compares this with a predicate type's whole URI",
            "write the URI",
        );
    } else if predicate_type.starts_with("cosign.sigstore.dev/") {
        notes.info(
            kind,
            "the type must match exactly, as before, and cosign 2 and 3 start it with `https://`",
        );
    }
    let mut attestation = Attestation { predicate_type, ..Attestation::default() };
    conditions::read(at.get("conditions"), rule.get("context"), &mut attestation, notes);
    attestation
}

/// Text with no variable in it.
fn constant<'a>(at: Field<'a>, notes: &mut Notes) -> &'a str {
    if at.text().contains("{{") {
        let message = "this holds a variable, which is known only in the cluster";
        notes.unsupported(
            at,
            message,
            "write its value, with one rule for each value that it can have",
        );
    }
    at.text()
}

impl Reader<'_> {
    fn sets(&self, sets: Field<'_>, notes: &mut Notes) -> Demand {
        Demand::all(sets.items().map(|set| self.set(set, notes)).collect::<Vec<_>>())
    }

    fn set(&self, set: Field<'_>, notes: &mut Notes) -> Demand {
        notes.only(set, "count entries");
        let entries = set.required("entries").items();
        let parts: Vec<_> = entries.flat_map(|entry| self.attestor(entry, notes)).collect();
        let count = set.get("count").count().filter(|count| *count > 0).unwrap_or(parts.len());
        if count > parts.len() && !notes.any_unsupported() {
            set.get("count")
                .malformed(Finding::error("`count` is more than the number of entries"));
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
        if let Some(keyless) = at.get("keyless").if_set() {
            notes.only(
                keyless,
                "issuer issuerRegExp subject subjectRegExp additionalExtensions roots rekor ctlog",
            );
            return vec![self.keyless(at, keyless, notes)];
        }
        let (holder, keys) = match at.get("certificates").if_set() {
            Some(certificates) => (certificates, vec![Key::certificate(certificates, notes)]),
            None => (at.required("keys"), keys(at.get("keys"), notes)),
        };
        self.keys(at, holder, keys, notes)
    }

    /// Before attestors, an entry held one key or identity itself.
    fn older_form(&self, notes: &mut Notes) -> Option<Demand> {
        let entry = self.entry;
        if let Some(key) = entry.get("key").if_set() {
            let keys = Key::inline(key, notes);
            return Some(Demand::all(self.keys(entry, entry, keys, notes)));
        }
        entry.get("issuer").is_set().then(|| self.keyless(entry, entry, notes))
    }

    fn keys(
        &self,
        at: Field<'_>,
        holder: Field<'_>,
        mut keys: Vec<Key>,
        notes: &mut Notes,
    ) -> Vec<Demand> {
        let require_log = holder.get("rekor").get("ignoreTlog").flag() != Some(true);
        let root = if require_log { self.root(holder, notes) } else { Root::PublicGood };
        signer::no_timestamp_for_key(holder.get("ctlog").get("tsaCertChain"), notes);
        if require_log && !holder.get("rekor").is_set() {
            notes.info(holder, "Kyverno demands an entry in Rekor unless `rekor.ignoreTlog` is set, so the signer has `requireLog`");
        }
        if self.attestation.is_some() {
            // Kyverno splits an entry's keys for signatures only.
            keys.truncate(1);
        }
        let each = keys.into_iter().map(|key| Who::Key { key, require_log });
        each.map(|who| self.signed(at, "signing-key", who, root.clone(), notes)).collect()
    }

    fn keyless(&self, at: Field<'_>, keyless: Field<'_>, notes: &mut Notes) -> Demand {
        for lenient in
            [keyless.get("rekor").get("ignoreTlog"), keyless.get("ctlog").get("ignoreSCT")]
        {
            if lenient.flag() == Some(true) {
                notes.stricter(lenient, signer::LOGS_ARE_CHECKED);
            }
        }
        let (issuer, subject) = (text(keyless, "issuer", notes), text(keyless, "subject", notes));
        let claims = claims(keyless.get("additionalExtensions"), notes);
        let root = self.root(keyless, notes);
        self.signed(at, "identity", Who::Keyless { issuer, subject, claims }, root, notes)
    }

    fn root(&self, holder: Field<'_>, notes: &mut Notes) -> Root {
        let (rekor, ctlog) = (holder.get("rekor"), holder.get("ctlog"));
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
        let signed_by = vec![Signer { name: name.into(), who, root }];
        let repository = at.get("repository").or(self.entry.get("repository"));
        let mut evidence = Evidence {
            repository: signer::signature_repository(repository, notes),
            ..Evidence::default()
        };
        let annotations = at.get("annotations").or(self.entry.get("annotations"));
        if let Some(attestation) = &self.attestation {
            signer::no_annotations(annotations, notes);
            evidence.attestations.push(Attestation { signed_by, ..attestation.clone() });
        } else {
            let annotations = annotations.entries();
            evidence.annotations =
                annotations.map(|(key, it)| (key.into(), constant(it, notes).into())).collect();
            evidence.signed_by = signed_by;
        }
        evidence.into()
    }
}

fn keys(at: Field<'_>, notes: &mut Notes) -> Vec<Key> {
    notes.only(at, "publicKeys kms secret signatureAlgorithm rekor ctlog");
    signer::default_hash(at.get("signatureAlgorithm"), notes);
    match (at.get("publicKeys").if_set(), at.get("secret").if_set(), at.get("kms").if_set()) {
        (None, Some(secret), _) => vec![Key::in_secret(secret, notes)],
        (None, None, Some(kms)) => vec![Key::in_kms(kms, notes)],
        _ => Key::inline(at.get("publicKeys"), notes),
    }
}

fn text(keyless: Field<'_>, name: &str, notes: &mut Notes) -> Text {
    match (keyless.get(name).if_set(), keyless.get(&format!("{name}RegExp")).if_set()) {
        (Some(wildcard), None) => Text::wildcard(constant(wildcard, notes)),
        (None, None) => Text::anything(keyless, name, notes),
        (wildcard, Some(regex)) => {
            if wildcard.is_some() {
                let message = format!("both `{name}` and `{name}RegExp` had to match");
                notes.unsupported(
                    regex,
                    message,
                    format!("write one `{name}Regex` that says both"),
                );
            }
            constant(regex, notes);
            Text::unanchored(regex, notes)
        }
    }
}

fn claims(extensions: Field<'_>, notes: &mut Notes) -> BTreeMap<Claim, String> {
    let each = extensions.entries().filter_map(|(key, value)| {
        let is_key =
            |name: &str, number: u8| key == name || key == format!("1.3.6.1.4.1.57264.1.{number}");
        let claim = EXTENSIONS.iter().find(|(name, number, _)| is_key(name, *number));
        if claim.is_none() || has_wildcard(value.text()) {
            let help = "give one of the signer's `claims` an exact value, or use `subjectRegex`";
            notes.unsupported(
                value,
                format!("the extension `{key}` is unknown, or its value has a wildcard"),
                help,
            );
        }
        Some((claim?.2, constant(value, notes).into()))
    });
    each.collect()
}
