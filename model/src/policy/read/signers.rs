//! Validates signers, and resolves the names that refer to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use regex::Regex;

use super::{ReadFile, not_empty, parse_some};
use crate::Finding;

use crate::policy::{
    Approver, Authorities, CertificateSigner, Identity, NotationSigner, Signer, SignerKind,
    TextMatch, TrustRoot, raw,
};
use crate::shape::{Place, not_one_of};
use crate::yaml::Node;

const PEM_START: &str = "-----BEGIN";

/// A signer that is itself in error is still a known name.
pub(super) struct Signers(BTreeMap<String, Option<Arc<Signer>>>);

impl Signers {
    pub(super) fn read(
        raw: BTreeMap<String, raw::Signer>,
        at: &Place<'_>,
        read_file: ReadFile<'_>,
    ) -> Self {
        let each = raw.into_iter().map(|(name, raw)| {
            let signer = signer(&name, raw, &at.field(&name), read_file);
            (name, signer.map(Arc::new))
        });
        Self(each.collect())
    }

    pub(super) fn into_valid(self) -> Vec<Arc<Signer>> {
        self.0.into_values().flatten().collect()
    }

    fn named(&self, name: &str, at: &Place<'_>) -> Option<Arc<Signer>> {
        let Some(signer) = self.0.get(name) else {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            at.error(not_one_of("signer", name, &known));
            return None;
        };
        signer.clone()
    }

    pub(super) fn all_named(&self, names: &[String], at: &Place<'_>) -> Vec<Arc<Signer>> {
        let mut seen = BTreeSet::new();
        let each = at.items(names).filter_map(|(name, at)| {
            if !seen.insert(name) {
                at.error(Finding::invalid(format!(
                    "the signer {name:?} is listed twice"
                )));
            }
            self.named(name, &at)
        });
        each.collect()
    }

    /// The `signedBy` of a part of a rule, which is by default the rule's own.
    pub(super) fn own_or_inherited(
        &self,
        what: &str,
        own: Option<Vec<String>>,
        inherited: Option<&[Arc<Signer>]>,
        at: &Place<'_>,
    ) -> Vec<Arc<Signer>> {
        match (not_empty(own, &at.field("signedBy")), inherited) {
            (Some(names), _) => self.all_named(&names, &at.field("signedBy")),
            (None, Some(inherited)) => inherited.to_vec(),
            (None, None) => {
                at.error(Finding::invalid(format!(
                    "{what} needs `signedBy`, here or on its rule"
                )));
                Vec::new()
            }
        }
    }

    /// A sign-off must stay valid for good, or the approvals would lapse with a certificate.
    fn approver(&self, name: &str, at: &Place<'_>) -> Option<Arc<Signer>> {
        let signer = self.named(name, at)?;
        if matches!(
            signer.kind,
            SignerKind::Certificate(_) | SignerKind::Notation(_)
        ) {
            at.error(
                Finding::invalid(format!(
                    "{name:?} cannot be an approver: its certificate expires"
                ))
                .help("an approver is a `key` or a `keyless` signer"),
            );
        }
        Some(signer)
    }

    pub(super) fn approvers(&self, raw: Vec<raw::Approver>, at: &Place<'_>) -> Vec<Approver> {
        let each = at.items(raw).filter_map(|(approver, at)| {
            let (signer, images) = match approver {
                raw::Approver::Everywhere(name) => (self.approver(&name, &at), None),
                raw::Approver::Limited(it) => {
                    let images = parse_some(it.images, &at.field("images"));
                    (self.approver(&it.signer, &at.field("signer")), Some(images))
                }
            };
            signer.map(|signer| Approver { signer, images })
        });
        each.collect()
    }
}

/// Whether a signer has no key file yet, and nothing in the policy's `spec` names it. It vouches
/// for nothing then, so a new policy can hold it ready for the day that a rule asks for it.
pub(super) fn awaits_its_key(
    name: &str,
    raw: &raw::Signer,
    spec: &Place<'_>,
    read_file: ReadFile<'_>,
) -> bool {
    let is_named_in = |field| spec.node().get(field).is_some_and(|it| has_text(it, name));
    let is_missing =
        |key: &String| !key.contains(PEM_START) && !key.contains("://") && read_file(key).is_err();
    !is_named_in("rules") && !is_named_in("approvers") && raw.key.as_ref().is_some_and(is_missing)
}

/// Whether a value, at any depth, is this text.
fn has_text(node: &Node, text: &str) -> bool {
    let values = node.entries().unwrap_or_default().iter().map(|it| &it.1);
    let mut inner = values.chain(node.items().unwrap_or_default());
    node.text() == Some(text) || inner.any(|node| has_text(node, text))
}

fn signer(name: &str, raw: raw::Signer, at: &Place<'_>, read_file: ReadFile<'_>) -> Option<Signer> {
    let trust_root = at
        .field("trustRoot")
        .check(trust_root(raw.trust_root.as_deref(), read_file));
    let require_log = raw.require_log.unwrap_or_default();
    let check_root_is_used = |what: &str| {
        if raw.trust_root.is_some() && !require_log {
            at.field("trustRoot").error(
                Finding::invalid(format!(
                    "a {what} uses a trust root only to check a log entry"
                ))
                .help("add `requireLog: true`, or remove `trustRoot`"),
            );
        }
    };
    let mut location = at.location();
    let kind = match (raw.key, raw.keyless, raw.certificate, raw.notation) {
        (Some(key), None, None, None) => {
            check_root_is_used("key");
            location = at.field("key").location();
            let pem = at.field("key").check(public_key(key, read_file))?;
            SignerKind::Key { pem, require_log }
        }
        (None, Some(keyless), None, None) => {
            if raw.require_log.is_some() {
                let message = "`requireLog` is for keys: a keyless signer's trust root decides";
                at.field("requireLog").error(Finding::invalid(message));
            }
            SignerKind::Keyless(identity(keyless, &at.field("keyless"))?)
        }
        (None, None, Some(written), None) => {
            check_root_is_used("`certificate` signer");
            let at = at.field("certificate");
            SignerKind::Certificate(certificate(written, require_log, &at, read_file)?)
        }
        (None, None, None, Some(written)) => {
            if raw.require_log.is_some() || raw.trust_root.is_some() {
                let message = "`requireLog` and `trustRoot` are Sigstore's, and not for `notation`";
                at.error(Finding::invalid(message));
            }
            SignerKind::Notation(notation(written, &at.field("notation"), read_file)?)
        }
        _ => {
            let message =
                "a signer has either `key` or `keyless`, or else `certificate` or `notation`";
            return at.check(Err(Finding::invalid(message)));
        }
    };
    Some(Signer {
        name: name.into(),
        location,
        kind,
        trust_root: trust_root?,
        fingerprint: OnceLock::new(),
    })
}

fn identity(raw: raw::Keyless, at: &Place<'_>) -> Option<Identity> {
    let issuer = text_match("keyless", "issuer", raw.issuer, raw.issuer_regex, at);
    let subject = text_match("keyless", "subject", raw.subject, raw.subject_regex, at);
    Some(Identity {
        issuer: issuer?,
        subject: subject?,
        claims: raw.claims,
    })
}

fn certificate(
    raw: raw::Certificate,
    require_log: bool,
    at: &Place<'_>,
    read_file: ReadFile<'_>,
) -> Option<CertificateSigner> {
    let subject = text_match("certificate", "subject", raw.subject, raw.subject_regex, at);
    let authorities = authorities(raw.roots, raw.timestamp_roots, raw.crls, at, read_file);
    Some(CertificateSigner {
        authorities: authorities?,
        subject: subject?,
        require_log,
    })
}

fn notation(raw: raw::Notation, at: &Place<'_>, read_file: ReadFile<'_>) -> Option<NotationSigner> {
    if raw.signing_authority && raw.timestamp_roots.is_some() {
        let message = "a signing authority dates its own signatures, and needs no `timestampRoots`";
        at.field("timestampRoots").error(Finding::invalid(message));
    }
    let subject = at
        .field("subject")
        .check(raw.subject.map(|text| text.parse()).transpose());
    let authorities = authorities(raw.roots, raw.timestamp_roots, raw.crls, at, read_file);
    Some(NotationSigner {
        authorities: authorities?,
        subject: subject?,
        signing_authority: raw.signing_authority,
    })
}

fn authorities(
    roots: String,
    timestamp_roots: Option<String>,
    crls: Option<raw::Crls>,
    at: &Place<'_>,
    read_file: ReadFile<'_>,
) -> Option<Authorities> {
    let pem = |written: String| {
        let pem = pem_text(written, read_file)?;
        if pem.contains("PRIVATE KEY") {
            return Err(Finding::invalid("this holds a private key").help("give only certificates"));
        }
        Ok(pem)
    };
    let roots = at.field("roots").check(pem(roots));
    let timestamp_roots = at
        .field("timestampRoots")
        .check(timestamp_roots.map(pem).transpose());
    let list = at.field("crls");
    let skips_revocation = matches!(crls, Some(raw::Crls::Word(_)));
    let crls = match crls {
        Some(raw::Crls::Lists(crls)) => not_empty(Some(crls), &list),
        Some(raw::Crls::Word(word)) if word != "skip" => {
            let finding = Finding::invalid("`crls` is a list of files, or `skip`");
            list.error(finding.help("put the file in brackets, as in `crls: [keys/ca.crl]`"));
            None
        }
        _ => None,
    };
    let crls = list.items(crls.unwrap_or_default());
    let crls: Vec<_> = crls.map(|(written, at)| at.check(pem(written))).collect();
    Some(Authorities {
        roots: roots?,
        timestamp_roots: timestamp_roots?,
        crls: crls.into_iter().collect::<Option<_>>()?,
        skips_revocation,
    })
}

fn public_key(written: String, read_file: ReadFile<'_>) -> Result<String, Finding> {
    if written.contains("://") && !written.contains(PEM_START) {
        return Err(Finding::invalid("a key is a file or inline PEM, not a URI")
            .help("save it with `cosign public-key --key URI`, and give the file's path"));
    }
    let pem = pem_text(written, read_file)?;
    if pem.contains("PRIVATE KEY") {
        return Err(Finding::invalid("this is a private key")
            .help("a policy holds public keys only; get one with `cosign public-key --key FILE`"));
    }
    Ok(pem)
}

/// PEM that is written in the policy, or in the file that it names.
fn pem_text(written: String, read_file: ReadFile<'_>) -> Result<String, Finding> {
    if written.contains(PEM_START) {
        return Ok(written);
    }
    read(&written, read_file)
}

fn trust_root(written: Option<&str>, read_file: ReadFile<'_>) -> Result<TrustRoot, Finding> {
    match written {
        None | Some("public-good") => Ok(TrustRoot::PublicGood),
        Some("github") => Ok(TrustRoot::GitHub),
        Some(json) if json.trim_start().starts_with('{') => serde_json::from_str(json)
            .map(TrustRoot::File)
            .map_err(|error| Finding::invalid(format!("this is not JSON: {error}"))),
        Some(path) => {
            let help = "write `public-good`, `github`, or the path of a trusted_root.json";
            let text = read(path, read_file).map_err(|finding| finding.help(help))?;
            let why = match serde_json::from_str::<serde_json::Value>(&text) {
                Ok(root) if root.is_object() => return Ok(TrustRoot::File(root)),
                // A later error would quote it, and a pull request may have named a token's file.
                Ok(_) => format!("{path} is not a JSON object"),
                Err(error) => format!("{path} is not JSON: {error}"),
            };
            Err(Finding::invalid(why).help(help))
        }
    }
}

fn read(path: &str, read_file: ReadFile<'_>) -> Result<String, Finding> {
    read_file(path).map_err(|cause| {
        Finding::invalid(format!("cannot read {path}: {cause}"))
            .help("the path is relative to the policy's file")
    })
}

fn text_match(
    kind: &str,
    field: &str,
    exact: Option<String>,
    regex: Option<String>,
    at: &Place<'_>,
) -> Option<TextMatch> {
    match (exact, regex) {
        (Some(exact), None) if !exact.is_empty() => Some(TextMatch::Exact(exact)),
        (None, Some(regex)) if !regex.is_empty() => {
            // Compiled alone first: `a)|(b` is valid only once wrapped, and would escape the anchors.
            let anchored = Regex::new(&regex).and_then(|_| Regex::new(&format!("^(?:{regex})$")));
            let anchored = anchored.map_err(|error| {
                let error = error.to_string();
                let cause = error
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ");
                Finding::invalid(format!("this is not a valid regex: {cause}"))
            });
            at.field(&format!("{field}Regex"))
                .check(anchored)
                .map(TextMatch::Regex)
        }
        _ => at.check(Err(Finding::invalid(format!(
            "a {kind} signer needs either `{field}` or `{field}Regex`"
        )))),
    }
}
