//! A compiled project, and ways to break it.

use crate::approved::{Approved, at};
use crate::project::Project;

pub(crate) const POLICY: &str = "preclear.yaml";

/// Approves `r.test/web:v1` to `v3`, with the digests of those numbers, and compiles into `out`.
pub(crate) fn compiled(spec: &str, flags: &str) -> Approved {
    let project = Approved::new(spec, &[1, 2, 3].map(|n| at(&format!("r.test/web:v{n}"), n)));
    project.run(&format!("compile -o out {flags}")).exits(0);
    project
}

/// What Git leaves of a file that two branches changed throughout.
pub(crate) fn conflict(head: &str, incoming: &str) -> String {
    let same = head
        .lines()
        .zip(incoming.lines())
        .take_while(|(a, b)| a == b);
    let start = same.map(|(line, _)| line.len() + 1).sum();
    let (both, head, incoming) = (&head[..start], &head[start..], &incoming[start..]);
    format!("{both}<<<<<<< HEAD\n{head}=======\n{incoming}>>>>>>> release\n")
}

/// Leaves conflict markers in each record.
pub(crate) fn break_the_records(project: &Project) {
    project.edit_records(|text| conflict(text, &text.replace("r.test/", "r.test/other-")));
}
