//! What a chart sees of the cluster and of its release.

use super::charts::TAG;
use super::gitops::helm_release;
use super::*;

const CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  names: {kind: ServiceMonitor}
  versions: [{name: v1, served: true}, {name: v2, served: false}]
";

/// The image's tag says whether the chart sees an API.
fn asking(api: &str) -> String {
    format!("r.example/web:{{{{ .Capabilities.APIVersions.Has `{api}` }}}}")
}

#[test]
fn a_chart_sees_the_kinds_that_its_targets_release_has_and_those_that_the_target_names() {
    for (fields, api, is_seen) in [
        ("", "batch/v1/Job", true),
        ("", "batch/v1/Task", false),
        (
            "kubernetes: '1.33',",
            "resource.k8s.io/v1/DeviceClass",
            false,
        ),
        (
            "kubernetes: 1.34.3,",
            "resource.k8s.io/v1/DeviceClass",
            true,
        ),
        (
            "apiVersions: [a.example/v1/Thing],",
            "a.example/v1/Thing",
            true,
        ),
        ("apiVersions: [a.example/v1/Thing],", "a.example/v1", true),
        ("apiVersions: [a.example/v1],", "a.example/v1/Thing", false),
    ] {
        let Some(checkout) =
            Checkout::new(&format!("{fields} sources: [{{chart: web}}, flux.yaml]"))
        else {
            return;
        };
        checkout
            .chart("web", &asking(api))
            .write("flux.yaml", &helm_release("web", "web", ""));
        assert_eq!(
            images(checkout.render().units()),
            vec![format!("web:{is_seen}"); 2],
            "{fields} {api}"
        );
    }
}

/// As Traefik's, which refuses to render a ServiceMonitor for a cluster that has none.
#[test]
fn a_chart_sees_the_crds_of_its_own_target_in_a_manifest_or_in_another_chart() {
    for crd in [
        "apps/crd.yaml",
        "stack/crds/crd.yaml",
        "stack/templates/crd.yaml",
    ] {
        let Some(mut checkout) = Checkout::new("sources: [apps, {chart: stack}]") else {
            return;
        };
        checkout.targets.push("sources: [{chart: web}]".into());
        let demand = "{{ if not (.Capabilities.APIVersions.Has \"monitoring.coreos.com/v1\") }}{{ fail \"deploy it first\" }}{{ end }}";
        checkout
            .chart("web", &asking("monitoring.coreos.com/v2"))
            .chart("stack", TAG)
            .write("web/templates/monitor.yaml", demand)
            .write("apps/web.yaml", &helm_release("web", "web", ""))
            .write(crd, CRD);

        let pinned = checkout
            .render()
            .pin(|_| true, &choose, &context())
            .unwrap();
        assert_eq!(
            images(&pinned.units),
            ["stack:v1@<stack:v1>", "web:false@<web:false>"]
        );
        assert_reports(
            &findings(&pinned.units),
            &[(Code::RenderFailed, "web as default/web: helm failed")],
        );
    }
}

#[test]
fn a_tag_from_the_clusters_version_needs_as_much_of_it_as_it_shows() {
    let (whole, minor) = (
        "{{ .Capabilities.KubeVersion.Version }}",
        "1.{{ .Capabilities.KubeVersion.Minor }}",
    );
    for (fields, tag, rendered) in [
        ("kubernetes: 1.34.3,", whole, Some("web:v1.34.3")),
        ("kubernetes: '1.34',", minor, Some("web:1.34")),
        ("kubernetes: '1.34',", "1.34.0", Some("web:1.34.0")),
        ("kubernetes: '1.34',", whole, None),
        ("", minor, None),
    ] {
        let Some(checkout) = Checkout::new(&format!("{fields} sources: [{{chart: web}}]")) else {
            return;
        };
        let sources = checkout
            .chart("web", &format!("r.example/web:{tag}"))
            .render();
        let found = findings(sources.units());
        match rendered {
            Some(image) => assert_eq!(
                (images(sources.units()), found.len()),
                (vec![image.into()], 0)
            ),
            None => assert_reports(
                &found,
                &[(Code::NotRendered, "depends on the cluster's version")],
            ),
        }
    }
}

#[test]
fn an_init_container_for_upgrades_is_pinned_although_an_upgrade_wants_a_password() {
    let Some(checkout) = Checkout::new("sources: [flux.yaml]") else {
        return;
    };
    let init = "{{ if .Release.IsUpgrade }}\n  initContainers: [{name: m, image: 'r.example/migrate:v5'}]\n{{ end }}";
    let refusal = "{{ if .Release.IsUpgrade }}{{ fail \"give the password\" }}{{ end }}";
    checkout
        .chart("web", TAG)
        .write(
            "web/templates/pod.yaml",
            &(pod("web", "r.example/web:v1") + init),
        )
        .write(
            "web/templates/secret.yaml",
            &format!("{refusal}\napiVersion: v1\nkind: Secret\nmetadata: {{name: s}}"),
        )
        .write(
            "flux.yaml",
            &helm_release("web", "web", "  postRenderers: [{kustomize: {images: []}}]"),
        );
    assert_eq!(
        checkout.sync(),
        [
            "migrate:v5@<migrate:v5>",
            "web:v1@<web:v1>",
            "web:v1@<web:v1>"
        ]
    );

    checkout.write("web/templates/refusal.yaml", refusal);
    assert_reports(
        &findings(checkout.render().units()),
        &[(Code::NotRendered, "an upgrade could not be rendered")],
    );
}
