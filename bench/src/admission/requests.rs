//! The requests that are timed. All are dry runs, and all are admitted.

use preclear_testkit::api::{Api, workload};
use serde_json::{Value, json};

use super::fleet::{Fleet, USUAL};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    /// A Pod whose images are those that this fleet's source had so many releases ago.
    Create(Fleet, usize),
    /// A Pod whose images are approved, but spelt so that they get the full judgement.
    CreateUnusual,
    /// A new image for a Deployment.
    Release,
    /// A new label for a Pod.
    Label,
}

impl Request {
    /// Gives the milliseconds that it took.
    pub(super) fn send(self, api: &Api, namespace: &str, round: usize) -> f64 {
        let create = |images| api.dry_run(&workload("Pod", namespace, "new", spec(images)));
        let answer = match self {
            Self::Create(fleet, releases_ago) => create(images(fleet, releases_ago, round)),
            Self::CreateUnusual => {
                create(images(USUAL, 0, round).map(|image| image.replacen('r', "R", 1)))
            }
            Self::Release => {
                let deployment = workload(
                    "Deployment",
                    namespace,
                    "stored",
                    spec(images(USUAL, 0, round + 1)),
                );
                api.replace(&deployment, "?dryRun=All")
            }
            Self::Label => {
                let pod = workload("Pod", namespace, "stored", Value::Null);
                api.patch(
                    &pod,
                    "?dryRun=All",
                    &json!({"metadata": {"labels": {"round": round.to_string()}}}),
                )
            }
        };
        assert!(answer.is_admitted(), "{answer:?}");
        1e3 * answer.time.as_secs_f64()
    }
}

/// Creates what [`Request::Release`] and [`Request::Label`] update.
pub(super) fn store(api: &Api, namespace: &str) {
    for kind in ["Pod", "Deployment"] {
        api.create(&workload(
            kind,
            namespace,
            "stored",
            spec(images(USUAL, 0, 0)),
        ))
        .admitted();
    }
}

/// Three images of different repositories, which differ from round to round.
fn images(fleet: Fleet, releases_ago: usize, round: usize) -> [String; 3] {
    [0, 1, 2].map(|n| fleet.image((3 * round + n) * 7919 % fleet.repositories, releases_ago))
}

/// An application with an init container, a sidecar, variables and volumes.
fn spec([application, sidecar, init]: [String; 3]) -> Value {
    let container = |name: &str, image: String, variables: usize| {
        let variables =
            (0..variables).map(|n| json!({"name": format!("SETTING_{n}"), "value": "on"}));
        json!({
            "name": name,
            "image": image,
            "env": variables.into_iter().collect::<Vec<_>>(),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}, {"name": "tmp", "mountPath": "/tmp"}],
        })
    };
    json!({
        "initContainers": [container("init", init, 2)],
        "containers": [container("app", application, 8), container("sidecar", sidecar, 4)],
        "volumes": [{"name": "config", "configMap": {"name": "app"}}, {"name": "tmp", "emptyDir": {}}],
    })
}
