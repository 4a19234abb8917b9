//! Where Argo CD differs from a plain `kustomize build` or `helm template`.

use super::charts::TAG;
use super::gitops::application;
use super::*;

#[test]
fn overrides_beside_a_source_are_merged_in_and_take_the_pin() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    let applications = [
        application(
            "common",
            "    path: web\n    helm: {parameters: [{name: image.tag, value: v1}]}",
        ),
        application("named", "    path: web"),
        application(
            "outside",
            "    path: api\n    kustomize: {images: ['r.example/api:v1']}",
        ),
    ];
    let parameter = |tag| {
        format!(
            "path: elsewhere\nhelm:\n  parameters:\n  - name: image.tag\n    value: '{tag}'\n    forcestring: true\n"
        )
    };
    checkout
        .chart("web", TAG)
        .overlay("api", "r.example/api:v0", "")
        .write("apps.yaml", &applications.concat())
        .write("web/.argocd-source.yaml", &parameter("v2"))
        .write("web/.argocd-source-named.yaml", &parameter("v3"))
        .write(
            "api/.argocd-source-shop_outside.yaml",
            "kustomize:\n  images:\n  - r.example/api:v4\n",
        );
    assert_eq!(checkout.images(), ["api:v4", "web:v2", "web:v3"]);

    checkout.write("apps.yaml", &applications[1..].concat());
    assert_eq!(checkout.sync(), ["api:v4@<api:v4>", "web:v3@<web:v3>"]);
    assert_eq!(checkout.read("apps.yaml"), applications[1..].concat());
    assert_eq!(
        checkout.read("web/.argocd-source-named.yaml"),
        parameter("v3@<web:v3>")
    );
    assert!(
        checkout
            .read("api/.argocd-source-shop_outside.yaml")
            .contains("v4@<api:v4>")
    );
}

#[test]
fn images_are_set_as_kustomize_edit_sets_them() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    let kustomize = tool(Set::Current, "kustomize").unwrap();
    let entries = "images:\n- {name: web, newName: r.example/web, newTag: v2}\n- {name: 'r.example/web:v2', newTag: v3}\n";
    for argument in [
        "other:v1",
        "web=*:v4",
        "web=r.example/copy:*",
        "web:v5",
        "web=r.example/copy",
    ] {
        let source = format!("    path: web\n    kustomize: {{images: [{argument:?}]}}");
        checkout
            .overlay("web", "web:v1", entries)
            .write("apps.yaml", &application("web", &source));
        let ours = checkout.images();

        let run = |arguments: &[&str]| {
            Run::of(
                Command::new(&kustomize)
                    .current_dir(checkout.path("web"))
                    .args(arguments),
            )
            .exits(0)
        };
        run(&["edit", "set", "image", argument]);
        checkout.write("apps.yaml", &application("web", "    path: web"));
        assert_eq!(ours, checkout.images(), "{argument}");
    }
}

#[test]
fn settings_choose_the_tool_and_without_any_a_kustomization_comes_before_a_chart() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.chart("web", TAG).overlay(
        "web",
        "r.example/plain:v1",
        "images: [{name: r.example/plain, newName: r.example/built}]",
    );
    for (settings, image) in [
        ("", "built:v1"),
        ("directory: {recurse: false}", "built:v1"),
        ("helm: {}", "built:v1"),
        ("helm: {releaseName: web}", "web:v1"),
        ("directory: {include: 'pod.*'}", "plain:v1"),
    ] {
        checkout.write(
            "apps.yaml",
            &application("web", &format!("    path: web\n    {settings}")),
        );
        assert_eq!(checkout.images(), [image], "{settings}");
    }
}

#[test]
fn a_file_that_asks_to_be_skipped_is() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout
        .write("apps.yaml", &application("web", "    path: web"))
        .write("web/a.yaml", &pod("a", "r.example/a:v1"))
        .write(
            "web/b.yaml",
            &(pod("b", "r.example/b:v1") + "# +argocd:skip-file-rendering\n"),
        );
    assert_eq!(checkout.images(), ["a:v1"]);
}

#[test]
fn an_oci_chart_may_be_named_by_digest() {
    let Some(mut checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.chart("web", TAG);
    let server = checkout.publish("web");
    let Some(crane) = tool(Set::Current, "crane") else {
        return;
    };
    let crane = |arguments: &[&str]| {
        let output = Command::new(&crane)
            .arg("--insecure")
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let with = |name: &str, revision: &str, path: &str| {
        let application = application(
            "web",
            &format!("    targetRevision: '{revision}'\n    path: {path}"),
        );
        let address = format!("oci://{}/{name}", server.host());
        fs::write(
            checkout.path("apps.yaml"),
            application.replace("https://git.example/acme/deploy.git", &address),
        )
        .unwrap();
        &checkout
    };
    let digest = crane(&["digest", &format!("{}/charts/web:1.0.0", server.host())]);
    assert_eq!(with("charts/web", &digest, ".").images(), ["web:v1"]);
}

#[test]
fn values_come_from_globs_file_parameters_and_the_build_environment() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    let helm = "    path: web
    helm:
      skipSchemaValidation: true
      valueFiles: [../envs/z.yaml, '../envs/*.yaml']
      fileParameters: [{name: image.tag, path: /VERSION}]
      parameters: [{name: name, value: '$ARGOCD_APP_NAME$OTHER'}, {name: note, value: $ARGOCD_APP_REVISION}]";
    checkout
        .chart(
            "web",
            "{{ .Values.image.repository }}/{{ .Values.name }}:{{ .Values.image.tag }}",
        )
        .write("web/values.schema.json", r#"{"required": ["size"]}"#)
        .write("envs/a.yaml", "image: {repository: r.example/a}")
        .write("envs/z.yaml", "image: {repository: r.example/z}")
        .write("VERSION", "v7")
        .write("apps.yaml", &application("shop", helm));
    assert_eq!(checkout.images(), ["a/shop:v7"]);

    checkout.replace("apps.yaml", "$OTHER", "${ARGOCD_APP_REVISION}");
    assert_reports(
        &checkout.findings(),
        &[(Code::UnsetVariable, "depends on $ARGOCD_APP_REVISION")],
    );
}

#[test]
fn missing_components_are_passed_over_on_request_and_unknown_fields_are_findings() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    let source =
        "    path: web\n    kustomize: {components: [../absent], ignoreMissingComponents: true}";
    checkout
        .overlay("web", "r.example/web:v1", "")
        .write("apps.yaml", &application("web", source));
    assert_eq!(checkout.images(), ["web:v1"]);

    checkout.replace("apps.yaml", "kustomize: {", "kustomize: {registry: a, ");
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "`source.kustomize.registry`")],
    );
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);
}

#[test]
fn our_output_and_records_under_a_recursive_path_are_errors_until_they_are_excluded() {
    let Some(mut checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout
        .options
        .leave_out
        .push(checkout.path("approvals/prod"));
    checkout.write(
        "apps.yaml",
        &application("all", "    path: .\n    directory: {recurse: true}"),
    );
    assert_reports(
        &checkout.findings(),
        &[
            (
                Code::InvalidTarget,
                "policy/kustomization.yaml too, and cannot apply it",
            ),
            (Code::InvalidTarget, "approvals/prod too"),
        ],
    );
    checkout.replace(
        "apps.yaml",
        "true",
        "true, exclude: '{approvals/*,policy/kustomization.yaml}'",
    );
    assert_reports(&checkout.findings(), &[]);
}

#[test]
fn an_overlays_charts_see_the_cluster() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml], kubernetes: 1.33.2") else {
        return;
    };
    let tag = r#"{{ .Capabilities.KubeVersion.Version }}-{{ .Capabilities.APIVersions.Has `batch/v1/Job` }}"#;
    checkout
        .chart("prod/charts/web", &format!("r.example/web:{tag}"))
        .write("prod/kustomization.yaml", "helmCharts: [{name: web}]")
        .write("apps.yaml", &application("web", "    path: prod"));
    assert_eq!(checkout.images(), ["web:v1.33.2-true"]);
}

#[test]
fn an_azure_devops_repository_is_the_same_over_ssh_and_https() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.git("init -q");
    checkout.git("remote add origin https://acme@dev.azure.com/acme/shop/_git/deploy");
    checkout.write("web/pod.yaml", &pod("web", "r.example/web:v1"));
    let from = |project: &str| {
        let address = format!("git@ssh.dev.azure.com:v3/acme/{project}/deploy");
        let application = application("web", "    path: web");
        checkout.write(
            "apps.yaml",
            &application.replace("https://git.example/acme/deploy.git", &address),
        )
    };

    assert_eq!(from("shop").images(), ["web:v1"]);
    assert_reports(
        &from("other").findings(),
        &[(Code::NotRendered, "another repository")],
    );
}

#[test]
fn two_stars_and_a_slash_match_no_file_at_the_top_of_a_directory() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    let source = "    path: all\n    directory: {recurse: true, exclude: '**/job.yaml'}";
    checkout
        .write("apps.yaml", &application("all", source))
        .write("all/job.yaml", &pod("top", "r.example/top:v1"))
        .write("all/a/b/job.yaml", &pod("deep", "r.example/deep:v1"));
    assert_eq!(checkout.images(), ["top:v1"]);

    checkout.replace("apps.yaml", "exclude", "include");
    assert_eq!(checkout.images(), ["deep:v1"]);
}
