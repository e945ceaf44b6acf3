//! What a request is for, as far as it takes to guess which requests share a limit.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use reqwest::Method;

const DEPTH: usize = 10;

/// Digests of the method and of each segment of the path. The last stands for all that is left.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Route([u64; DEPTH]);

/// The routes that start as two others both do.
#[derive(Clone, Copy)]
pub(crate) struct RouteGroup {
    member: Route,
    shared: usize,
}

impl Route {
    pub fn new(method: &Method, path: &str) -> Self {
        let parts = [method.as_str()].into_iter().chain(path.splitn(DEPTH - 1, '/'));
        let mut digests = [0; DEPTH];
        for (digest, part) in digests.iter_mut().zip(parts) {
            *digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(part);
        }
        Self(digests)
    }

    pub fn group_with(self, other: Self) -> RouteGroup {
        let shared = self.0.iter().zip(other.0).take_while(|(own, other)| *own == other).count();
        RouteGroup { member: self, shared }
    }
}

impl RouteGroup {
    pub fn has(&self, route: Route) -> bool {
        self.member.group_with(route).shared >= self.shared
    }
}
