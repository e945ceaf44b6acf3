//! What one worker notes of its requests.

use std::{cell::RefCell, sync::Arc};

use http::HeaderValue;
use tollgate_core::Request;

use super::{
    Counts, Traffic, TrafficEvent, request_log, sightings,
    traffic::{Recorder, Sampler},
};
use crate::local_engine::Admission;

pub struct WorkerTelemetry {
    index: usize,
    counts: Arc<Counts>,
    traffic: Arc<Traffic>,
    recorder: RefCell<Recorder>,
    pub sampler: Sampler,
}

impl WorkerTelemetry {
    pub fn new(index: usize, counts: Arc<Counts>, traffic: Arc<Traffic>) -> Self {
        Self { index, counts, traffic, recorder: RefCell::default(), sampler: Sampler::default() }
    }

    pub fn count(&self, event: TrafficEvent) {
        self.counts.0[self.index].record(event);
    }

    /// Keeps and logs a refusal, real or in shadow, and gives its id.
    pub fn note_refusal(&self, request: &Request, admission: &Admission) -> HeaderValue {
        let (engine, now) = (admission.engine(), admission.decided_at());
        let (refusals, unix_time) = (&self.traffic.refusals, engine.clock().unix_time(now));
        let id = self.recorder.borrow_mut().record(
            refusals,
            engine.policy(),
            request,
            admission,
            unix_time,
        );
        let client = admission.client();
        if let Some(address) = client.address
            && engine.policy().clients().spares_as_private(client)
        {
            sightings::SPARED_PEER.note(address);
        }
        request_log::refusals(engine, admission, request, &id, now);
        id
    }

    pub fn hand_over_samples(&self) {
        self.traffic.hand_over(self.sampler.take());
    }
}
