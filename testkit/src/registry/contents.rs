//! What a registry holds, and the distribution API over it.

use std::collections::{BTreeMap, HashMap};

use preclear_model::image::Digest;
use serde_json::{Value, json};

use super::http::{Request, Response};

pub(super) const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Default)]
pub(super) struct Contents {
    blobs: HashMap<String, Vec<u8>>,
    /// By repository, and by tag or digest.
    pub(super) manifests: BTreeMap<(String, String), Vec<u8>>,
    /// By repository and subject, in the order that they came.
    referrers: HashMap<(String, String), Vec<Value>>,
    uploads: Vec<Vec<u8>>,
    /// The size of a page of referrers. Without one, there is no referrers API.
    pub(super) page: Option<usize>,
}

impl Contents {
    pub(super) fn put_blob(&mut self, media_type: &str, bytes: Vec<u8>) -> Value {
        let descriptor = describe(media_type, &bytes);
        self.blobs.insert(Digest::of(&bytes).to_string(), bytes);
        descriptor
    }

    pub(super) fn put_manifest(
        &mut self,
        repository: &str,
        tag: Option<&str>,
        bytes: Vec<u8>,
    ) -> Value {
        let manifest: Value = serde_json::from_slice(&bytes).unwrap();
        let descriptor = describe(manifest["mediaType"].as_str().unwrap_or(INDEX), &bytes);
        if let Some(subject) = manifest["subject"]["digest"].as_str() {
            let mut listed = descriptor.clone();
            listed["artifactType"] = manifest["artifactType"].clone();
            listed["annotations"] = manifest["annotations"].clone();
            self.referrers
                .entry((repository.into(), subject.into()))
                .or_default()
                .push(listed);
        }
        for name in [Digest::of(&bytes).as_str()].into_iter().chain(tag) {
            self.manifests
                .insert((repository.into(), name.into()), bytes.clone());
        }
        descriptor
    }

    pub(super) fn manifest(&self, repository: &str, name: &str) -> Option<&Vec<u8>> {
        self.manifests.get(&(repository.into(), name.into()))
    }

    pub(super) fn serve(&mut self, request: &Request) -> Response {
        let url = request.url();
        let Some(path) = url.path().strip_prefix("/v2/") else {
            return Response::new(404, "");
        };
        if let Some(repository) = path.strip_suffix("/tags/list") {
            return self.tags(repository, request);
        }
        let route = ["/manifests/", "/referrers/", "/blobs/uploads/", "/blobs/"]
            .into_iter()
            .find_map(|kind| Some((kind, path.rsplit_once(kind)?)));
        let Some((kind, (repository, name))) = route else {
            return Response::new(200, "{}");
        };
        match (request.method.as_str(), kind) {
            ("PUT", "/manifests/") => {
                self.put_manifest(repository, Some(name), request.body.clone());
                Response::new(201, "").with("docker-content-digest", Digest::of(&request.body))
            }
            (_, "/manifests/") => match self.manifest(repository, name) {
                Some(bytes) => {
                    let manifest: Value = serde_json::from_slice(bytes).unwrap();
                    content(bytes).with(
                        "content-type",
                        manifest["mediaType"].as_str().unwrap_or(INDEX),
                    )
                }
                None => Response::error(404, "MANIFEST_UNKNOWN", "manifest unknown"),
            },
            (_, "/referrers/") => self.referrers(repository, name, request),
            (_, "/blobs/uploads/") => self.upload(repository, name, request),
            _ => match self.blobs.get(name) {
                Some(bytes) => content(bytes),
                None => Response::error(404, "BLOB_UNKNOWN", "blob unknown"),
            },
        }
    }

    /// In pages of at most a hundred, as some registries send them.
    fn tags(&self, repository: &str, request: &Request) -> Response {
        let last = request.parameter("last").unwrap_or_default();
        let names = self
            .manifests
            .keys()
            .filter(|(at, name)| at == repository && !name.contains(':') && *name > last);
        let tags: Vec<_> = names.map(|(_, name)| name).take(101).collect();
        let response = Response::new(
            200,
            json!({"name": repository, "tags": tags[..tags.len().min(100)]}).to_string(),
        );
        if tags.len() <= 100 {
            return response;
        }
        response.with(
            "link",
            format!(
                "</v2/{repository}/tags/list?last={}>; rel=\"next\"",
                tags[99]
            ),
        )
    }

    fn referrers(&self, repository: &str, subject: &str, request: &Request) -> Response {
        let Some(page) = self.page else {
            return Response::new(404, "404 page not found");
        };
        let all = self.referrers.get(&(repository.into(), subject.into()));
        let all = all.map_or(&[][..], Vec::as_slice);
        let start = request
            .parameter("from")
            .map_or(0, |from| from.parse().unwrap());
        let end = all.len().min(start + page);
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": all[start..end]});
        let response = Response::new(200, index.to_string()).with("content-type", INDEX);
        if end == all.len() {
            return response;
        }
        response.with(
            "link",
            format!("</v2/{repository}/referrers/{subject}?from={end}>; rel=\"next\""),
        )
    }

    fn upload(&mut self, repository: &str, id: &str, request: &Request) -> Response {
        let id = id.parse().unwrap_or_else(|_| {
            self.uploads.push(Vec::new());
            self.uploads.len() - 1
        });
        self.uploads[id].extend(&request.body);
        if request.parameter("digest").is_none() {
            return Response::new(202, "")
                .with("location", format!("/v2/{repository}/blobs/uploads/{id}"));
        }
        let bytes = std::mem::take(&mut self.uploads[id]);
        self.put_blob("", bytes);
        Response::new(201, "")
    }
}

fn content(bytes: &[u8]) -> Response {
    Response::new(200, bytes).with("docker-content-digest", Digest::of(bytes))
}

pub(super) fn describe(media_type: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": Digest::of(bytes), "size": bytes.len()})
}
