//! How fast one registry may be asked, and which of its endpoints are not worth asking.

use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::locked;

/// After this many reads in a row have spent all their retries, an endpoint is taken to be down.
/// Otherwise an outage would cost a full round of timeouts for every image.
const GIVE_UP_AFTER: u32 = 16;
const FIRST_GAP: Duration = Duration::from_millis(25);
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// Registries often serve these from different backends, so one fails without the others.
#[derive(Debug, Clone, Copy)]
pub(super) enum Endpoint {
    Manifests,
    Blobs,
    Referrers,
    Tags,
}

/// Prints as it is in a URL.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Manifests => "manifests",
            Self::Blobs => "blobs",
            Self::Referrers => "referrers",
            Self::Tags => "tags",
        })
    }
}

/// Requests go out freely until a 429. Each 429 then widens the gap between them by half, and each
/// answer narrows it a little, so the rate settles near the registry's limit.
#[derive(Default)]
pub(super) struct Pace {
    state: Mutex<State>,
    /// When the last request left. Those that wait for this lock are the queue.
    last_sent: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct State {
    gap: Duration,
    widened: Option<Instant>,
    last_answer: Option<Instant>,
    endpoints: [Health; 4],
}

#[derive(Default)]
struct Health {
    has_answered: bool,
    failures_in_a_row: u32,
}

impl Pace {
    pub(super) async fn wait_for_turn(&self) {
        if locked(&self.state).gap.is_zero() {
            return;
        }
        let mut last_sent = self.last_sent.lock().await;
        let gap = locked(&self.state).gap;
        if let Some(last_sent) = *last_sent {
            tokio::time::sleep_until(last_sent + gap).await;
        }
        *last_sent = Some(Instant::now());
    }

    pub(super) fn note_answer(&self, endpoint: Endpoint) {
        let mut state = locked(&self.state);
        state.endpoints[endpoint as usize] = Health {
            has_answered: true,
            failures_in_a_row: 0,
        };
        state.last_answer = Some(Instant::now());
        let narrower = state.gap.mul_f64(0.95);
        state.gap = if narrower < FIRST_GAP / 10 {
            Duration::ZERO
        } else {
            narrower
        };
    }

    /// Notes a 429 for a request that left at `sent`.
    pub(super) fn slow_down(&self, endpoint: Endpoint, sent: Instant) {
        let mut state = locked(&self.state);
        // An endpoint that refuses everything is broken, and must not hold up the others. Requests
        // that left together are refused together, and count as one.
        let is_news = state.widened.is_none_or(|widened| widened <= sent);
        if state.endpoints[endpoint as usize].has_answered && is_news {
            state.gap = state.gap.mul_f64(1.5).clamp(FIRST_GAP, LONGEST_GAP);
            state.widened = Some(Instant::now());
        }
    }

    /// Whether this endpoint works at all, and the registry has answered anything since then.
    pub(super) fn has_answered_since(&self, endpoint: Endpoint, time: Instant) -> bool {
        let state = locked(&self.state);
        state.endpoints[endpoint as usize].has_answered && state.last_answer >= Some(time)
    }

    pub(super) fn note_failure(&self, endpoint: Endpoint) {
        locked(&self.state).endpoints[endpoint as usize].failures_in_a_row += 1;
    }

    pub(super) fn is_down(&self, endpoint: Endpoint) -> bool {
        locked(&self.state).endpoints[endpoint as usize].failures_in_a_row >= GIVE_UP_AFTER
    }
}
