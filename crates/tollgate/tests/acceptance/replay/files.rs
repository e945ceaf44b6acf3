//! Logs as they are found: rotated, compressed, damaged and hostile.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use super::rig::{Desk, TWO_A_MINUTE, line, notes, totals};

const CLIENT: &str = "203.0.113.1";

fn every(step: usize, seconds: std::ops::Range<u32>) -> String {
    seconds.step_by(step).map(|second| line(CLIENT, second, "GET /a")).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text.as_bytes()).unwrap();
    packed.finish().unwrap()
}

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let (desk, clean) = (Desk::new(TWO_A_MINUTE), every(20, 0..300));
    let expected = desk.report_on(&clean);
    assert_eq!(totals(&expected), [10, 5, 0]);
    desk.write("api.toml", format!("\u{feff}\r\n{}\r\n", TWO_A_MINUTE.replace('\n', "\r\n")));
    let saved: [Vec<u8>; 8] = [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        format!("\u{feff}{clean}").into(),
        clean.replace('\n', "\n \n\n").into(),
        clean.trim_end().into(),
        clean.replace("curl", "café").chars().map(|c| c as u8).collect(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [gzip(&clean[..100]), gzip(&clean[100..])].concat(),
    ];
    for (index, log) in saved.iter().enumerate() {
        let mut report = desk.report_on(log);
        report["logs"][0]["blank_lines"] = 0.into();
        assert_eq!(report, expected, "variant {index}");
    }
}

#[test]
fn rotated_and_overlapping_logs_are_merged_in_any_order() {
    let desk = Desk::new(TWO_A_MINUTE);
    desk.write("old.gz", gzip(&every(2, 0..20_000)));
    desk.write("new", every(2, 20_000..42_000));
    desk.write("stdin", every(2, 1..42_000));
    desk.write("empty", "");
    for logs in [["new", "-", "empty", "old.gz"], ["old.gz", "empty", "new", "-"]] {
        assert_eq!(totals(&desk.report(&logs)), [1400, 40_600, 0]);
    }
    desk.replay(&["new", "./new"]).assert_says(1, &["given twice"]);
}

#[test]
fn disorder_is_sorted_out_or_else_reported() {
    let desk = Desk::new(TWO_A_MINUTE);
    let mut seconds: Vec<u32> = (0..42_000).collect();
    seconds.chunks_mut(500).for_each(|chunk| fastrand::Rng::with_seed(1).shuffle(chunk));
    let shuffled: String = seconds.iter().map(|second| line(CLIENT, *second, "GET /a")).collect();
    let wrong_date = line(CLIENT, 0, "GET /a").replace("2026", "2062");
    assert_eq!(totals(&desk.report_on(wrong_date + &shuffled)), [1401, 40_600, 0]);

    let report = desk.report_on(every(1, 600..42_000) + &every(1, 0..600));
    assert_eq!(totals(&report), [1380, 40_020, 600]);
    assert_eq!(notes(&report), ["out_of_order"]);
}

#[test]
fn lines_that_are_no_request_are_counted_and_sampled() {
    let good = line(CLIENT, 0, "GET /a");
    let lines = [
        "logfile turned over\n".into(),
        line(CLIENT, 0, &format!("GET /{}", "a".repeat(3 << 20))),
        good.replace("GET /a HTTP/1.1", r"\x16\x03\x01"),
        good.replace("GET /a HTTP/1.1", "-"),
        good.replace(CLIENT, "crawler.example"),
        good.replace("05/Jan", "31/Feb"),
        good,
    ];
    let report = Desk::new(TWO_A_MINUTE).report_on(lines.concat());
    assert_eq!(totals(&report), [1, 0, 6]);
    let reasons = report["skipped_lines"].as_object().unwrap().iter();
    let found: Vec<_> =
        reasons.map(|(name, own)| json!([name, own["lines"], own["samples"][0]["line"]])).collect();
    let expected = json!([
        ["longer than 1 MiB", 1, 2],
        ["no client address", 1, 5],
        ["no readable time", 1, 6],
        ["not an HTTP request", 2, 3],
        ["not an access log's line", 1, 1],
    ]);
    assert_eq!(json!(found), expected);
}

#[test]
fn mistakes_name_their_cause() {
    let desk = Desk::new(TWO_A_MINUTE);
    desk.write("odd", "\n2026-01-05|GET|/a\x1b[2J\n");
    desk.replay(&["odd"]).assert_says(
        1,
        &["\"odd\" is unknown", "Line 2", r"2026-01-05|GET|/a\x1b[2J", "--log-format"],
    );
    desk.replay(&["absent"]).assert_says(1, &["cannot read \"absent\""]);
    let packed = gzip(&every(1, 0..5000));
    desk.write("cut.gz", &packed[..packed.len() / 2]);
    desk.replay(&["cut.gz"]).assert_says(1, &["cannot read \"cut.gz\""]);
    desk.replay(&["odd", "--log-format", "$remote_addr $request"]).assert_says(2, &["$time_local"]);
    desk.replay(&["--html", "odd", "cut.gz"]).assert_says(2, &["would overwrite"]);
    assert!(desk.read("odd").contains("GET"));
}

#[test]
fn no_report_acts_on_a_path_or_shows_a_secret() {
    let desk =
        Desk::new("[[rule]]\nname = 'all'\nmatch = 'GET /*'\nkey = 'query.k'\nlimit = '1/h'");
    let target = "/<script>\x1b[2J\\x1B&lt/\u{202e}?k=hunter2";
    let lines = [
        line(CLIENT, 0, &format!("GET {target}")).repeat(2),
        line(CLIENT, 0, "POST http://me:hunter2@api.example/a&lt/\u{9b};jsessionid=hunter2"),
        line("nobody", 0, &format!("GET {target}")),
        "<script> http://me:hunter2@api.example/ Authorization: Bearer hunter2\n".into(),
        "{\"Cookie\":[\"hunter2\"]}\n".into(),
    ];
    desk.write("log", lines.concat());
    let terminal = desk.replay(&["log", "--html", "page", "--refusals", "refusals"]).stdout;
    let (page, json) = (desk.read("page"), desk.report(&["log"]).to_string());
    for report in [&terminal, &page, &json, &desk.read("refusals")] {
        assert!(report.contains("GET /%3Cscript%3E%1B[2J%1B&"), "{report}");
        assert!(
            !report.contains(['\x1b', '\u{9b}', '\u{202e}']) && !report.contains("hunter2"),
            "{report}"
        );
    }
    assert!(
        page.contains("&lt;script&gt;") && page.contains("/a&amp;lt/") && page.contains("<svg")
    );
    assert!(!page.contains("<script"));
}

#[test]
fn a_token_in_a_key_is_masked_as_in_its_path() {
    let desk = Desk::new("rule = [{ name = 'a', match = '/{t}', key = 'path.t', limit = '1/h' }]");
    let segments = [
        "42",
        "sk_live_secretsecret123456",
        "SECRET-ABCDE-FGHIJ-KLMNO",
        "secret0123456+0123456789",
    ];
    let lines = segments.map(|segment| line(CLIENT, 0, &format!("GET /{segment}")).repeat(2));
    let report = desk.report_on(lines.concat());
    let clients = report["rules"]["a"]["most_refused"].as_array().unwrap().iter();
    let clients: std::collections::BTreeSet<_> =
        clients.map(|own| own["client"].as_str().unwrap()).collect();
    assert_eq!(clients.iter().filter(|client| client.starts_with("path#")).count(), 3);
    assert!(clients.contains("path=42") && !format!("{clients:?}").contains("secret"));
}

#[test]
fn many_quiet_logs_push_no_line_of_a_busy_one_out_of_order() {
    let desk = Desk::new(TWO_A_MINUTE);
    let names: Vec<_> = (0..600).map(|number| format!("{number}.log")).collect();
    desk.write(&names[0], every(1, 0..19_200));
    names[1..].iter().for_each(|name| desk.write(name, every(300, 0..19_200)));
    let report = desk.report(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(totals(&report), [640, 19_200 + 599 * 64 - 640, 0]);
}

#[test]
fn only_an_earlier_report_is_written_over_and_only_on_success() {
    let desk = Desk::new(TWO_A_MINUTE);
    desk.write("long", every(1, 0..50));
    desk.write("short", every(1, 0..3));
    let own_page = "<!doctype html>\n<html lang=\"en\">\n<title>My own site</title>";
    desk.write("index.html", own_page);
    desk.replay(&["long", "--html", "index.html"]).assert_says(2, &["would overwrite"]);
    assert_eq!(desk.read("index.html"), own_page);
    desk.replay(&["long", "--html", "./x", "--refusals", "x"]).assert_says(2, &["the same file"]);

    let replay = |log| desk.replay(&[log, "--html", "page", "--refusals", "refusals"]);
    let written = || [desk.read("page"), desk.read("refusals")];
    replay("long").assert_says(0, &[]);
    let (before, packed) = (written(), gzip(&every(1, 0..20_000)));
    desk.write("cut.gz", &packed[..packed.len() - 100]);
    replay("cut.gz").assert_says(1, &["cannot read"]);
    assert_eq!(written(), before);
    replay("short").assert_says(0, &[]);
    let [page, refusals] = written();
    assert!(page.contains("short") && page.ends_with("</html>\n"));
    assert_eq!([before[1].lines().count(), refusals.lines().count()], [48, 1]);
}
