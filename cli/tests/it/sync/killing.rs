//! `kill -9` at any point of `sync` loses nothing.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::{Repo, deployment};

/// `-v` prints a line before each file is written and after each is removed, and the run is killed on reading it. So
/// the kills fall on every step of the writing, or just after.
#[test]
fn the_next_run_finishes_wherever_one_was_killed() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    let apps = ["a", "b", "c"];
    let mut previous = Vec::new();
    for tag in ["v1", "v2"] {
        previous = apps.iter().map(|app| repo.release(app, app, tag)).collect();
    }
    let released = apps.map(|app| format!("r.test/{app}:v3@{}", repo.publish(app, "v3")));
    repo.deploy("a", "r.test/a:v3");
    repo.edit("apps/b/app.yaml", ":v2@", ":v3@");
    repo.deploy("c", &released[2]);
    let start = repo.files();

    let mut half_done = 0;
    for writes in 1.. {
        repo.files().keys().for_each(|name| repo.remove(name));
        for (name, text) in &start {
            repo.write(name, text);
        }
        let mut command = repo.mirrored("sync -v --signing-key gate.key");
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let reached = lines
            .filter(|line| line.contains(" writing ") || line.contains(" removed "))
            .nth(writes - 1);
        child.kill().unwrap();
        child.wait().unwrap();
        if reached.is_none() {
            break;
        }

        let check = repo.run("sync --check").never_says("not trusted");
        half_done += usize::from(check.code != Some(0));
        repo.sync().exits(0);
        repo.run("sync --check").exits(0);
        let compiled = repo.read("out/preclear-test.1-of-1.yaml");
        for ((app, released), previous) in apps.iter().zip(&released).zip(&previous) {
            assert_eq!(repo.deployed(app), deployment(app, released));
            let hex = previous.rsplit_once(':').unwrap().1;
            assert!(
                compiled.contains(hex) && repo.read("out/pins.txt").contains(hex),
                "after {writes} writes"
            );
        }
    }
    assert!(half_done > 0, "no kill left work undone");
}
