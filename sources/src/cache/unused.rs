//! Deletes the fetched charts and artifacts that no source asks for any more.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use preclear_system::cleanup::TempFolder;

use crate::files;

const MOST_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);

pub(crate) fn mark_as_used(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.set_modified(SystemTime::now()));
}

/// The days count back from the last use of any, so that a holiday does not empty the cache.
pub(crate) fn delete_unused(charts: &Path) {
    let dated = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?, path));
    let all = files::list(charts).unwrap_or_default().into_iter();
    let all: Vec<_> = all.filter_map(dated).collect();
    let Some((last_use, _)) = all.iter().max() else {
        return;
    };
    let last_use = SystemTime::now().min(*last_use);
    for (used, folder) in &all {
        // It is moved first, so that a killed run leaves no half of a chart for the next to trust.
        if last_use
            .duration_since(*used)
            .is_ok_and(|it| it > MOST_UNUSED)
            && let Ok(bin) = TempFolder::new_in(charts)
        {
            let _ = fs::rename(folder, bin.path().join("unused"));
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_chart_that_has_gone_unused_for_a_month_while_others_were_used_is_deleted() {
        let charts = tempfile::TempDir::new().unwrap();
        for (name, days) in [("old", 100), ("recent", 80), ("last", 60)] {
            let folder = charts.path().join(name);
            fs::create_dir(&folder).unwrap();
            let then = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
            File::open(folder).unwrap().set_modified(then).unwrap();
        }
        let left = || {
            delete_unused(charts.path());
            files::list(charts.path()).unwrap()
        };
        assert_eq!(left(), ["last", "recent"].map(|it| charts.path().join(it)));

        mark_as_used(&charts.path().join("recent"));
        assert_eq!(left(), [charts.path().join("recent")]);
    }
}
