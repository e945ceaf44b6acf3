//! The memory in which a worker holds bodies until their requests are decided.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
};

use tollgate_core::rules::Key;

use super::Connection;

/// No more than a connection's own buffers, and so always allowed.
const FREE_PER_CONNECTION: usize = 128 * 1024;
/// Two of the largest batches. One client cannot use up what others need.
const PER_CLIENT: usize = 8 * 1024 * 1024;
const PER_WORKER: usize = 64 * 1024 * 1024;

#[derive(Default)]
pub struct BodyBudget {
    total: Cell<usize>,
    by_client: RefCell<HashMap<Key, usize>>,
}

/// What one request holds, given back when it is dropped.
pub struct Reservation {
    connection: Rc<Connection>,
    client: Key,
    free: usize,
    budgeted: usize,
}

impl Reservation {
    pub fn new(connection: Rc<Connection>, client: Key) -> Self {
        Self { connection, client, free: 0, budgeted: 0 }
    }

    /// Says whether `bytes` more may be held.
    pub fn extend(&mut self, bytes: usize) -> bool {
        let Connection { held_for_free, worker, .. } = &*self.connection;
        let free = bytes.min(FREE_PER_CONNECTION - held_for_free.get());
        held_for_free.update(|count| count + free);
        self.free += free;
        let (wanted, BodyBudget { total, by_client }) = (bytes - free, &worker.body_budget);
        if wanted == 0 {
            return true;
        }
        let own = by_client.borrow().get(&self.client).map_or(wanted, |own| own + wanted);
        let fits = own <= PER_CLIENT && total.get() + wanted <= PER_WORKER;
        if fits {
            by_client.borrow_mut().insert(self.client.clone(), own);
            total.update(|count| count + wanted);
            self.budgeted += wanted;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let Connection { held_for_free, worker, .. } = &*self.connection;
        held_for_free.update(|count| count - self.free);
        let BodyBudget { total, by_client } = &worker.body_budget;
        total.update(|count| count - self.budgeted);
        let mut by_client = by_client.borrow_mut();
        if let Some(own) = by_client.remove(&self.client).filter(|own| *own > self.budgeted) {
            by_client.insert(self.client.clone(), own - self.budgeted);
        }
    }
}
