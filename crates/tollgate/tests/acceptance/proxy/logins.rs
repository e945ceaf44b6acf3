//! Origins that log in a connection, as NTLM and Negotiate do.

use std::cell::RefCell;

use http::{Response, Version};
use tokio::runtime::Runtime;

use super::rig::{ByHand, OK, Puppet, gateway_for, http2_client, serve};
use crate::support::{
    client::{Call, Wire, call},
    gateway::Gateway,
};

const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];
const NOBODY: &str = "nobody";

/// `SCHEME hello NAME` is challenged, and `SCHEME proof NAME` on the same connection logs it in.
/// Every answer names the connection's user.
fn site(version: Version, settings: &str) -> (Gateway, Runtime) {
    let (port, origin) = serve("127.0.0.1:0", version, || {
        let state = RefCell::new((None::<String>, None::<String>));
        move |request: http::Request<_>| {
            let (challenged, user) = &mut *state.borrow_mut();
            let line = request.headers().get("authorization").map(|line| line.to_str().unwrap());
            let mut challenge = "NTLM";
            match line.unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
                [_, "hello", name] => (*challenged, challenge) = (Some(name.into()), "NTLM abc="),
                [_, "proof", name] => *user = challenged.take().filter(|known| known == name),
                _ => {}
            }
            let response = match user {
                Some(_) => Response::builder(),
                None => Response::builder().status(401).header("www-authenticate", challenge),
            };
            response.body(user.clone().unwrap_or(NOBODY.into()).into()).unwrap()
        }
    });
    (gateway_for(port, version, settings), origin)
}

fn step(line: &str) -> Call {
    call("GET /").header("Authorization", line)
}

#[test]
fn a_login_serves_its_own_client_and_no_other() {
    for version in VERSIONS {
        let (gateway, _origin) = site(version, "");
        for scheme in ["NTLM", "Negotiate", "ntlm", "Kerberos"] {
            let mut ada = Wire::connect(gateway.address);
            assert_eq!(ada.send(&step(&format!("{scheme} hello ada"))).status, 401);
            assert_eq!(gateway.send(&step(&format!("{scheme} proof ada"))).text(), NOBODY);
            assert_eq!(ada.send(&step(&format!("{scheme} proof ada"))).text(), "ada");
            assert_eq!(gateway.send(&call("GET /")).text(), NOBODY);
            assert_eq!(ada.send(&call("GET /")).text(), "ada");
            drop(ada);
            assert_eq!(gateway.send(&call("GET /")).text(), NOBODY);
        }
    }
}

#[test]
fn clients_on_one_connection_of_a_proxy_each_log_in_and_leave_no_login_behind() {
    for version in VERSIONS {
        let (gateway, _origin) = site(version, "[clients]\ntrusted_proxies = ['127.0.0.1']");
        let mut proxy = Wire::connect(gateway.address);
        let mut user = |call: Call, host| proxy.send(&call.from(&format!("192.0.2.{host}"))).text();
        for _ in 0..2 {
            assert_eq!(user(step("NTLM hello ada"), 1), NOBODY);
            assert_eq!(user(step("NTLM hello bob"), 2), NOBODY);
            assert_eq!(user(call("GET /"), 1), NOBODY);
            assert_eq!(user(step("NTLM proof ada"), 1), "ada");
            assert_eq!(user(step("NTLM proof bob"), 2), "bob");
            // Someone else may have the same address.
            for host in 1..=3 {
                assert_eq!(user(call("GET /"), host), NOBODY);
                assert_eq!(user(step("NTLM nonsense"), host), NOBODY);
            }
        }
    }
}

#[test]
fn a_proxy_that_is_not_listed_leaves_no_login_behind_either() {
    let (gateway, _origin) = site(Version::HTTP_11, "");
    let mut proxy = Wire::connect(gateway.address);
    proxy.send(&step("NTLM hello ada").from("192.0.2.1"));
    assert_eq!(proxy.send(&step("NTLM proof ada").from("192.0.2.1")).text(), "ada");
    assert_eq!(proxy.send(&call("GET /").from("192.0.2.2")).text(), NOBODY);
}

#[test]
fn an_http_2_client_keeps_its_login_to_itself() {
    for version in VERSIONS {
        let (gateway, _origin) = site(version, "");
        let (ada, url) = (http2_client(), format!("http://{}/", gateway.address));
        for line in ["NTLM hello ada", "NTLM proof ada"] {
            ada.get(&url).header("authorization", line).send().unwrap().text().unwrap();
        }
        let users =
            [http2_client(), ada].map(|client| client.get(&url).send().unwrap().text().unwrap());
        assert_eq!(users, [NOBODY, "ada"]);
    }
}

#[test]
fn a_challenge_that_comes_before_the_end_of_an_upload_is_answered_on_its_connection() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let post = call("POST /").header("Authorization", "NTLM hello").header("Content-Length", "2");
    let (mut client, mut served) = origin.receive(&gateway, &post);
    served.put("HTTP/1.1 401 No\r\nWWW-Authenticate: NTLM abc=\r\nContent-Length: 0\r\n\r\n");
    assert_eq!(client.read_answer().unwrap().status, 401);
    client.put([b"hi".to_vec(), step("NTLM proof").bytes()].concat());
    assert_eq!(served.take_bytes(2), b"hi");
    assert!(served.request_head().contains("ntlm proof"));
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().status, 200);
    drop(client);
    assert_eq!(served.until_closed(), "");
}
