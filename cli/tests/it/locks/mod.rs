//! Locks, which earlier releases wrote: they are read, and `migrate` turns them into records.

mod migrating;
mod reading;

use preclear_model::approval::Entry;
use preclear_testkit::keys::Key;
use preclear_testkit::{lock, records};

use crate::common::repo::Repo;

const LOCK: &str = "preclear.lock";

impl Repo {
    /// Writes a signed lock of these images, and gives its entries.
    fn write_lock(&self, name: &str, images: &[String], key: &Key) -> Vec<Entry> {
        let entries = records::entries(&records::read_policy(&self.path("preclear.yaml")), images);
        lock::write(&self.path(name), &entries, key);
        entries
    }
}
