//! Ways to make WordPress run the login handler. A test checks that each one does.

use super::rows::{self, Spelling};

pub const HANDLER: &str = "POST /diamond/v1/auth/login";
pub const FORM: &str = "application/x-www-form-urlencoded";
pub const MULTIPART: &str = "multipart/form-data; boundary=B";
const ROUTE: &str = "/diamond/v1/auth/login";

pub fn all() -> Vec<Spelling> {
    let observed = rows::wordpress().into_iter().filter(|(_, handler)| handler == HANDLER);
    observed
        .map(|(spelling, _)| spelling)
        .chain(targets())
        .chain(forms())
        .chain(multiparts())
        .collect()
}

fn targets() -> impl Iterator<Item = Spelling> {
    [
        "POST /index.php/wp-json/diamond/v1/x/../auth/login",
        "POST /index.php/wp-json/diamond/v1/x/%2e%2E/auth/./login",
        "POST /index.php//wp-json//diamond///v1/auth/login",
        "POST /index.php/wp-json/diamond%2Fv1%2fauth/%6cogin",
        "POST /index.php%2Fwp-json/diamond/v1/auth/login",
        "POST /%69ndex%2ephp/%77p-json/diamond/v1/auth/login",
        "POST /x/../index.php/wp-json/diamond/v1/auth/login",
        "POST /index.php/index.php/wp-json/diamond/v1/auth/login",
        "POST /index.php/wp-json/diamond/v1/auth/login%3Fx",
        "POST /index.php/wp-json/diamond/v1/auth/login%5C",
        "POST /index.php/wp-json/diamond/v1/auth/login#x",
        "POST /wp-blog-header.php/wp-json/diamond/v1/auth/login",
        "POST /index/php/wp-json/diamond/v1/auth/login",
        "POST /index;php/wp-json/diamond/v1/auth/login",
        "POST /index+php/wp-json/diamond/v1/auth/login",
        "POST /wp-json%2Fdiamond/v1/auth/login",
        "POST /%77p-json/diamond/v1/auth/login%0A/../../offres",
        "POST /%77p-json/diamond/v1/auth/login%5C%2F%5C",
        "POST /?%72est%5Froute=/diamond/v1/auth/login",
        "POST /?%20%20rest%20route=/diamond/v1/auth/login",
        "POST /?rest%5Broute%00]=/diamond/v1/auth/login",
        "POST /?rest_route[]=x&rest_route=/DIAMOND/v1/auth/login//",
        "POST /?rest_route=/diamond/v1/auth/login&rest_route%0A=/diamond/v1/offres",
        "GET /wp-json/diamond/v1/auth/login?%2Emethod%00x=pOsT",
        "GET /wp-json/diamond/v1/auth/login?_method=GET&+_method=POST",
        "DELETE /index.php?rest.route=/diamond/v1/auth/login&.method=POST",
    ]
    .into_iter()
    .map(Spelling::new)
}

/// Under no rule but for the route in its body.
fn post(content_type: &str) -> Spelling {
    Spelling::new("POST /").header("Content-Type", content_type)
}

fn forms() -> Vec<Spelling> {
    let field = format!("rest_route={ROUTE}");
    let late = format!("padding={}&{field}", "a".repeat(3 << 20));
    vec![
        post(FORM).body(format!("%72%65%73%74%5f%72%6f%75%74%65={ROUTE}")),
        post(FORM).body(format!("a=1&&{}rest+route={ROUTE}", "+%20".repeat(100))),
        post(FORM).body(format!("rest[route={ROUTE}")),
        post(FORM).body(format!("rest_route%00{}={ROUTE}", "x".repeat(100))),
        post(FORM).body(format!("rest_route\0x={ROUTE}")),
        post(&format!("{FORM} anything")).body(&*field),
        post(&format!("{FORM};charset=utf-16")).body(&*field),
        post(FORM).chunked(&field, 1),
        post(FORM).chunked(&late, 50_000),
        post(FORM).body(late),
    ]
}

fn multiparts() -> Vec<Spelling> {
    let part = |headers: &str| format!("--B\r\n{headers}\r\n\r\n{ROUTE}\r\n--B--\r\n");
    let plain = part("Content-Disposition: form-data; name=\"rest_route\"");
    let file = "--B\r\nContent-Disposition: form-data; name=\"cv\"; filename=\"cv.pdf\"\r\n\r\n";
    let late = format!("{file}{}\r\n{plain}", "a".repeat(5 << 20));
    let headers = [
        "content-disposition:name=rest_route",
        "Content-Disposition: attachment; NAME=rest.route",
        "Content-Disposition: form-data; name=\" rest route\"",
        "Content-Disposition: form-data; name=\"rest[route\"",
        "Content-Disposition: form-data; name=\"rest_route",
        "Content-Disposition: form-data; name==rest_route",
        "Content-Disposition: form-data; name=\"a\"; name=\"rest_route\"",
        "Content-Disposition: form-data;\r\n name=\"rest_route\"",
        "Content-Disposition: form-data; name=\"rest_\r\nroute\"",
        "Content-Disposition: form-data; name=\"rest_route\"; filename*=a",
        "Content-Disposition: form-data; name=\"rest_route\"; x=\"; filename=a\"",
        "Content-Disposition: form-data; name=\"rest_route\"\0; filename=\"a\"",
        "Content-Type: text/plain\r\nContent-Disposition: form-data; name=\"rest_route\"",
        "Content-Disposition: form-data; name=\"rest_route\"\r\n\
         Content-Disposition: form-data; name=\"a\"; filename=\"a\"",
        &format!("X: {}\r\nContent-Disposition: form-data; name=rest_route", "a".repeat(6000)),
    ];
    let types = [
        "multipart/form-data; boundary=\"B\"",
        "MULTIPART/FORM-DATA; BOUNDARY=B",
        "multipart/form-data,boundary=B,C",
        "multipart/form-data; xboundary=B; boundary=C",
        "multipart/form-data; BOUNDARY=C; boundary=B",
        "multipart/form-data; boundary-x=B",
    ];
    let mut all = vec![
        post(MULTIPART).body(format!("preamble\r\n{plain}")),
        post(MULTIPART).body(format!("{file}a\r\n--B--\r\n{plain}")),
        post(MULTIPART).body(plain.replacen("--B", "--B\0x", 1)),
        post(MULTIPART).body(plain.replace("\r\n\r\n", "\r\n\0\r\n")),
        post(MULTIPART).body(plain.replace("\r\n--B--\r\n", "")),
        post("multipart/form-data; boundary=").body(plain.replace("--B", "--")),
        post(MULTIPART).chunked(&plain, 1),
        post(MULTIPART).chunked(&late, 50_000),
        post(MULTIPART).body(late),
    ];
    all.extend(headers.map(|headers| post(MULTIPART).body(part(headers))));
    all.extend(types.map(|content_type| post(content_type).body(&*plain)));
    all
}
