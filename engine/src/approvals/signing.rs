//! The key with which a run signs off the approvals that it changes.

use std::cell::OnceCell;
use std::env;
use std::path::Path;

use preclear_model::policy::{Policy, Signer, SignerKind};
use preclear_verifier::sign_off::{self, Subject};
use preclear_verifier::{KeyError, SigningKey};

use super::cosign::{self, Identity};
use crate::{Code, Finding, Result, files};

const PASSWORD: &str = "COSIGN_PASSWORD";
const VARIABLE: &str = "env://";

/// How approvals are signed off. A key is used only if there is something to sign.
#[derive(Clone, Default)]
pub enum Signing {
    /// There is no key, so a job that has something to sign fails.
    #[default]
    NoKey,
    /// Where an approver's private key is: a file, `env://VARIABLE`, or the URI of a key in a KMS,
    /// for which cosign is run. A cosign.key is opened with the variable `COSIGN_PASSWORD`.
    Key(String),
    /// cosign signs with the identity of the CI job.
    Keyless,
}

impl Signing {
    /// The environment variable that holds the key, which no other program may be given.
    pub(crate) fn variable(&self) -> Option<&str> {
        match self {
            Self::Key(place) => place.strip_prefix(VARIABLE),
            _ => None,
        }
    }
}

/// A [`Signing`] in use. It opens its key once.
pub(crate) struct Signatory<'a> {
    signing: &'a Signing,
    key: OnceCell<SigningKey>,
}

impl<'a> Signatory<'a> {
    pub(super) fn new(signing: &'a Signing) -> Self {
        Self {
            signing,
            key: OnceCell::new(),
        }
    }

    /// Whether this signs in the way that a signer does.
    pub(super) fn could_be(&self, signer: &Signer) -> bool {
        matches!(self.signing, Signing::Keyless) == matches!(signer.kind, SignerKind::Keyless(_))
    }

    /// One sign-off for all the subjects, which belong to `what`.
    pub(super) fn sign(&self, subjects: &[Subject], policy: &Policy, what: &str) -> Result<String> {
        let place = match self.signing {
            Signing::Key(place) => place,
            Signing::Keyless => return cosign::sign(subjects, Identity::Keyless),
            Signing::NoKey => {
                let error = cannot_sign(format!(
                    "{what} has to change, and there is no key to sign it off"
                ));
                return Err(error
                    .help("pass --signing-key with a file or a KMS URI, or --keyless")
                    .into());
            }
        };
        if is_a_key_itself(place) {
            let error = cannot_sign("--signing-key was given a key, not the place of one");
            return Err(error.help("pass a file, or env://VARIABLE").into());
        }
        if !place.starts_with(VARIABLE) && (place.contains("://") || place.starts_with("pkcs11:")) {
            let needs_log = |signer: &Signer| {
                matches!(
                    signer.kind,
                    SignerKind::Key {
                        require_log: true,
                        ..
                    }
                )
            };
            let is_logged = policy
                .approvers
                .iter()
                .any(|approver| needs_log(&approver.signer));
            return cosign::sign(
                subjects,
                Identity::Kms {
                    uri: place,
                    is_logged,
                },
            );
        }
        let key = match self.key.get() {
            Some(key) => key,
            None => {
                let key = open(place)?;
                self.key.get_or_init(|| key)
            }
        };
        let signed = sign_off::sign(subjects, key);
        Ok(signed.map_err(|why| cannot_sign(format!("cannot sign off {what}: {why}")))?)
    }
}

pub(super) fn cannot_sign(message: impl Into<String>) -> Finding {
    Finding::error(Code::CannotSign, message)
}

fn open(place: &str) -> Result<SigningKey, Finding> {
    let password = env::var(PASSWORD).ok();
    let key = SigningKey::from_pem(&pem(place)?, password.as_deref().unwrap_or_default());
    key.map_err(|why| {
        let help = match why {
            KeyError::Password if password.is_none() => format!("set {PASSWORD}"),
            KeyError::Password => format!("check {PASSWORD}"),
            KeyError::ForeignEncryption => {
                "decrypt it, and convert it with `cosign import-key-pair`".into()
            }
            _ => "give a cosign.key, or a PEM private key".into(),
        };
        cannot_sign(format!("cannot use the signing key {place}: {why}")).help(help)
    })
}

fn pem(place: &str) -> Result<String, Finding> {
    match place.strip_prefix(VARIABLE) {
        Some(name) => env::var(name)
            .map_err(|_| cannot_sign(format!("the signing key's variable {name} is not set"))),
        None => Ok(files::read_source(Path::new(place))?.text().into()),
    }
}

/// Whether this is PEM, or PEM or its body in base64. None of those may be repeated in a message.
fn is_a_key_itself(text: &str) -> bool {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || c.is_whitespace() || "+/=".contains(c);
    let is_encoded = text.len() >= 40 && text.chars().all(is_base64);
    let is_pem = text.contains("-----") || text.starts_with("LS0tLS");
    is_pem || (is_encoded && !Path::new(text).exists())
}
