//! What went wrong with one attempt, and when to make another.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A registry that asks for longer has run out of quota, and waiting would only hang the build.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) enum RequestError {
    /// The registry says that there is no such thing.
    Absent(String),
    /// Another attempt may succeed, after the wait that the server asks for.
    Transient(String, Option<Duration>),
    /// The same for a 429, if fewer attempts are made.
    Throttled(String, Option<Duration>),
    /// Another attempt would end the same way, until a setting changes.
    Fatal(String),
    /// What is there can never be verified.
    Unsupported(String),
}

impl RequestError {
    pub(super) fn transient(why: impl Into<String>) -> Self {
        Self::Transient(why.into(), None)
    }

    /// Says whose answer it was.
    pub(super) fn of(mut self, server: &str) -> Self {
        let (Self::Absent(why)
        | Self::Transient(why, _)
        | Self::Throttled(why, _)
        | Self::Fatal(why)
        | Self::Unsupported(why)) = &mut self;
        *why = format!("{server}: {why}");
        self
    }
}

/// How long to wait after this many earlier retries, unless that is too long.
pub(super) fn pause(retries: u32, retry_after: Option<Duration>) -> Option<Duration> {
    let backoff = (FIRST_PAUSE * (1 << retries.min(6))).min(LONGEST_PAUSE);
    // Jitter keeps the requests that failed together from coming back together.
    let jitter = (RandomState::new().hash_one(retries) % 500) as f64 / 1000.0;
    let backoff = backoff.mul_f64(1.0 - jitter);
    match retry_after {
        Some(asked) if asked > LONGEST_PAUSE => None,
        asked => Some(asked.unwrap_or_default().max(backoff)),
    }
}

/// `Retry-After` is a number of seconds or a date (RFC 9110, 10.2.3).
pub(super) fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = header.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::parse(header).ok()?.timestamp();
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_as_seconds_or_as_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let read = |header| retry_after(header, now).map(|wait| wait.as_secs());
        assert_eq!(read("7"), Some(7));
        assert_eq!(read("Thu, 01 Jan 2026 00:00:09 GMT"), Some(9));
        assert_eq!(read("Wed, 31 Dec 2025 00:00:00 GMT"), Some(0));
        assert_eq!(read("soon"), None);
    }

    #[test]
    fn pauses_grow_and_are_never_shorter_than_the_registry_asked() {
        assert!(pause(0, None) < pause(2, None));
        assert!(pause(u32::MAX, None) <= Some(LONGEST_PAUSE));
        assert_eq!(
            pause(0, Some(Duration::from_secs(5))),
            Some(Duration::from_secs(5))
        );
        assert_eq!(pause(0, Some(Duration::from_secs(3600))), None);
    }
}
