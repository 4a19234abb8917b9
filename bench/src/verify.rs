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
    let digests = paths
        .iter()
        .map(|path| registry.push_signed(path, "v1", &site.key, Format::Bundle));
    site.write(
        "digests",
        &String::from_iter(
            paths
                .iter()
                .zip(digests)
                .map(|(path, it)| format!("{HOST}/{path}@{it}\n")),
        ),
    );
    site.write(
        "tags",
        &String::from_iter(paths.iter().map(|path| format!("{HOST}/{path}:v1\n"))),
    );
    let preclear = |arguments: &str| {
        site.preclear(&format!("{arguments} --mirror {HOST}={}", registry.host()))
    };
    let requests_each = |work: &dyn Fn()| {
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
        Usage {
            processor_seconds: 0.0,
            seconds: seconds(all),
            megabytes: 0.0,
        }
    };
    for (place, delay, factor) in [("on loopback", 0, 10.0), ("with 50 ms a request", 50, 5.0)] {
        registry.set_delay(Duration::from_millis(delay));
        let [ours, theirs] = Usage::compare(3, [&ours, &theirs]);
        let faster = theirs.seconds / ours.seconds;
        row(
            &format!("`verify` {IMAGES} signed images {place}"),
            format!("{ours} ({faster:.0}× faster)"),
            format!("cosign, eight at a time: {:.2} s", theirs.seconds),
            Some((
                &format!("{factor}× faster, under 50 MB"),
                faster >= factor && ours.megabytes < 50.0,
            )),
        );
    }
    registry.set_delay(Duration::ZERO);
    let [ours, theirs] =
        [&ours as &dyn Fn() -> Usage, &theirs].map(|verify| requests_each(&|| _ = verify()));
    row(
        "Its requests for each image",
        format!("{ours:.2}"),
        format!("cosign {theirs:.2}"),
        Some(("at most 5", ours <= 5.0)),
    );

    let approve =
        |arguments: &str| drop(Run::of(&mut preclear(&format!("approve {arguments}"))).exits(0));
    approve("--image-list tags --signing-key key.key");
    let [tag, digest] =
        ["tags", "digests"].map(|list| requests_each(&|| approve(&format!("--image-list {list}"))));
    let target = Some(("1 a tag, 0 a digest", tag <= 1.0 && digest == 0.0));
    row(
        "Requests of an `approve` that finds nothing new",
        format!("{tag:.2} a tag, {digest:.2} a digest"),
        String::new(),
        target,
    );
}
