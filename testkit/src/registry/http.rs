//! HTTP/1.1 by hand, so that a test can also break it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// The path and the query. A request to a proxy has the whole URL.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn url(&self) -> reqwest::Url {
        reqwest::Url::parse("http://registry.test")
            .unwrap()
            .join(&self.target)
            .unwrap()
    }

    pub fn parameter(&self, wanted: &str) -> Option<String> {
        self.url()
            .query_pairs()
            .find(|(name, _)| name == wanted)
            .map(|(_, value)| value.into())
    }

    pub fn authorization(&self) -> &str {
        self.headers.get("authorization").map_or("", String::as_str)
    }

    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        // A client may try TLS first, whose first byte is no letter.
        if !from.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && from.read_until(b'\n', &mut head)? > 0 {}
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        if !parsed.parse(&head).is_ok_and(|status| status.is_complete()) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let header = |it: &httparse::Header<'_>| {
            (
                it.name.to_lowercase(),
                String::from_utf8_lossy(it.value).into_owned(),
            )
        };
        let headers: BTreeMap<_, _> = parsed.headers.iter().map(header).collect();
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            from.take(length.parse().unwrap()).read_to_end(&mut body)?;
        } else if headers.contains_key("transfer-encoding") {
            while read_chunk(from, &mut body)? > 0 {}
        }
        Ok(Self {
            method: parsed.method.unwrap().into(),
            target: parsed.path.unwrap().into(),
            headers,
            body,
        })
    }
}

fn read_chunk(from: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<usize> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
    let read = from.take(size).read_to_end(body)?;
    from.read_line(&mut line).map(|_| read)
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
    pub body: Vec<u8>,
    delivery: Delivery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Whole,
    Cut,
    Never,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: BTreeMap::new(),
            body: body.into(),
            delivery: Delivery::Whole,
        }
    }

    /// An error in the form of the distribution specification.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let body = serde_json::json!({"errors": [{"code": code, "message": message}]});
        Self::new(status, body.to_string()).with("content-type", "application/json")
    }

    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.insert(header, value.to_string());
        self
    }

    /// Closes the connection halfway through.
    pub fn cut(self) -> Self {
        Self {
            delivery: Delivery::Cut,
            ..self
        }
    }

    /// Keeps the connection open and sends nothing.
    pub fn hang(self) -> Self {
        Self {
            delivery: Delivery::Never,
            ..self
        }
    }

    /// Returns whether the connection stays open.
    pub fn write(&self, method: &str, to: &mut impl Write) -> io::Result<bool> {
        let mut head = format!(
            "HTTP/1.1 {} -\r\ncontent-length: {}\r\n",
            self.status,
            self.body.len()
        );
        head.extend(
            self.headers
                .iter()
                .map(|(name, value)| format!("{name}: {value}\r\n")),
        );
        let body = if method == "HEAD" {
            &[][..]
        } else {
            &self.body
        };
        let whole = [head.as_bytes(), b"\r\n", body].concat();
        let length = match self.delivery {
            Delivery::Whole => whole.len(),
            Delivery::Cut => whole.len() - (body.len() / 2).max(2),
            Delivery::Never => 0,
        };
        to.write_all(&whole[..length])
            .map(|()| self.delivery != Delivery::Cut)
    }
}
