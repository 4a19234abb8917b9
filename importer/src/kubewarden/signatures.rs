//! verify-image-signatures: every entry whose pattern matches must be met, by all of its signers.

use std::collections::BTreeMap;

use preclear_model::Finding;
use preclear_model::policy::{Admit, Claim};

use crate::demand::{Demand, Evidence};
use crate::draft::Draft;
use crate::field::Field;
use crate::glob::{Against, Glob};
use crate::keys::Key;
use crate::lists;
use crate::note::Notes;
use crate::signer::{Root, Signer, Text, Who};

const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";

pub(super) fn read(settings: Field<'_>, mut draft: Draft, mut shared: Notes) -> Draft {
    shared.only(settings, "signatures modifyImagesWithDigest rule");
    shared.stricter(settings.get("signatures"), lists::NEEDS_DIGEST);
    for entry in settings.required("signatures").items() {
        let mut notes = shared.clone();
        notes.only(entry, "image annotations pubKeys keyless keylessPrefix keyless_prefix githubActions github_actions certificates certificateChain requireRekorBundle");
        let pattern = entry.required("image");
        let images = lists::demanded(
            &Glob::crossing(pattern, pattern.text(), Against::Written),
            &mut notes,
        );
        let annotations = entry.get("annotations").text_map();
        let each = signers(entry, &mut notes).into_iter().map(|(name, who)| {
            let signed_by = vec![Signer {
                name: name.into(),
                who,
                root: Root::PublicGood,
            }];
            Demand::from(Evidence {
                signed_by,
                annotations: annotations.clone(),
                ..Evidence::default()
            })
        });
        let all: Vec<_> = each.collect();
        if all.is_empty() {
            entry.malformed(Finding::invalid("this entry names no key and no identity"));
        }
        let demand = Demand::at_least(all.len(), all, entry, &mut notes);
        draft.add(demand.rules("signed", images, Admit::Never), notes);
    }
    draft
}

fn signers(entry: Field<'_>, notes: &mut Notes) -> Vec<(&'static str, Who)> {
    let mut keys = Vec::new();
    for pem in entry.get("pubKeys").items() {
        keys.extend(Key::read(pem, pem.text(), notes));
    }

    let keys = keys.into_iter().map(|key| {
        (
            "signing-key",
            Who::Key {
                key,
                require_log: false,
            },
        )
    });
    let mut signers: Vec<_> = keys.collect();

    let require_log = entry.get("requireRekorBundle").flag() == Some(true);
    let chain: String = entry.get("certificateChain").texts().collect();
    for certificate in entry.get("certificates").items() {
        notes.looser(
            certificate,
            "the certificate's key is now trusted whatever the certificate's dates",
        );
        signers.push((
            "certificate",
            Who::certified(certificate, certificate.text(), &chain, require_log, notes),
        ));
    }

    let identity = |at: Field<'_>, subject| {
        let issuer = Text::Exact(at.required("issuer").text().into());
        (
            "identity",
            Who::Keyless {
                issuer,
                subject,
                claims: BTreeMap::new(),
            },
        )
    };
    for exact in entry.get("keyless").items() {
        notes.only(exact, "issuer subject");
        signers.push(identity(
            exact,
            Text::Exact(exact.required("subject").text().into()),
        ));
    }
    for prefixed in entry
        .get("keylessPrefix")
        .or(entry.get("keyless_prefix"))
        .items()
    {
        notes.only(prefixed, "issuer urlPrefix url_prefix");
        let prefix = prefixed
            .get("url_prefix")
            .if_set()
            .unwrap_or_else(|| prefixed.required("urlPrefix"));
        signers.push(identity(prefixed, under(prefix.text())));
    }
    let github = entry
        .get("githubActions")
        .or(entry.get("github_actions"))
        .if_set();
    signers.extend(github.map(|at| ("github-actions", github_actions(at, notes))));
    signers
}

/// Kubewarden ends a prefix with a slash, so that `acme` does not match `acme-evil`.
fn under(url: &str) -> Text {
    Text::Regex(format!(
        "{}/.*",
        regex::escape(url.strip_suffix('/').unwrap_or(url))
    ))
}

fn github_actions(at: Field<'_>, notes: &mut Notes) -> Who {
    notes.only(at, "owner repo");
    notes.stricter(at, "both the workflow and the repository that ran it must now be this owner's, which matters only for a reusable workflow");
    let owner = at.required("owner").text();
    let (path, claim) = match at.get("repo").if_set() {
        Some(repo) => {
            let path = format!("{owner}/{}", repo.text());
            (path.clone(), (Claim::GithubWorkflowRepository, path))
        }
        None => (
            owner.into(),
            (Claim::SourceOwner, format!("https://github.com/{owner}")),
        ),
    };
    Who::Keyless {
        issuer: Text::Exact(GITHUB_ISSUER.into()),
        subject: under(&format!("https://github.com/{path}")),
        claims: [claim].into(),
    }
}
