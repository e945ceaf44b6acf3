//! The program and names in `docs/client.md` as it was released. Programs that followed that page
//! must keep working, so a change that breaks one of these tests is wrong: never edit them to fit.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use tokio::time::{Instant, sleep};
use tollgate_client::{GaveUp, Pacer, Reason};

const OFFERS: &str = "http://api.example/offers";

type Headers = &'static [(&'static str, &'static str)];

/// Middleware that stands in for the network, and gives every request the same answer.
struct Server {
    status: u16,
    headers: Headers,
    latency: Duration,
    began: Instant,
    arrivals: Mutex<Vec<Duration>>,
}

impl Server {
    fn answering(status: u16, headers: Headers) -> Arc<Self> {
        Self::answering_after(Duration::ZERO, status, headers)
    }

    fn answering_after(latency: Duration, status: u16, headers: Headers) -> Arc<Self> {
        let (began, arrivals) = (Instant::now(), Mutex::default());
        Arc::new(Self { status, headers, latency, began, arrivals })
    }

    fn behind(self: &Arc<Self>, pacer: Pacer) -> ClientWithMiddleware {
        ClientBuilder::new(reqwest::Client::new()).with(pacer).with_arc(self.clone()).build()
    }

    /// When each request came, in milliseconds of Tokio's paused clock.
    fn arrivals(&self) -> Vec<u128> {
        self.arrivals.lock().unwrap().iter().map(Duration::as_millis).collect()
    }
}

#[async_trait::async_trait]
impl Middleware for Server {
    async fn handle(
        &self,
        _: Request,
        _: &mut http::Extensions,
        _: Next<'_>,
    ) -> Result<Response, Error> {
        self.arrivals.lock().unwrap().push(self.began.elapsed());
        sleep(self.latency).await;
        let mut response = http::Response::builder().status(self.status);
        for (name, value) in self.headers {
            response = response.header(*name, *value);
        }
        Ok(response.body("").unwrap().into())
    }
}

async fn send_together(client: &ClientWithMiddleware, count: usize) {
    for answer in join_all((0..count).map(|_| client.get(OFFERS).send())).await {
        assert_eq!(answer.unwrap().status(), 200);
    }
}

/// The page names no field of `GaveUp`, so this reads what its program prints.
#[track_caller]
fn assert_gave_up(answer: Result<Response, Error>, reason: Reason) {
    let printed = format!("{:?}", GaveUp::within(&answer.unwrap_err()).unwrap());
    assert!(printed.contains(&format!("{reason:?}")), "{printed}");
}

#[tokio::test]
async fn the_program_prints_a_status_and_tells_a_network_error_from_giving_up() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/offers", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for answer in ["HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n", ""] {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(answer.as_bytes()).unwrap();
        }
    });

    let direct = reqwest::Client::builder().no_proxy().build().unwrap();
    let client = Pacer::new().rate(5, Duration::from_secs(1)).wrap(direct);
    for expected in ["200 OK", "None"] {
        let printed = match client.get(&url).send().await {
            Ok(response) => format!("{}", response.status()),
            Err(error) => format!("{:?}", GaveUp::within(&error)),
        };
        assert_eq!(printed, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_spreads_the_requests_of_all_clones_for_each_host_and_port() {
    let server = Server::answering(200, &[]);
    let client = server.behind(Pacer::new().rate(5, Duration::from_secs(1)));
    send_together(&client, 2).await;
    send_together(&client.clone(), 2).await;
    client.get("http://api.example:8080/offers").send().await.unwrap();
    assert_eq!(server.arrivals(), [0, 200, 400, 600, 600]);
}

#[tokio::test(start_paused = true)]
async fn one_request_goes_first_and_parallelism_bounds_the_rest() {
    for (pacer, at_once) in [(Pacer::new(), 5), (Pacer::new().parallelism(2), 2)] {
        let server = Server::answering_after(Duration::from_millis(100), 200, &[]);
        send_together(&server.behind(pacer), at_once + 2).await;
        assert_eq!(server.arrivals(), [vec![0], vec![100; at_once], vec![200]].concat());
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_is_waited_out_in_each_style_of_header() {
    const DATE: (&str, &str) = ("date", "Sun, 09 Sep 2001 01:46:40 GMT");
    let styles: [Headers; 4] = [
        &[("ratelimit", r#""all";r=0;t=30"#)],
        &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "30")],
        &[("x-rate-limit-remaining", "0"), ("x-rate-limit-reset", "30")],
        &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1000000030"), DATE],
    ];
    for headers in styles {
        let server = Server::answering(200, headers);
        send_together(&server.behind(Pacer::new()), 2).await;
        assert_eq!(server.arrivals(), [0, 30_000], "{headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_429_is_retried_five_times_with_a_doubling_backoff() {
    let server = Server::answering(429, &[]);
    assert_gave_up(server.behind(Pacer::new()).get(OFFERS).send().await, Reason::Retries);
    let arrivals = server.arrivals();
    assert_eq!(arrivals.len(), 6);
    for (pair, backoff) in arrivals.windows(2).zip([1000, 2000, 4000, 8000, 16_000]) {
        assert!((backoff..=backoff * 5 / 4 + 1).contains(&(pair[1] - pair[0])), "{arrivals:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_obeyed_up_to_max_retries() {
    let server = Server::answering(429, &[("retry-after", "10")]);
    let client = server.behind(Pacer::new().max_retries(2));
    assert_gave_up(client.get(OFFERS).send().await, Reason::Retries);
    assert_eq!(server.arrivals(), [0, 10_000, 20_000]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_past_max_wait_is_not_begun() {
    let patient = Pacer::new().max_wait(Duration::from_secs(160));
    for (pacer, attempts) in [(Pacer::new(), 3), (patient, 4)] {
        let server = Server::answering(429, &[("retry-after", "50")]);
        assert_gave_up(server.behind(pacer).get(OFFERS).send().await, Reason::Wait);
        assert_eq!(server.arrivals(), [0, 50_000, 100_000, 150_000][..attempts]);
        assert_eq!(server.began.elapsed().as_secs(), 50 * (attempts as u64 - 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_must_wait_too_long_fails_at_once_and_others_are_sent() {
    let server = Server::answering(429, &[("retry-after", "3600")]);
    let client = server.behind(Pacer::new());
    for (url, sent) in [(OFFERS, 1), (OFFERS, 1), ("http://api.example/users", 2)] {
        assert_gave_up(client.get(url).send().await, Reason::Wait);
        assert_eq!(server.arrivals(), vec![0; sent]);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_stream_nor_another_status_is_retried() {
    let server = Server::answering(429, &[]);
    let stream = reqwest::Body::wrap("an upload".to_owned());
    let answer = server.behind(Pacer::new()).post(OFFERS).body(stream).send().await;
    assert_gave_up(answer, Reason::StreamedBody);
    assert_eq!(server.arrivals(), [0]);

    let server = Server::answering(503, &[]);
    assert_eq!(server.behind(Pacer::new()).get(OFFERS).send().await.unwrap().status(), 503);
    assert_eq!(server.arrivals(), [0]);
}
