//! Releases meet in real Git.

use super::{Repo, deployment};

#[test]
fn sync_repairs_a_merge_of_two_releases_of_one_repository_and_of_two_new_ones_with_no_key() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    for tag in ["v1", "v2"] {
        repo.release("web", "web", tag);
    }
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();
    let ours = repo.on_branch("ours", || {
        [
            repo.release("web", "web", "v3"),
            repo.release("x", "x", "v1"),
        ]
    });
    let theirs = repo.on_branch("theirs", || {
        [
            repo.release("web", "web", "v4"),
            repo.release("y", "y", "v1"),
        ]
    });
    repo.git("merge --quiet ours").exits(0);
    repo.git("merge --no-edit theirs").exits(1);
    assert!(repo.read("out/pins.txt").contains("<<<<<<<"));

    // Which tag the app runs is the one thing that a person decides.
    repo.write("apps/web/app.yaml", deployment("web", &theirs[0]));
    repo.run("sync --check").exits(1);
    repo.run("sync").exits(0);
    assert!(repo.files().values().all(|text| !text.contains("<<<<<<<")));
    repo.commit();
    repo.run("sync --check").exits(0);
    for image in ours.iter().chain(&theirs) {
        repo.check(image).exits(0);
    }
}
