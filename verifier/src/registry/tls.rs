//! Trusting the certificates that `--registry-ca` names, beside the system's.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority's. Docker accepts one from a
//! server, and rustls does not. So a server that presents the very certificate that was named is
//! trusted as it is.

use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::Finding;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};

use crate::pem_file::pem_blocks;
use crate::store::{file_error, read_text};
use crate::x509::Certificate;

pub(super) fn read_certificates(
    paths: &[PathBuf],
) -> Result<Vec<CertificateDer<'static>>, Finding> {
    let mut all = Vec::new();
    for path in paths {
        let blocks = pem_blocks(&read_text(path)?, "CERTIFICATE");
        let blocks = blocks.map_err(|_| file_error(path, "it holds no PEM certificate"))?;
        all.extend(blocks.into_iter().map(CertificateDer::from));
    }
    Ok(all)
}

pub(super) fn config(named: &[CertificateDer<'static>]) -> Result<ClientConfig, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let usual = rustls_platform_verifier::Verifier::new_with_extra_roots(
        named.to_vec(),
        Arc::clone(&provider),
    )?;
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(NamedOrUsual {
            named: named.to_vec(),
            usual,
        }))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

#[derive(Debug)]
struct NamedOrUsual {
    named: Vec<CertificateDer<'static>>,
    usual: rustls_platform_verifier::Verifier,
}

impl ServerCertVerifier for NamedOrUsual {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.named.contains(presented) {
            return self
                .usual
                .verify_server_cert(presented, intermediates, server, ocsp, now);
        }
        // It must still be for this host, or one registry could pose as any other.
        rustls::client::verify_server_name(&presented.try_into()?, server)?;
        let certificate =
            Certificate::parse(presented).map_err(|_| CertificateError::BadEncoding)?;
        certificate
            .check_valid_at(jiff::Timestamp::now())
            .map_err(|_| CertificateError::Expired)?;
        Ok(ServerCertVerified::assertion())
    }

    // These prove that the server has the certificate's key.

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
