//! An admission webhook on loopback, with TLS and keep-alive.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::keys::base64;
use crate::registry::{Request, Response};

/// Starts it for the life of the process, and gives the `clientConfig` that reaches it. It admits
/// everything, with the JSON Patch that `patch` gives for the text of a review.
pub fn start(patch: fn(&str) -> Option<Value>) -> Value {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(
        config
            .with_single_cert(vec![identity.cert.der().clone()], key.into())
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let config = Arc::clone(&config);
            std::thread::spawn(move || converse(connection, config, patch));
        }
    });
    json!({"url": url, "caBundle": base64(identity.cert.pem())})
}

fn converse(
    connection: TcpStream,
    config: Arc<ServerConfig>,
    patch: fn(&str) -> Option<Value>,
) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(
        ServerConnection::new(config).unwrap(),
        connection,
    ));
    loop {
        let body = String::from_utf8(Request::read(&mut stream)?.body).unwrap();
        // As a baseline it must be cheap, so it parses nothing: the request's is the first `uid`.
        let uid = body
            .split("\"uid\":\"")
            .nth(1)
            .and_then(|rest| rest.split('"').next());
        let mut review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": uid, "allowed": true},
        });
        if let Some(patch) = patch(&body) {
            review["response"]["patchType"] = "JSONPatch".into();
            review["response"]["patch"] = base64(patch.to_string()).into();
        }
        let response =
            Response::new(200, review.to_string()).with("content-type", "application/json");
        response.write("POST", stream.get_mut())?;
        stream.get_mut().flush()?;
    }
}
