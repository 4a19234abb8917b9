//! Each way in which charts spell an image.

use super::*;

const CHARTS: [&str; 6] = ["literal", "string", "label", "digest", "parent", "hook"];

fn write_charts(site: &Site) {
    let parts =
        |name: &str| format!("image:\n  registry: r.test\n  repository: {name}\n  tag: v1\n");
    let name = "{{ .Values.image.registry }}/{{ .Values.image.repository }}";
    let tagged = format!("{name}:{{{{ .Values.image.tag | default .Chart.AppVersion }}}}");
    let digest_or_tag = format!(
        "{name}{{{{ with .Values.image.digest }}}}@{{{{ . }}}}{{{{ else }}}}:{{{{ .Values.image.tag }}}}{{{{ end }}}}"
    );
    let labelled = |workload: String| {
        workload.replace(
            "      labels: {",
            "      labels: {version: '{{ .Values.image.tag }}', ",
        )
    };

    site.chart("literal", "", &deployment("literal", "r.test/literal:v1"));
    site.chart(
        "string",
        "image: r.test/string:v1\n",
        &deployment("string", "{{ .Values.image }}"),
    );
    let with_digest =
        format!("{tagged}{{{{ with .Values.image.sha }}}}@sha256:{{{{ . }}}}{{{{ end }}}}");
    site.chart(
        "label",
        &(parts("label") + "  sha: ''\n"),
        &labelled(deployment("label", &with_digest)),
    );
    site.chart(
        "digest",
        &(parts("digest") + "  digest: ''\n"),
        &labelled(deployment("digest", &digest_or_tag)),
    );
    site.chart("parent", "", "");
    site.chart(
        "parent/charts/child",
        &parts("child").replace("v1", "''"),
        &deployment("child", &tagged),
    );
    let job = deployment("hook", &tagged).replace(
        "apps/v1\nkind: Deployment\nmetadata:",
        "batch/v1\nkind: Job\nmetadata:\n  annotations: {helm.sh/hook: pre-install}",
    );
    site.chart("hook", &parts("hook"), &job);
}

pub(super) fn plain_helm_gives_admitted_pods_for_each_shape_of_chart(cluster: &Cluster) {
    let Some(site) = Site::new() else { return };
    write_charts(&site);
    site.publish("literal string label digest child hook");
    for chart in CHARTS {
        site.project
            .write(&format!("prod/{chart}.yaml"), "# Nothing so far.\n");
    }
    site.target(
        &CHARTS
            .map(|chart| format!("{{chart: {chart}, values: [prod/{chart}.yaml]}}"))
            .join(", "),
    );
    let render = |set| {
        let each = CHARTS
            .map(|chart| site.output(set, &format!("helm template {chart} -f prod/{chart}.yaml")));
        let text = each.concat();
        assert_eq!(pods(&text).len(), CHARTS.len());
        text
    };
    let before = render(Set::Current);

    let report = site
        .run("sync --signing-key gate.key --format json")
        .exits(0)
        .json();
    assert_eq!(report["findings"], json!([]));
    site.run("sync --check").exits(0);
    site.install(cluster);
    for pod in pods(&before) {
        cluster.api.dry_run(&pod).refused("digest");
    }
    let after = render(Set::Oldest);
    for pod in pods(&after) {
        cluster.api.dry_run(&pod).admitted();
    }
    assert_eq!(after.matches("version: 'v1'").count(), 2);
}
