//! No request is read so many times over that it costs much more than its size.

use tollgate_core::{BadRequest, Policy};

use crate::support::{assert_charges, policy, rule, rule_match_from};

fn with_framework(framework: &str) -> Policy {
    policy(&format!(
        "api.framework = '{framework}'\nclients.trusted_proxies = '10.0.0.1'\n{}{}",
        rule("login", "/login", ""),
        rule("rest", "/*", "host = 'a.test'\nkey = 'query.id'")
    ))
}

#[test]
fn a_long_path_is_turned_away_only_if_it_must_be_read_many_times() {
    for policy in ["generic", "spring", "wordpress"].map(with_framework) {
        let padded = format!("GET /;%2f%5c/..{}login", "/".repeat(30_000));
        let encoded_url = format!("GET /resize;w=1/{}", "a%2F".repeat(2000));
        assert_charges(&policy, &[(&padded, "login"), (&encoded_url, "")]);
        for padding in ["/a", "/;", "/.", "%2f", "//////.."] {
            let request = format!("GET /;%2f%5c/..{}", padding.repeat(30_000 / padding.len()));
            let matched = rule_match_from(&policy, "10.0.0.1", &request, "");
            assert_eq!(matched.err(), Some(BadRequest::TooLongToInterpret), "{padding}");
        }
    }
}

#[test]
fn many_methods_or_hosts_do_not_multiply_the_cost_of_a_large_request() {
    let policy = with_framework("generic");
    let names = "a,b,c,d,e,f,g,h,i,j,k,l,m,n";
    for header in ["X-HTTP-Method-Override", "X-Forwarded-Host"] {
        for (size, expected) in [(100, None), (30_000, Some(BadRequest::TooLongToInterpret))] {
            let padding = "a".repeat(size);
            for (query, line, body) in
                [(&*padding, "", ""), ("", &*padding, ""), ("", "", &*padding)]
            {
                let request = format!("POST /a?{query}\n{header}: {names}\nCookie: {line}");
                assert_eq!(
                    rule_match_from(&policy, "10.0.0.1", &request, body).err(),
                    expected,
                    "{header}"
                );
            }
        }
    }
}
