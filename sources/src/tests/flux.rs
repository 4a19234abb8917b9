//! Where Flux differs from a plain `kustomize build` or `helm template`.

use super::charts::{AS_A_HOOK, TAG};
use super::gitops::{helm_release, kustomization, object};
use super::*;

fn source(kind: &str, name: &str, spec: &str) -> String {
    object(
        "source.toolkit.fluxcd.io/v1",
        kind,
        name,
        &format!("spec: {{{spec}}}"),
    )
}

fn generator(spec: &str) -> String {
    let sources = "  sources: [{alias: repo, kind: GitRepository, name: flux-system}, {alias: far, kind: Bucket, name: far}]";
    object(
        "source.extensions.fluxcd.io/v1beta1",
        "ArtifactGenerator",
        "all",
        &format!("spec:\n{sources}\n{spec}"),
    )
}

fn from_artifact(name: &str, path: &str) -> String {
    kustomization(name, &format!("  path: {path}")).replace(
        "GitRepository, name: flux-system",
        &format!("ExternalArtifact, name: {name}"),
    )
}

fn config_map(name: &str, text: &str) -> String {
    object(
        "v1",
        "ConfigMap",
        name,
        &format!("data: {{values.yaml: {text:?}}}"),
    )
}

#[test]
fn an_artifact_is_built_in_its_own_layout_and_pinned_in_the_checkout() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let artifacts = "  artifacts:
  - name: apps
    copy:
    - {from: '@repo/shared/web/**', to: '@artifact/base/'}
    - {from: '@repo/envs/prod', to: '@artifact/'}
  - name: jobs
    copy:
    - {from: '@repo/jobs/**', to: '@artifact/', exclude: ['old.*']}
    - {from: '@repo/envs/job.yaml', to: '@artifact/deep/one.yaml'}
    - {from: '@repo/more/*.yaml', to: '@artifact/'}";
    checkout
        .write(
            "cluster/all.yaml",
            &[
                generator(artifacts),
                from_artifact("apps", "./prod"),
                from_artifact("jobs", "./"),
            ]
            .concat(),
        )
        .overlay("shared/web", "r.example/web:v1", "")
        .write(
            "envs/prod/kustomization.yaml",
            "resources: [../base]\nimages: [{name: r.example/web, newTag: v2}]",
        )
        .write(
            "jobs/deep/one.yaml",
            &pod("one", "r.example/overwritten:v1"),
        )
        .write("jobs/deep/old.yaml", &pod("old", "r.example/excluded:v1"))
        .write("envs/job.yaml", &pod("one", "r.example/job:v3"))
        .write("more/two.yaml", &pod("two", "r.example/job:v4"));
    assert_eq!(checkout.images(), ["job:v3", "job:v4", "web:v2"]);
    assert_eq!(
        checkout.sync(),
        ["job:v3@<job:v3>", "job:v4@<job:v4>", "web:v2@<web:v2>"]
    );
    assert!(
        checkout
            .read("envs/prod/kustomization.yaml")
            .contains("v2@<web:v2>")
    );

    checkout.replace("cluster/all.yaml", "@repo/shared", "@far/shared");
    assert_reports(
        &checkout.findings(),
        &[(
            Code::NotRendered,
            "shop/apps: some of its files come from the Bucket \"far\"",
        )],
    );
}

#[test]
fn an_artifact_for_each_folder_can_be_a_chart_with_merged_values() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let artifacts = "  pathPattern: '@repo/envs/{env}'
  artifacts:
  - name: 'web-{env}'
    copy:
    - {from: '@repo/web/', to: '@artifact/'}
    - {from: '@repo/envs/{env}/values.yaml', to: '@artifact/web/values.yaml', strategy: Merge}";
    let release = object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "web",
        "spec: {chartRef: {kind: ExternalArtifact, name: web-prod}}",
    );
    checkout
        .chart("web", TAG)
        .write("cluster/all.yaml", &(generator(artifacts) + &release))
        .write("envs/dev/values.yaml", "image: {tag: v3}")
        .write("envs/Prod/values.yaml", "image: {tag: v2}");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(
        checkout.read("envs/Prod/values.yaml"),
        "image: {tag: v2@<web:v2>}"
    );
}

#[test]
fn a_kustomizations_images_are_merged_into_the_overlays_by_field() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .overlay(
            "web",
            "r.example/web:v1",
            "images: [{name: r.example/web, newTag: v2}]",
        )
        .write(
            "cluster/all.yaml",
            &kustomization(
                "web",
                "  path: web\n  images: [{name: r.example/web, newName: r.example/copy}]",
            ),
        );
    assert_eq!(checkout.sync(), ["copy:v2@<copy:v2>"]);
}

#[test]
fn a_target_path_wins_or_loses_as_in_flux() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.chart(
        "web",
        "r.example/web:{{ .Values.image.tag }}-{{ kindOf .Values.image.tag }}",
    );
    let set = "{kind: ConfigMap, name: tag, targetPath: image.tag}";
    let file = "{kind: ConfigMap, name: file}";
    let inline = "  values: {image: {tag: inline}}";
    for (tag, spec, expected) in [
        (
            "v2",
            format!("  valuesFrom: [{set}, {file}]"),
            "file-string",
        ),
        ("v2", format!("  valuesFrom: [{file}, {set}]"), "v2-string"),
        (
            "v2",
            format!("  valuesFrom: [{set}]\n{inline}"),
            "v2-string",
        ),
        (
            "v2",
            format!("  valuesFrom: [{file}, {set}]\n{inline}"),
            "inline-string",
        ),
        ("'12'", format!("  valuesFrom: [{set}]"), "12-string"),
        ("12", format!("  valuesFrom: [{set}]"), "12-float64"),
    ] {
        let objects = [
            config_map("tag", tag),
            config_map("file", "image: {tag: file}"),
            helm_release("web", "web", &spec),
        ];
        checkout.write("cluster/all.yaml", &objects.concat());
        assert_eq!(checkout.images(), [format!("web:{expected}")], "{spec}");
    }
}

#[test]
fn hooks_are_post_rendered_unless_the_strategy_says_otherwise() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let hook = pod("hook", "r.example/hook:v1").replace("metadata:", AS_A_HOOK);
    checkout
        .chart("web", TAG)
        .write("web/templates/hook.yaml", &hook);
    let renderer = "  postRenderers:
  - kustomize:
      images: [{name: r.example/hook, newName: r.example/copy}]
      patches: [{patch: '{apiVersion: v1, kind: Pod, metadata: {name: web-web, labels: {a: b}}}'}]";
    for (strategy, image) in [
        ("null", "copy:v1"),
        ("nohooks", "hook:v1"),
        ("separate", "copy:v1"),
    ] {
        let spec = format!("  postRenderStrategy: {strategy}\n{renderer}");
        checkout.write("cluster/all.yaml", &helm_release("web", "web", &spec));
        assert_eq!(checkout.images(), [image, "web:v1"]);
    }
    assert_eq!(checkout.sync(), ["copy:v1@<copy:v1>", "web:v1@<web:v1>"]);
}

#[test]
fn common_labels_reach_a_namespace_from_a_kustomization_and_from_a_release() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let namespace = "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {tier: free}}";
    let labels = "  commonMetadata: {labels: {tier: guarded}}";
    checkout
        .chart("web", TAG)
        .write("web/templates/namespace.yaml", namespace)
        .write("plain/namespace.yaml", namespace)
        .write(
            "cluster/all.yaml",
            &(kustomization("plain", &format!("  path: plain\n{labels}"))
                + &helm_release("web", "web", labels)),
        );
    let sources = checkout.render();
    let objects = sources
        .units()
        .iter()
        .flat_map(|unit| inputs::objects(unit.inputs()).flatten());
    let tier = |object: Object| object.to_json()["metadata"]["labels"]["tier"].clone();
    let tiers: Vec<_> = objects
        .filter(|it| it.kind() == "Namespace")
        .map(tier)
        .collect();
    assert_eq!(tiers, ["guarded", "guarded"]);
}

#[test]
fn a_chart_from_git_is_pinned_in_its_release_unless_every_commit_packs_it_again() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write("cluster/all.yaml", &helm_release("web", "web", ""));
    checkout.replace("web/values.yaml", "tag: \"\"", "tag: v2");
    let values = checkout.read("web/values.yaml");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(checkout.read("web/values.yaml"), values);

    let release = helm_release("web", "web, reconcileStrategy: Revision", "");
    checkout.write("cluster/all.yaml", &release);
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(checkout.read("cluster/all.yaml"), release);
}

#[test]
fn a_charts_lock_decides_its_dependencies() {
    let Some(mut checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.chart("db", TAG).chart("web", TAG);
    let server = checkout.publish("db");
    let dependency = |version| {
        format!(
            "dependencies: [{{name: db, version: {version}, repository: 'oci://{}/charts'}}]\n",
            server.host()
        )
    };
    checkout
        .write(
            "web/Chart.yaml",
            &(checkout.read("web/Chart.yaml") + &dependency("2.0.0")),
        )
        .write("web/Chart.lock", &dependency("1.0.0"))
        .write("cluster/all.yaml", &helm_release("web", "web", ""));
    assert_eq!(checkout.images(), ["db:v1", "web:v1"]);
}

#[test]
fn a_registry_is_asked_without_tls_only_if_it_is_called_insecure() {
    let Some(mut checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.chart("web", TAG);
    let server = checkout.publish("web");
    checkout.options.plain_http.clear();
    let release = object(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        "web",
        "spec: {chartRef: {kind: OCIRepository, name: web}}",
    );
    let spec = format!(
        "url: 'oci://{}/charts/web', insecure: true, ref: {{tag: 1.0.0}}",
        server.host()
    );
    checkout.write(
        "cluster/all.yaml",
        &(release + &source("OCIRepository", "web", &spec)),
    );
    assert_eq!(checkout.images(), ["web:v1"]);
    checkout.replace("cluster/all.yaml", "insecure: true", "insecure: false");
    assert_reports(
        &checkout.findings(),
        &[(Code::ToolFailed, "cannot fetch the chart web")],
    );
}

#[test]
fn a_repository_is_this_one_only_on_a_branch_and_may_include_others() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout.git("init -q");
    checkout.git("remote add origin git@ssh.dev.azure.com:v3/acme/shop/deploy");
    let url = "url: 'https://acme@dev.azure.com/acme/shop/_git/deploy'";
    let others = [
        source("GitRepository", "again", url),
        source(
            "GitRepository",
            "far",
            "url: 'https://acme@dev.azure.com/acme/other/_git/deploy'",
        ),
        kustomization("apps", "  path: apps"),
    ];
    checkout
        .write("apps/pod.yaml", &pod("web", "r.example/web:v1"))
        .write("jobs/pod.yaml", &pod("job", "r.example/job:v1"));
    let with = |spec: &str| {
        checkout.write(
            "cluster/all.yaml",
            &(source("GitRepository", "flux-system", &format!("{url}, {spec}")) + &others.concat()),
        )
    };
    assert_eq!(
        with("ref: {name: refs/heads/main, tag: v1}").images(),
        ["web:v1"]
    );
    assert_reports(
        &with("ref: {name: refs/tags/stable}").findings(),
        &[(Code::NotRendered, "the revision \"refs/tags/stable\"")],
    );
    assert_eq!(
        with("include: [{repository: {name: again}, fromPath: jobs, toPath: apps/jobs}]").images(),
        ["job:v1", "web:v1"]
    );
    assert_eq!(
        with("include: [{repository: {name: far}}]").images(),
        ["web:v1"]
    );
    assert_reports(
        &with("include: [{repository: {name: far}, toPath: apps/far}]").findings(),
        &[(Code::NotRendered, "come from the GitRepository \"far\"")],
    );
}

#[test]
fn without_a_kustomization_hidden_folders_count_and_json_and_ignored_files_do_not() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .write("cluster/all.yaml", &kustomization("apps", "  path: apps"))
        .write(".sourceignore", "/*\n!/apps/\nold/\n")
        .write("apps/.sourceignore", "# A draft.\ndraft.yaml\n")
        .write("apps/.hidden/pod.yaml", &pod("a", "r.example/hidden:v1"))
        .write("apps/pod.json", &pod("b", "r.example/json:v1"))
        .write("apps/deep/draft.yaml", &pod("c", "r.example/draft:v1"))
        .overlay("apps/old", "r.example/old:v1", "");
    assert_eq!(checkout.images(), ["hidden:v1"]);
}

#[test]
fn what_flux_ignores_by_default_counts_once_the_repository_has_a_rule() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .write("cluster/all.yaml", &kustomization("apps", "  path: apps"))
        .write("apps/pod.yaml", &pod("a", "r.example/web:v1"))
        .write("apps/.github/pod.yaml", &pod("b", "r.example/bot:v1"));
    assert_eq!(checkout.images(), ["web:v1"]);

    checkout.write("docs/.sourceignore", "*.png\n");
    assert_eq!(checkout.images(), ["bot:v1", "web:v1"]);
}

#[test]
fn missing_components_and_schemas_are_passed_over_only_on_request() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let objects = kustomization(
        "api",
        "  path: api\n  components: [../absent, ../new]\n  ignoreMissingComponents: true",
    ) + &helm_release("web", "web", "  install: {disableSchemaValidation: true}");
    checkout
        .chart("web", TAG)
        .write("web/values.schema.json", r#"{"required": ["size"]}"#)
        .overlay("api", "r.example/api:v1", "")
        .write(
            "new/kustomization.yaml",
            "kind: Component\nimages: [{name: r.example/api, newTag: v2}]",
        )
        .write("cluster/all.yaml", &objects);
    assert_eq!(checkout.images(), ["api:v2", "web:v1"]);
    checkout.write("cluster/all.yaml", &objects.replace("true", "false"));
    assert_reports(
        &checkout.findings(),
        &[(Code::RenderFailed, "absent"), (Code::RenderFailed, "size")],
    );
}

#[test]
fn a_field_that_we_do_not_know_is_a_finding_and_its_object_is_still_pinned() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let objects = [
        kustomization("api", "  path: api\n  postBuild: {rewrite: true}"),
        kustomization("self", "  path: cluster\n  plugins: [a]"),
        helm_release(
            "web",
            "web, flavor: b",
            "  upgrade: {preserveValues: true}\n  values: {anything: {goes: here}}",
        ),
    ];
    checkout
        .chart("web", TAG)
        .overlay("api", "r.example/api:v1", "")
        .write("cluster/all.yaml", &objects.concat());
    assert_reports(
        &checkout.findings(),
        &[
            (
                Code::NotRendered,
                "shop/api: it was rendered without `spec.postBuild.rewrite`",
            ),
            (
                Code::NotRendered,
                "shop/self: it was rendered without `spec.plugins`",
            ),
            (Code::NotRendered, "`HelmChart spec.flavor`"),
            (Code::NotRendered, "keeps values from earlier releases"),
        ],
    );
    assert_eq!(checkout.sync(), ["api:v1@<api:v1>", "web:v1@<web:v1>"]);
}

#[test]
fn records_in_a_folder_that_flux_reads_whole_are_an_error_until_they_are_ignored() {
    let Some(mut checkout) = Checkout::new("sources: [all.yaml]") else {
        return;
    };
    checkout
        .options
        .leave_out
        .push(checkout.path("approvals/prod"));
    checkout
        .write("all.yaml", &kustomization("all", "  path: ./"))
        .write(
            "preclear.yaml",
            "apiVersion: preclear.dev/v1\nkind: Target\n",
        );
    assert_reports(
        &checkout.findings(),
        &[
            (
                Code::InvalidTarget,
                "approvals/prod too, and cannot apply it",
            ),
            (Code::InvalidTarget, "preclear.yaml too"),
        ],
    );
    checkout.write(".sourceignore", "approvals/\n/preclear.yaml\n");
    assert_reports(&checkout.findings(), &[]);
}

#[test]
fn an_object_that_an_operator_fills_holds_what_its_original_does() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let copy = "  annotations: {fluxcd.controlplane.io/copyFrom: flux-system/shared}";
    let spec = "  path: web
  postBuild:
    substitute: {OTHER: x}
    substituteFrom: [{kind: ConfigMap, name: info}]";
    checkout
        .overlay("web", "r.example/web:${TAG:=v1}", "")
        .write(
            "cluster/all.yaml",
            &(object("v1", "ConfigMap", "info", copy) + &kustomization("web", spec)),
        );
    assert_reports(&checkout.findings(), &[(Code::UnsetVariable, "web:v1")]);

    let original = object("v1", "ConfigMap", "shared", "data: {TAG: v2}");
    checkout.write(
        "cluster/shared.yaml",
        &original.replace("shop", "flux-system"),
    );
    assert_eq!(checkout.images(), ["web:v2"]);
}

#[test]
fn values_under_a_missing_key_or_encrypted_whole_are_not_taken_for_empty() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let whole = r#"{"data": "ENC[AES256_GCM,data:x,type:str]", "sops": {"version": "3.9.0"}}"#;
    let secret = format!("stringData: {{values.enc: {whole:?}}}");
    let deploy = |more: &str| {
        let spec = format!("  valuesFrom: [{{kind: Secret, name: values{more}}}]");
        checkout.write("cluster/web.yaml", &helm_release("web", "web", &spec));
    };
    checkout.chart("web", TAG).write(
        "cluster/values.yaml",
        &object("v1", "Secret", "values", &secret),
    );
    deploy(", valuesKey: values.enc");
    assert_reports(
        &checkout.findings(),
        &[(Code::EncryptedValue, "which is encrypted")],
    );

    deploy(", valuesKey: other");
    assert_reports(
        &checkout.findings(),
        &[(Code::EncryptedValue, "not in the sources")],
    );
    deploy(", valuesKey: other, optional: true");
    assert_eq!(checkout.images(), ["web:v1"]);
}
