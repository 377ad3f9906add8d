//! Just enough HTTP/1.1 to be a client and a server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

#[derive(Debug, Clone, Default)]
pub struct Message {
    /// The request line or the status line.
    pub line: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Message {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    /// A request's path, or a response's status.
    pub fn target(&self) -> &str {
        self.line.split(' ').nth(1).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut message = Self { line: read_line(reader)?, ..Self::default() };
        while let Some((name, value)) = read_line(reader)?.split_once(':') {
            message.headers.push((name.to_lowercase(), value.trim().into()));
        }
        if message.header("transfer-encoding").is_some() {
            while let size @ 1.. = u64::from_str_radix(&read_line(reader)?, 16).ok()? {
                reader.take(size).read_to_end(&mut message.body).ok()?;
                read_line(reader)?;
            }
            read_line(reader)?;
        } else {
            message.body =
                vec![
                    0;
                    message.header("content-length").map_or(0, |length| length.parse().unwrap())
                ];
            reader.read_exact(&mut message.body).ok()?;
        }
        Some(message)
    }
}

fn read_line(reader: &mut impl BufRead) -> Option<String> {
    let mut line = String::new();
    (reader.read_line(&mut line).ok()? > 0).then(|| line.trim_end().into())
}

/// Sends a request and leaves its response to be read.
pub fn open(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> BufReader<TcpStream> {
    let (host, path) = url.strip_prefix("http://").unwrap().split_once('/').unwrap();
    assert!(host.starts_with("127.0.0.1:"), "tests stay on loopback");
    let mut stream = TcpStream::connect(host).unwrap();
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!(
        "{method} /{path} HTTP/1.1\r\nhost: {host}\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), body].concat());
    BufReader::new(stream)
}

pub fn post(url: &str, headers: &[(&str, &str)], body: &[u8]) -> Message {
    Message::read(&mut open("POST", url, headers, body)).unwrap_or_default()
}

/// Asks as a client does that follows `http_proxy`, and returns the response's text.
pub fn through_proxy(method: &str, url: &str, body: &str) -> String {
    let (mut stream, authorization) = connect_to_proxy();
    let head = format!("{authorization}\r\ncontent-length: {}", body.len());
    write!(stream, "{method} {url} HTTP/1.1\r\nhost: shop\r\n{head}\r\n\r\n{body}").unwrap();
    Message::read(&mut BufReader::new(stream)).map_or("no answer".into(), |it| it.text())
}

/// Sends `address` some bytes that are no HTTP, through the proxy, and waits for it to hang up.
#[cfg(target_os = "linux")]
pub fn tunnel(address: &str) -> String {
    let (mut stream, authorization) = connect_to_proxy();
    write!(stream, "CONNECT {address} HTTP/1.1\r\n{authorization}\r\n\r\n").unwrap();
    let mut answer = [0; 1024];
    let mut read = |stream: &mut TcpStream| std::io::Read::read(stream, &mut answer).unwrap_or(0);
    read(&mut stream);
    let _ = stream.write_all(b"\0\0\0\x08 a query");
    while read(&mut stream) > 0 {}
    "sent".into()
}

/// A connection to the proxy that the environment names, and the header that it asks for.
fn connect_to_proxy() -> (TcpStream, String) {
    let proxy = std::env::var("http_proxy").unwrap();
    let (credentials, address) = proxy.trim_start_matches("http://").split_once('@').unwrap();
    let header = format!("proxy-authorization: Basic {}", BASE64_STANDARD.encode(credentials));
    (TcpStream::connect(address).unwrap(), header)
}
