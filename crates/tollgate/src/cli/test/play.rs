//! Playing a scenario's steps against the real engine.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Response, StatusCode};
use tollgate_core::{BadRequest, OwnedRequest, Policy, config::scenarios::Step, time::Millis};
use tollgate_limiter::{Admission, Caller, Limiter};

use super::compare::{Failure, StepResponse, StepResult, compare};

/// 2026-01-01T00:00:00Z. A fixed start gives the same headers and bodies on every run.
const START: Millis = 1_767_225_600_000;

/// What the first step to fail got wrong. Later steps would only repeat it.
pub fn failures(policy: &Policy, steps: &[(usize, Step)]) -> Vec<Failure> {
    let limiter = Limiter::rehearsal(policy.clone(), START);
    let mut stage = Player { limiter, cases: BTreeSet::new() };
    let failures = |(line, step): &(usize, Step)| match (stage.play(step), &step.expect) {
        (Ok(Some(seen)), Some(expect)) => compare(*line, expect.get_ref(), &seen),
        (Ok(_), _) => Vec::new(),
        (Err(why), _) => {
            vec![Failure {
                line: *line,
                what: "send".into(),
                expected: "a request".into(),
                actual: why.to_string(),
            }]
        }
    };
    steps.iter().map(failures).find(|failures| !failures.is_empty()).unwrap_or_default()
}

struct Player {
    limiter: Limiter,
    /// The watches that have opened one.
    cases: BTreeSet<String>,
}

/// A request that has been decided, and not yet answered.
struct SentRequest {
    request: OwnedRequest,
    admission: Admission,
    decided: Result<(), BadRequest>,
}

fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("a rehearsal never waits")
}

impl Player {
    /// `None` if the step only waits.
    fn play(&mut self, step: &Step) -> Result<Option<StepResult>, tollgate_core::InvalidValue> {
        let (mut in_flight, mut passed, mut last) = (Vec::new(), 0, None);
        let clock = self.limiter.clock().clone();
        step.wait.iter().for_each(|wait| clock.advance(wait.duration()));
        for number in 1..=step.times() {
            step.every.iter().filter(|_| number > 1).for_each(|gap| clock.advance(gap.duration()));
            in_flight.push(self.send(step.request(number)?, step.user(number)));
            if step.together && number < step.times() {
                continue;
            }
            for sent in in_flight.drain(..) {
                let address = sent.admission.client().address;
                let answer = sent.answer(step.origin_status());
                passed += u32::from(answer.passed);
                last = Some((address, answer));
            }
            self.cases.extend(self.limiter.run_watches().into_iter().map(|case| case.watch));
        }
        Ok(last.map(|(address, last)| StepResult {
            passed,
            refused: step.times() - passed,
            last,
            banned: self.limiter.engine().ban(address, clock.now()).is_some(),
            cases: self.cases.clone(),
        }))
    }

    fn send(&self, request: OwnedRequest, user: Option<String>) -> SentRequest {
        let (head, caller) = (request.request(), user.map(Caller::user));
        let mut admission = Admission::new(self.limiter.engine(), &head);
        let decided = at_once(admission.decide(&head, &mut { head.body }, caller.as_ref().into()));
        SentRequest { request, admission, decided }
    }
}

impl SentRequest {
    fn answer(self, status: StatusCode) -> StepResponse {
        let Self { request, mut admission, decided } = self;
        let path = request.uri.path();
        at_once(admission.settle(status, &HeaderMap::new()));
        let response = match decided {
            Err(why) => admission.error(path, why.status(), &why.to_string()),
            Ok(()) if admission.is_refused() => admission.refusal(path, HeaderMap::new()),
            Ok(()) => {
                let mut response = Response::new(Bytes::new());
                *response.status_mut() = status;
                admission.annotate(response.headers_mut());
                response
            }
        };
        let rules = admission.engine().policy().rules();
        let named = admission.named().map(|(check, standing)| {
            (rules[check.rule].tier(check, standing).0.to_owned(), standing.remaining)
        });
        StepResponse { passed: decided.is_ok() && !admission.is_refused(), response, named }
    }
}
