//! A real SMTP server, aiosmtpd, that files what it receives; and a stand-in that refuses.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    thread,
};

use redis_servers::Port;
use tempfile::TempDir;

use crate::support::{eventually, process::Process};

pub struct MailServer {
    port: Port,
    folder: TempDir,
    process: Option<Process>,
}

pub struct Email {
    pub head: String,
    pub body: String,
}

impl MailServer {
    pub fn down() -> Self {
        Self { port: Port::reserve(), folder: TempDir::new().unwrap(), process: None }
    }

    pub fn up() -> Self {
        let mut server = Self::down();
        server.start(&[]);
        server
    }

    /// `kind` is `tls` for STARTTLS, or `smtps`.
    pub fn with_tls(kind: &str) -> Self {
        let mut server = Self::down();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(server.certificate(), identity.cert.pem()).unwrap();
        fs::write(server.folder.path().join("key"), identity.signing_key.serialize_pem()).unwrap();
        server.start(&[&format!("--{kind}cert=cert"), &format!("--{kind}key=key")]);
        server
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("cert")
    }

    pub fn start(&mut self, flags: &[&str]) {
        // Debian's own Python, which is the one that sees Debian's packages.
        let mut command = Command::new("/usr/bin/python3");
        command.current_dir(&self.folder).args(["-m", "aiosmtpd", "-n", "-l", &self.address()]);
        command.args(flags).args(["-c", "aiosmtpd.handlers.Mailbox", "maildir"]);
        self.process = Some(Process::spawn(&mut command));
        eventually("aiosmtpd to listen", || TcpStream::connect(self.address()).ok());
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }

    /// A `[mail]` table, open to more keys.
    pub fn table(&self) -> String {
        format!("[mail]\nsmtp = 'smtp://{}'\nfrom = 'The API <api@example.org>'\n", self.address())
    }

    pub fn emails(&self) -> Vec<Email> {
        let files = fs::read_dir(self.folder.path().join("maildir/new")).unwrap();
        let email = |file: std::io::Result<fs::DirEntry>| {
            let text = fs::read_to_string(file.unwrap().path()).unwrap().replace("\r\n", "\n");
            let (head, body) = text.split_once("\n\n").unwrap();
            Email { head: head.to_owned(), body: body.replace("=\n", "") }
        };
        files.map(email).collect()
    }

    /// Each email's recipients as SMTP named them, sorted.
    pub fn recipients(&self) -> Vec<String> {
        let mut all: Vec<_> = self.emails().iter().map(|e| e.header("X-RcptTo").unwrap()).collect();
        all.sort();
        all
    }
}

impl Email {
    pub fn header(&self, name: &str) -> Option<String> {
        let prefix = format!("{name}: ");
        self.head.lines().find_map(|line| line.strip_prefix(&prefix)).map(str::to_owned)
    }
}

/// A `[mail]` table for a server without SMTPUTF8 that refuses each recipient, as its name asks.
/// Its offer of STARTTLS is empty.
pub fn refusing_table() -> String {
    fn converse(mut stream: &TcpStream) -> io::Result<()> {
        write!(stream, "220 Ready\r\n")?;
        for line in BufReader::new(stream).lines() {
            let line = line?;
            let answer = match line.strip_prefix("RCPT TO:<") {
                Some(to) if to.starts_with("unknown") => "550 5.1.1 No such user",
                Some(to) if to.starts_with("terse") => "550 Unrouteable address",
                Some(_) => "550 5.4.5 Daily quota exceeded",
                None if line.starts_with("EHLO") => "250-Hello\r\n250 STARTTLS",
                None if line == "STARTTLS" => "454 TLS not available",
                None => "250 OK",
            };
            write!(stream, "{answer}\r\n")?;
        }
        Ok(())
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = converse(&stream)));
    format!("[mail]\nsmtp = 'smtp://{address}'\nfrom = 'api@example.org'\n")
}
