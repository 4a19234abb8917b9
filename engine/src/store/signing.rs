//! The key with which a run signs off the approvals that it changes.

use std::cell::OnceCell;
use std::env;
use std::path::Path;

use preclear_verifier::{KeyError, SigningKey};

use crate::{Code, Diagnostic, files};

const PASSWORD: &str = "COSIGN_PASSWORD";

/// How approvals are signed off. A key is read only if there is something to sign.
#[derive(Clone, Default)]
#[non_exhaustive]
pub enum Signing {
    /// There is no key, so a job that has something to sign fails.
    #[default]
    NoKey,
    /// Where an approver's private key is: a file, or `env://VARIABLE`. A cosign.key is opened
    /// with the variable `COSIGN_PASSWORD`.
    Key(String),
    /// Locks are written without a sign-off, for the caller to make with cosign.
    Later,
}

/// A [`Signing`] in use. It opens its key once.
pub(crate) struct Signatory<'a> {
    signing: &'a Signing,
    key: OnceCell<SigningKey>,
}

impl<'a> Signatory<'a> {
    pub(crate) fn new(signing: &'a Signing) -> Self {
        Self { signing, key: OnceCell::new() }
    }

    /// The key for signing off `what`. There is none under [`Signing::Later`].
    pub(super) fn key(&self, what: &str) -> Result<Option<&SigningKey>, Diagnostic> {
        match (self.signing, self.key.get()) {
            (Signing::Later, _) => Ok(None),
            (_, Some(key)) => Ok(Some(key)),
            (Signing::NoKey, _) => Err(cannot_sign(format!(
                "{what} has to change, and there is no key to sign it off"
            ))
            .help("pass --signing-key, or pass --no-sign and sign it with `cosign attest-blob`")),
            (Signing::Key(place), None) => {
                let key = open(place)?;
                Ok(Some(self.key.get_or_init(|| key)))
            }
        }
    }
}

pub(super) fn cannot_sign(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(Code::CannotSign, message)
}

fn open(place: &str) -> Result<SigningKey, Diagnostic> {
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

fn pem(place: &str) -> Result<String, Diagnostic> {
    if is_a_key_itself(place) {
        return Err(cannot_sign("--signing-key was given a key, not the place of one")
            .help("pass a file, or env://VARIABLE"));
    }
    match place.split_once("://") {
        Some(("env", name)) => env::var(name)
            .map_err(|_| cannot_sign(format!("the signing key's variable {name} is not set"))),
        Some((scheme, _)) => Err(cannot_sign(format!("Preclear cannot sign with a {scheme} key"))
            .help("pass --no-sign, and sign the lock with `cosign attest-blob`")),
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
