//! Cutting a banned range into entries that Cloudflare accepts and that spare protected ranges.

use std::ops::RangeInclusive;

use tollgate_limiter::IpNet;

#[derive(Default)]
pub struct Cover {
    pub entries: Vec<IpNet>,
    /// Some of the ban is too narrow to list. Widening it would block bystanders.
    pub is_partial: bool,
}

/// For IPv6, the bounds that every version of Cloudflare's documentation allows.
fn accepted_prefixes(network: IpNet) -> RangeInclusive<u8> {
    match network {
        IpNet::V4(_) => 8..=32,
        IpNet::V6(_) => 12..=64,
    }
}

pub fn cover(ban: IpNet, protected: &[IpNet]) -> Cover {
    let mut cover = Cover::default();
    cover.include(ban.trunc(), protected);
    cover
}

impl Cover {
    fn include(&mut self, network: IpNet, protected: &[IpNet]) {
        if protected.iter().any(|range| range.contains(&network)) {
            return;
        }
        let (prefix, accepted) = (network.prefix_len(), accepted_prefixes(network));
        let inside: Vec<_> =
            protected.iter().copied().filter(|range| network.contains(range)).collect();
        if inside.is_empty() && accepted.contains(&prefix) {
            self.entries.push(network);
        } else if prefix >= *accepted.end() {
            self.is_partial = true;
        } else {
            for half in network.subnets(prefix + 1).into_iter().flatten() {
                self.include(half, &inside);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, Ipv6Addr};

    use super::*;

    fn networks(text: &str) -> Vec<IpNet> {
        text.split_whitespace().map(|network| network.parse().unwrap()).collect()
    }

    fn cover_of(ban: &str, protected: &str) -> Cover {
        cover(ban.parse().unwrap(), &networks(protected))
    }

    #[test]
    fn a_range_is_split_around_what_is_protected() {
        let entries = cover_of("192.0.2.0/24", "192.0.2.64/26 ::/0").entries;
        assert_eq!(entries, networks("192.0.2.0/26 192.0.2.128/25"));
        assert_eq!(cover_of("192.0.2.7/32", "192.0.2.0/24").entries, []);
    }

    #[test]
    fn what_is_too_wide_is_split() {
        assert_eq!(cover_of("10.0.0.0/7", "").entries, networks("10.0.0.0/8 11.0.0.0/8"));
        assert_eq!(cover_of("0.0.0.0/0", "127.0.0.0/8").entries.len(), 255);
        assert_eq!(cover_of("::/0", "").entries.len(), 4096);
    }

    #[test]
    fn what_is_too_narrow_is_left_out() {
        let single = cover_of("2001:db8::1/128", "");
        assert!(single.is_partial && single.entries.is_empty());
        let shared = cover_of("2001:db8::/63", "2001:db8::1/128");
        assert!(shared.is_partial);
        assert_eq!(shared.entries, networks("2001:db8:0:1::/64"));
        assert!(!cover_of("2001:db8::/63", "2001:db8::/64").is_partial);
    }

    /// `block` makes a network from a byte and how many of its bits count. Eight is the narrowest entry.
    fn check_random_cases(block: fn(u8, u8) -> IpNet, most_bits: u8) {
        let mut seed = 1_u64;
        let mut random = || {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            block((seed >> 56) as u8, (seed >> 40) as u8 % (most_bits + 1)).trunc()
        };
        for _ in 0..1000 {
            let (ban, protected) = (random(), [random(), random(), random()]);
            let entries = cover(ban, &protected).entries;
            for entry in &entries {
                assert!(ban.contains(entry));
                assert!(accepted_prefixes(*entry).contains(&entry.prefix_len()));
            }
            for unit in (0..=255).map(|byte| block(byte, 8)) {
                let is_spared =
                    protected.iter().any(|range| range.contains(&unit) || unit.contains(range));
                assert_eq!(
                    entries.iter().filter(|entry| entry.contains(&unit)).count(),
                    usize::from(ban.contains(&unit) && !is_spared),
                    "{unit} in {ban} less {protected:?}"
                );
            }
        }
    }

    #[test]
    fn each_banned_ipv4_address_is_listed_once_and_no_other() {
        check_random_cases(
            |byte, bits| IpNet::new_assert(Ipv4Addr::new(192, 0, 2, byte).into(), 24 + bits),
            8,
        );
    }

    #[test]
    fn each_wholly_banned_ipv6_subnet_is_listed_once_and_no_other() {
        check_random_cases(
            |byte, bits| {
                let address = Ipv6Addr::new(0x2001, 0xdb8, 0, byte.into(), 0, 0, 0, 0);
                IpNet::new_assert(address.into(), 56 + bits)
            },
            11,
        );
    }
}
