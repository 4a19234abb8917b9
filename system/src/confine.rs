//! Keeps a program that takes orders from a repository's files from acting on the machine.

use std::path::{Path, PathBuf};

use crate::{Code, Finding};

/// All that a confined program may use. It can open no TCP connection.
pub struct Confinement<'a> {
    /// The only programs that can be started.
    pub programs: &'a [PathBuf],
    /// The only folder that can be read and written, beside the system's libraries.
    pub folder: &'a Path,
}

impl Confinement<'_> {
    /// Does some work on a thread of its own. The limits bind that thread, and all that it starts.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, Finding> {
        let confined = || {
            self.enter().map_err(|cause| {
                let message = format!("this system cannot confine a program: {cause}");
                Finding::error(Code::ToolMissing, message)
                    .help("use Linux 6.7 or later, with Landlock turned on")
            })?;
            Ok(work())
        };
        let outcome = std::thread::scope(|scope| scope.spawn(confined).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    #[cfg(target_os = "linux")]
    fn enter(&self) -> Result<(), landlock::RulesetError> {
        use landlock::{
            ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
            RulesetCreatedAttr, path_beneath_rules,
        };

        const LIBRARIES: [&str; 5] = [
            "/lib",
            "/lib64",
            "/usr/lib",
            "/usr/lib64",
            "/etc/ld.so.cache",
        ];
        /// The kernel starts one of these for a program that is linked dynamically.
        const LOADERS: [&str; 4] = [
            "/lib64/ld-linux-x86-64.so.2",
            "/lib/ld-linux-aarch64.so.1",
            "/lib/ld-musl-x86_64.so.1",
            "/lib/ld-musl-aarch64.so.1",
        ];

        let everything = AccessFs::from_all(ABI::V4);
        let start = AccessFs::Execute | AccessFs::ReadFile;
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(everything)?
            .handle_access(AccessNet::from_all(ABI::V4))?
            .create()?
            .add_rules(path_beneath_rules(
                [self.folder],
                everything & !AccessFs::Execute,
            ))?
            .add_rules(path_beneath_rules(
                ["/dev/null"],
                AccessFs::ReadFile | AccessFs::WriteFile,
            ))?
            .add_rules(path_beneath_rules(LIBRARIES, AccessFs::ReadFile))?
            .add_rules(path_beneath_rules(LOADERS, start))?
            .add_rules(path_beneath_rules(self.programs, start))?
            .restrict_self()
            .map(drop)
    }

    #[cfg(not(target_os = "linux"))]
    fn enter(&self) -> Result<(), &'static str> {
        Err("it is not Linux")
    }
}
