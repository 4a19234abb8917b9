//! The requests that are timed. All are dry runs, and all are admitted.

use preclear_testkit::api::{Api, workload};
use serde_json::{Value, json};

use crate::site::{REPOSITORIES, image};

pub(super) const MANY: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) enum Request {
    /// A Pod whose images are the newest of their repositories, among so many approvals.
    Create(usize),
    /// A Pod whose images are approved, but old.
    RollBack,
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
            Self::Create(approvals) => create(newest(approvals, round)),
            Self::RollBack => create(newest(MANY / 2, round)),
            Self::CreateUnusual => {
                create(newest(MANY, round).map(|image| image.replacen('r', "R", 1)))
            }
            Self::Release => {
                let deployment = workload(
                    "Deployment",
                    namespace,
                    "stored",
                    spec(newest(MANY, round + 1)),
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
        api.create(&workload(kind, namespace, "stored", spec(newest(MANY, 0))))
            .admitted();
    }
}

/// Three images of different repositories, which differ from round to round.
fn newest(approvals: usize, round: usize) -> [String; 3] {
    [0, 1, 2].map(|n| image(approvals - 1 - (3 * round + n) * 7919 % REPOSITORIES))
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
