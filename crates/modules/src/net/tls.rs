//! What a connection trusts, and who it says it is.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::prelude::*;

const BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Ansible also trusts certificates that were put here and not yet added to the bundle.
const DIRECTORIES: [&str; 3] = ["/etc/pki/tls/certs", "/etc/ansible", "/usr/share/ca-certificates/cacert.org"];

fn certificates(path: &Path) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(&fs::read(path).unwrap_or_default()).flatten().collect()
}

fn trusted_files(host: &Host) -> Vec<PathBuf> {
    let entries = |directory: &str| {
        crate::disk::names(directory).iter().map(|name| directory.to_path().join(name.to_os())).collect::<Vec<_>>()
    };
    let is_certificate =
        |path: &PathBuf| path.extension().is_some_and(|end| ["pem", "cer", "crt"].iter().any(|known| end == *known));
    let usual = || BUNDLES.into_iter().map(PathBuf::from).find(|path| path.exists());
    let bundle = host.variable("SSL_CERT_FILE").map(|path| path.to_path()).or_else(usual);
    let named = host.variable("SSL_CERT_DIR").map(|directory| entries(&directory)).unwrap_or_default();
    DIRECTORIES.into_iter().flat_map(entries).filter(is_certificate).chain(named).chain(bundle).collect()
}

/// Trusts `authority` if given, else what the host trusts. `identity` is a certificate's file and its key's.
pub(super) fn config(
    host: &Host,
    verify: bool,
    authority: Option<&Path>,
    identity: Option<(&Path, &Path)>,
) -> Result<Arc<ClientConfig>> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but keeps the agent small")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let schemes = provider.signature_verification_algorithms.supported_schemes();
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context("Could not set up TLS")?;
    let builder = if verify {
        let (mut roots, files) =
            (RootCertStore::empty(), authority.map_or_else(|| trusted_files(host), |path| vec![path.to_owned()]));
        roots.add_parsable_certificates(files.iter().flat_map(|path| certificates(path)));
        builder.with_root_certificates(roots)
    } else {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(Unverified(schemes)))
    };
    let Some((certificate, key)) = identity else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let private = PrivateKeyDer::from_pem_slice(&fs::read(key).at("read", key)?).ok();
    match private.and_then(|private| builder.with_client_auth_cert(certificates(certificate), private).ok()) {
        Some(config) => Ok(Arc::new(config)),
        None => fall_back!("the client key in {}", key.to_text()),
    }
}

/// Only a certificate that OpenSSL would refuse too is a failure. Old ciphers and odd certificates go to Python.
pub(super) fn handshake_failure(error: &std::io::Error) -> Failure {
    use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext, UnknownIssuer};
    let mut reason = error.to_string();
    let is_refused = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(NotValidForNameContext { presented, .. })) => {
            reason = format!("Hostname mismatch, {reason}");
            !presented.is_empty()
        }
        Some(rustls::Error::InvalidCertificate(why)) => {
            matches!(why, UnknownIssuer | ExpiredContext { .. } | NotValidYetContext { .. })
        }
        _ => false,
    };
    if is_refused {
        Failure::new(format!(
            "Request failed: <urlopen error [SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: {reason}>"
        ))
    } else {
        Failure::unsupported(format!("this server's TLS ({error})"))
    }
}

/// For `validate_certs: false`.
#[derive(Debug)]
struct Unverified(Vec<SignatureScheme>);

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Unverified {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
