//! The decision listener, which sees a request's head and nothing else.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::Deserialize;

use super::{Listen, Mistake, settings, settings::Settings};
use crate::{
    Peer, Policy,
    identity::Hop,
    normalize::Framework,
    rules::{KeyPart, Mode, Rule},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Decision {
    /// Where callers connect. Off when unset.
    pub listen: Option<Listen>,
    /// The operator's word that WordPress runs the plugin, and so ignores `rest_route` in a form.
    pub wordpress_plugin: bool,
    /// Whether Spring may take a POST's method from a `_method` field of its form.
    pub spring_method_filter: bool,
}

impl Default for Decision {
    fn default() -> Self {
        Self { listen: None, wordpress_plugin: false, spring_method_filter: true }
    }
}

fn unseen(what: &str, way_out: &str) -> String {
    format!("the decision listener cannot see {what}\n{way_out}, or use the proxy in its place")
}

/// Refuses a policy that the listener could enforce only in part.
pub(super) fn check(settings: &Settings, rules: &[Rule]) -> Result<(), Mistake> {
    if settings.decision.listen.is_none() {
        return Ok(());
    }
    if let Some(vouch) = &settings.auth.vouch {
        let what = "the response, in which the origin names the user for [auth.vouch]";
        return Err(Mistake::at(vouch, unseen(what, "remove the table")));
    }
    if !settings.response.headers_on_public {
        let what = "the response, whose Cache-Control `headers_on_public = false` depends on";
        return Err(Mistake::nowhere(unseen(what, "set `response.headers = []` instead")));
    }
    if settings.api.framework == Framework::WordPress && !settings.decision.wordpress_plugin {
        return Err(Mistake::nowhere(unseen(
            "the body, where a `rest_route` form field makes WordPress run another route",
            "install integrations/wordpress/tollgate.php and set `decision.wordpress_plugin = true`",
        )));
    }
    let mut in_force = settings.rule.iter().zip(rules).filter(|(_, rule)| rule.mode != Mode::Off);
    in_force.try_for_each(|(written, rule)| check_rule(settings, written, rule))
}

fn check_rule(settings: &Settings, written: &settings::Rule, rule: &Rule) -> Result<(), Mistake> {
    let (name, framework) = (&rule.name, settings.api.framework);
    let refuse =
        |what: String, way_out: &str| Err(Mistake::at(&written.name, unseen(&what, way_out)));
    if !rule.refund_on.is_empty() {
        let what = format!("the response, whose status rule `{name}` needs for `refund_on`");
        return refuse(what, "remove `refund_on`");
    }
    if rule.concurrency.is_some() {
        let what = format!("the response end, which rule `{name}` needs for `concurrency`");
        return refuse(what, "remove `concurrency`");
    }
    if let Some(part) = rule.parts().find(|part| part.reads_body(framework)) {
        let what = match part {
            KeyPart::Path(_) => {
                format!("the body, which in WordPress can replace the `{part}` of rule `{name}`")
            }
            _ => format!("the body, which rule `{name}` reads for `{part}`"),
        };
        return refuse(what, "count by something else");
    }
    if framework == Framework::Spring
        && settings.decision.spring_method_filter
        && !rule.is_exempt()
        && rule.patterns.iter().any(|pattern| pattern.takes_post_only_by_override())
    {
        return refuse(
            format!("the body, where a `_method` form field can take a POST to rule `{name}`"),
            "add POST to its methods, set `decision.spring_method_filter = false` if \
             HiddenHttpMethodFilter is off",
        );
    }
    Ok(())
}

impl Policy {
    /// Whether `serve` opens the proxy's listeners.
    pub fn has_proxy(&self) -> bool {
        self.decision.listen.is_none()
            || self.proxy.upstream.is_some() && !self.proxy.listen.0.is_empty()
    }

    /// Whether any rule looks at the host.
    pub fn has_host_rules(&self) -> bool {
        self.has_host_rules
    }

    /// Whether this peer may describe requests: a listed proxy or, while none is listed, this machine.
    #[inline]
    pub fn trusts_caller(&self, caller: Peer) -> bool {
        let is_local = match caller {
            Peer::Ip(address) => {
                [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].contains(&address)
            }
            Peer::Unix => true,
        };
        is_local && self.clients.proxies.is_empty() && !self.clients.trust_unix
            || self.clients.hop(caller) == Hop::Proxy
    }
}
