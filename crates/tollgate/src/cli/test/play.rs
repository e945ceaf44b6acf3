//! Playing a scenario's steps against the real engine.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Response, StatusCode, header::ORIGIN};
use tollgate_core::{
    BadRequest, OwnedRequest, Policy, config::scenarios::Step, identity::Client,
    response::ResponseContext, time::Millis,
};
use tollgate_limiter::{Caller, Decision, Engine, Limiter};

use super::compare::{Answer, Failure, Seen, compare};

/// 2026-01-01T00:00:00Z. A fixed start gives the same headers and bodies on every run.
const START: Millis = 1_767_225_600_000;

/// What the first step to fail got wrong. Later steps would only repeat it.
pub fn failures(policy: &Policy, steps: &[(usize, Step)]) -> Vec<Failure> {
    let limiter = Limiter::rehearsal(policy.clone(), START);
    let mut stage = Stage { engine: limiter.engine(), limiter, cases: BTreeSet::new() };
    let failures = |(line, step): &(usize, Step)| match (stage.play(step), &step.expect) {
        (Ok(Some(seen)), Some(expect)) => compare(*line, expect.get_ref(), &seen),
        (Ok(_), _) => Vec::new(),
        (Err(why), _) => {
            vec![Failure {
                line: *line,
                what: "send".into(),
                expected: "a request".into(),
                actual: why,
            }]
        }
    };
    steps.iter().map(failures).find(|failures| !failures.is_empty()).unwrap_or_default()
}

struct Stage {
    limiter: Limiter,
    engine: Arc<Engine>,
    /// The watches that have opened one.
    cases: BTreeSet<String>,
}

/// A request that has been decided, and not yet answered.
struct InFlight {
    request: OwnedRequest,
    client: Client,
    decided_at: Millis,
    decision: Result<Decision, BadRequest>,
}

fn at_once<T>(work: impl Future<Output = T>) -> T {
    work.now_or_never().expect("a rehearsal never waits")
}

impl Stage {
    /// `None` if the step only waits.
    fn play(&mut self, step: &Step) -> Result<Option<Seen>, String> {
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
                let address = sent.client.address;
                let answer = self.answer(sent, step.origin_status());
                passed += u32::from(answer.passed);
                last = Some((address, answer));
            }
            self.cases.extend(self.limiter.run_watches().into_iter().map(|case| case.watch));
        }
        Ok(last.map(|(address, last)| Seen {
            passed,
            refused: step.times() - passed,
            last,
            banned: self.engine.ban(address, clock.now()).is_some(),
            cases: self.cases.clone(),
        }))
    }

    fn send(&self, described: OwnedRequest, user: Option<String>) -> InFlight {
        let (engine, request) = (&self.engine, described.request());
        let (policy, now) = (engine.policy(), engine.clock().now());
        let client = policy.clients().identify(request.peer, request.headers);
        let caller = user.map(Caller::user);
        let reads_body = !request.body.is_empty() && engine.ban(client.address, now).is_none();
        let readable =
            if reads_body { policy.body_use(&request, &client).map(drop) } else { Ok(()) };
        let decision = readable
            .and_then(|()| at_once(engine.decide_as(&request, client, caller.as_ref(), now)));
        InFlight { request: described, client, decided_at: now, decision }
    }

    fn answer(&self, sent: InFlight, status: StatusCode) -> Answer {
        let InFlight { request, decided_at, decision, .. } = sent;
        let (policy, clock) = (self.engine.policy(), self.engine.clock());
        let reply = ResponseContext {
            path: request.uri.path(),
            origin: request.headers.get(ORIGIN),
            unix_time: clock.unix_time(decided_at),
        };
        let mut decision = match decision {
            Ok(decision) => decision,
            Err(why) => {
                let response = policy.error(why.status(), &why.to_string(), None, reply);
                return Answer { passed: false, response, named: None };
            }
        };
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = status;
        if !decision.is_refused() {
            at_once(self.engine.settle(&mut decision, status, response.headers()));
        }
        if decision.is_refused() {
            response = policy.refusal(&decision, reply, HeaderMap::new());
        } else {
            policy.annotate(&decision, reply, clock.now() - decided_at, response.headers_mut());
        }
        let named = decision.named().map(|(check, standing)| {
            (policy.rules()[check.rule].tier(check, standing).0.to_owned(), standing.remaining)
        });
        Answer { passed: !decision.is_refused(), response, named }
    }
}
