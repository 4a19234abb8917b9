//! Policies that fill an admission object.

use preclear_compiler::{Compiled, File, Options, compile};
use preclear_model::Finding;
use preclear_model::approval::Approvals;
use preclear_testkit::records;
use serde_json::json;

use crate::approved::{Approved, NO_IMAGES, at, digest, many};

pub(crate) fn compiled(
    spec: &str,
    images: &[String],
    options: Options,
) -> Result<Vec<File>, Finding> {
    let policy = Approved::empty().add_policy("test", spec, NO_IMAGES);
    let approvals = Approvals::new(&policy, &records::entries(&policy, images));
    Compiled::all_files(&[compile(&policy, &approvals, &options)?.0])
}

/// As many approvals over ten repositories as one client-side object takes.
pub(crate) fn fullest(spec: &str) -> Vec<String> {
    let mut images = many(4_000, 10);
    while let Err(error) = compiled(spec, &images, Options::default()) {
        let numbers: Vec<usize> = error
            .message
            .split_whitespace()
            .filter_map(|word| word.parse().ok())
            .collect();
        // Each takes 65 bytes, and more where it makes a table split. So this nears the limit from above.
        images.truncate(images.len() - (numbers[0] - numbers[1]).div_ceil(80));
    }
    images
}

/// Twenty revocations, and five exceptions after so many older ones.
pub(crate) fn emergency(older: usize) -> String {
    let reason = "A long account of the incident. ".repeat(10);
    let revoked: Vec<_> = (0..20)
        .map(|n| json!({"digest": digest(n), "reason": reason}))
        .collect();
    let urgent = (0..5).map(|n| {
        let image = at("registry.example.com/platform-team/hotfix", 9_000 + n);
        json!({"images": [image], "namespaces": ["default"], "until": "2099-01-01", "reason": reason})
    });
    format!(
        "revoked: {}\nexceptions: {}\n",
        json!(revoked),
        json!(lasting(older).chain(urgent).collect::<Vec<_>>())
    )
}

pub(crate) fn lasting(count: usize) -> impl Iterator<Item = serde_json::Value> {
    (0..count).map(|n| json!({"images": [at("old.test/app", n)], "reason": "r"}))
}
