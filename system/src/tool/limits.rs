//! How much time, output and memory a program may take.

use std::time::Duration;

use crate::{Code, Finding};

/// The seconds that any one program may run for, in place of the default.
const TIMEOUT_VARIABLE: &str = "PRECLEAR_TOOL_TIMEOUT";
const MIB: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub(super) time: Duration,
    /// In bytes, on both streams together.
    pub(super) output: u64,
    /// In bytes, with the programs that it starts.
    pub(super) memory: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Limit {
    Time,
    Output,
    Memory,
}

impl Limits {
    /// For a program that works on files which a pull request may have written.
    pub const RENDERER: Self = Self {
        time: Duration::from_mins(5),
        output: 128 * MIB,
        memory: Some(1024 * MIB),
    };
    /// For one that talks to a cluster or a signing service.
    pub const CLIENT: Self = Self {
        time: Duration::from_mins(10),
        output: 512 * MIB,
        memory: None,
    };
    /// For one that prints a whole cluster, which is read as it comes.
    pub const LISTING: Self = Self {
        output: 16 * 1024 * MIB,
        ..Self::CLIENT
    };

    pub(super) fn with_environment(self) -> Result<Self, Finding> {
        let Some(text) = std::env::var_os(TIMEOUT_VARIABLE).filter(|text| !text.is_empty()) else {
            return Ok(self);
        };
        match text.to_str().and_then(|text| text.parse().ok()) {
            Some(seconds @ 1..) => Ok(Self {
                time: Duration::from_secs(seconds),
                ..self
            }),
            _ => Err(Finding::error(
                Code::InvalidUsage,
                format!("{TIMEOUT_VARIABLE} is {text:?}"),
            )
            .help("write a number of seconds, such as 900")),
        }
    }

    pub(super) fn passed(self, limit: Limit, program: &str) -> Finding {
        let (what, help) = match limit {
            Limit::Time => (
                format!("did not end within {} s", self.time.as_secs()),
                format!(
                    "see what it waits for. If it is only slow, set {TIMEOUT_VARIABLE} to more seconds"
                ),
            ),
            Limit::Output => (
                format!("printed more than {} MiB", self.output / MIB),
                "look for a loop in its input, or split that up".into(),
            ),
            Limit::Memory => (
                format!(
                    "took more than {} MiB of memory",
                    self.memory.unwrap_or_default() / MIB
                ),
                "look in its input for a loop, or for YAML aliases that multiply".into(),
            ),
        };
        Finding::error(
            Code::ToolFailed,
            format!("{program} {what}, and was stopped"),
        )
        .help(help)
    }
}
