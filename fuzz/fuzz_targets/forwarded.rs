//! What a client wrote, on the first line, then headers: it cannot choose its address.
#![no_main]

use std::{net::IpAddr, sync::LazyLock};

use http::{HeaderMap, HeaderValue};
use tollgate_core::{
    Peer, Policy,
    identity::{CF_CONNECTING_IP, Clients, Hop, X_FORWARDED_FOR, parse_address},
};
use tollgate_fuzz::{assert_is_safe, headers, policy, split, within};

const CLIENT: &str = "203.0.113.7";
const PROXY: &str = "10.0.0.1";
const EDGE: &str = "173.245.48.1";

static POLICIES: LazyLock<[Policy; 2]> = LazyLock::new(|| {
    ["", "'cloudflare'"].map(|more| {
        let rule = "[[rule]]\nname = 'a'\nlimit = '1/s'";
        policy(&format!("clients.trusted_proxies = ['10.0.0.0/8', 'fd00::/8', {more}]\n{rule}"))
    })
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (forged, lines) = split(bytes, b"\n");
    if let Some(address) = parse_address(forged) {
        every_spelling_is_one_address(address);
    }
    let sent = headers(lines);
    for clients in POLICIES.iter().map(|policy| policy.clients()) {
        assert_eq!(found(clients, CLIENT, &sent), ip(CLIENT), "a stranger was believed");
        assert_eq!(found(clients, PROXY, &appended(&sent, CLIENT)), ip(CLIENT));
        for peer in [PROXY, EDGE] {
            prepending_moves_nobody(clients, peer, &sent, forged);
        }
    }
    // Cloudflare replaces its own header, and passes on the others.
    let mut from_edge = appended(&sent, CLIENT);
    from_edge.insert(&CF_CONNECTING_IP, HeaderValue::from_static(CLIENT));
    assert_eq!(found(POLICIES[1].clients(), EDGE, &from_edge), ip(CLIENT));
    assert_eq!(found(POLICIES[1].clients(), PROXY, &appended(&from_edge, EDGE)), ip(CLIENT));
});

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn found(clients: &Clients, peer: &str, headers: &HeaderMap) -> IpAddr {
    let address = within(0, || clients.identify(Peer::Ip(ip(peer)), headers).address);
    assert_is_safe(&clients.key(address), 1);
    address.expect("the peer has an address")
}

/// As a proxy passes them on: the lines joined, and its own peer at the end.
fn appended(headers: &HeaderMap, peer: &str) -> HeaderMap {
    let lines = headers.get_all(&X_FORWARDED_FOR).iter().map(HeaderValue::as_bytes);
    let chain = lines.chain([peer.as_bytes()]).collect::<Vec<_>>().join(&b", "[..]);
    let mut headers = headers.clone();
    headers.insert(&X_FORWARDED_FOR, HeaderValue::from_bytes(&chain).unwrap());
    headers
}

fn prepending_moves_nobody(clients: &Clients, peer: &str, sent: &HeaderMap, forged: &[u8]) {
    let Ok(forged) = HeaderValue::from_bytes(forged) else { return };
    let before = clients.identify(Peer::Ip(ip(peer)), sent);
    let address = found(clients, peer, sent);
    if before.named_by_cloudflare || clients.hop(Peer::Ip(address)) != Hop::Stranger {
        return;
    }
    let mut longer = sent.clone();
    longer.insert(&X_FORWARDED_FOR, forged);
    for line in sent.get_all(&X_FORWARDED_FOR) {
        longer.append(&X_FORWARDED_FOR, line.clone());
    }
    assert_eq!(found(clients, peer, &longer), address);
}

fn every_spelling_is_one_address(address: IpAddr) {
    assert!(address == address.to_canonical() && !address.is_unspecified());
    let spellings = match address {
        IpAddr::V4(_) => [format!("{address}:443"), format!("::ffff:{address}")],
        IpAddr::V6(_) => [format!("[{address}]:443"), format!("{address}%eth0").to_uppercase()],
    };
    for spelling in spellings.into_iter().chain([format!(" {address}\t")]) {
        assert_eq!(parse_address(spelling.as_bytes()), Some(address), "{spelling}");
    }
}
