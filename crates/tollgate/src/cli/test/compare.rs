//! What a step expects, against what happened.

use std::collections::BTreeSet;

use bytes::Bytes;
use http::Response;
use serde::Serialize;
use tollgate_core::config::scenarios::Expect;

const NONE: &str = "none";

pub struct StepResult {
    pub passed: u32,
    pub refused: u32,
    pub last: StepResponse,
    pub banned: bool,
    pub cases: BTreeSet<String>,
}

pub struct StepResponse {
    /// The response is the origin's.
    pub passed: bool,
    pub response: Response<Bytes>,
    /// The tier that the response tells of, and what is left of it.
    pub named: Option<(String, u32)>,
}

#[derive(Serialize)]
pub struct Failure {
    pub line: usize,
    pub what: String,
    pub expected: String,
    pub actual: String,
}

pub fn compare(line: usize, expect: &Expect, result: &StepResult) -> Vec<Failure> {
    let Expect {
        passed,
        refused,
        status,
        tier,
        remaining,
        retry_after,
        headers,
        body,
        banned,
        case,
    } = expect;
    let StepResponse { response, named, .. } = &result.last;
    let header = |name: &str| {
        let lines = response.headers().get_all(name).iter();
        join(lines.map(|line| String::from_utf8_lossy(line.as_bytes())))
    };
    let mut found = Findings { line, failures: Vec::new() };
    found.equal("passed", *passed, Some(result.passed));
    found.equal("refused", *refused, Some(result.refused));
    if let Some(status) = status.as_ref().filter(|status| !status.contains(response.status())) {
        found.add("status", Some(status), Some(response.status().as_u16()));
    }
    found.equal("tier", tier.as_ref().map(|tier| tier.get_ref()), named.as_ref().map(|own| &own.0));
    found.equal("remaining", *remaining, named.as_ref().map(|own| own.1));
    found.equal("retry_after", retry_after.map(|wait| wait.to_string()), header("retry-after"));
    for (name, value) in headers {
        let expected = Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        found.same(&format!("header {name}"), expected, header(name));
    }
    let text = String::from_utf8_lossy(response.body());
    for missing in body.0.iter().filter(|part| !text.contains(part.as_str())) {
        found.add("body", Some(missing), Some(&text).filter(|text| !text.is_empty()));
    }
    found.equal("banned", *banned, Some(result.banned));
    if let Some(watches) = case {
        found.same("case", join(BTreeSet::from_iter(&watches.get_ref().0)), join(&result.cases));
    }
    found.failures
}

/// `None` if there are no items.
fn join(items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    items.into_iter().map(|item| item.to_string()).reduce(|all, next| all + ", " + &next)
}

struct Findings {
    line: usize,
    failures: Vec<Failure>,
}

impl Findings {
    /// With nothing expected, anything will do.
    fn equal<T: PartialEq + ToString>(
        &mut self,
        what: &str,
        expected: Option<T>,
        actual: Option<T>,
    ) {
        if expected.is_some() {
            self.same(what, expected, actual);
        }
    }

    fn same<T: PartialEq + ToString>(
        &mut self,
        what: &str,
        expected: Option<T>,
        actual: Option<T>,
    ) {
        if expected != actual {
            self.add(what, expected, actual);
        }
    }

    fn add(&mut self, what: &str, expected: Option<impl ToString>, actual: Option<impl ToString>) {
        self.failures.push(Failure {
            line: self.line,
            what: what.to_owned(),
            expected: expected.map_or(NONE.into(), |value| value.to_string()),
            actual: actual.map_or(NONE.into(), |value| value.to_string()),
        });
    }
}
