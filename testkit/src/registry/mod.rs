//! A registry on loopback that logs its requests, and can be slow or faulty on demand.
//! cosign and crane can read from it and push to it.

mod contents;
mod http;
mod publish;

use std::io::BufReader;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use contents::Contents;
pub use http::{Request, Response};

/// Sees each request and the usual response, and returns the response to send.
type Interceptor = Arc<dyn Fn(&Request, Response) -> Response + Send + Sync>;

#[derive(Default)]
struct State {
    contents: Mutex<Contents>,
    log: Mutex<Vec<Request>>,
    delay: Mutex<Duration>,
    interceptor: Mutex<Option<Interceptor>>,
    in_flight: AtomicUsize,
    most_in_flight: AtomicUsize,
    stopped: AtomicBool,
}

/// It stops when it is dropped. Repositories are named without the host.
pub struct Registry {
    address: SocketAddr,
    state: Arc<State>,
}

impl Registry {
    /// Without the referrers API, like docker-registry, so bundles go under the fallback tag.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let registry = Self {
            address: listener.local_addr().unwrap(),
            state: Arc::default(),
        };
        let state = Arc::clone(&registry.state);
        std::thread::spawn(move || {
            let running = |_: &TcpStream| !state.stopped.load(Ordering::SeqCst);
            for connection in listener.incoming().flatten().take_while(running) {
                let state = Arc::clone(&state);
                std::thread::spawn(move || state.converse(&connection));
            }
        });
        registry
    }

    /// With the referrers API, in pages of this size.
    pub fn with_referrers(page: usize) -> Self {
        let registry = Self::start();
        registry.state.contents.lock().unwrap().page = Some(page);
        registry
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    /// Adds this to the time of every request.
    pub fn set_delay(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// Replaces any earlier interceptor.
    pub fn intercept(&self, with: impl Fn(&Request, Response) -> Response + Send + Sync + 'static) {
        *self.state.interceptor.lock().unwrap() = Some(Arc::new(with));
    }

    /// The requests since this was last called.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.log.lock().unwrap())
    }

    /// The most requests that were ever being answered at once.
    pub fn most_in_flight(&self) -> usize {
        self.state.most_in_flight.load(Ordering::SeqCst)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener, so that it sees the flag.
        drop(TcpStream::connect(self.address));
    }
}

impl State {
    fn converse(&self, mut connection: &TcpStream) -> std::io::Result<()> {
        connection.set_nodelay(true)?;
        let mut reader = BufReader::new(connection);
        loop {
            let request = Request::read(&mut reader)?;
            if self.stopped.load(Ordering::SeqCst) {
                return Ok(());
            }
            if !self
                .answer(&request)
                .write(&request.method, &mut connection)?
            {
                return Ok(());
            }
        }
    }

    fn answer(&self, request: &Request) -> Response {
        self.log.lock().unwrap().push(request.clone());
        let in_flight = self.in_flight.fetch_add(1, Ordering::SeqCst) + 1;
        self.most_in_flight.fetch_max(in_flight, Ordering::SeqCst);
        let delay = *self.delay.lock().unwrap();
        std::thread::sleep(delay);
        let usual = self.contents.lock().unwrap().serve(request);
        let interceptor = self.interceptor.lock().unwrap().clone();
        let response = match interceptor {
            Some(intercept) => intercept(request, usual),
            None => usual,
        };
        self.in_flight.fetch_sub(1, Ordering::SeqCst);
        response
    }
}
