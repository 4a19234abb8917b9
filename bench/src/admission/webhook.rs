//! The cheapest webhook there can be: compiled, on loopback, keep-alive, and it admits everything.

use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use preclear_testkit::keys::base64;
use preclear_testkit::registry::{Request, Response};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

/// Starts it for the life of the process, and gives the `clientConfig` that reaches it.
pub fn start() -> Value {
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
            std::thread::spawn(move || converse(connection, config));
        }
    });
    json!({"url": url, "caBundle": base64(identity.cert.pem())})
}

fn converse(connection: TcpStream, config: Arc<ServerConfig>) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut stream = BufReader::new(StreamOwned::new(
        ServerConnection::new(config).unwrap(),
        connection,
    ));
    loop {
        let body = String::from_utf8(Request::read(&mut stream)?.body).unwrap();
        // It does not even parse the review: the request's is the first `uid` in it.
        let uid = body
            .split("\"uid\":\"")
            .nth(1)
            .and_then(|rest| rest.split('"').next());
        let review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": uid, "allowed": true},
        });
        let response =
            Response::new(200, review.to_string()).with("content-type", "application/json");
        response.write("POST", stream.get_mut())?;
        stream.get_mut().flush()?;
    }
}
