//! A program that Preclear runs hangs, prints without end, or is still running when Preclear is stopped.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use preclear_testkit::process::{Run, eventually};
use preclear_testkit::tools::{Set, tool};

use crate::approved::{Approved, NO_IMAGES, OURS};

const TARGET: &str = "---\n{apiVersion: preclear.dev/v1, kind: Target, metadata: {name: t}, spec: {sources: [app], output: out}}\n";

/// A project whose one source is built by a kustomize that is this script.
fn project(script: &str) -> (Approved, Command) {
    let project = Approved::new(OURS, NO_IMAGES);
    project
        .write("preclear.yaml", project.read("preclear.yaml") + TARGET)
        .write(
            "app/kustomization.yaml",
            "namePrefix: a-\nresources: [map.yaml]\n",
        )
        .write(
            "app/map.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}\n",
        )
        .write_program("bin/kustomize", format!("#!/bin/sh\n{script}\n"))
        .write("tmp/.keep", "");
    let mut command = project.command();
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    command
        .arg("sync")
        .env("PATH", path)
        .env("TMPDIR", project.path("tmp"));
    (project, command)
}

fn temporary_files(project: &Approved) -> usize {
    std::fs::read_dir(project.path("tmp")).unwrap().count() - 1
}

#[test]
fn a_renderer_that_hangs_or_prints_without_end_is_stopped_with_its_limit() {
    for (script, seconds, cause) in [
        ("sleep 600", "1", "kustomize did not end within 1 s"),
        ("yes", "", "kustomize printed more than 128 MiB"),
    ] {
        let (project, mut command) = project(script);
        Run::of(command.env("PRECLEAR_TOOL_TIMEOUT", seconds))
            .exits(3)
            .says(cause);
        assert_eq!(temporary_files(&project), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_alias_bomb_in_a_base_is_stopped_with_its_cause() {
    let Some(kustomize) = tool(Set::Current, "kustomize") else {
        return;
    };
    let (project, mut command) = project(&format!("exec {} \"$@\"", kustomize.display()));
    let mut bomb =
        "apiVersion: example.com/v1\nkind: Bomb\nmetadata: {name: m}\nspec:\n  a0: &a0 [x]\n"
            .to_owned();
    for level in 1..10 {
        bomb += &format!(
            "  a{level}: &a{level} [{}]\n",
            vec![format!("*a{}", level - 1); 9].join(", ")
        );
    }
    project.write("app/map.yaml", bomb);
    Run::of(&mut command).exits(3).says("aliases");
    assert_eq!(temporary_files(&project), 0);
}

#[test]
#[cfg(target_os = "linux")]
fn sigterm_leaves_no_program_and_no_temporary_folder() {
    let (project, mut command) = project("sleep 600 &\necho $$ $! > \"$HOME/started\"\nwait");
    let mut running = command.stderr(Stdio::null()).spawn().unwrap();
    let started = eventually("kustomize to start", || {
        std::fs::read_to_string(project.path("started"))
            .ok()
            .filter(|text| text.ends_with('\n'))
    });
    assert_ne!(temporary_files(&project), 0);

    Run::of(Command::new("sh").args(["-c", &format!("kill -TERM {}", running.id())])).exits(0);
    assert_eq!(running.wait().unwrap().signal(), Some(15));
    assert_eq!(temporary_files(&project), 0);
    for id in started.split_whitespace() {
        let is_running = || {
            std::fs::read_to_string(format!("/proc/{id}/status"))
                .is_ok_and(|status| !status.contains("zombie"))
        };
        eventually("its programs to end", || (!is_running()).then_some(()));
    }
}
