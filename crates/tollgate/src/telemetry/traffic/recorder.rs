//! One worker's way to a refusal's id. A client's first refusals by a counter get a record each,
//! and the rest are counted on the last, so that a flood is cheap and pushes nobody else out.

use core::fmt::NumBuffer;
use std::{
    collections::HashMap,
    hash::BuildHasher,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::BytesMut;
use foldhash::fast::RandomState;
use http::HeaderValue;
use tollgate_core::{
    Policy, Request, Verdict,
    time::{MINUTE, Millis},
};

use super::{Cause, Refusal, Refusals};

const RECORDS_A_COUNTER: u32 = 10;
/// Past this many records in a minute, each counter gets only its first.
const BUSY: usize = 1000;
const MOST_COUNTERS: usize = 16_384;
const LONGEST_ID: usize = 48;
const IDS_AN_ALLOCATION: usize = 64;

#[derive(Default)]
pub struct Recorder {
    /// By a hash of the counter and the client: the last record, and how many there were.
    latest: HashMap<u64, (Arc<Refusal>, u32), RandomState>,
    records: usize,
    minute_ends: Millis,
    ids: BytesMut,
}

impl Recorder {
    /// `now` is a Unix time.
    pub fn record(
        &mut self,
        refusals: &Refusals,
        policy: &Policy,
        request: &Request,
        verdict: &Verdict,
        now: Millis,
    ) -> HeaderValue {
        if now >= self.minute_ends {
            (self.records, self.minute_ends) = (0, now + MINUTE);
            self.latest.clear();
        }
        if self.ids.capacity() < LONGEST_ID {
            self.ids.reserve(LONGEST_ID * IDS_AN_ALLOCATION);
        }
        let (counter, most) = (
            self.counter(policy, verdict),
            if self.records < BUSY { RECORDS_A_COUNTER } else { 1 },
        );
        match self.latest.get(&counter) {
            Some((last, count)) if *count >= most && !last.has_left_ring.load(Relaxed) => {
                let number = last.repeats.load(Relaxed) + 1;
                last.repeats.store(number, Relaxed);
                last.last_at.store(now, Relaxed);
                self.ids.extend_from_slice(last.id.as_bytes());
                self.ids.extend_from_slice(b"-");
                self.ids.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
            }
            known => {
                let count = known.map_or(0, |(_, count)| *count) + 1;
                let refusal = refusals.add(Refusal::new(policy, request, verdict, now));
                self.ids.extend_from_slice(refusal.id.as_bytes());
                if self.latest.len() >= MOST_COUNTERS {
                    self.latest.clear();
                }
                self.latest.insert(counter, (refusal, count));
                self.records += 1;
            }
        }
        HeaderValue::from_maybe_shared(self.ids.split().freeze()).expect("digits")
    }

    /// The client is part of it, since clients can share a counter.
    fn counter(&self, policy: &Policy, verdict: &Verdict) -> u64 {
        let refusing = verdict.named().filter(|(_, standing)| standing.refused);
        let refusing = refusing.or_else(|| verdict.checks().find(|(_, own)| own.refused));
        self.latest.hasher().hash_one((
            Cause::of(verdict),
            refusing.map(|(check, own)| (check.rule, &check.key, check.is_permit, own.tier)),
            policy.clients().key(verdict.matched().client.address),
            verdict.matched().user.as_deref(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tollgate_core::{OwnedRequest, Peer};

    use super::{super::Missing, *};

    #[test]
    fn a_flood_is_folded_and_only_many_clients_push_a_record_out() {
        let policy = Policy::parse("policy", "[[rule]]\nname = 'a'\nlimit = '1/s'", &()).unwrap();
        let (refusals, mut recorder) = (Refusals::new("0123abcd".into()), Recorder::default());
        let mut request = OwnedRequest::new("GET", "/").unwrap();
        let mut refuse = |client: u32, now| {
            request.peer = Peer::Ip(Ipv4Addr::from_bits(client).into());
            let verdict =
                Verdict::banned(policy.clients().identify(request.peer, &request.headers), 1);
            let id = recorder.record(&refusals, &policy, &request.request(), &verdict, now);
            id.to_str().unwrap().to_owned()
        };
        let bystander = refuse(1, 0);
        let flood: Vec<_> = (0..25_000).map(|_| refuse(2, 0)).collect();
        assert_eq!(flood[24_999], format!("{}-24990", flood[9]));
        assert!(!refuse(2, MINUTE).contains('-'));
        assert_eq!(refusals.newest_first().count(), 12);
        assert!(refusals.find(&bystander).is_ok());

        (3..20_003).for_each(|client| drop(refuse(client, MINUTE)));
        assert_eq!(refusals.newest_first().count(), 20_000);
        assert!(matches!(refusals.find(&bystander), Err(Missing::TooOld)));
    }
}
