//! Finds the real programs and the public data that some tests need.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The two sets of components that scripts/install-tools installs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Set {
    /// Kubernetes 1.34, cosign 3, Helm 4, and the tools of which one version is enough.
    Current,
    /// Kubernetes 1.30, cosign 2 and Helm 3.
    Oldest,
}

/// The top of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A pinned program. When it is missing the test is skipped with a notice, or fails in CI.
pub fn tool(set: Set, name: &str) -> Option<PathBuf> {
    let folder = match set {
        Set::Current => "current",
        Set::Oldest => "oldest",
    };
    installed(folder, name)
}

/// A program that builds or lints a release. Skips or fails as [`tool`] does.
pub fn release_tool(name: &str) -> Option<PathBuf> {
    installed("release", name)
}

fn installed(folder: &str, name: &str) -> Option<PathBuf> {
    let path = root().join(".tools").join(folder).join("bin").join(name);
    required(
        path.exists().then_some(path),
        name,
        "run scripts/install-tools",
    )
}

/// syft or trivy, set to contact nothing of its own accord. Skips or fails as [`tool`] does.
pub fn scanner(name: &str, home: &Path) -> Option<Command> {
    let mut command = Command::new(tool(Set::Current, name)?);
    command
        .env_clear()
        .env("HOME", home)
        .env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    for setting in [
        "DISABLE_TELEMETRY",
        "SKIP_VERSION_CHECK",
        "OFFLINE_SCAN",
        "SKIP_DB_UPDATE",
        "SKIP_JAVA_DB_UPDATE",
    ] {
        command.env(format!("TRIVY_{setting}"), "true");
    }
    Some(command)
}

/// A program on PATH, from this Debian package. Skips or fails as [`tool`] does.
pub fn system_tool(name: &str, package: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::split_paths(&folders)
        .map(|it| it.join(name))
        .find(|it| it.exists());
    required(path, name, &format!("install Debian's {package}"))
}

/// A file or folder of the public test data, which is kept outside the project. Skips or fails as
/// [`tool`] does, except that a CI which cannot have the data may say so.
pub fn shared_data(path: &str) -> Option<PathBuf> {
    if std::env::var_os("PRECLEAR_WITHOUT_DATA").is_some() {
        skip("PRECLEAR_WITHOUT_DATA is set");
        return None;
    }
    let found = root().join("../shared/data").join(path);
    let name = format!("../shared/data/{path}");
    required(
        found.exists().then_some(found),
        &name,
        "put the public test data beside the checkout",
    )
}

fn required(found: Option<PathBuf>, name: &str, remedy: &str) -> Option<PathBuf> {
    if found.is_none() {
        let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        assert!(!in_ci, "{name} is missing: {remedy}");
        skip(&format!("{name} is missing: {remedy}"));
    }
    found
}

/// Writes past the test runner's capture, so that a skipped test cannot pass in silence.
fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::stderr()
        .write_all(format!("SKIPPED {test}: {why}\n").as_bytes())
        .unwrap();
}
