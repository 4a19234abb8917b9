//! Stands between kubectl and a test cluster, so that a test can see each request and hold it up.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::api::Api;

pub struct Proxy {
    port: u16,
    is_stopped: Arc<AtomicBool>,
}

#[derive(Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Proxy {
    /// Each request goes on to the API server when `before` has returned.
    pub fn start(api: &Api, before: impl Fn(&Request) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let is_stopped = Arc::new(AtomicBool::new(false));
        let (api, before, stop) = (api.clone(), Arc::new(before), Arc::clone(&is_stopped));
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !stop.load(Ordering::Relaxed))
            {
                let (api, before) = (api.clone(), Arc::clone(&before));
                std::thread::spawn(move || serve(&stream, &api, &*before));
            }
        });
        Self { port, is_stopped }
    }

    /// Its one context is `test`.
    pub fn kubeconfig(&self) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": format!("http://127.0.0.1:{}", self.port)}}],
        });
        config.to_string()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        // Wakes the listener.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(mut stream: &TcpStream, api: &Api, before: &dyn Fn(&Request)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let request = read(&mut reader)?;
        before(&request);
        let response = api.forward(&request);
        let mut head = format!("HTTP/1.1 {}\r\n", response.status());
        for (name, value) in response
            .headers()
            .iter()
            .filter(|(name, _)| ["content-type", "warning"].contains(&name.as_str()))
        {
            head += &format!("{name}: {}\r\n", value.to_str().ok()?);
        }
        let body = response.bytes().ok()?;
        head += &format!("content-length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), &body].concat()).ok()?;
    }
}

fn read(reader: &mut impl BufRead) -> Option<Request> {
    let first = line(reader)?;
    let mut words = first.split(' ').map(String::from);
    let (method, path) = (words.next()?, words.next()?);
    let mut headers = Vec::new();
    while let Some((name, value)) = line(reader)?.split_once(": ") {
        headers.push((name.to_lowercase(), value.to_owned()));
    }

    let header = |wanted: &str| headers.iter().find(|(name, _)| name == wanted);
    let mut body = Vec::new();
    if let Some((_, length)) = header("content-length") {
        reader
            .take(length.parse().ok()?)
            .read_to_end(&mut body)
            .ok()?;
    } else if header("transfer-encoding").is_some() {
        loop {
            let length = u64::from_str_radix(&line(reader)?, 16).ok()?;
            reader.take(length).read_to_end(&mut body).ok()?;
            line(reader)?;
            if length == 0 {
                break;
            }
        }
    }
    Some(Request {
        method,
        path,
        headers,
        body,
    })
}

fn line(reader: &mut impl BufRead) -> Option<String> {
    reader.lines().next()?.ok()
}
