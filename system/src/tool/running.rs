//! A program that has been started. Reading what it prints is also what holds it to its limits.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::limits::{Limit, Limits};
use super::process;
use crate::cleanup;

/// How often the time and the memory are looked at.
const TICK: Duration = Duration::from_millis(200);
const CHUNK: usize = 64 * 1024;
/// Only the end of standard error is ever quoted.
const MOST_STDERR: usize = 4 << 20;

enum Event {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

pub(super) struct Running {
    child: Child,
    /// The threads that send these are never joined: an orphan could keep their pipes open.
    events: Receiver<Event>,
    stdout: VecDeque<u8>,
    stderr: Vec<u8>,
    printed: u64,
    limits: Limits,
    started: Instant,
    measured: Instant,
    passed: Option<Limit>,
}

impl Running {
    pub(super) fn start(command: &mut Command, input: &[u8], limits: Limits) -> io::Result<Self> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = cleanup::spawn(command)?;
        let (sender, events) = mpsc::sync_channel(16);
        if let Some(mut stdin) = child.stdin.take().filter(|_| !input.is_empty()) {
            let input = input.to_vec();
            // A program may end without reading it.
            thread::spawn(move || stdin.write_all(&input));
        }
        if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
            forward(stdout, Event::Stdout, sender.clone());
            forward(stderr, Event::Stderr, sender);
        }
        let now = Instant::now();
        Ok(Self {
            child,
            events,
            stdout: VecDeque::new(),
            stderr: Vec::new(),
            printed: 0,
            limits,
            started: now,
            measured: now,
            passed: None,
        })
    }

    /// Waits for its end, and gives all but its standard output. Or gives the limit that it passed.
    pub(super) fn finish(mut self) -> io::Result<Result<Output, Limit>> {
        if self.read(&mut [0]).is_ok_and(|length| length > 0) {
            self.kill();
        }
        let mut pause = Duration::from_micros(100);
        while self.is_within_limits() {
            if let Some(status) = cleanup::try_wait(&mut self.child)? {
                return Ok(Ok(Output {
                    status,
                    stdout: Vec::new(),
                    stderr: self.stderr,
                }));
            }
            thread::sleep(pause);
            pause = TICK.min(2 * pause);
        }
        self.kill();
        cleanup::forget(&self.child);
        self.child.wait()?;
        Ok(Err(self.passed.unwrap_or(Limit::Time)))
    }

    fn kill(&mut self) {
        process::kill_with_descendants(self.child.id());
        // It may have ended meanwhile.
        let _ = self.child.kill();
    }

    fn is_within_limits(&mut self) -> bool {
        if self.printed > self.limits.output {
            self.passed = Some(Limit::Output);
        } else if self.started.elapsed() > self.limits.time {
            self.passed = Some(Limit::Time);
        } else if self.measured.elapsed() >= TICK {
            self.measured = Instant::now();
            if self
                .limits
                .memory
                .is_some_and(|most| process::memory(self.child.id()) > most)
            {
                self.passed = Some(Limit::Memory);
            }
        }
        self.passed.is_none()
    }
}

impl Read for Running {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stdout.is_empty() {
            if !self.is_within_limits() {
                return Err(io::Error::other("the program passed a limit"));
            }
            match self.events.recv_timeout(TICK) {
                Ok(Event::Stdout(chunk)) => {
                    self.printed += chunk.len() as u64;
                    self.stdout = chunk.into();
                }
                Ok(Event::Stderr(chunk)) => {
                    self.printed += chunk.len() as u64;
                    if self.stderr.len() > 2 * MOST_STDERR {
                        self.stderr.drain(..MOST_STDERR);
                    }
                    self.stderr.extend(chunk);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.stdout.read(buffer)
    }
}

fn forward(
    mut pipe: impl Read + Send + 'static,
    event: fn(Vec<u8>) -> Event,
    sender: SyncSender<Event>,
) {
    thread::spawn(move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            match pipe.read(&mut buffer) {
                Ok(length @ 1..) if sender.send(event(buffer[..length].to_vec())).is_ok() => {}
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => break,
            }
        }
    });
}
