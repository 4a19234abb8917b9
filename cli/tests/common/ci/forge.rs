//! A loopback server that stands in for GitHub, GitLab and the tools' download sites.

use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::registry::{Registry, Request, Response};

use crate::project::Project;

pub(crate) const READ_TOKEN: &str = "token-that-reads";
pub(crate) const PUSH_TOKEN: &str = "token-that-pushes";
/// The team's repository.
pub(crate) const DEPLOY: &str = "acme/deploy";

/// It serves `git/` through Git's own backend, to those who have a token, and `files/` as they are.
pub(crate) struct Forge {
    server: Registry,
    pub disk: Project,
}

impl Forge {
    pub(crate) fn start() -> Self {
        let (server, disk) = (Registry::start(), Project::new());
        let root = disk.root().to_owned();
        server.intercept(move |request, _| {
            let url = request.url();
            if url.path().contains(".git/") {
                return serve_git(&root.join("git"), request);
            }
            let has_token = request.parameter("job_token").as_deref() == Some(READ_TOKEN);
            match std::fs::read(root.join("files").join(&url.path()[1..])) {
                Ok(bytes) if has_token || !url.path().starts_with("/api/") => {
                    Response::new(200, bytes)
                }
                _ => Response::new(404, ""),
            }
        });
        Self { server, disk }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.server.host())
    }

    /// The folder of a repository, which the tests use in place of a developer's login.
    pub(crate) fn repository(&self, name: &str) -> PathBuf {
        self.disk.path(&format!("git/{name}.git"))
    }
}

fn serve_git(root: &Path, request: &Request) -> Response {
    use base64::Engine;
    let encoded = request.authorization().trim_start_matches("Basic ");
    let login = base64::prelude::BASE64_STANDARD.decode(encoded).unwrap();
    let may_push = login.ends_with(PUSH_TOKEN.as_bytes());
    let may_read = may_push || login.ends_with(READ_TOKEN.as_bytes());
    if !may_read || (request.target.contains("receive-pack") && !may_push) {
        return Response::new(403, "");
    }

    let url = request.url();
    let header = |name: &str| request.headers.get(name).cloned().unwrap_or_default();
    // A pack is not text, so the answer goes to a file.
    let answer = tempfile::NamedTempFile::new().unwrap();
    let mut backend = Command::new("sh");
    backend
        .args(["-c", r#"git http-backend >"$0""#])
        .arg(answer.path())
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REMOTE_USER", "ci")
        .env("REQUEST_METHOD", &request.method)
        .env("PATH_INFO", url.path())
        .env("QUERY_STRING", url.query().unwrap_or_default())
        .env("CONTENT_TYPE", header("content-type"))
        .env("HTTP_CONTENT_ENCODING", header("content-encoding"))
        .env("HTTP_GIT_PROTOCOL", header("git-protocol"));
    Run::with_input(&mut backend, &request.body);

    let answer = std::fs::read(answer.path()).unwrap();
    let end = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&answer[..end]);
    match head
        .lines()
        .find_map(|it| it.strip_prefix("Content-Type: "))
    {
        Some(kind) => Response::new(200, &answer[end + 4..]).with("content-type", kind),
        None => Response::new(404, ""),
    }
}
