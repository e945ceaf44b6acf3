//! Accepting connections under the caps, and handing each to the least busy worker.

use std::{
    collections::{HashMap, hash_map::Entry},
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::mpsc::{
        UnboundedSender, {self},
    },
    task::JoinSet,
    time::Instant,
};
use tollgate_core::{Peer, Policy, config::settings, identity::Hop, rules::Key};

use super::{Door, Listener, listener::Registered};
use crate::{
    proxy::worker::{Order, Worker},
    telemetry::{Counts, Event, request_log},
};

/// Left for listeners, logs, the state folder and the 256 connections of the admin listener.
const SPARE_FILES: u64 = 384;

/// When every connection is busy, newcomers are turned away for this long without another search.
const SEARCH_PAUSE: Duration = Duration::from_millis(100);

const TOO_MANY: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\nretry-after: 1\r\n\
    content-type: text/plain\r\ncontent-length: 22\r\n\r\nToo many connections.\n";

pub struct Gate {
    listeners: Vec<(Door, Listener)>,
    shared: Arc<Shared>,
}

struct Shared {
    workers: Vec<UnboundedSender<Order>>,
    counts: Arc<Counts>,
    by_client: Mutex<HashMap<Key, u32>>,
    /// Each client connection may need a second file, for the origin.
    fit_in_file_limit: usize,
}

pub struct Accepted {
    pub socket: socket2::Socket,
    pub peer: Peer,
    pub door: Door,
    pub permit: Permit,
}

/// A connection's place under the caps.
pub struct Permit {
    shared: Arc<Shared>,
    worker: usize,
    place: Option<Place>,
}

/// One of the places that `max_connections_per_client` gives a client.
pub struct Place {
    shared: Arc<Shared>,
    client: Key,
}

impl Gate {
    pub fn new(
        listeners: Vec<(Door, Listener)>,
        workers: Vec<UnboundedSender<Order>>,
        counts: Arc<Counts>,
    ) -> io::Result<Self> {
        let files = rlimit::increase_nofile_limit(u64::MAX)?;
        let fit_in_file_limit =
            ((files - SPARE_FILES.min(files / 2)) / 2).try_into().unwrap_or(usize::MAX);
        Ok(Self {
            listeners,
            shared: Arc::new(Shared {
                workers,
                counts,
                by_client: Mutex::default(),
                fit_in_file_limit,
            }),
        })
    }

    /// Dropping the result closes the listeners.
    pub fn open(self, worker: &Rc<Worker>) -> io::Result<JoinSet<()>> {
        let mut tasks = JoinSet::new();
        for (door, listener) in self.listeners {
            tasks.spawn_local(self.shared.clone().accept_from(
                listener.register()?,
                door,
                worker.clone(),
            ));
        }
        Ok(tasks)
    }
}

impl Shared {
    async fn accept_from(self: Arc<Self>, listener: Registered, door: Door, worker: Rc<Worker>) {
        let mut next_search = Instant::now();
        loop {
            let (socket, peer) = listener.accept().await;
            let site = worker.site();
            if self.cap_reached(site.policy()).is_some() && Instant::now() >= next_search {
                self.make_room().await;
                if self.cap_reached(site.policy()).is_some() {
                    next_search = Instant::now() + SEARCH_PAUSE;
                }
            }
            match self.admit(peer, site.policy()) {
                Ok(permit) => drop(self.workers[permit.worker].send(Order::Serve(Accepted {
                    socket,
                    peer,
                    door,
                    permit,
                }))),
                Err(cap) => {
                    worker.record(Event::ConnectionOverCap);
                    request_log::over_cap(site.engine(), peer, cap);
                    if door == Door::Decision || !site.generation.transport.serves_tls() {
                        let _ = socket.send(TOO_MANY);
                    }
                }
            }
        }
    }

    /// Connections that ask for nothing must not keep out those that would.
    async fn make_room(&self) {
        let (working, mut finished) = mpsc::channel(1);
        self.workers.iter().for_each(|worker| drop(worker.send(Order::MakeRoom(working.clone()))));
        drop(working);
        finished.recv().await;
    }

    fn cap_reached(&self, policy: &Policy) -> Option<&'static str> {
        let open = self.counts.connections();
        if open >= policy.proxy.max_connections.get() {
            return Some("proxy.max_connections");
        }
        (open >= self.fit_in_file_limit).then_some("the limit on open files")
    }

    /// The error names the cap that was met.
    fn admit(self: &Arc<Self>, peer: Peer, policy: &Policy) -> Result<Permit, &'static str> {
        if let Some(cap) = self.cap_reached(policy) {
            return Err(cap);
        }
        let place = capped_client(peer, policy)
            .map(|client| self.place(client, &policy.proxy))
            .transpose()?;
        let load = |worker: &usize| self.counts.0[*worker].connections.load(Relaxed);
        let worker = (0..self.workers.len()).min_by_key(load).unwrap_or(0);
        self.counts.0[worker].connections.fetch_add(1, Relaxed);
        Ok(Permit { shared: self.clone(), worker, place })
    }

    fn place(
        self: &Arc<Self>,
        client: Key,
        settings: &settings::Proxy,
    ) -> Result<Place, &'static str> {
        let mut by_client = self.by_client.lock();
        let open = by_client.entry(client.clone()).or_default();
        if *open >= settings.max_connections_per_client.get() {
            return Err("proxy.max_connections_per_client");
        }
        *open += 1;
        Ok(Place { shared: self.clone(), client })
    }
}

/// A proxy, listed or on this machine, speaks for many clients and has no cap of its own.
fn capped_client(peer: Peer, policy: &Policy) -> Option<Key> {
    let Peer::Ip(address) = peer else { return None };
    let is_local =
        [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].contains(&address);
    let is_capped = !is_local
        && policy.clients().hop(peer) == Hop::Stranger
        && !policy.clients().is_allow_listed(address);
    is_capped.then(|| policy.clients().key(Some(address)))
}

impl Permit {
    /// A further place for the same client, if it has a cap.
    pub fn another_place(&self, settings: &settings::Proxy) -> Result<Option<Place>, &'static str> {
        self.place
            .as_ref()
            .map(|place| self.shared.place(place.client.clone(), settings))
            .transpose()
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shared.counts.0[self.worker].connections.fetch_sub(1, Relaxed);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        if let Entry::Occupied(mut open) = self.shared.by_client.lock().entry(self.client.clone()) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
