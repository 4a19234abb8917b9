//! `verify` and `approve` beside cosign.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::Set;

use crate::measure::{Usage, row, seconds};
use crate::site::{HOST, Site};

const IMAGES: usize = 200;
const COSIGNS_AT_ONCE: usize = 8;

pub fn run(binary: &Path) {
    let (site, registry) = (Site::new(binary, "default", 1, 0), Registry::start());
    let cosign = Cosign::find(Set::Current).expect("the tools of scripts/install-tools");
    let paths: Vec<_> = (0..IMAGES).map(|n| format!("team-0/service-{n}")).collect();
    let (mut tags, mut digests) = (String::new(), String::new());
    for path in &paths {
        let digest = registry.push_signed(path, "v1", &site.key, Format::Bundle);
        tags += &format!("{HOST}/{path}:v1\n");
        digests += &format!("{HOST}/{path}@{digest}\n");
    }
    site.write("tags", &tags);
    site.write("digests", &digests);
    let preclear = |arguments: &str| {
        site.preclear(&format!("{arguments} --mirror {HOST}={}", registry.host()))
    };
    let requests_each = |work: &mut dyn FnMut()| {
        registry.take_requests();
        work();
        registry.take_requests().len() as f64 / IMAGES as f64
    };

    let ours = || Usage::of(&preclear("verify --image-list tags"), 0);
    let theirs = || {
        let next = AtomicUsize::new(0);
        let worker = || {
            while let Some(path) = paths.get(next.fetch_add(1, Ordering::Relaxed)) {
                let mut verify = cosign.verifying("verify", &site.path("key.pub"), Format::Bundle);
                Run::of(verify.arg(format!("{}/{path}:v1", registry.host()))).exits(0);
            }
        };
        let all = || {
            std::thread::scope(|scope| (0..COSIGNS_AT_ONCE).for_each(|_| drop(scope.spawn(worker))))
        };
        seconds(all)
    };
    let mut requests = [0.0; 2];
    for (place, delay) in [("on loopback", 0), ("with 50 ms a request", 50)] {
        registry.set_delay(Duration::from_millis(delay));
        let [our_usage] = Usage::compare(3, [&ours]);
        // It is a run of 200 processes, so one is enough.
        let mut their_seconds = 0.0;
        requests = [
            requests_each(&mut || _ = ours()),
            requests_each(&mut || their_seconds = theirs()),
        ];
        row(
            &format!("`verify` {IMAGES} signed images {place}"),
            format!(
                "{our_usage} ({:.0}× faster)",
                their_seconds / our_usage.seconds
            ),
            format!("cosign, eight at a time: {their_seconds:.2} s"),
        );
    }
    registry.set_delay(Duration::ZERO);
    let [ours, theirs] = requests;
    row(
        "Its requests for each image",
        format!("{ours:.2}"),
        format!("cosign {theirs:.2}"),
    );

    let approve =
        |arguments: &str| drop(Run::of(&mut preclear(&format!("approve {arguments}"))).exits(0));
    approve("--image-list tags --signing-key key.key");
    let [tag, digest] = ["tags", "digests"]
        .map(|list| requests_each(&mut || approve(&format!("--image-list {list}"))));

    row(
        "Requests of an `approve` that finds nothing new",
        format!("{tag:.2} a tag, {digest:.2} a digest"),
        String::new(),
    );
}
