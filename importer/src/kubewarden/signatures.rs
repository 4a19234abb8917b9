//! verify-image-signatures: every entry whose pattern matches must be met, by all of its signers.

use std::collections::BTreeMap;

use preclear_model::policy::{Admit, Claim};

use crate::demand::Demand;
use crate::draft::Draft;
use crate::evidence::Evidence;
use crate::glob::{Against, Glob};
use crate::input::Field;
use crate::keys::Key;
use crate::lists;
use crate::note::Notes;
use crate::signer::{Log, Root, Signer, Text, Who};

const GITHUB_ISSUER: &str = "https://token.actions.githubusercontent.com";

pub(super) fn read(settings: Field<'_>, mut draft: Draft, mut shared: Notes) -> Draft {
    shared.only(settings, "signatures modifyImagesWithDigest rule");
    shared.stricter(settings.get("signatures"), lists::NEEDS_DIGEST);
    for entry in settings.required("signatures").items() {
        let mut notes = shared.clone();
        notes.only(entry, "image annotations pubKeys keyless keylessPrefix keyless_prefix githubActions github_actions certificates certificateChain requireRekorBundle");
        let pattern = entry.required("image");
        let globs = Glob::crossing(pattern, pattern.text(), Against::Written);
        let images = lists::demanded(&globs, &mut notes);
        let annotations = entry.get("annotations").text_map();
        let each = signers(entry, &mut notes).into_iter().map(|(name, who)| {
            let mut evidence = Evidence::signed_by(vec![Signer::new(name, who, &Root::PublicGood)]);
            evidence.annotations.clone_from(&annotations);
            Demand::from(evidence)
        });
        let all: Vec<_> = each.collect();
        if all.is_empty() {
            entry.invalid("this entry names no key and no identity");
        }
        let demand = Demand::at_least(all.len(), all, entry, &mut notes);
        draft.add(demand.rules("signed", images, Admit::Never), notes);
    }
    draft
}

fn signers(entry: Field<'_>, notes: &mut Notes) -> Vec<(&'static str, Who)> {
    let mut signers = Vec::new();
    for pem in entry.get("pubKeys").items() {
        for key in Key::read(pem, pem.text(), notes) {
            signers.push(("signing-key", Who::Key(key, Log::Optional)));
        }
    }
    let log = Log::required_if(entry.get("requireRekorBundle").is_true());
    let chain: String = entry.get("certificateChain").texts().collect();
    for certificate in entry.get("certificates").items() {
        notes.looser(
            certificate,
            "the certificate's key is now trusted whatever the certificate's dates",
        );
        let who = Who::certified(certificate, certificate.text(), &chain, log, notes);
        signers.push(("certificate", who));
    }

    let identity = |at: Field<'_>, subject| Who::Keyless {
        issuer: Text::Exact(at.required("issuer").text().into()),
        subject,
        claims: BTreeMap::new(),
    };
    for exact in entry.get("keyless").items() {
        notes.only(exact, "issuer subject");
        let subject = Text::Exact(exact.required("subject").text().into());
        signers.push(("identity", identity(exact, subject)));
    }
    let either = |camel, snake| entry.get(camel).or(entry.get(snake));
    for prefixed in either("keylessPrefix", "keyless_prefix").items() {
        notes.only(prefixed, "issuer urlPrefix url_prefix");
        let snake = prefixed.get("url_prefix").if_set();
        let prefix = snake.unwrap_or_else(|| prefixed.required("urlPrefix"));
        signers.push(("identity", identity(prefixed, under(prefix.text()))));
    }
    if let Some(at) = either("githubActions", "github_actions").if_set() {
        signers.push(("github-actions", github_actions(at, notes)));
    }
    signers
}

/// Kubewarden ends a prefix with a slash, so that `acme` does not match `acme-evil`.
fn under(url: &str) -> Text {
    let url = url.strip_suffix('/').unwrap_or(url);
    Text::Regex(format!("{}/.*", regex::escape(url)))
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
