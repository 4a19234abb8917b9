//! Shows how a job is going, on standard error.

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use preclear_engine::{Finding, Progress};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Its bar is drawn only when standard error is a terminal.
#[derive(Default)]
pub(crate) struct Terminal(Mutex<Option<ProgressBar>>);

impl Terminal {
    fn with_bar(&self, change: impl FnOnce(&mut Option<ProgressBar>)) {
        if let Ok(mut bar) = self.0.lock() {
            change(&mut bar);
        }
    }
}

impl Progress for Terminal {
    fn start(&self, step: &str, items: usize) {
        if items == 0 || tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        let style = ProgressStyle::with_template("{msg} {pos}/{len} [{bar:30}] {elapsed}");
        let style = style
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::new(items as u64)
            .with_style(style)
            .with_message(step.to_owned());
        if !bar.is_hidden() {
            bar.tick();
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        self.with_bar(|current| *current = Some(bar));
    }

    fn advance(&self) {
        self.with_bar(|bar| bar.iter().for_each(|bar| bar.inc(1)));
    }

    fn finish(&self) {
        self.with_bar(|bar| bar.take().iter().for_each(ProgressBar::finish_and_clear));
    }

    fn wait_for(&self, folder: &Path) {
        super::status(format_args!(
            "Waiting for another run that is using {}.",
            folder.display()
        ));
    }

    fn remark(&self, finding: &Finding) {
        super::finding(finding);
    }
}

/// Turns on `-v`. Only our own events are shown: a dependency's may hold a header or a token.
pub(crate) fn show_details() {
    let ours = Targets::new().with_target("preclear", LevelFilter::DEBUG);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(tracing_subscriber::fmt::time::uptime())
        .with_level(false)
        .with_target(false);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
