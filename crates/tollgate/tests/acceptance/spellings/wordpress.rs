//! Diamond's policy in front of a real WordPress.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{
    diamond,
    logins::{self, FORM, HANDLER, MULTIPART},
    rows::Spelling,
    site::Site,
};
use crate::support::client::Wire;

const CLIENT: &str = "203.0.113.7";

#[test]
fn without_the_gateway_every_spelling_of_login_reaches_the_handler() {
    let site = Site::shared();
    let mut misses = Vec::new();
    for (number, spelling) in logins::all().iter().enumerate() {
        let case = format!("direct-{number}");
        let status = spelling.send(site.connect(), CLIENT, &case).status;
        if site.runs(&case) != [HANDLER] {
            misses.push(format!("{status} for {}", spelling.name()));
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn the_61st_login_in_a_minute_never_reaches_the_handler_however_it_is_spelt() {
    let site = Site::shared();
    let gateway = diamond(&site.url());
    let send = |spelling: &Spelling, client: &str, case: &str| {
        spelling.send(Wire::connect(gateway.address), client, case)
    };
    let login = Spelling::new("POST /wp-json/diamond/v1/auth/login");
    let mut addresses = (1..).map(|host| format!("198.51.100.{host}"));
    let mut spend_a_minutes_logins = || {
        let (client, opened) = (addresses.next().unwrap(), Instant::now());
        (0..60).for_each(|_| assert_eq!(send(&login, &client, &client).status, 200));
        assert_eq!(site.runs(&client), [HANDLER; 60]);
        (client, opened)
    };

    let (mut client, mut opened) = spend_a_minutes_logins();
    for spelling in logins::all() {
        let name = spelling.name();
        // On a slow machine the minute could run out, and a view of an offer is allowed only once.
        if name.contains("track-view") || opened.elapsed() > Duration::from_secs(40) {
            (client, opened) = spend_a_minutes_logins();
        }
        let answer = send(&spelling, &client, "61st");
        assert!(matches!(answer.status, 400 | 429), "{} for {name}", answer.status);
        if answer.status == 429 && !spelling.line.starts_with("HEAD ") {
            assert_eq!(answer.json()["data"]["tier"], "auth_min", "{name}");
        }
    }
    assert_eq!(send(&login, CLIENT, "bystander").status, 200);
    assert_eq!(site.runs("61st"), [""; 0]);
}

/// PHP has this checksum too.
fn adler32(bytes: &[u8]) -> String {
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(*byte)) % 65521;
        (low, (high + low) % 65521)
    });
    format!("{high:04x}{low:04x}")
}

#[test]
fn a_large_upload_passes_intact_even_if_it_mentions_rest_route() {
    let site = Site::shared();
    let gateway = diamond(&site.url());
    let page = |number| {
        format!(
            "{number}&rest_route=/diamond/v1/auth/login\r\n--other\r\n\
             Content-Disposition: form-data; name=\"rest_route\"\r\n\r\n"
        )
    };
    let file: String = (0..60_000).map(page).collect();
    let body = format!(
        "--B\r\nContent-Disposition: form-data; name=\"cv\"; filename=\"rest_route.txt\"\r\n\
         Content-Type: text/plain\r\n\r\n{file}\r\n\
         --B\r\nContent-Disposition: form-data; name=\"note\"\r\n\r\nrest_route\r\n--B--\r\n"
    );
    let post =
        || Spelling::new("POST /wp-json/diamond/v1/offres").header("Content-Type", MULTIPART);
    for upload in [post().body(&*body), post().chunked(&body, 10_000)] {
        assert_eq!(
            upload.send(Wire::connect(gateway.address), CLIENT, "upload").json(),
            json!({ "files": { "cv": adler32(file.as_bytes()) }, "note": "rest_route" })
        );
    }
    assert_eq!(site.runs("upload"), ["POST /diamond/v1/offres"; 2]);
}

#[test]
fn a_batch_costs_what_its_entries_would() {
    let site = Site::shared();
    let gateway = diamond(&site.url());
    let send = |batch: Spelling| {
        let answer = batch.send(Wire::connect(gateway.address), CLIENT, "batch");
        (answer.status, site.runs("batch").len())
    };
    let post =
        |content_type| Spelling::new("POST /wp-json/batch/v1").header("Content-Type", content_type);
    let as_json = |count| {
        let entries = vec![json!({ "path": "/diamond/v1/offres" }); count];
        post("application/json").body(json!({ "requests": entries }).to_string())
    };
    let fields = |count| -> String {
        (0..count).map(|index| format!("&requests[{index}][path]=/DIAMOND/v1/offres")).collect()
    };

    // An anonymous client has 60 a minute.
    assert_eq!(send(as_json(25)), (207, 25));
    assert_eq!(send(post(FORM).chunked(&fields(25), 7)), (207, 50));
    assert_eq!(send(as_json(11)), (429, 50));
    let in_query = format!("GET /?rest_route=/batch/v1&_method=POST{}", fields(10));
    assert_eq!(send(Spelling::new(&in_query)), (207, 60));
    assert_eq!(send(Spelling::new("POST /wp-json/diamond/v1/offres")), (429, 60));
}
