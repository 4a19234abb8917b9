//! `chart` sources.

use preclear_testkit::registry::{Registry, Response};

use super::*;

pub(super) const TAG: &str =
    "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}";
pub(super) const DIGEST_OR_TAG: &str = "{{ .Values.image.repository }}{{ if .Values.image.digest }}@{{ .Values.image.digest }}{{ else }}:{{ .Values.image.tag }}{{ end }}";
/// It takes the place of `metadata:`.
pub(super) const AS_A_HOOK: &str = "metadata:\n  annotations: {helm.sh/hook: pre-install}";
const WEB: &str = "sources: [{chart: web, values: [prod.yaml]}]";

impl Checkout {
    /// A chart of one Pod, whose image is named after the chart's folder.
    pub(super) fn chart(&self, folder: &str, image: &str) -> &Self {
        let name = folder.rsplit('/').next().unwrap();
        let about = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\nappVersion: v1\n");
        self.write(&format!("{folder}/Chart.yaml"), &about)
            .write(
                &format!("{folder}/values.yaml"),
                &format!("image:\n  repository: r.example/{name}\n  tag: \"\"\n  digest: \"\"\n"),
            )
            .write(
                &format!("{folder}/templates/pod.yaml"),
                &pod(
                    &format!("{{{{ .Release.Name }}}}-{name}"),
                    &format!("\"{image}\""),
                ),
            )
    }

    /// Raises the `appVersion` of the chart `web` twice. Both of its images must follow each time.
    pub(super) fn assert_follows_the_chart_to_v3(&self) {
        for (old, new) in [("v1", "v2"), ("v2", "v3")] {
            let [from, to] = [old, new].map(|it| format!("appVersion: {it}"));
            self.replace("web/Chart.yaml", &from, &to);
            assert_eq!(self.sync(), vec![format!("web:{new}@<web:{new}>"); 2]);
        }
    }

    /// Moves a chart out of the repository, to a server that has it over both OCI and HTTP.
    pub(super) fn publish(&mut self, name: &str) -> Registry {
        let server = Registry::start();
        let helm = |arguments: &[&str]| {
            let mut helm = Command::new(tool(Set::Current, "helm").unwrap());
            Run::of(
                helm.current_dir(self.folder.path())
                    .env("HOME", self.folder.path())
                    .args(arguments),
            )
            .exits(0);
        };
        let archive = format!("{name}-1.0.0.tgz");
        helm(&["package", &format!("repository/{name}")]);
        fs::remove_dir_all(self.path(name)).unwrap();

        let bytes = fs::read(self.folder.path().join(&archive)).unwrap();
        let index = format!(
            "apiVersion: v1\nentries:\n  {name}:\n  - {{apiVersion: v2, name: {name}, version: 1.0.0, urls: [{archive}]}}"
        );
        server.intercept(move |request, usual| match request.target.as_str() {
            "/index.yaml" => Response::new(200, index.clone()),
            target if target.ends_with(".tgz") => Response::new(200, bytes.clone()),
            // helm writes no `mediaType` into its manifests, from which the server could tell.
            target if target.contains("/manifests/") && usual.status == 200 => {
                usual.with("content-type", "application/vnd.oci.image.manifest.v1+json")
            }
            _ => usual,
        });
        helm(&[
            "push",
            "--plain-http",
            &archive,
            &format!("oci://{}/charts", server.host()),
        ]);
        self.options.plain_http.push(server.host());
        server
    }
}

#[test]
fn a_tag_in_the_teams_values_takes_the_digest_although_the_chart_makes_up_a_password() {
    let Some(checkout) = Checkout::new(WEB) else {
        return;
    };
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {p: x{{ randAlphaNum 20 }} }}";
    checkout
        .chart("web", TAG)
        .write("web/templates/secret.yaml", &format!("# made up\n{secret}"));
    checkout.write("prod.yaml", "other: {tag: v2}\nimage:\n  tag: v2 # ours\n");

    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(
        checkout.read("prod.yaml"),
        "other: {tag: v2}\nimage:\n  tag: v2@<web:v2> # ours\n"
    );
}

#[test]
fn a_tag_that_is_copied_into_a_label_is_left_alone_and_a_raised_one_is_still_seen() {
    for set in [Set::Current, Set::Oldest] {
        let Some(checkout) = Checkout::with_helm(set, WEB) else {
            return;
        };
        checkout
            .chart("web", DIGEST_OR_TAG)
            .write("prod.yaml", "image:\n  tag: v1\n");
        checkout.replace(
            "web/templates/pod.yaml",
            "metadata:",
            "metadata:\n  labels: {version: \"{{ .Values.image.tag }}\"}",
        );
        assert_eq!(checkout.sync(), ["web@<web:v1>"]);

        checkout.replace("prod.yaml", "tag: v1", "tag: v2");
        assert_eq!(checkout.sync(), ["web@<web:v2>"]);
        assert_eq!(
            checkout.read("prod.yaml"),
            "image:\n  tag: v2\n  digest: <web:v2>\n"
        );
    }
}

#[test]
fn a_tag_that_only_carries_a_digest_follows_the_chart_until_someone_changes_it() {
    let Some(checkout) = Checkout::new(WEB) else {
        return;
    };
    checkout.chart("web", TAG).write("prod.yaml", "# none");
    checkout.replace("web/values.yaml", "  digest: \"\"\n", "");
    let values = |tag| format!("# none\nimage:\n  tag: {tag}@<web:{tag}>\n");
    checkout.sync();
    assert_eq!(checkout.read("prod.yaml"), values("v1"));

    checkout.replace("web/Chart.yaml", "v1", "v2");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(checkout.read("prod.yaml"), values("v2"));
    assert_eq!(checkout.followed(), ["v2@<web:v2>"]);

    checkout.replace("prod.yaml", "tag: v2", "tag: v9");
    assert_eq!(checkout.sync(), ["web:v9@<web:v9>"]);
    assert_eq!(checkout.followed(), [""; 0]);
}

#[test]
fn a_followed_pin_outlasts_a_new_name_and_a_failed_rendering_and_is_no_other_sources() {
    let Some(mut checkout) = Checkout::new(WEB) else {
        return;
    };
    checkout.chart("web", TAG).write("prod.yaml", "");
    checkout.sync();

    checkout.write("web/templates/broken.yaml", "{{");
    assert_eq!(checkout.render().units()[0].followed().len(), 1);
    checkout.write("web/templates/broken.yaml", "");

    checkout.targets[0] = WEB.replace("chart: web", "chart: web, release: renamed");
    checkout.replace("web/Chart.yaml", "v1", "v2");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);

    checkout.write("held.yaml", &checkout.read("prod.yaml"));
    checkout.targets[0] =
        checkout.targets[0].replace("}]", "}, {chart: web, values: [held.yaml]}]");
    checkout.replace("web/Chart.yaml", "appVersion: v2", "appVersion: v3");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>", "web:v3@<web:v3>"]);
}

#[test]
fn an_old_comment_counts_only_for_a_target_that_has_no_state_and_only_as_it_was_left() {
    for (has_state, tag, now, runs) in [
        (false, "v1", "v1", "v2"),
        (false, "v1", "v0", "v1"),
        (false, "v9", "v9", "v9"),
        (true, "v1", "v1", "v1"),
    ] {
        let Some(mut checkout) = Checkout::new(WEB) else {
            return;
        };
        let values =
            format!("image:\n  tag: {tag}@<web:v1> # preclear: follows the chart's tag, now {now}");
        checkout.chart("web", TAG).write("prod.yaml", &values);
        checkout.replace("web/Chart.yaml", "v1", "v2");
        if !has_state {
            let left = format!("r.example/web:v1@{}", digest("web:v1")).parse();
            checkout
                .options
                .reads_tag_comments
                .insert(0, vec![left.unwrap()]);
        }
        assert_eq!(checkout.sync(), [format!("web:{runs}@<web:{runs}>")]);
    }
}

#[test]
fn a_dependency_a_hook_for_upgrades_and_a_literal_image_are_all_pinned() {
    let Some(checkout) = Checkout::new(WEB) else {
        return;
    };
    let hook = pod("migrate", "r.example/migrate:v5").replace(
        "metadata:",
        "metadata:\n  annotations: {helm.sh/hook: pre-upgrade}",
    );
    checkout
        .chart("web", "r.example/web:v1")
        .chart("db", DIGEST_OR_TAG)
        .write("prod.yaml", "{}");
    checkout.replace("db/values.yaml", "tag: \"\"", "tag: v3");
    checkout.replace("web/Chart.yaml", "name:", "dependencies: [{name: db, alias: store, version: 1.0.0, repository: 'file://../db'}]\nname:");
    checkout.write(
        "web/templates/hook.yaml",
        &format!("{{{{ if .Release.IsUpgrade }}}}\n{hook}{{{{ end }}}}"),
    );

    assert_eq!(
        checkout.sync(),
        ["db@<db:v3>", "migrate:v5@<migrate:v5>", "web:v1@<web:v1>"]
    );
    assert_eq!(
        checkout.read("prod.yaml"),
        r#"{"store": {"image": {"digest": "<db:v3>"}}}"#
    );
    assert!(!checkout.path("web/charts").exists());
}

#[test]
fn an_exact_version_is_fetched_once_and_a_range_gives_a_warning() {
    for set in [Set::Current, Set::Oldest] {
        let Some(mut checkout) = Checkout::with_helm(set, "") else {
            return;
        };
        checkout.chart("web", "r.example/web:v1");
        let server = checkout.publish("web");
        let host = server.host();
        checkout.targets[0] = format!(
            "sources: [{{chart: 'oci://{host}/charts/web', version: 1.0.0}},
                       {{chart: web, repository: 'http://{host}', version: 1.0.0}}]"
        );
        server.take_requests();
        checkout.options.offline = true;
        let uncached = findings(checkout.render().units());
        assert_reports(&uncached, &[(Code::NotRendered, "not in the cache"); 2]);
        assert!(server.take_requests().is_empty());

        checkout.options.offline = false;
        assert_reports(&findings(checkout.render().units()), &[]);
        server.take_requests();
        assert_eq!(images(checkout.render().units()), ["web:v1"; 2]);
        assert!(server.take_requests().is_empty());

        checkout.targets[0] = format!(
            "sources: [{{chart: web, repository: 'http://{host}', version: 1.x}},
                       {{chart: web, repository: 'http://{host}', version: 2.0.0}}]"
        );
        let expected = [
            (Code::VersionRange, "\"1.x\""),
            (Code::ToolFailed, "cannot fetch the chart web"),
        ];
        assert_reports(&findings(checkout.render().units()), &expected);
    }
}

#[test]
fn a_fetched_chart_with_no_value_for_its_image_has_no_place_unless_an_overlay_installs_it() {
    let Some(mut checkout) = Checkout::new("") else {
        return;
    };
    checkout
        .chart("web", "r.example/web:v1")
        .write("prod.yaml", "");
    checkout.write("web/values.yaml", "");
    let server = checkout.publish("web");
    let address = format!("http://{}", server.host());
    checkout.targets[0] = format!(
        "sources: [app, {{chart: web, repository: '{address}', version: 1.0.0, values: [prod.yaml]}}]"
    );
    checkout.write(
        "app/kustomization.yaml",
        &format!("helmCharts:\n- {{name: web, repo: '{address}', version: 1.0.0}}\n"),
    );

    let pinned = checkout.pin();
    assert_reports(
        &pinned.unplaced,
        &[(Code::NoPlaceToPin, "an overlay's `helmCharts`")],
    );
    assert_eq!(images(&pinned.units), ["web:v1", "web:v1@<web:v1>"]);
    assert_eq!(checkout.read("prod.yaml"), "");
}
