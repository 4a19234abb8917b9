//! What a release stored opens in every later one. The fixtures in cli/tests/formats are never edited.
//!
//! | Fixture | Written by | Holds |
//! |---|---|---|
//! | `v1` | 7047f79 | A policy with every field of its time, and its lock |
//! | `locks-v1` | 7047f79 | A lock for each of two teams, and the compiled folder |
//! | `records-v1` | ba94b2c | Records of two teams, a Target and `pins.txt` |
//! | `targets-v1` | ba94b2c | Records, pins of a file, an overlay and a chart, `pins.txt` and the compiled folder |

mod locks;
mod records;

use preclear_testkit::tools::root;
use walkdir::WalkDir;

use crate::project::Project;

/// A copy of a fixture.
fn stored(name: &str) -> Project {
    let project = Project::new();
    let folder = root().join("cli/tests/formats").join(name);
    for entry in WalkDir::new(&folder).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry
                .path()
                .strip_prefix(&folder)
                .unwrap()
                .to_str()
                .unwrap();
            project.write(name, std::fs::read(entry.path()).unwrap());
        }
    }
    project
}
