//! The hosts in URLs.

/// Reads `HOST` or `HOST:PORT`, and takes the brackets off an IPv6 host.
pub fn host_and_port(text: &str, usual_port: u16) -> Option<(String, u16)> {
    let authority: http::uri::Authority = text.parse().ok()?;
    let port = if text == authority.host() { usual_port } else { authority.port_u16()? };
    let host = authority.host().trim_matches(['[', ']']);
    (!host.is_empty()).then(|| (host.to_owned(), port))
}

/// Whether this name or address is the machine itself.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || crate::identity::parse_address(host.as_bytes()).is_some_and(|ip| ip.is_loopback())
}
