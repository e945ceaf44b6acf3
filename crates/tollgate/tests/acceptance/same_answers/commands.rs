//! The front ends that try a policy out: `test`, `replay` and `explain`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::table::{Scenario, Sees, scenarios};
use crate::support::{gateway::tollgate, process::run};

/// What a command prints, in a folder with these files.
fn output(files: &[(&str, &str)], arguments: &[&str]) -> (String, TempDir) {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let ended = run(tollgate(folder.path()).args(arguments));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    (ended.stdout, folder)
}

#[test]
fn test_expects_what_the_proxy_answers() {
    for Scenario { policy, steps } in scenarios(Sees::Body) {
        let mut text = format!("{policy}[[test]]\nname = 'table'\n");
        for (call, status) in &steps {
            let (line, body, origin) =
                (&call.line, str::from_utf8(&call.body).unwrap(), call.origin_status());
            text += &format!(
                "[[test.steps]]\nsend = '{line}'\nfrom = '127.0.0.1'\norigin = {origin}\n"
            );
            text += &format!("expect.status = {status}\n");
            text.extend((!body.is_empty()).then(|| format!("body = '{body}'\n")));
            text.extend(
                call.header_map()
                    .iter()
                    .map(|(name, value)| format!("headers.{name} = '{value}'\n")),
            );
        }
        let (printed, _) = output(&[("api.toml", &text)], &["test", "api.toml"]);
        assert!(printed.contains("1 passed"), "{printed}");
    }
}

#[test]
fn replay_refuses_what_the_proxy_does() {
    for Scenario { policy, steps } in scenarios(Sees::Response) {
        let lines = steps.iter().map(|(call, _)| {
            let ((method, target), mut headers) = (call.method_and_target(), call.header_map());
            let host = headers.remove("Host");
            let headers: Value = headers.into_iter().map(|(name, value)| (name, json!([value]))).collect();
            let request = json!({ "remote_ip": "127.0.0.1", "method": method, "uri": target, "host": host, "headers": headers });
            format!("{}\n", json!({ "logger": "http.log.access", "ts": 1.8e9, "request": request, "status": call.origin_status() }))
        });
        let files = [("api.toml", policy), ("access.log", &lines.collect::<String>())];
        let (_, folder) =
            output(&files, &["replay", "api.toml", "access.log", "--refusals", "out"]);

        let mut statuses: Vec<_> = steps.iter().map(|(call, _)| call.origin_status()).collect();
        for line in fs::read_to_string(folder.path().join("out")).unwrap().lines() {
            let refusal: Value = serde_json::from_str(line).unwrap();
            statuses[refusal["line"].as_u64().unwrap() as usize - 1] =
                match refusal["cause"].as_str() {
                    Some("limit") => 429,
                    Some("ban") => 403,
                    _ => 400,
                };
        }
        assert_eq!(statuses, steps.iter().map(|(_, status)| *status).collect::<Vec<_>>());
    }
}

/// It knows of no earlier request, so it shows a refusal as the one that comes in the end.
#[test]
fn explain_foresees_what_the_proxy_answers() {
    for Scenario { policy, steps } in scenarios(Sees::Body) {
        for (call, status) in &steps {
            let ((method, target), body) =
                (call.method_and_target(), str::from_utf8(&call.body).unwrap());
            let headers: Vec<_> = call
                .header_map()
                .iter()
                .map(|(name, value)| format!("-H{name}: {value}"))
                .collect();
            let mut arguments = vec![
                "explain",
                "api.toml",
                method,
                target,
                "--json",
                "--peer",
                "127.0.0.1",
                "-d",
                body,
            ];
            arguments.extend(headers.iter().map(String::as_str));
            let report: Value =
                serde_json::from_str(&output(&[("api.toml", policy)], &arguments).0).unwrap();
            assert_eq!(report["first"]["status"] == 400, *status == 400, "{call:?}");
            assert!(*status != 429 || report["refusal"]["status"] == 429, "{call:?}");
        }
    }
}
