//! Certificates and addresses that change under a running gateway.

use std::{fs, os::unix::fs::symlink};

use http::{Response, Version};
use rcgen::{CertifiedKey, KeyPair};

use super::rig::{launch, serve};
use crate::support::{
    client::call, eventually, gateway::Gateway, namespaces::isolated, origin::Origin,
};

fn serves(gateway: &Gateway, identity: &CertifiedKey<KeyPair>) -> bool {
    let root = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([root]);
    client.build().unwrap().get(format!("https://{}/", gateway.address)).send().is_ok()
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_is_there_too() {
    let origin = Origin::start();
    let [first, second, third] =
        [(); 3].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let launch = launch("tls_cert = 'live/cert'\ntls_key = 'live/key'", &origin.url());
    // As Kubernetes does it: a link is swapped.
    let publish = |folder: &str, identity: &CertifiedKey<KeyPair>| {
        let folder = launch.path(folder);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("cert"), identity.cert.pem()).unwrap();
        fs::write(folder.join("key"), identity.signing_key.serialize_pem()).unwrap();
        symlink(folder, launch.path("next")).unwrap();
        fs::rename(launch.path("next"), launch.path("live")).unwrap();
    };
    publish("1", &first);
    let gateway = launch.start();

    fs::write(launch.path("live/cert"), second.cert.pem()).unwrap();
    gateway.await_log("the old certificates stay in use");
    assert!(serves(&gateway, &first));
    fs::write(launch.path("live/key"), second.signing_key.serialize_pem()).unwrap();
    eventually("the second certificate", || serves(&gateway, &second).then_some(()));

    fs::write(launch.path("tollgate.toml"), "a mistake\n").unwrap();
    gateway.await_log("reload failed");
    publish("3", &third);
    eventually("the third certificate", || serves(&gateway, &third).then_some(()));
    assert!(!serves(&gateway, &second));
}

#[test]
fn busy_connections_follow_the_upstreams_name_to_a_new_address() {
    isolated(|inside| {
        inside.resolve("origin.test", "127.0.0.2");
        let sites = [Version::HTTP_11, Version::HTTP_2].map(|version| {
            let saying = |text: &'static str| move || move |_| Response::new(text.into());
            let (port, old) = serve("127.0.0.2:0", version, saying("old"));
            let (_, new) = serve(&format!("127.0.0.3:{port}"), version, saying("new"));
            let settings = format!(
                "upstream_http2 = {}\nupstream_idle_timeout = '1h'\n\
                 [[rule]]\nname = 'often'\nlimit = '100000/h'",
                version == Version::HTTP_2
            );
            let gateway = launch(&settings, &format!("http://origin.test:{port}")).start();
            assert_eq!(gateway.send(&call("GET /")).text(), "old");
            (gateway, old, new)
        });
        inside.resolve("origin.test", "127.0.0.3");
        for (gateway, ..) in &sites {
            eventually("the new address", || {
                let answer = gateway.send(&call("GET /"));
                assert_eq!(answer.status, 200);
                (answer.text() == "new").then_some(())
            });
        }
    });
}
