//! Fetching from an HTTP repository, beside those that the user has added to helm.

use std::os::unix::fs::PermissionsExt;

use preclear_testkit::registry::Response;

use super::charts::TAG;
use super::gitops::application;
use super::*;

/// `team:hunter2`
const LOGIN: &str = "Basic dGVhbTpodW50ZXIy";

#[test]
fn only_the_added_repository_with_a_charts_address_has_a_part_in_fetching_it() {
    for set in [Set::Current, Set::Oldest] {
        let Some(mut checkout) = Checkout::with_helm(set, "sources: [apps.yaml]") else {
            return;
        };
        checkout.chart("db", TAG);
        let server = checkout.publish("db");
        let (home, host) = (checkout.folder.path().to_owned(), server.host());
        let archive = fs::read(home.join("db-1.0.0.tgz")).unwrap();
        let index = "apiVersion: v1\nentries: {db: [{apiVersion: v2, name: db, version: 1.0.0, urls: [db.tgz]}]}";
        server.intercept(move |request, _| match request.target.as_str() {
            path if !path.starts_with("/public/") && request.authorization() != LOGIN => {
                Response::new(401, "")
            }
            path if path.ends_with(".tgz") => Response::new(200, archive.clone()),
            _ => Response::new(200, index),
        });

        // helm has no cached index of either.
        let added = format!(
            "repositories:
- {{name: stale, url: 'http://{host}/gone'}}
- {{name: ours, url: 'http://{host}/private/', username: team, password: hunter2}}"
        );
        fs::write(home.join("added.yaml"), added).unwrap();
        let helm = tool(set, "helm").unwrap();
        let script = format!(
            "#!/bin/sh\nexport HELM_REPOSITORY_CONFIG={home:?}/added.yaml HELM_CACHE_HOME={home:?}/helm-cache\nexec {helm:?} \"$@\"\n"
        );
        fs::write(home.join("helm"), script).unwrap();
        fs::set_permissions(home.join("helm"), fs::Permissions::from_mode(0o755)).unwrap();
        checkout.options.path = Some(home.into());

        let deploy = |path: &str, version: &str| {
            let source = format!("    chart: db\n    targetRevision: {version}");
            let address = format!("http://{host}/{path}");
            let text = application("db", &source);
            let text = text.replace("https://git.example/acme/deploy.git", &address);
            checkout.write("apps.yaml", &text);
        };
        for path in ["public", "private"] {
            deploy(path, "1.0.0");
            assert_eq!(checkout.images(), ["db:v1"]);
        }
        for (path, version, help) in [
            ("other", "1.0.0", "helm's own login"),
            ("private", "2.0.0", "its address and version"),
        ] {
            deploy(path, version);
            let said = match checkout.try_render() {
                Ok(sources) => format!("{:?}", findings(sources.units())),
                Err(error) => format!("{error:?}"),
            };
            assert!(said.contains(help) && !said.contains("hunter2"), "{said}");
        }
    }
}
