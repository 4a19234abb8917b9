//! A built-in root against a TUF repository on loopback: rotated, expired, rolled back and absent.

use std::sync::{Arc, OnceLock};

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Signer};
use preclear_testkit::pki::in_days;
use preclear_testkit::registry::Response;
use preclear_testkit::sigstore::{self, Identity};
use preclear_testkit::tuf::TufRepository;
use sigstore_trust_root::{SigstoreInstance, TrustedRoot};
use tempfile::TempDir;

use super::Tuf;
use crate::Access;
use crate::evidence::Signed;
use crate::trust::instance::Instance;
use crate::trust::root::Root;
use crate::trust::{Certainty, Rejection};

/// A machine whose Preclear has `built_in` for GitHub's root.
struct Machine {
    repository: TufRepository,
    built_in: sigstore::Instance,
    cache: TempDir,
}

impl Machine {
    fn new() -> Self {
        Self {
            repository: TufRepository::start(),
            built_in: sigstore::Instance::without_logs(),
            cache: TempDir::new().unwrap(),
        }
    }

    /// Publishes the root of a new instance.
    fn publish(&self, version: u32, days_valid: i64) -> sigstore::Instance {
        let instance = sigstore::Instance::without_logs();
        self.repository
            .publish(version, &instance.trusted_root(), in_days(days_valid));
        instance
    }

    fn online(&self) -> Arc<Instance> {
        let mirror = format!("github={}", self.repository.url()).parse().unwrap();
        self.run(
            Access {
                tuf_mirrors: vec![mirror],
                retries: 0,
                ..Access::default()
            }
            .into(),
        )
    }

    fn offline(&self) -> Arc<Instance> {
        self.run(OnceLock::new())
    }

    /// The instance as a new process has it.
    fn run(&self, network: OnceLock<Access>) -> Arc<Instance> {
        let tuf = Tuf {
            name: SigstoreInstance::GitHub,
            anchor: self.repository.first_root().into(),
            cache_file: Some(self.cache.path().join("tuf/root.json")),
            network: Box::leak(Box::new(network)),
        };
        let material = TrustedRoot::from_json(&self.built_in.trusted_root()).unwrap();
        Instance::new(Root::new(material, "refresh it").unwrap(), Some(tuf))
    }

    fn requests(&self) -> usize {
        self.repository.server.take_requests().len()
    }
}

fn verify(run: &Instance, signed_under: &sigstore::Instance) -> Result<(), Rejection> {
    let (digest, identity) = (
        Digest::of("image"),
        Identity::new("https://i.test", "s@i.test"),
    );
    let bundle = Evidence::signature(Signer::Keyless(signed_under, &identity), &digest).bundle();
    let signed = Signed::from_bundle(bundle.to_string().as_bytes()).unwrap();
    run.verify(|root| root.verify(&signed, &digest, &root.certificate_policy()))
        .map(drop)
}

#[track_caller]
fn assert_unavailable(outcome: Result<(), Rejection>, why: &str) {
    let rejection = outcome.unwrap_err();
    assert_eq!(
        rejection.certainty,
        Certainty::RootUnavailable,
        "{rejection:?}"
    );
    assert!(rejection.why.contains(why), "{rejection:?}");
}

#[test]
fn a_rotated_root_is_fetched_only_when_it_is_needed_and_then_kept() {
    let mut machine = Machine::new();
    machine.repository.rotate_keys();
    let rotated = machine.publish(1, 7);
    let run = machine.online();
    verify(&run, &machine.built_in).unwrap();
    assert_eq!(machine.requests(), 0);
    assert_eq!(
        verify(&machine.offline(), &rotated).unwrap_err().certainty,
        Certainty::UnknownToRoot
    );

    verify(&run, &rotated).unwrap();
    assert_eq!(machine.requests(), 6);
    let stranger = verify(&run, &sigstore::Instance::without_logs()).unwrap_err();
    assert_eq!(stranger.certainty, Certainty::UnknownToRoot);
    verify(&machine.online(), &rotated).unwrap();
    verify(&machine.offline(), &rotated).unwrap();
    assert_eq!(machine.requests(), 0);

    let again = machine.publish(2, 7);
    verify(&machine.online(), &again).unwrap();
}

#[test]
fn an_expired_repository_gives_no_root_and_leaves_the_kept_one() {
    let machine = Machine::new();
    let kept = machine.publish(1, 7);
    verify(&machine.online(), &kept).unwrap();
    let expired = machine.publish(2, -1);
    assert_unavailable(verify(&machine.online(), &expired), "expired");
    verify(&machine.offline(), &kept).unwrap();
    verify(&machine.offline(), &expired).unwrap_err();
}

#[test]
fn a_repository_that_was_rolled_back_gives_no_root() {
    let machine = Machine::new();
    let kept = machine.publish(2, 7);
    verify(&machine.online(), &kept).unwrap();
    let withdrawn = machine.publish(1, 7);
    assert_unavailable(verify(&machine.online(), &withdrawn), "rollback");
    verify(&machine.offline(), &kept).unwrap();
}

#[test]
fn an_absent_or_failing_repository_is_asked_once_a_run_and_gives_no_verdict() {
    let machine = Machine::new();
    let rotated = sigstore::Instance::without_logs();
    assert_unavailable(
        verify(&machine.online(), &rotated),
        "timestamp.json not found",
    );
    machine.requests();
    machine
        .repository
        .server
        .intercept(|_, _| Response::new(503, ""));
    let run = machine.online();
    for _ in 0..3 {
        assert_unavailable(verify(&run, &rotated), "503");
    }
    assert_eq!(machine.requests(), 1);
    verify(&run, &machine.built_in).unwrap();
}

#[test]
fn a_cache_that_was_edited_or_is_another_repositorys_is_not_believed() {
    let (machine, other) = (Machine::new(), Machine::new());
    let foreign = other.publish(1, 7);
    verify(&other.online(), &foreign).unwrap();
    let genuine = machine.publish(1, 7);
    verify(&machine.online(), &genuine).unwrap();

    let file = |of: &Machine| of.cache.path().join("tuf/root.json");
    let read = |of| std::fs::read_to_string(file(of)).unwrap();
    let mut edited: serde_json::Value = serde_json::from_str(&read(&machine)).unwrap();
    edited["targets/trusted_root.json"] = foreign.trusted_root().into();
    for cache in [edited.to_string(), read(&other), "{cut off".into()] {
        std::fs::write(file(&machine), cache).unwrap();
        verify(&machine.offline(), &foreign).unwrap_err();
        verify(&machine.offline(), &machine.built_in).unwrap();
        verify(&machine.online(), &genuine).unwrap();
    }
}

#[test]
fn each_built_in_root_has_a_cache_file_of_its_own_and_an_anchor_that_opens() {
    let [public, github] = [SigstoreInstance::PublicGood, SigstoreInstance::GitHub]
        .map(|name| Tuf::of(name, &TrustedRoot::from_embedded(name).unwrap()));
    assert_ne!(public.cache_file, github.cache_file);
    for tuf in [public, github] {
        sigstore_tuf::TrustedMetadataSet::from_root(&tuf.anchor).unwrap();
    }
}
