//! What Flux and Argo CD objects deploy.

use super::charts::{AS_A_HOOK, DIGEST_OR_TAG, TAG};
use super::*;

const OWN: &str = "sourceRef: {kind: GitRepository, name: flux-system}";

pub(super) fn object(api_version: &str, kind: &str, name: &str, body: &str) -> String {
    format!(
        "---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  namespace: shop\n{body}\n"
    )
}

pub(super) fn helm_release(name: &str, chart: &str, spec: &str) -> String {
    let body = format!("spec:\n  chart:\n    spec: {{chart: {chart}, {OWN}}}\n{spec}");
    object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        name,
        body.trim_end(),
    )
}

pub(super) fn kustomization(name: &str, spec: &str) -> String {
    object(
        "kustomize.toolkit.fluxcd.io/v1",
        "Kustomization",
        name,
        &format!("spec:\n  {OWN}\n{spec}"),
    )
}

pub(super) fn application(name: &str, source: &str) -> String {
    let body = format!(
        "spec:\n  destination: {{namespace: store}}\n  source:\n    repoURL: https://git.example/acme/deploy.git\n{source}"
    );
    object("argoproj.io/v1alpha1", "Application", name, &body)
}

#[test]
fn flux_is_followed_from_a_cluster_to_its_releases_with_variables_and_values_from_other_objects() {
    let Some(mut checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.chart("web", TAG);
    let server = checkout.publish("web");
    let source = format!(
        "spec: {{url: 'oci://{}/charts/web', ref: {{tag: 1.0.0}}}}",
        server.host()
    );
    let release = "\
spec:
  targetNamespace: front
  chartRef: {kind: OCIRepository, name: web}
  valuesFrom:
  - {kind: ConfigMap, name: values}
  - {kind: Secret, name: where, valuesKey: name, targetPath: image.repository}";
    let cluster = [
        kustomization("self", "  path: ./cluster"),
        kustomization("policy", "  path: ./policy"),
        kustomization(
            "apps",
            "  path: ./apps\n  postBuild:\n    substitute:\n      JOB_VERSION: v7\n    substituteFrom: [{kind: ConfigMap, name: settings}]",
        ),
        kustomization("settings", "  path: ./settings"),
    ];
    checkout
        .write("cluster/all.yaml", &cluster.concat())
        .write(
            "settings/all.yaml",
            &(object("v1", "ConfigMap", "settings", "data: {REGISTRY: r.example}")
                + &object(
                    "source.toolkit.fluxcd.io/v1",
                    "OCIRepository",
                    "web",
                    &source,
                )),
        )
        .write(
            "apps/job.yaml",
            &pod("job", "${REGISTRY}/${NAME:=job}:${JOB_VERSION}"),
        )
        .write(
            "apps/web.yaml",
            &object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", release),
        )
        .write(
            "apps/values.yaml",
            &object(
                "v1",
                "ConfigMap",
                "values",
                "data:\n  values.yaml: |\n    image:\n      tag: v2",
            ),
        )
        .write(
            "apps/secret.yaml",
            &object(
                "v1",
                "Secret",
                "where",
                "data: {name: ci5leGFtcGxlL3NpdGU=}",
            ),
        );

    let sources = checkout.render();
    assert_eq!(
        names(&sources),
        [
            "cluster",
            "Kustomization shop/settings",
            "Kustomization shop/apps",
            "HelmRelease shop/web"
        ]
    );
    assert_reports(&findings(sources.units()), &[]);
    assert_eq!(sources.units()[3].namespace, "front");
    assert!(
        sources.units()[3].inputs()[0]
            .source()
            .text()
            .contains("name: front-web-web")
    );

    assert_eq!(checkout.sync(), ["job:v7@<job:v7>", "site:v2@<site:v2>"]);
    assert!(
        checkout
            .read("cluster/all.yaml")
            .contains("JOB_VERSION: v7@<job:v7>")
    );
    assert!(
        checkout
            .read("apps/values.yaml")
            .contains("tag: v2@<site:v2>")
    );
}

#[test]
fn post_renderers_pin_what_no_value_can_but_never_a_hook() {
    let Some(checkout) = Checkout::new("sources: [apps]") else {
        return;
    };
    let hook = pod("hook", "r.example/hook:v1").replace("metadata:", AS_A_HOOK);
    let releases = helm_release("one", "web", "") + &helm_release("two", "web", "  values: {a: b}");
    checkout
        .chart("web", "r.example/web:v1")
        .write("web/values.yaml", "")
        .write("web/templates/hook.yaml", &hook);
    checkout.write("apps/all.yaml", &releases).write(
        "apps/kustomization.yaml",
        "resources: [all.yaml]\nnamePrefix: a-",
    );

    let pinned = checkout.pin();
    assert_eq!(
        images(&pinned.units),
        ["hook:v1", "hook:v1", "web:v1@<web:v1>", "web:v1@<web:v1>"]
    );
    assert_reports(
        &pinned.unplaced,
        &[
            (
                Code::NoPlaceToPin,
                "a-one: no place takes the digest of r.example/hook:v1",
            ),
            (Code::NoPlaceToPin, "for a hook"),
        ],
    );
    let file = Source::new("", checkout.read("apps/all.yaml"));
    for release in yaml::documents(&file).map(|document| document.unwrap().to_json()) {
        let entry = serde_json::json!({"name": "r.example/web:v1", "newTag": "v1@<web:v1>"});
        assert_eq!(
            release["spec"]["postRenderers"],
            serde_json::json!([{"kustomize": {"images": [entry]}}])
        );
    }
}

#[test]
fn a_release_in_a_shared_base_is_pinned_in_each_overlays_patch() {
    let Some(checkout) = Checkout::new("sources: [dev, prod]") else {
        return;
    };
    let base = helm_release("web", "web", "  values:\n    image: {tag: v1}");
    checkout
        .chart("web", DIGEST_OR_TAG)
        .write("base/web.yaml", &base)
        .write("base/kustomization.yaml", "resources: [web.yaml]");
    for (overlay, values) in [("dev", "image: {tag: v2}"), ("prod", "replicas: 3")] {
        let patch = object(
            "helm.toolkit.fluxcd.io/v2",
            "HelmRelease",
            "web",
            &format!("spec:\n  values:\n    {values}"),
        );
        checkout.write(&format!("{overlay}/patch.yaml"), &patch);
        checkout.write(
            &format!("{overlay}/kustomization.yaml"),
            "resources: [../base]\npatches: [{path: patch.yaml}]",
        );
    }
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>", "web@<web:v1>"]);
    assert_eq!(checkout.read("base/web.yaml"), base);
}

#[test]
fn applications_are_pinned_in_their_values_their_images_and_their_files() {
    let Some(checkout) = Checkout::new("sources: [root.yaml]") else {
        return;
    };
    let applications = [
        application(
            "object",
            "    path: web\n    helm:\n      valuesObject:\n        image: {tag: v2}",
        ),
        application(
            "text",
            "    path: web\n    helm:\n      values: |\n        replicas: 2",
        ),
        application(
            "file",
            "    path: web\n    helm: {valueFiles: [../prod.yaml]}",
        ),
        application(
            "overlay",
            "    path: api\n    kustomize:\n      images: [api=r.example/api:v4]",
        ),
        application("plain", "    path: plain\n    directory: {exclude: 'old*'}"),
    ];
    checkout
        .chart("web", TAG)
        .write(
            "web/values.yaml",
            "image: {repository: r.example/web, tag: ''}",
        )
        .write("root.yaml", &application("root", "    path: apps"))
        .write("apps/all.yaml", &applications.concat())
        .write("prod.yaml", "image:\n  tag: v3\n")
        .write("api/pod.yaml", &pod("api", "api"))
        .write("api/kustomization.yaml", "resources: [pod.yaml]")
        .write("plain/job.yaml", &pod("job", "r.example/job:v5"))
        .write("plain/old.yaml", &pod("old", "r.example/old:v1"));

    assert_eq!(
        checkout.sync(),
        [
            "api:v4@<api:v4>",
            "job:v5@<job:v5>",
            "web:v1@<web:v1>",
            "web:v2@<web:v2>",
            "web:v3@<web:v3>"
        ]
    );
    assert!(
        checkout
            .read("apps/all.yaml")
            .contains("[api=r.example/api:v4@<api:v4>]")
    );
    assert_eq!(checkout.read("prod.yaml"), "image:\n  tag: v3@<web:v3>\n");

    checkout.replace("web/Chart.yaml", "v1", "v6");
    let pinned = checkout.pin();
    assert_eq!(
        images(&pinned.units)[2..],
        ["web:v2@<web:v2>", "web:v3@<web:v3>", "web:v6@<web:v6>"]
    );
    assert!(
        pinned.units[1..]
            .iter()
            .all(|unit| unit.namespace == "store")
    );
}

#[test]
fn whatever_cannot_be_rendered_as_the_cluster_will_is_a_warning_at_its_object() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.git("init -q");
    checkout.git("remote add origin git@git.example:acme/deploy");
    let set = object(
        "argoproj.io/v1alpha1",
        "ApplicationSet",
        "set",
        "spec: {generators: [{plugin: {}}]}",
    );
    let objects = [
        set.clone(),
        set.replace(
            "  name: set",
            "  name: quiet\n  annotations: {preclear.dev/render: 'false'}",
        ),
        application("foreign", "    path: plain").replace("acme/", "other/"),
        application("tagged", "    path: plain\n    targetRevision: v1.2.0"),
        application("plugin", "    path: plain\n    plugin: {name: x}"),
        kustomization(
            "variables",
            "  path: plain\n  postBuild: {substitute: {A: b}}",
        ),
        helm_release(
            "sops",
            "web",
            "  valuesFrom: [{kind: Secret, name: sops}, {kind: Secret, name: spare, optional: true}]",
        ),
        helm_release(
            "absent",
            "web",
            "  valuesFrom: [{kind: Secret, name: absent}]",
        ),
        helm_release("lost", "web", "").replace("GitRepository", "HelmRepository"),
        object(
            "v1",
            "Secret",
            "sops",
            "stringData: {values.yaml: 'ENC[AES256_GCM,data:eA==,type:str]'}",
        ),
    ];
    checkout
        .chart("web", TAG)
        .write("plain/pod.yaml", &pod("web", "${IMAGE}"))
        .write("cluster/all.yaml", &objects.concat());

    let sources = checkout.render();
    let found = findings(sources.units());
    assert_reports(
        &found,
        &[
            (
                Code::ApplicationSet,
                "cluster/all.yaml:5:9: ApplicationSet shop/set",
            ),
            (
                Code::NotRendered,
                "another repository, https://git.example/other/deploy.git",
            ),
            (Code::NotRendered, "the revision \"v1.2.0\""),
            (Code::NotRendered, "a plugin"),
            (Code::NotRendered, "shop/quiet: its annotation"),
            (
                Code::UnsetVariable,
                "the image \"${IMAGE}\" depends on a variable",
            ),
            (Code::EncryptedValue, "Secret \"sops\", which is encrypted"),
            (
                Code::EncryptedValue,
                "Secret \"absent\", which is not in the sources",
            ),
            (
                Code::NotRendered,
                "its HelmRepository \"flux-system\" is not in the sources",
            ),
        ],
    );
    assert!(!found.iter().any(Finding::is_error));
    assert_eq!(
        sources
            .units()
            .iter()
            .filter(|unit| !unit.is_whole())
            .count(),
        6
    );
    assert_eq!(images(sources.units()), ["${IMAGE}", "web:v1", "web:v1"]);
}

#[test]
fn a_release_in_a_shared_base_with_no_patch_gets_one_that_later_versions_use_again() {
    let Some(checkout) = Checkout::new("sources: [dev, prod]") else {
        return;
    };
    let base = helm_release("web", "web", "");
    let hook = pod(
        "hook",
        "r.example/hook{{ if .Values.hook.digest }}@{{ .Values.hook.digest }}{{ else }}:v1{{ end }}",
    );
    checkout
        .chart("web", "r.example/web:{{ .Chart.AppVersion }}")
        .write("web/values.yaml", "hook: {name: hook, digest: ''}")
        .write(
            "web/templates/hook.yaml",
            &hook.replace("metadata:", AS_A_HOOK),
        )
        .write("base/web.yaml", &base)
        .write("base/kustomization.yaml", "resources: [web.yaml]")
        .write(
            "dev/kustomization.yaml",
            "resources: [../base]\nnamePrefix: dev-\n",
        )
        .write(
            "prod/kustomization.yaml",
            "resources: [../base, other.yaml]\nnamespace: prod\n",
        )
        // With this release, the chart's own files are shared too.
        .write(
            "prod/other.yaml",
            &helm_release("other", "web", "  values: {a: b}"),
        );
    checkout.sync();
    let lines = checkout.read("dev/kustomization.yaml").lines().count();

    checkout.replace("web/Chart.yaml", "v1", "v2");
    assert_eq!(
        checkout.sync(),
        [["hook@<hook:v1>"; 3], ["web:v2@<web:v2>"; 3]].concat()
    );
    assert_eq!(
        checkout.read("dev/kustomization.yaml").lines().count(),
        lines
    );
    assert_eq!(checkout.read("base/web.yaml"), base);

    checkout.write(
        "base/web.yaml",
        &(base + "  postRenderers: [{kustomize: {patches: []}}]"),
    );
    let failed = findings(checkout.render().units());
    assert_reports(&failed, &[(Code::RenderFailed, "/spec/postRenderers"); 2]);
}

#[test]
fn a_cluster_that_deploys_its_own_folder_and_a_chart_that_deploys_itself_are_rendered_once() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .chart("root", "r.example/root:v1")
        .write(
            "root/templates/self.yaml",
            &application("root", "    path: root"),
        )
        .write("cluster/root.yaml", &application("root", "    path: root"))
        .write(
            "cluster/flux-system/sync.yaml",
            &kustomization("flux-system", "  path: ./cluster"),
        )
        .write(
            "cluster/flux-system/kustomization.yaml",
            "resources: [sync.yaml]",
        );
    assert_eq!(
        names(&checkout.render()),
        ["cluster", "cluster/flux-system", "Application shop/root"]
    );
}

#[test]
fn exclude_hides_a_folder_of_this_repository_and_not_the_same_path_in_another() {
    let Some(checkout) = Checkout::new("sources: [all.yaml], exclude: [deploy]") else {
        return;
    };
    let url = "https://git.example/acme/deploy.git";
    checkout.git("init -q");
    checkout.git(&format!("remote add origin {url}"));
    let spec = format!("spec: {{url: '{url}'}}");
    let objects = [
        object(
            "source.toolkit.fluxcd.io/v1",
            "GitRepository",
            "flux-system",
            &spec,
        ),
        kustomization("web", "  path: ./deploy"),
        application("web", "    path: deploy"),
    ];
    checkout
        .write("deploy/web.yaml", &pod("web", "r.example/web:v1"))
        .write("all.yaml", &objects.concat());
    assert!(checkout.images().is_empty());

    checkout.write("all.yaml", &objects.concat().replace("acme", "vendor"));
    assert_reports(
        &checkout.findings(),
        &[
            (
                Code::NotRendered,
                "Kustomization shop/web: it deploys from another",
            ),
            (
                Code::NotRendered,
                "Application shop/web: it deploys from another",
            ),
        ],
    );
}
