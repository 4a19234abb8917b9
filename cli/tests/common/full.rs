//! Compiles in this process, which needs no records.

use preclear_compiler::{Compiled, File, Options, compile};
use preclear_model::Finding;
use preclear_model::approval::Approvals;
use preclear_testkit::records;

use crate::approved::{Approved, NO_IMAGES};

pub(crate) fn compiled(
    spec: &str,
    images: &[String],
    options: Options,
) -> Result<Vec<File>, Finding> {
    let policy = Approved::empty().add_policy("test", spec, NO_IMAGES);
    let approvals = Approvals::new(&policy, &records::entries(&policy, images));
    Compiled::all_files(&[compile(&policy, &approvals, &options)?.0])
}
