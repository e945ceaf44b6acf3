//! Sets of addresses.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    str::FromStr,
};

use ipnet::{IpNet, Ipv4Net};

use crate::{InvalidValue, text::deserialize_from_str};

/// Cloudflare's published edge ranges, in the format of `clients.cloudflare_ranges`.
pub const CLOUDFLARE: &str = include_str!("cloudflare.txt");

/// An address or a CIDR range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let network =
            text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
                InvalidValue::new(format!("`{text}` is not an address or range"))
                    .with_help("write 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32")
            })?;
        // Clients with IPv4-mapped addresses are looked up as IPv4.
        Ok(Self(match (network.addr().to_canonical(), network) {
            (IpAddr::V4(address), IpNet::V6(mapped)) if mapped.prefix_len() >= 96 => {
                Ipv4Net::new_assert(address, mapped.prefix_len() - 96).into()
            }
            _ => network,
        }))
    }
}

deserialize_from_str!(Network => "an address or range in quotes");

/// Ranges merged and sorted, so that a look-up is a binary search.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    v4: Vec<(u32, u32)>,
    v6: Vec<(u128, u128)>,
}

impl Ranges {
    /// The fewest CIDR ranges that make up the set.
    pub fn networks(&self) -> impl Iterator<Item = Network> {
        let v4 = self.v4.iter().map(|(first, last)| {
            IpNet::new_assert(
                Ipv4Addr::from_bits(*first).into(),
                (first ^ last).leading_zeros() as u8,
            )
        });
        let v6 = self.v6.iter().map(|(first, last)| {
            IpNet::new_assert(
                Ipv6Addr::from_bits(*first).into(),
                (first ^ last).leading_zeros() as u8,
            )
        });
        v4.chain(v6).map(Network)
    }

    /// Whether it holds no address.
    pub fn is_empty(&self) -> bool {
        self.v4.is_empty() && self.v6.is_empty()
    }

    /// Whether one of the ranges holds the address.
    #[inline(always)]
    pub fn contains(&self, address: IpAddr) -> bool {
        fn search<T: Ord + Copy>(spans: &[(T, T)], point: T) -> bool {
            let next = spans.partition_point(|(_, last)| *last < point);
            spans.get(next).is_some_and(|(first, _)| *first <= point)
        }
        match address {
            IpAddr::V4(address) => search(&self.v4, address.to_bits()),
            IpAddr::V6(address) => match address.to_ipv4_mapped() {
                Some(address) => search(&self.v4, address.to_bits()),
                None => search(&self.v6, address.to_bits()),
            },
        }
    }
}

impl FromIterator<Network> for Ranges {
    fn from_iter<I: IntoIterator<Item = Network>>(networks: I) -> Self {
        let mut ranges = Self::default();
        for network in IpNet::aggregate(&networks.into_iter().map(|Network(net)| net).collect()) {
            match network {
                IpNet::V4(net) => ranges.v4.push((net.network().into(), net.broadcast().into())),
                IpNet::V6(net) => ranges.v6.push((net.network().into(), net.broadcast().into())),
            }
        }
        ranges.v4.sort_unstable();
        ranges.v6.sort_unstable();
        ranges
    }
}

/// One range a line, with `#` comments.
impl FromStr for Ranges {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        lines
            .map(|(line, number)| (line.split('#').next().unwrap_or_default().trim(), number))
            .filter(|(line, _)| !line.is_empty())
            .map(|(line, number)| {
                line.parse::<Network>().map_err(|why| why.prefixed(&format!("line {number}:")))
            })
            .collect()
    }
}
