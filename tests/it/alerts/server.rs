//! A webhook and a mail server on loopback, which behave as a test tells them to.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

/// Stands for the token in a webhook's address.
pub const SECRET_PATH: &str = "t0ps3cr3t";

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The path and the query, or a mail's recipients.
    pub target: String,
    /// By name in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn key(&self) -> String {
        self.headers["idempotency-key"].clone()
    }
}

#[derive(Clone)]
pub enum Reply {
    Raw(String),
    /// Until the client gives up.
    Hang,
}

pub fn status(code: u16, headers: &str, body: &str) -> Reply {
    Reply::Raw(format!("HTTP/1.1 {code} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()))
}

pub fn ok() -> Reply {
    status(200, "", r#"{"code":0,"errcode":0}"#)
}

/// Its body quotes the address, as many servers' do.
pub fn failing(code: u16) -> Reply {
    status(code, "", &format!("cannot POST /{SECRET_PATH}"))
}

pub fn hanging_up() -> Reply {
    Reply::Raw(String::new())
}

pub fn twice(first: Reply, second: Reply) -> Reply {
    let (Reply::Raw(first), Reply::Raw(second)) = (first, second) else { panic!("a reply that hangs has no end") };
    Reply::Raw(first + &second)
}

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

type Keep<'a> = &'a dyn Fn(Request) -> usize;

impl Server {
    fn start(serve: impl Fn(BufReader<TcpStream>, Keep) -> Option<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, serve) = (server.requests.clone(), Arc::new(serve));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, serve) = (requests.clone(), serve.clone());
                let keep = move |request| {
                    let mut requests = requests.lock().unwrap();
                    requests.push(request);
                    requests.len() - 1
                };
                thread::spawn(move || serve(BufReader::new(stream), &keep));
            }
        });
        server
    }

    /// `reply` is given the number of each request, from 0.
    pub fn http(reply: impl Fn(usize) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(move |mut stream, keep| {
            let target = line(&mut stream)?.split(' ').nth(1)?.to_owned();
            let headers = headers(&mut stream)?;
            let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
            stream.read_exact(&mut body).ok()?;
            match reply(keep(Request { target, headers, body: String::from_utf8(body).unwrap() })) {
                Reply::Raw(text) => stream.get_mut().write_all(text.as_bytes()).ok(),
                Reply::Hang => stream.read(&mut [0]).ok().map(drop),
            }
        })
    }

    /// These replies in turn, and then only success.
    pub fn replying(replies: Vec<Reply>) -> Self {
        Self::http(move |number| replies.get(number).cloned().unwrap_or_else(ok))
    }

    pub fn working() -> Self {
        Self::replying(Vec::new())
    }

    /// Answers the mails with `codes` in turn, or hangs for 0, and then accepts them.
    pub fn smtp(codes: &'static [u16]) -> Self {
        Self::start(move |mut stream, keep| {
            let (mut answer, mut target) = ("220 ready".to_owned(), String::new());
            loop {
                stream.get_mut().write_all(format!("{answer}\r\n").as_bytes()).ok()?;
                let command = line(&mut stream)?;
                let is_rejected = command.contains("<former@");
                target.extend(command.strip_prefix("RCPT TO:").filter(|_| !is_rejected));
                answer = match command.split(' ').next()? {
                    "RCPT" if is_rejected => "550 unknown user".to_owned(),
                    "EHLO" if command.contains('[') || !command.contains('.') => "504 not fully qualified".to_owned(),
                    "EHLO" => "250-mock\r\n250 AUTH PLAIN".to_owned(),
                    "AUTH" => "235 welcome".to_owned(),
                    "QUIT" => "221 bye".to_owned(),
                    "DATA" => {
                        stream.get_mut().write_all(b"354 go on\r\n").ok()?;
                        let headers = headers(&mut stream)?;
                        let lines = std::iter::from_fn(|| line(&mut stream)).take_while(|line| line != ".");
                        let body = lines.collect::<Vec<_>>().join("\n");
                        match codes.get(keep(Request { target: target.clone(), headers, body })) {
                            Some(0) => return stream.read(&mut [0]).ok().map(drop),
                            code => format!("{} about {SECRET_PATH}", code.unwrap_or(&250)),
                        }
                    }
                    _ => "250 ok".to_owned(),
                };
            }
        })
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}/{name}?access_token={SECRET_PATH}", self.port)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn count(&self) -> usize {
        self.requests().len()
    }

    pub fn await_count(&self, count: usize) {
        for _ in 0..60_000 {
            if self.count() >= count {
                return;
            }
            thread::sleep(std::time::Duration::from_millis(1));
        }
        panic!("request {count} never came");
    }
}

fn line(stream: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    stream.read_line(&mut line).ok()?;
    line.strip_suffix("\r\n").map(str::to_owned)
}

fn headers(stream: &mut impl BufRead) -> Option<HashMap<String, String>> {
    let mut lines: Vec<String> = Vec::new();
    while let Some(line) = Some(line(stream)?).filter(|line| !line.is_empty()) {
        match lines.last_mut().filter(|_| line.starts_with(' ')) {
            Some(folded) => folded.push_str(&line),
            None => lines.push(line),
        }
    }
    let pairs = lines.iter().filter_map(|line| line.split_once(": "));
    Some(pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect())
}
