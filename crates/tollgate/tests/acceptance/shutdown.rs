//! Stopping behind a load balancer that polls `/readyz`.

use std::{thread::sleep, time::Duration};

use rustix::process::Signal;

use crate::support::{
    client::call,
    site::{Site, limit_all},
};

const NOTICE: &str = "still accepting";

/// Polled so slowly that the notice outlasts any pause of a busy machine.
fn polled() -> Site {
    let site = Site::start(&limit_all("9/h"));
    for pause in [0, 600, 3400] {
        sleep(Duration::from_millis(pause));
        assert_eq!(call("GET /readyz").send(site.admin).status, 200);
    }
    site
}

#[test]
fn after_sigterm_a_polled_gateway_is_not_ready_but_accepts_until_a_second_signal() {
    let mut site = polled();
    site.signal(Signal::TERM);
    site.await_log(NOTICE);
    assert_eq!(call("GET /readyz").send(site.admin).status, 503);
    assert_eq!(site.send(&call("GET /")).text(), "ok");
    site.stop();
    site.start_again();
    assert_eq!(site.send(&call("GET /")).number("x-ratelimit-remaining"), 7);
}

#[test]
fn sigint_gives_no_notice() {
    let mut site = polled();
    site.signal(Signal::INT);
    assert!(site.gateway.await_exit().success());
    assert!(!site.log().contains(NOTICE));
}

#[test]
fn a_script_that_waited_for_the_start_gets_no_notice() {
    let mut site = Site::start(&limit_all("9/h"));
    assert_eq!(call("GET /readyz").send(site.admin).status, 200);
    site.stop();
    assert!(!site.log().contains(NOTICE));
}
