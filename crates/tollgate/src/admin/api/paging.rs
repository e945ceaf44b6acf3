//! Lists that are answered a page at a time.

use std::{fmt::Display, str::FromStr};

use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_core::time::Millis;

use crate::admin::{problem::Problem, wire::NextCursor};

const DEFAULT_PAGE: usize = 100;
pub const LARGEST_PAGE: usize = 1000;

/// The size of a page.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("default" = DEFAULT_PAGE, "minimum" = 1, "maximum" = LARGEST_PAGE))]
pub struct PageSize(usize);

pub fn page_size(limit: Option<PageSize>) -> Result<usize, Problem> {
    match limit.map_or(DEFAULT_PAGE, |limit| limit.0) {
        size @ 1..=LARGEST_PAGE => Ok(size),
        _ => Err(Problem::invalid(format!("`limit` is from 1 to {LARGEST_PAGE}"))),
    }
}

/// Cuts `items` to a page, and returns its last item if there were more.
pub fn cut_to_page<T>(items: &mut Vec<T>, size: usize) -> Option<&T> {
    let has_more = items.len() > size;
    items.truncate(size);
    items.last().filter(|_| has_more)
}

/// The `next_cursor` of the page before.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Cursor(pub String);

impl Cursor {
    pub fn invalid() -> Problem {
        Problem::invalid("`cursor` is not a `next_cursor`")
    }

    /// For a list in the order of time, in which an id breaks ties.
    pub fn timed(at: Millis, id: impl Display) -> NextCursor {
        NextCursor(format!("{at}-{id}"))
    }

    pub fn read_timed<T: FromStr>(self) -> Result<(Millis, T), Problem> {
        let parts = self.0.split_once('-');
        parts.and_then(|(at, id)| at.parse().ok().zip(id.parse().ok())).ok_or_else(Self::invalid)
    }
}
