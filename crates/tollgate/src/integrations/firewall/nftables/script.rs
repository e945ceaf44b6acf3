//! Writing scripts for `nft`. The kernel applies each whole or not at all.

use std::{collections::BTreeMap, fmt, net::IpAddr, num::NonZeroU16};

use tollgate_core::{
    Policy,
    time::{DAY, Millis, SECOND},
};
use tollgate_limiter::IpNet;

use crate::config::Nftables;

/// The kernel rounds down to its ticks, and takes a timeout of zero for none.
const SHORTEST_TIMEOUT: Millis = 20;

/// When the ban on each network ends, as a Unix time.
pub type BanExpiries = BTreeMap<IpNet, Millis>;

/// All that the policy says about the table.
#[derive(PartialEq)]
pub struct Layout {
    pub table: String,
    ports: Vec<NonZeroU16>,
    protected: Vec<IpNet>,
}

impl Layout {
    pub fn of(settings: &Nftables, policy: &Policy) -> Self {
        Self {
            table: settings.table.get_ref().clone(),
            ports: settings.ports.get_ref().clone(),
            protected: policy.clients().protected().collect(),
        }
    }
}

/// Each prefix length has a hash set, because one set of intervals refuses bans that overlap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BanSet {
    mask: IpAddr,
    prefix_length: u8,
}

impl BanSet {
    pub fn of(network: &IpNet) -> Self {
        Self { mask: network.netmask(), prefix_length: network.prefix_len() }
    }
}

impl fmt::Display for BanSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "banned_{}_{}", family(self.mask.is_ipv6()).1, self.prefix_length)
    }
}

/// The names of a family's header, and of its addresses.
fn family(is_ipv6: bool) -> (&'static str, &'static str) {
    if is_ipv6 { ("ip6", "ipv6") } else { ("ip", "ipv4") }
}

pub struct Script {
    table: String,
    text: String,
}

impl Script {
    pub fn new(table: &str) -> Self {
        Self { table: table.to_owned(), text: String::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Adding first makes it no error for the table to be missing.
    pub fn remove_table(&mut self) {
        self.push("add table", "");
        self.push("delete table", "");
    }

    pub fn replace_table(&mut self, layout: &Layout) {
        self.remove_table();
        self.push("add table", "");
        self.push("add chain", "guard");
        for is_ipv6 in [false, true] {
            let (header, kind) = family(is_ipv6);
            let set = format!("protected_{kind}");
            self.push("add set", &format!("{set} {{ type {kind}_addr; flags interval; }}"));
            let ranges = layout.protected.iter().filter(|range| range.addr().is_ipv6() == is_ipv6);
            if let ranges @ [_, ..] = &ranges.map(IpNet::to_string).collect::<Vec<_>>()[..] {
                self.push("add element", &format!("{set} {{ {} }}", ranges.join(", ")));
            }
            self.push("add rule", &format!("guard {header} saddr @{set} accept"));
        }
        // No rule spares established connections, so a ban silences those too.
        let ports: Vec<_> = layout.ports.iter().map(ToString::to_string).collect();
        self.push("add chain", "input { type filter hook input priority -10; policy accept; }");
        self.push("add rule", &format!("input tcp dport {{ {} }} jump guard", ports.join(", ")));
    }

    pub fn add_set(&mut self, set: BanSet) {
        let (header, kind) = family(set.mask.is_ipv6());
        self.push("add set", &format!("{set} {{ type {kind}_addr; flags timeout; }}"));
        self.push("add rule", &format!("guard {header} saddr & {} == @{set} drop", set.mask));
    }

    pub fn ban(&mut self, bans: &BanExpiries, now: Millis) {
        self.push_elements("add element", bans, |address, until| {
            let left = until.saturating_sub(now).max(SHORTEST_TIMEOUT);
            // `nft` refuses a large number in any one unit.
            format!("{address} timeout {}d{}s{}ms", left / DAY, left % DAY / SECOND, left % SECOND)
        });
    }

    /// Adding first makes it no error for an element to have run out already.
    pub fn lift(&mut self, bans: &BanExpiries) {
        for command in ["add element", "delete element"] {
            self.push_elements(command, bans, |address, _| address.to_string());
        }
    }

    fn push_elements(
        &mut self,
        command: &str,
        bans: &BanExpiries,
        element: impl Fn(IpAddr, Millis) -> String,
    ) {
        let mut by_set = BTreeMap::<_, Vec<_>>::new();
        for (network, until) in bans {
            by_set.entry(BanSet::of(network)).or_default().push(element(network.network(), *until));
        }
        for (set, elements) in by_set {
            self.push(command, &format!("{set} {{\n{}\n}}", elements.join(",\n")));
        }
    }

    fn push(&mut self, command: &str, rest: &str) {
        self.text.extend([command, " inet ", &self.table, " ", rest, "\n"]);
    }
}

/// Whether a listing of the table shows the rules that the scripts put there.
pub fn has_all_rules(listing: &str, ban_sets: usize) -> bool {
    let count = |verdict| listing.lines().filter(|line| line.ends_with(verdict)).count();
    [" jump guard", " accept", " drop"].map(count) == [1, 2, ban_sets]
}
