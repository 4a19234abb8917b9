//! ImageValidatingPolicy, whose checks are CEL. The shapes that Kyverno's manual teaches are read:
//! a count of signatures or attestations for every image, and a comparison on an attestation.

use preclear_model::policy::{Admit, Mode, predicate_type};
use regex::regex;

use crate::demand::{Attestation, Demand, Evidence};
use crate::draft::{Draft, every_image};
use crate::field::Field;
use crate::glob::{Against, Glob};
use crate::lists;
use crate::note::Notes;
use crate::scope::{self, Scope};
use crate::signer::{self, Key, PUBLIC_REKOR, Root, Signer, Who};

const SPEC: &str = "matchConstraints matchConditions matchImageReferences attestors attestations \
    validations validationActions validationConfigurations variables credentials evaluation \
    webhookConfiguration failurePolicy auditAnnotations autogen";

/// What one expression asks of every image.
enum Check<'a> {
    /// So many of these attestors signed the image, or this attestation.
    Signed { attestation: Option<Field<'a>>, attestors: Vec<Field<'a>>, count: usize },
    /// CEL over this attestation's statement.
    Condition { attestation: Field<'a>, cel: String },
}

fn blank(document: Field<'_>, notes: &mut Notes) -> Draft {
    let (name, spec) = (document.name(), document.required("spec"));
    let constraints = spec.get("matchConstraints");
    notes.only(
        constraints,
        "resourceRules excludeResourceRules namespaceSelector objectSelector matchPolicy",
    );
    let mut scope = Scope::of_webhook(constraints, constraints.get("resourceRules"), notes);
    if let Some(excluded) = constraints.get("excludeResourceRules").if_set() {
        notes.stricter(excluded, "these resources are no longer left out");
    }
    scope::live_object(spec.get("matchConditions"), notes);
    if document.get("kind").text().starts_with("Namespaced") {
        scope.only_beside(document, notes);
    }
    let meanings = [("Deny", Mode::Enforce), ("Warn", Mode::Warn), ("Audit", Mode::Audit)];
    let actions = spec.get("validationActions").items().filter_map(|it| it.word(&meanings));
    let at_admission = spec.get("evaluation").get("admission").get("enabled").flag() != Some(false);
    let mode = if at_admission { actions.max().unwrap_or_default() } else { Mode::Audit };
    let mut draft = Draft::new(name.text(), name, mode, scope);
    draft.scope.note_kube_system(name, "Kyverno", &mut draft.notes);
    draft
}

/// A ValidatingPolicy that looks at images.
pub(super) fn unreadable(document: Field<'_>) -> Draft {
    let mut notes = Notes::default();
    let mut draft = blank(document, &mut notes);
    super::hand_written(document.get("spec").get("validations"), &mut notes);
    draft.add(Vec::new(), notes);
    draft
}

pub(super) fn read(document: Field<'_>) -> Draft {
    let (spec, mut notes) = (document.get("spec"), Notes::default());
    let mut draft = blank(document, &mut notes);
    notes.only(spec, SPEC);
    signer::note_credentials(spec.get("credentials"), &mut notes);
    notes.stricter(spec.get("validationConfigurations"), lists::NEEDS_DIGEST);
    let references = spec.get("matchImageReferences");
    let globs: Vec<_> = references.items().flat_map(|it| glob(it, &mut notes)).collect();
    let images =
        if references.is_set() { lists::demanded(&globs, &mut notes) } else { every_image() };

    let mut checks = Vec::new();
    for at in spec.required("validations").items().map(|it| it.required("expression")) {
        let parts: Option<Vec<_>> = at.text().split("&&").map(|part| check(spec, part)).collect();
        if parts.is_none() {
            notes.unsupported(at, "this expression is not a count of signatures or attestations for every image, nor one comparison on a predicate", "say it with `signedBy`, `threshold`, `attestations` and `where`");
        } else if !at.text().contains("initContainers") {
            notes.stricter(
                at,
                "init containers, ephemeral containers and image volumes are now judged too",
            );
        }
        checks.extend(parts.into_iter().flatten().map(|check| (at, check)));
    }
    let each: Vec<_> =
        checks.iter().map(|(at, check)| demand(*at, check, &checks, &mut notes)).collect();
    let rules = Demand::all(each).rules(document.name().text(), images, Admit::Never);
    draft.add(rules, notes);
    draft
}

fn glob<'a>(reference: Field<'a>, notes: &mut Notes) -> Vec<Glob<'a>> {
    notes.only(reference, "glob expression");
    let Some(at) = reference.get("expression").if_set() else {
        let at = reference.required("glob");
        return Glob::crossing(at, at.text(), Against::Written);
    };
    match regex!(r#"^\s*image\.registry\s*==\s*['"]([a-z0-9.:-]+)['"]\s*$"#).captures(at.text()) {
        Some(found) => Glob::read(at, &format!("{}/**", &found[1]), Against::Qualified),
        None => vec![Glob { unreadable: true, ..Glob::nothing(at) }],
    }
}

fn check<'a>(spec: Field<'a>, expression: &str) -> Option<Check<'a>> {
    // White space means something only inside a string.
    let text = regex!(r#"("[^"]*"|'[^']*')|\s+"#).replace_all(expression, "$1");
    let for_each = regex!(
        r"^(?:images\.\w+|\(images\.\w+(?:\+images\.\w+)*\))\.(?:map\((\w+),(.+)\)\.all\((\w+),(\w+)(.*)\)|all\((\w+),(.+)\))$"
    );
    let found = for_each.captures(&text)?;
    let (image, body) = match found.get(1) {
        Some(image) if found[3] == found[4] => {
            (image.as_str(), format!("{}{}", &found[2], &found[5]))
        }
        Some(_) => return None,
        None => (&found[6], found[7].to_owned()),
    };
    let named = |list: &str, reference: &str| {
        let name =
            regex!(r#"^\[?(\w+)(?:\.([\w-]+)|\[['"]([^'"]+)['"]\])\]?$"#).captures(reference)?;
        let wanted = name.get(2).or(name.get(3)).filter(|_| name[1] == *list)?.as_str();
        spec.get(list).items().find(|item| item.get("name").text() == wanted)
    };
    let payload = regex!(
        r#"^extractPayload\((\w+),([^()]+)\)\.(predicate(?:\.\w+)+)(==|<=|>=|<|>)("[^"\\]*"|'[^'\\]*'|-?[0-9]+|true|false)$"#
    );
    if let Some(found) = payload.captures(&body).filter(|found| found[1] == *image) {
        let cel = format!("{} {} {}", &found[3], &found[4], &found[5]);
        return Some(Check::Condition { attestation: named("attestations", &found[2])?, cel });
    }
    let counted = regex!(
        r"^(?:verifyImageSignatures\((\w+)|verifyAttestationSignatures\((\w+),([^,]+)),\[([^()]+)\]\)(>=|>|==)([0-9]{1,4})$"
    );
    let found = counted
        .captures(&body)
        .filter(|it| it.get(1).or(it.get(2)).is_some_and(|it| it.as_str() == image))?;
    let attestors: Vec<_> =
        found[4].split(',').map(|it| named("attestors", it)).collect::<Option<_>>()?;
    let count = found[6].parse::<usize>().ok()? + usize::from(&found[5] == ">");
    let attestation = match found.get(3) {
        Some(reference) => Some(named("attestations", reference.as_str())?),
        None => None,
    };
    (count > 0 && (&found[5] != "==" || count == attestors.len())).then_some(Check::Signed {
        attestation,
        attestors,
        count,
    })
}

fn demand(
    at: Field<'_>,
    check: &Check<'_>,
    all: &[(Field<'_>, Check<'_>)],
    notes: &mut Notes,
) -> Demand {
    let same = |a: Field<'_>, b: Field<'_>| a.get("name").text() == b.get("name").text();
    let (attestation, attestors, count) = match check {
        Check::Signed { attestation, attestors, count } => (attestation, attestors, *count),
        Check::Condition { attestation, .. } => {
            let verifies = |it: &Check<'_>| matches!(it, Check::Signed { attestation: Some(it), .. } if same(*it, *attestation));
            if !all.iter().any(|(_, check)| verifies(check)) {
                notes.unsupported(
                    at,
                    "this reads an attestation that no expression verifies",
                    "list it under `attestations`, with `signedBy` and `where`",
                );
            }
            return Demand::default();
        }
    };
    let attestation = attestation.map(|wanted| {
        let conditions = all.iter().filter_map(|(_, check)| match check {
            Check::Condition { attestation, cel } if same(*attestation, wanted) => {
                Some(cel.clone())
            }
            _ => None,
        });
        Attestation {
            predicate_type: in_toto_type(wanted, notes),
            conditions: conditions.collect(),
            ..Attestation::default()
        }
    });
    let each = attestors.iter().map(|it| attestor(*it, attestation.as_ref(), notes)).collect();
    Demand::at_least(count, each, at, notes)
}

fn in_toto_type(attestation: Field<'_>, notes: &mut Notes) -> String {
    if let Some(referrer) = attestation.get("referrer").if_set() {
        let help = "attach it with `cosign attest`, and give its predicate type";
        notes.unsupported(referrer, "this is an OCI referrer, not an in-toto attestation", help);
        return referrer.get("type").text().into();
    }
    let written = attestation.required("intoto").required("type");
    predicate_type(written.text()).map_err(|error| written.malformed(error)).unwrap_or_default()
}

fn attestor(at: Field<'_>, attestation: Option<&Attestation>, notes: &mut Notes) -> Demand {
    let cosign = at.get("cosign");
    let [key, keyless, log, source] =
        ["key", "keyless", "ctlog", "source"].map(|it| cosign.get(it));
    notes.only(cosign, "key keyless certificate ctlog source tuf annotations");
    notes.only(key, "data kms secretRef expression hashAlgorithm");
    notes.only(keyless, "identities roots");
    notes
        .only(log, "url rekorPubKey ctLogPubKey tsaCertChain insecureIgnoreTlog insecureIgnoreSCT");
    notes.only(source, "repository pullSecrets PullSecrets");
    signer::note_credentials(source.get("pullSecrets").or(source.get("PullSecrets")), notes);
    signer::default_hash(key.get("hashAlgorithm"), notes);

    let require_log = log.get("insecureIgnoreTlog").flag() != Some(true);
    let who = if keyless.is_set() {
        if !require_log || log.get("insecureIgnoreSCT").flag() == Some(true) {
            notes.stricter(log, signer::LOGS_ARE_CHECKED);
        }
        signer::identities(keyless, notes)
    } else {
        keys(at, notes).into_iter().take(1).map(|key| Who::Key { key, require_log }).collect()
    };
    let own = [
        keyless.get("roots"),
        cosign.get("tuf"),
        log.get("rekorPubKey"),
        log.get("ctLogPubKey"),
        log.get("tsaCertChain"),
    ];
    let root = Root::public_unless(log.get("url"), PUBLIC_REKOR, &own, notes);
    let named = |who| Signer { name: at.get("name").text().into(), who, root: root.clone() };
    let signed_by = who.into_iter().map(named).collect();

    let repository = signer::signature_repository(source.get("repository"), notes);
    let evidence = Evidence { repository, ..Evidence::default() };
    Demand::from(match attestation {
        Some(attestation) => {
            signer::no_annotations(cosign.get("annotations"), notes);
            Evidence {
                attestations: vec![Attestation { signed_by, ..attestation.clone() }],
                ..evidence
            }
        }
        None => {
            Evidence { signed_by, annotations: cosign.get("annotations").text_map(), ..evidence }
        }
    })
}

fn keys(attestor: Field<'_>, notes: &mut Notes) -> Vec<Key> {
    let (cosign, key) = (attestor.get("cosign"), attestor.get("cosign").get("key"));
    type Report = fn(Field<'_>, &mut Notes) -> Key;
    let elsewhere: [(_, Report); 5] = [
        (attestor.get("notary"), Key::notary),
        (cosign.get("certificate"), Key::certificate),
        (key.get("expression"), Key::in_variable),
        (key.get("kms"), Key::in_kms),
        (key.get("secretRef"), Key::in_secret),
    ];
    match elsewhere.into_iter().find(|(at, _)| at.is_set()) {
        Some((at, report)) => vec![report(at, notes)],
        None => Key::inline(key.get("data"), notes),
    }
}
