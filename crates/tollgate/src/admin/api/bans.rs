//! `/v1/bans`.

use std::{cmp::Reverse, collections::HashSet};

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{JsonRejection, PathRejection, QueryRejection},
    },
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde::Deserialize;
use tollgate_core::{identity::Clients, rules::Mode, time::Period};
use tollgate_limiter::{Ban, ChangeError, IpNet, Limiter};

use super::{attribution, blocking, cursor, cut_to_page, page_size, target::Target};
use crate::admin::{Problem, wire};

const MOST_IN_A_CALL: usize = 100_000;
/// How many bans are copied at a time in the search for the newest.
const STEP: usize = 8192;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    address: Option<String>,
    order: Option<Sorting>,
    cursor: Option<String>,
    limit: Option<usize>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sorting {
    Address,
    Newest,
}

pub async fn list(
    State(limiter): State<Limiter>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<wire::Bans>, Problem> {
    let Query(Listing { address, order, cursor, limit }) = query?;
    let size = page_size(limit)?;
    if address.is_none() && order == Some(Sorting::Newest) {
        return blocking(move || newest(&limiter, cursor, size)).await;
    }
    let mut bans = match (address, cursor) {
        (Some(_), Some(_)) => return Err(Problem::invalid("give `address` or `cursor`, not both")),
        (Some(address), None) => {
            let target = Target::read(&address, limiter.engine().policy().clients())?;
            target.covering_ban(&limiter).into_iter().collect()
        }
        (None, cursor) => {
            let after = cursor.map(|cursor| cursor.parse()).transpose();
            let after = after.map_err(|_| cursor::invalid())?;
            limiter.bans(after, size + 1)
        }
    };
    let next_cursor = cut_to_page(&mut bans, size).map(|last| last.network.to_string());
    Ok(answer(&limiter, bans, next_cursor))
}

fn newest(
    limiter: &Limiter,
    cursor: Option<String>,
    size: usize,
) -> Result<Json<wire::Bans>, Problem> {
    let last = cursor.map(cursor::read_timed).transpose()?;
    let rank = |ban: &Ban| (ban.event.at, ban.network);
    let (mut bans, mut step) = (Vec::new(), limiter.bans(None, STEP));
    while let Some(after) = step.last().map(|ban| ban.network) {
        bans.extend(step.into_iter().filter(|ban| last.is_none_or(|last| rank(ban) < last)));
        if bans.len() > size {
            bans.select_nth_unstable_by_key(size, |ban| Reverse(rank(ban)));
            bans.truncate(size + 1);
        }
        step = limiter.bans(Some(after), STEP);
    }
    bans.sort_unstable_by_key(|ban| Reverse(rank(ban)));
    let next_cursor =
        cut_to_page(&mut bans, size).map(|last| cursor::timed(last.event.at, last.network));
    Ok(answer(limiter, bans, next_cursor))
}

fn answer(limiter: &Limiter, bans: Vec<Ban>, next_cursor: Option<String>) -> Json<wire::Bans> {
    Json(wire::Bans {
        bans: bans.into_iter().map(Into::into).collect(),
        next_cursor,
        enforced: limiter.engine().policy().mode() == Mode::Enforce,
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Order {
    address: Option<String>,
    addresses: Option<Vec<String>>,
    #[serde(rename = "for")]
    duration: Option<Period>,
    reason: Option<String>,
    by: Option<String>,
}

impl Order {
    /// Each once, however often it is named.
    fn networks(&self, clients: &Clients) -> Result<Vec<IpNet>, Problem> {
        let list = match (&self.address, &self.addresses) {
            (Some(address), None) => return Ok(vec![bannable(address, clients)?]),
            (None, Some(list)) if (1..=MOST_IN_A_CALL).contains(&list.len()) => list,
            (None, Some(list)) => {
                let count = list.len();
                return Err(Problem::invalid(format!(
                    "a list has from 1 to 100,000 addresses, and this one has {count}"
                )));
            }
            _ => return Err(Problem::invalid("give either `address` or `addresses`")),
        };
        let read = |(index, text): (usize, &String)| {
            bannable(text, clients).map_err(|problem| Problem { index: Some(index), ..problem })
        };
        let mut networks = list.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        let mut seen = HashSet::new();
        networks.retain(|network| seen.insert(*network));
        Ok(networks)
    }
}

fn bannable(text: &str, clients: &Clients) -> Result<IpNet, Problem> {
    let Target { network, address } = Target::read(text, clients)?;
    if network.prefix_len() == 0 {
        return Err(Problem::invalid(format!("{} would ban everyone", text.trim())));
    }
    // Banning a protected IPv6 address would hit all its neighbours, and miss the one named.
    let named = address.map_or(network, IpNet::from);
    if clients.protects_all_of(named) {
        return Err(ChangeError::Protected(named).into());
    }
    Ok(network)
}

pub async fn add(
    State(limiter): State<Limiter>,
    body: Result<Json<Order>, JsonRejection>,
) -> Result<Response, Problem> {
    let Json(order) = body?;
    blocking(move || {
        let networks = order.networks(limiter.engine().policy().clients())?;
        let bans = limiter.ban(&networks, order.duration, attribution(&order.by, &order.reason))?;
        Ok((StatusCode::CREATED, answer(&limiter, bans, None)).into_response())
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lifting {
    reason: Option<String>,
    by: Option<String>,
}

pub async fn lift(
    State(limiter): State<Limiter>,
    path: Result<Path<String>, PathRejection>,
    query: Result<Query<Lifting>, QueryRejection>,
) -> Result<Json<wire::Lifted>, Problem> {
    let (Path(address), Query(Lifting { reason, by })) = (path?, query?);
    let target = Target::read(&address, limiter.engine().policy().clients())?;
    blocking(move || {
        let result = limiter.lift(target.network, attribution(&by, &reason));
        let (name, other) = (wire::name(target.network), target.covering_ban(&limiter));
        match (result, other.map(wire::Ban::from)) {
            (Ok(()), other) => Ok(Json(wire::Lifted { lifted: name, still_covered_by: other })),
            (Err(ChangeError::NotBanned(_)), Some(other)) => Err(Problem::new(
                StatusCode::NOT_FOUND,
                format!(
                    "there is no ban on exactly {name}, but the ban on {} covers {address}",
                    other.address
                ),
            )),
            (Err(error), _) => Err(error.into()),
        }
    })
    .await
}
