//! A keep-alive client for a test cluster's API server, and the workloads to send it.

use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::process::eventually;

pub const WORKLOAD_KINDS: [&str; 8] = [
    "Pod",
    "Deployment",
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
    "CronJob",
];

#[derive(Clone)]
pub struct Api {
    client: Client,
    port: u16,
    token: &'static str,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
    pub warnings: Vec<String>,
    /// From sending the request to having the last byte of this.
    pub time: Duration,
}

impl Api {
    pub(crate) fn new(port: u16, token: &'static str) -> Self {
        // The server makes its own certificate, and is on loopback.
        let client = Client::builder()
            .no_proxy()
            .tls_danger_accept_invalid_certs(true)
            .http1_only();
        Self {
            client: client.build().unwrap(),
            port,
            token,
        }
    }

    fn try_send(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> reqwest::Result<Answer> {
        let form = if method == Method::PATCH {
            "strategic-merge-patch+json"
        } else {
            "json"
        };
        let request = self
            .client
            .request(method, format!("https://127.0.0.1:{}{path}", self.port));
        let request = request
            .bearer_auth(self.token)
            .header("content-type", format!("application/{form}"));
        let start = Instant::now();
        let response = request.body(body.unwrap_or_default()).send()?;
        let warnings = response.headers().get_all("warning").iter().map(|header| {
            let header = String::from_utf8_lossy(header.as_bytes());
            serde_json::from_str(header.trim_start_matches("299 - ")).unwrap()
        });
        let (status, warnings) = (response.status().as_u16(), warnings.collect());
        let (text, time) = (response.text()?, start.elapsed());
        Ok(Answer {
            status,
            warnings,
            time,
            body: serde_json::from_str(&text).unwrap_or(text.into()),
        })
    }

    pub(crate) fn forward(&self, request: &crate::proxy::Request) -> reqwest::blocking::Response {
        let url = format!("https://127.0.0.1:{}{}", self.port, request.path);
        let mut sent = self
            .client
            .request(request.method.parse().unwrap(), url)
            .bearer_auth(self.token);
        for (name, value) in &request.headers {
            if ["accept", "content-type", "user-agent"].contains(&name.as_str()) {
                sent = sent.header(name, value);
            }
        }
        sent.body(request.body.clone()).send().unwrap()
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> Answer {
        self.try_send(method, path, (!body.is_null()).then(|| body.to_string()))
            .unwrap()
    }

    pub(crate) fn answers(&self, path: &str) -> bool {
        self.try_send(Method::GET, path, None)
            .is_ok_and(|answer| answer.status == 200)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, &Value::Null).admitted()
    }

    /// The stored objects of a kind in a namespace.
    pub fn list(&self, kind: &str, namespace: &str) -> Vec<Value> {
        let like = json!({"apiVersion": api_version(kind), "kind": kind, "metadata": {"namespace": namespace}});
        self.get(&collection(&like))["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    pub fn create(&self, object: &Value) -> Answer {
        self.send(Method::POST, &collection(object), object)
    }

    pub fn dry_run(&self, object: &Value) -> Answer {
        self.send(
            Method::POST,
            &format!("{}?dryRun=All", collection(object)),
            object,
        )
    }

    /// Nothing if the API server is gone.
    pub fn try_dry_run(&self, object: &Value) -> Option<Answer> {
        let path = format!("{}?dryRun=All", collection(object));
        self.try_send(Method::POST, &path, Some(object.to_string()))
            .ok()
    }

    /// Gives a stored object another spec. Nothing if the API server is gone.
    pub fn try_replace_spec(&self, object: &Value, spec: Value) -> Option<Answer> {
        let mut stored = self.try_send(Method::GET, &path(object), None).ok()?.body;
        stored["spec"] = spec;
        self.try_send(Method::PUT, &path(object), Some(stored.to_string()))
            .ok()
    }

    /// A strategic merge patch. The suffix is a subresource, a query, or empty.
    pub fn patch(&self, object: &Value, suffix: &str, patch: &Value) -> Answer {
        self.send(Method::PATCH, &format!("{}{suffix}", path(object)), patch)
    }

    pub fn replace(&self, object: &Value, suffix: &str) -> Answer {
        self.send(Method::PUT, &format!("{}{suffix}", path(object)), object)
    }

    pub fn delete(&self, object: &Value) -> Answer {
        self.send(Method::DELETE, &path(object), &Value::Null)
    }

    pub fn namespace(&self, name: &str, labels: Value) {
        let metadata = json!({"name": name, "labels": labels});
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
            .admitted();
    }

    /// Waits until a policy that was just applied refuses this object, for this reason.
    pub fn until_refused(&self, object: &Value, reason: &str) {
        eventually(reason, || {
            self.dry_run(object)
                .message()
                .contains(reason)
                .then_some(())
        });
    }

    pub fn until_admitted(&self, object: &Value) {
        eventually("an object to be admitted", || {
            self.dry_run(object).is_admitted().then_some(())
        });
    }

    /// Waits until every admission policy written so far is in force.
    ///
    /// The API server loads policies in the order written, and then bindings, all at once. So when a
    /// marker policy that is written now takes effect, or ends, the earlier ones have too.
    pub fn settle(&self) {
        let object = |kind: &str, spec: Value| {
            let metadata = json!({"name": "marker"});
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
        let marker = [
            object(
                "ValidatingAdmissionPolicy",
                json!({
                    "matchConstraints": {"resourceRules": [rule]},
                    "validations": [{"expression": "object.metadata.name != 'marker'", "message": "marked"}],
                }),
            ),
            object(
                "ValidatingAdmissionPolicyBinding",
                json!({"policyName": "marker", "validationActions": ["Deny"]}),
            ),
        ];
        let probe = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "marker", "namespace": "default"}});
        marker
            .iter()
            .for_each(|it| drop(self.create(it).admitted()));
        self.until_refused(&probe, "marked");
        marker
            .iter()
            .for_each(|it| drop(self.delete(it).admitted()));
        self.until_admitted(&probe);
    }
}

impl Answer {
    pub fn is_admitted(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// Asserts success, and gives the object.
    #[track_caller]
    pub fn admitted(self) -> Value {
        assert!(self.is_admitted(), "{}: {}", self.status, self.body);
        self.body
    }

    /// Asserts that one of our policies refused it, with this in its message.
    #[track_caller]
    pub fn refused(self, reason: &str) -> Self {
        let message = self.message();
        let is_ours =
            self.status == 403 && message.contains("ValidatingAdmissionPolicy 'preclear-");
        assert!(
            is_ours && message.contains(reason),
            "expected {reason:?}, got {}: {message}",
            self.status
        );
        self
    }
}

fn api_version(kind: &str) -> &'static str {
    match kind {
        "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        _ => "v1",
    }
}

fn collection(object: &Value) -> String {
    let (version, kind) = (
        object["apiVersion"].as_str().unwrap(),
        object["kind"].as_str().unwrap(),
    );
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("namespaces/{name}/"));
    let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
    format!(
        "/{root}/{version}/{}{plural}",
        namespace.unwrap_or_default()
    )
}

pub fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

/// A Pod's spec, with containers named `c0`, `c1` and so on.
pub fn pod_spec(images: &[impl AsRef<str>]) -> Value {
    let each = images
        .iter()
        .enumerate()
        .map(|(n, image)| json!({"name": format!("c{n}"), "image": image.as_ref()}));
    json!({"containers": each.into_iter().collect::<Vec<_>>()})
}

pub fn pod(namespace: &str, images: &[impl AsRef<str>]) -> Value {
    workload("Pod", namespace, "probe", pod_spec(images))
}

/// The smallest valid object of a kind around a Pod's spec.
pub fn workload(kind: &str, namespace: &str, name: &str, mut pod_spec: Value) -> Value {
    if kind.ends_with("Job") {
        pod_spec["restartPolicy"] = "Never".into();
    }
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec});
    let spec = match kind {
        "Pod" => template["spec"].clone(),
        "Job" => json!({"template": template}),
        "CronJob" => {
            json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}})
        }
        "ReplicationController" => json!({"selector": labels, "template": template}),
        _ => json!({"selector": {"matchLabels": labels}, "template": template}),
    };
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata, "spec": spec})
}

/// The JSON pointer from a workload to its Pod or pod template.
pub fn template_pointer(object: &Value) -> &'static str {
    match object["kind"].as_str().unwrap() {
        "Pod" => "",
        "CronJob" => "/spec/jobTemplate/spec/template",
        _ => "/spec/template",
    }
}

/// The image of a workload's first container.
pub fn first_image(object: &Value) -> &str {
    object.pointer(template_pointer(object)).unwrap()["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap()
}
