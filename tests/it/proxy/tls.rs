//! TLS to the upstream, through a front that has a local authority's certificate and prefers HTTP/2.

use std::sync::Arc;

use firegate::simulator::Route;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use crate::support::Rig;
use crate::support::scene::Scene;

type Authority = CertifiedIssuer<'static, KeyPair>;

fn authority() -> Authority {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "A test's authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// The front, which lasts as long as the runtime, has a certificate for `name`; the gateway calls it `localhost`.
fn behind_front(name: &str, signer: &Authority, trusted: &Authority) -> (Scene, Runtime) {
    let (rig, key) = (Rig::new(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new([name.into()]).unwrap().signed_by(&key, signer).unwrap();
    pingora::tls::install_default_crypto_provider();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap().clone();
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let (acceptor, simulator) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), rig.simulator.address());
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://localhost:{}", listener.local_addr().unwrap().port());
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(simulator).await?).await
            });
        }
    });
    rig.configure(json!({"upstream": {"url": url, "ca_file": rig.write("ca.pem", trusted.pem())}}));
    (Scene::on(rig, "--daily-credits 50"), runtime)
}

#[test]
fn calls_polls_and_refreshes_go_over_tls() {
    let authority = authority();
    let (scene, _front) = behind_front("localhost", &authority, &authority);
    scene.agent.page("bytes=200000").expect(200);
    scene.crawl(3, &[]);
    assert_eq!(scene.assert_books_match_bill(), 4);
    assert!(scene.arrived(Route::CreditUsage) > 0);
}

#[test]
fn a_wrong_authority_or_name_gets_nothing() {
    let (trusted, stranger) = (authority(), authority());
    for (name, signer) in [("localhost", &stranger), ("elsewhere.example", &trusted)] {
        let (scene, _front) = behind_front(name, signer, &trusted);
        scene.agent.page("").refused(502, "upstream_unreachable");
        assert_eq!((scene.balance(), scene.simulator.request_count()), ((0, 0), 0));
    }
}
