//! Waits until the API servers enforce what has been written. [`Probe`] explains the proof.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use preclear_compiler::probe::{self, Probe};
use serde_json::Value;

use crate::cluster::kubectl::Cluster;
use crate::{Code, Context, Error, Finding, Result};

/// A dry run speaks only for the API server that answered, and each kubectl connects anew.
const ANSWERS_IN_A_ROW: usize = 5;
/// With this between them, those answers span the second in which every API server reloads.
const PAUSE: Duration = Duration::from_millis(250);
/// No run that is still going has a marker as old as this.
const MARKER_LIFE: SignedDuration = SignedDuration::from_hours(24);

/// A clock may be off by this much before it matters to an exception.
const MOST_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub(super) struct Waiter<'a> {
    cluster: &'a Cluster,
    timeout: Duration,
    context: &'a Context<'a>,
    started: Instant,
    /// How far the cluster's clock is ahead of ours, once a marker has shown that.
    skew: SignedDuration,
}

impl<'a> Waiter<'a> {
    pub(super) fn new(cluster: &'a Cluster, timeout: Duration, context: &'a Context<'a>) -> Self {
        Self {
            cluster,
            timeout,
            context,
            started: Instant::now(),
            skew: SignedDuration::ZERO,
        }
    }

    /// With the `apiVersion` of mutating policies, it waits for those too.
    pub(super) fn until_in_force(&mut self, mutation_api: Option<&str>) -> Result<()> {
        static WAITS: AtomicUsize = AtomicUsize::new(0);
        let unique = format!(
            "{} {} {}",
            Timestamp::now(),
            std::process::id(),
            WAITS.fetch_add(1, Ordering::Relaxed)
        );
        let probe = Probe::new(mutation_api, &unique);
        let marker = probe.objects();
        let (cluster, timeout, started) = (self.cluster, self.timeout, Instant::now());

        self.context.step("Waiting for the API server", 2, |done| {
            let until = |is_so: fn(&Probe, &str) -> bool| {
                let ask = || Ok(is_so(&probe, &cluster.dry_run(&probe.request())?));
                in_a_row(ask, || started.elapsed() > timeout).inspect(|()| done())
            };
            let loaded = cluster.create(&marker).and_then(|created| {
                if let Some(created) = created {
                    self.skew = (self.context.now + self.started.elapsed()).duration_until(created);
                }
                until(Probe::is_loaded)
            });
            let deleted = cluster.delete(marker["items"].as_array().into_iter().flatten());
            loaded.and(deleted).and_then(|()| until(Probe::is_gone))
        })
    }

    pub(super) fn clock_warning(&self) -> Option<Finding> {
        if self.skew.abs() <= MOST_SKEW {
            return None;
        }
        let (side, effect) = if self.skew.is_positive() {
            ("behind", "sooner")
        } else {
            ("ahead of", "later")
        };
        let minutes = (self.skew.abs().as_secs() + 30) / 60;
        let message = format!(
            "this machine's clock is {minutes} minutes {side} the cluster's, so an exception that was made here ends that much {effect}"
        );
        Some(
            Finding::warning(Code::ClockSkew, message)
                .help("set the clock, and run `preclear except` again"),
        )
    }
}

fn in_a_row(mut ask: impl FnMut() -> Result<bool>, is_late: impl Fn() -> bool) -> Result<()> {
    let mut streak = 0;
    loop {
        streak = if ask()? { streak + 1 } else { 0 };
        if streak == ANSWERS_IN_A_ROW {
            return Ok(());
        }
        if streak == 0 && is_late() {
            let message = "the policy was applied, and dry runs have not shown it in force in time";
            let help = "apply again, with a longer --timeout if the cluster is slow";
            return Err(Error::unknown([
                Finding::error(Code::NotInForce, message).help(help)
            ]));
        }
        std::thread::sleep(PAUSE);
    }
}

/// Whether this is a marker of a run that was killed.
pub(super) fn is_dead_marker(object: &Value, now: Timestamp) -> bool {
    let metadata = &object["metadata"];
    let created = metadata["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    metadata["labels"][probe::LABEL].is_string()
        && created.is_some_and(|created| created.duration_until(now) > MARKER_LIFE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_server_that_is_behind_starts_the_count_again() {
        let mut answers = [true, false, true, true, true, true, true, false].into_iter();
        in_a_row(|| Ok(answers.next().unwrap()), || false).unwrap();
        assert_eq!(answers.len(), 1);
    }

    #[test]
    fn a_policy_that_never_loads_is_not_known_to_be_in_force() {
        let error = in_a_row(|| Ok(false), || true).unwrap_err();
        assert_eq!(
            (error.failure, error.findings[0].code),
            (crate::Failure::Unknown, Code::NotInForce)
        );
    }
}
