//! Stands in for `redis/` without the `redis` feature.

use std::{future::Ready, io};

use tollgate_core::{
    algorithms::Counter,
    rules::{Check, Standings},
    time::Millis,
};

use crate::{ConcurrencyPermits, StartError, StoreDriver, StoreStatus};

/// Has no value, so the compiler drops every branch that would use a shared store.
pub(crate) enum Absent {}

pub(crate) use self::{Absent as Link, Absent as SharedStore, Absent as Sync};

type Reading = (Vec<Counter>, Millis);
type Opened = ((Link, StoreDriver), (Sync, Absent));

pub(crate) fn open<A, B, C, D>(_: A, _: B, _: C, _: D) -> Result<Opened, StartError> {
    Err(StartError::NoRedis)
}

macro_rules! never_called {
    ($($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        impl Absent {
            $(pub fn $name(&self, $(_: $argument),*) -> $result { match *self {} })*
        }
    };
}

never_called! {
    bind(impl Sized, impl Sized) -> SharedStore;
    status() -> StoreStatus;
    first_attempt() -> Ready<()>;
    decide(&[Check], Option<&ConcurrencyPermits>, Millis) -> Ready<Standings>;
    refund(impl Sized, Millis) -> Ready<()>;
    start(impl Sized) -> io::Result<()>;
    is_current() -> bool;
    read(Vec<Check>, impl Sized) -> Ready<Result<Vec<Reading>, String>>;
    delete(Vec<Check>, impl Sized, impl Sized) -> Ready<Result<(), String>>;
    board() -> &Self;
    swap(u64, Vec<(String, Vec<u8>, Millis)>, Millis) -> Option<Vec<Vec<Vec<u8>>>>;
    claim(String) -> Option<bool>;
}
