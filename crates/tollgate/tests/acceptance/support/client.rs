//! An HTTP/1.1 client that normalises nothing.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
};

use super::PATIENCE;

#[derive(Clone, Debug)]
pub struct Call {
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// `line` is a method and a target: `POST /login`.
pub fn call(line: &str) -> Call {
    Call { line: line.to_owned(), headers: Vec::new(), body: Vec::new() }
}

impl Call {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// As a trusted proxy would pass it on for this client.
    pub fn from(self, client: &str) -> Self {
        self.header("X-Forwarded-For", client)
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let call = self
            .header("Content-Type", content_type)
            .header("Content-Length", &body.len().to_string());
        Self { body, ..call }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut head = format!("{} HTTP/1.1\r\n", self.line);
        if !self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("host")) {
            head.push_str("Host: api.example\r\n");
        }
        self.headers
            .iter()
            .for_each(|(name, value)| head.push_str(&format!("{name}: {value}\r\n")));
        [head.as_bytes(), b"\r\n", &self.body].concat()
    }

    /// On a connection of its own.
    pub fn send(&self, address: SocketAddr) -> Answer {
        Wire::connect(address).send(self)
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Answer {
    /// Panics if the header is repeated.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut lines = self.headers.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name));
        let first = lines.next().map(|(_, value)| value.as_str());
        assert!(lines.next().is_none(), "{name} is repeated in {self:?}");
        first
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|why| panic!("{why}: {}", self.text()))
    }
}

/// One connection.
pub struct Wire<S = TcpStream>(pub BufReader<S>);

impl Wire {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).expect("the server accepts");
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(BufReader::new(stream))
    }
}

impl<S: Read + Write> Wire<S> {
    pub fn send(&mut self, call: &Call) -> Answer {
        self.0.get_mut().write_all(&call.bytes()).expect("the request is written");
        let answer =
            if call.line.starts_with("HEAD ") { self.read_head() } else { self.read_answer() };
        answer.unwrap_or_else(|why| panic!("no answer to {}: {why}", call.line))
    }

    pub fn read_head(&mut self) -> io::Result<Answer> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if self.0.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 512];
        let mut parsed = httparse::Response::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let pair = |header: &httparse::Header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        Ok(Answer {
            status: parsed.code.unwrap(),
            headers: parsed.headers.iter().map(pair).collect(),
            body: Vec::new(),
        })
    }

    /// The next piece of a chunked body, which is empty at its end.
    pub fn read_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut size = String::new();
        self.0.read_line(&mut size)?;
        let size = usize::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        let mut chunk = vec![0; size + 2];
        self.0.read_exact(&mut chunk)?;
        chunk.truncate(size);
        Ok(chunk)
    }

    pub fn read_answer(&mut self) -> io::Result<Answer> {
        let mut answer = self.read_head()?;
        if let Some(length) = answer.header("content-length") {
            answer.body = vec![0; length.parse().unwrap()];
            self.0.read_exact(&mut answer.body)?;
        } else if answer.header("transfer-encoding").is_some() {
            while let chunk @ [_, ..] = &self.read_chunk()?[..] {
                answer.body.extend_from_slice(chunk);
            }
        } else if !matches!(answer.status, 100..200 | 204 | 304) {
            self.0.read_to_end(&mut answer.body)?;
        }
        Ok(answer)
    }
}
