//! A policy's `mirrors`, for clusters that rewrite image names to a cache.

mod judging;
mod releasing;

use preclear_testkit::api::pod;
use preclear_testkit::process::Run;

use crate::project::Project;

const MIRRORS: &str = "mirrors: {r.test: [m.test/r], docker.io: [m.test/hub]}\n";

fn check(project: &Project, namespace: &str, image: &str) -> Run {
    project.write("pod.json", pod(namespace, &[image]).to_string());
    project.run("check pod.json")
}
