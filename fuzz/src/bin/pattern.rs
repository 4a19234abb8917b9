//! Two patterns and a repository, one a line. What is said of the patterns holds for the repository.
#![no_main]

use preclear_model::image::{Pattern, Repository};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.lines();
    let mut next = || lines.next().unwrap_or_default();
    let Ok(wide) = next().parse::<Pattern>() else {
        return;
    };
    let Ok(narrow) = next().parse::<Pattern>() else {
        return;
    };
    let Ok(repository) = next().parse::<Repository>() else {
        return;
    };
    drop(wide.to_regex());
    if narrow.matches(&repository) {
        let is_in_both = wide.matches(&repository);
        assert!(is_in_both || !wide.covers(&narrow));
        assert!(!is_in_both || wide.may_overlap(&narrow));
    }
});
