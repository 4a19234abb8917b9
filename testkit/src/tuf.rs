//! A TUF repository on loopback that publishes a trusted_root.json, as Sigstore's and GitHub's do.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use preclear_model::image::Digest;
use serde_json::{Value, json};

use crate::keys::Key;
use crate::pki::in_days;
use crate::registry::{Registry, Response};

pub struct TufRepository {
    /// Its requests are logged, and it serves nothing but `files`.
    pub server: Registry,
    files: Arc<Mutex<BTreeMap<String, String>>>,
    /// It holds every role.
    key: Key,
    root_version: u32,
}

impl TufRepository {
    /// It has its first root, and nothing else yet.
    pub fn start() -> Self {
        let repository = Self {
            server: Registry::start(),
            files: Arc::default(),
            key: Key::generate(),
            root_version: 1,
        };
        let files = Arc::clone(&repository.files);
        repository.server.intercept(move |request, _| {
            match files.lock().unwrap().get(&request.target[1..]) {
                Some(file) => Response::new(200, file.as_str()),
                None => Response::new(404, ""),
            }
        });
        repository.put("1.root.json", signed(repository.root(), &[&repository.key]));
        repository
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.host())
    }

    /// What a client starts from.
    pub fn first_root(&self) -> String {
        self.files.lock().unwrap()["1.root.json"].clone()
    }

    /// Hands every role to a new key.
    pub fn rotate_keys(&mut self) {
        let old = std::mem::replace(&mut self.key, Key::generate());
        self.root_version += 1;
        self.put(
            &format!("{}.root.json", self.root_version),
            signed(self.root(), &[&old, &self.key]),
        );
    }

    /// Makes this the current version, whether or not it is the highest.
    pub fn publish(&self, version: u32, trusted_root: &str, expires: Timestamp) {
        let hash = Digest::of(trusted_root).sha256_hex().unwrap().to_owned();
        let target = json!({"length": trusted_root.len(), "hashes": {"sha256": hash}});
        self.put(
            &format!("targets/{hash}.trusted_root.json"),
            trusted_root.into(),
        );
        for (role, file, field, contents) in [
            (
                "targets",
                format!("{version}.targets.json"),
                "targets",
                json!({"trusted_root.json": target}),
            ),
            (
                "snapshot",
                format!("{version}.snapshot.json"),
                "meta",
                json!({"targets.json": {"version": version}}),
            ),
            (
                "timestamp",
                "timestamp.json".into(),
                "meta",
                json!({"snapshot.json": {"version": version}}),
            ),
        ] {
            let mut body = metadata(role, version, expires);
            body[field] = contents;
            self.put(&file, signed(body, &[&self.key]));
        }
    }

    fn put(&self, name: &str, file: String) {
        self.files.lock().unwrap().insert(name.into(), file);
    }

    fn root(&self) -> Value {
        let role = json!({"keyids": [key_id(&self.key)], "threshold": 1});
        let mut root = metadata("root", self.root_version, in_days(365));
        root["consistent_snapshot"] = true.into();
        root["keys"] = json!({key_id(&self.key): public(&self.key)});
        root["roles"] = json!({"root": role, "targets": role, "snapshot": role, "timestamp": role});
        root
    }
}

fn metadata(role: &str, version: u32, expires: Timestamp) -> Value {
    json!({"_type": role, "spec_version": "1.0.31", "version": version, "expires": format!("{expires:.0}")})
}

fn public(key: &Key) -> Value {
    json!({"keytype": "ecdsa", "scheme": "ecdsa-sha2-nistp256", "keyval": {"public": key.public_pem()}})
}

fn key_id(key: &Key) -> String {
    Digest::of(canonical(public(key)))
        .sha256_hex()
        .unwrap()
        .into()
}

fn signed(body: Value, keys: &[&Key]) -> String {
    let bytes = canonical(body.clone());
    let signature =
        |key: &&Key| json!({"keyid": key_id(key), "sig": hex::encode(key.sign(bytes.as_bytes()))});
    json!({"signed": body, "signatures": keys.iter().map(signature).collect::<Vec<_>>()})
        .to_string()
}

/// TUF's canonical JSON has sorted keys, and does not escape a line break.
fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string().replace("\\n", "\n")
}
