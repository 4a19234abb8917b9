//! The digests that an index holds, which a revocation needs to know.

use std::collections::BTreeSet;

use preclear_model::Source;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Need, Policy};
use preclear_testkit::registry::Registry;
use preclear_verifier::{Access, Candidate, Demand, Trust, Verifier};
use serde_json::json;

use crate::project::policy_text;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[test]
fn an_index_holds_its_children_at_any_depth_and_only_an_inner_index_costs_a_request() {
    let registry = Registry::start();
    let image = registry.push_image("web", "image");
    let (inner, platforms) = registry.push_index("web", "inner", &["linux/amd64", "linux/arm64"]);
    let listed = json!({"mediaType": INDEX, "digest": inner, "size": 1});
    let outer = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [listed]});
    let outer = registry.push_manifest("web", "outer", &outer);

    let spec = "rules: [{name: ours, images: ['**'], admit: pinned}]";
    let source = Source::new("preclear.yaml", policy_text("test", spec));
    let policy = Policy::parse(&source, &|_| Ok(String::new())).unwrap();
    let trust = Trust::of(&policy).unwrap();
    let repository: Repository = format!("{}/web", registry.host()).parse().unwrap();
    let Need::Approval(requirements) = policy.need(&repository) else {
        panic!("the rule asks for a digest");
    };

    let all = [platforms.clone(), vec![inner.clone()]].concat();
    for (digest, held, requests) in [(image, vec![], 1), (inner, platforms, 1), (outer, all, 2)] {
        let held: BTreeSet<Digest> = held.into_iter().collect();
        let open = || Verifier::open(&Access::default(), &[]).unwrap();
        let candidate = Candidate {
            repository: &repository,
            digest: &digest,
            via: Vec::new(),
            demands: vec![Demand {
                trust: &trust,
                requirements: &requirements,
            }],
        };
        let verified = open().verify(&[candidate], &|| ()).remove(0).remove(0);
        assert_eq!(verified.unwrap().children(), &held);
        assert_eq!(registry.take_requests().len(), requests);

        let unverified = open().children(&[(&repository, &digest)], &|| ()).remove(0);
        assert_eq!(unverified.unwrap(), held);
        assert_eq!(registry.take_requests().len(), requests);
    }
}
