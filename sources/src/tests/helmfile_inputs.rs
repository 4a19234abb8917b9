//! Where a helmfile's chart, values and variables come from.

use super::charts::TAG;
use super::helmfile::checkout;
use super::*;

#[test]
fn a_variable_is_a_finding_however_a_template_reads_it() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml.gotmpl}") else {
        return;
    };
    checkout.chart("web", TAG);
    let tags = [
        r#"{{ env "GOAL" | default "v2" }}"#,
        r#"{{ env `TAG` | default `v2` }}"#,
        r#"{{ print "T" "AG" | env | default "v2" }}"#,
        r#"{{ expandenv "v2${SUFFIX}" }}"#,
        r#"{{`{{ requiredEnv (upper .Release.Name) }}`}}"#,
    ];
    let release = |name: &str, key: &str, value: &str| {
        format!(
            "- {{name: {name}, chart: ./web, valuesTemplate: [{{image: {{{key}: '{value}'}}}}]}}\n"
        )
    };
    let mut helmfile = String::from("releases:\n");
    for (position, tag) in tags.iter().enumerate() {
        helmfile += &release(&format!("web{position}"), "tag", tag);
    }
    helmfile += &release("harmless", "note", &tags.concat());
    helmfile += &release("plain", "tag", r#"{{ .Values | get "env" "v3" }}"#);
    checkout.write("helmfile.yaml.gotmpl", &helmfile);

    assert_reports(
        &checkout.findings(),
        &[
            (Code::UnsetVariable, r#"web0: the image "r.example/web:v2""#),
            (Code::UnsetVariable, r#"web1: the image "r.example/web:v2""#),
            (Code::UnsetVariable, r#"web2: the image "r.example/web:v2""#),
            (Code::UnsetVariable, r#"web3: the image "r.example/web:v2""#),
            (
                Code::UnsetVariable,
                r#"web4: the image "r.example/web:${WEB4}""#,
            ),
        ],
    );
}

#[test]
fn a_chart_is_chosen_as_helmfile_chooses_it() {
    let Some(mut checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    checkout
        .chart("db", TAG)
        .chart("ours/db", "r.example/db:folder");
    let server = checkout.publish("db");
    let host = server.host();
    let helmfile = format!(
        "repositories: [{{name: ours, url: 'http://{host}'}}]
releases:
- {{name: folder, chart: ours/db, version: 1.0.0}}
- {{name: tag, chart: 'oci://{host}/charts/db:1.0.0'}}
- {{name: version, chart: 'oci://{host}/charts/db:0.9.0', version: 1.0.0}}
"
    );
    checkout.write("helmfile.yaml", &helmfile);
    assert_eq!(checkout.images(), ["db:folder", "db:v1", "db:v1"]);
}

#[test]
fn an_installation_sees_the_cluster_whatever_the_helmfile_says_of_it() {
    let Some(mut checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    checkout.targets[0] += ", kubernetes: 1.34.3, apiVersions: [a.example/v1]";
    let image = "r.example/web:{{ .Capabilities.KubeVersion.Minor }}-\
                 {{ .Capabilities.APIVersions.Has `a.example/v1` }}";
    checkout.chart("web", image).write(
        "helmfile.yaml",
        "kubeVersion: 1.30.0\napiVersions: [b.example/v1]\nreleases: [{name: web, chart: ./web}]",
    );
    assert_eq!(checkout.images(), ["web:34-true"]);
}

#[cfg(unix)]
#[test]
fn paths_start_beside_a_linked_helmfile_and_lead_through_linked_folders() {
    let Some(checkout) = checkout("{helmfile: prod/helmfile.yaml}") else {
        return;
    };
    let helmfile = "releases:
- {name: own, chart: ../web, values: [web.yaml]}
- {name: linked, chart: ../web, missingFileHandler: Warn, values: [more/web.yaml]}";
    checkout
        .chart("web", TAG)
        .write("common/helmfile.yaml", helmfile)
        .write("common/web.yaml", "image: {tag: v2}")
        .write("prod/web.yaml", "image: {tag: v3}")
        .write("shared/web.yaml", "image: {tag: v4}");
    for (to, link) in [
        ("../common/helmfile.yaml", "prod/helmfile.yaml"),
        ("../shared", "prod/more"),
    ] {
        std::os::unix::fs::symlink(to, checkout.path(link)).unwrap();
    }
    assert_eq!(checkout.sync(), ["web:v3@<web:v3>", "web:v4@<web:v4>"]);
}

#[test]
fn a_patch_reaches_only_what_it_does_under_helmfile() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    let in_namespace = |namespace: &str, image: &str| {
        pod("twin", image).replace("metadata:", &format!("metadata:\n  namespace: {namespace}"))
    };
    let twins = ["a", "b"].map(|namespace| in_namespace(namespace, "r.example/twin:v1"));
    let operations = ["v2", "v3"].map(|tag| {
        format!(
            "target: {{kind: Pod, name: web-web}}
patch: [{{op: replace, path: /spec/containers/0/image, value: 'r.example/web:{tag}'}}]\n"
        )
    });
    checkout
        .chart("web", TAG)
        .write("web/templates/twins.yaml", &twins.join("---\n"))
        .write("merge.yaml", &in_namespace("a", "r.example/twin:v2"))
        .write("operations.yaml", &operations.join("---\n"))
        .write(
            "helmfile.yaml",
            "releases: [{name: web, chart: ./web, jsonPatches: [operations.yaml], strategicMergePatches: [merge.yaml]}]",
        );
    assert_eq!(checkout.images(), ["twin:v1", "twin:v2", "web:v2"]);
}

#[test]
fn a_lock_of_either_kind_decides_a_range_unless_the_release_adds_dependencies() {
    let Some(mut checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .chart("db", TAG)
        .chart("cache", TAG);
    let server = checkout.publish("db");
    let list = |version: &str| {
        let host = server.host();
        format!("dependencies: [{{name: db, version: {version}, repository: 'http://{host}'}}]")
    };
    checkout.replace("web/Chart.yaml", "apiVersion: v2", "apiVersion: v1");
    checkout
        .write("web/requirements.yaml", &list("1.x"))
        .write("web/requirements.lock", &list("1.0.0"))
        .write("helmfile.yaml", "releases:\n- name: web\n  chart: ./web\n");
    assert_eq!(checkout.images(), ["db:v1", "web:v1"]);

    let added = "./web\n  dependencies: [{chart: ./cache, version: 1.0.0}]";
    checkout.replace("helmfile.yaml", "./web", added);
    let findings = checkout.findings();
    assert_reports(&findings, &[(Code::VersionRange, "\"1.x\"")]);
    assert!(
        findings[0]
            .help
            .as_ref()
            .unwrap()
            .contains("\"1.0.0\" is the one")
    );
}

#[test]
fn a_digest_in_a_version_wins_over_its_tag() {
    let Some(mut checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    checkout.chart("db", TAG);
    let server = checkout.publish("db");
    let mut requests = server.take_requests().into_iter();
    let manifest = requests.find(|it| it.method == "PUT" && it.target.contains("/manifests/"));
    let (host, digest) = (server.host(), Digest::of(manifest.unwrap().body));
    let helmfile = format!(
        "releases: [{{name: db, chart: 'oci://{host}/charts/db', version: '0.9.0@{digest}'}}]"
    );
    checkout.write("helmfile.yaml", &helmfile);
    assert_eq!(checkout.images(), ["db:v1"]);
}

#[test]
fn a_helmfile_that_is_included_twice_gives_its_releases_in_one_order_each_with_its_own_values() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    let include = |name| format!("- {{path: one.yaml.gotmpl, values: [{{name: {name}}}]}}\n");
    let release = "releases: [{name: '{{ .Values.name }}', chart: ./web, values: [{image: {tag: '{{ .Values.name }}'}}]}]";
    checkout
        .chart("web", TAG)
        .write("one.yaml.gotmpl", release)
        .write(
            "helmfile.yaml",
            &format!("helmfiles:\n{}{}", include("b"), include("a")),
        );
    let sources = checkout.render();
    assert_eq!(
        names(&sources)[1..],
        ["Release default/a", "Release default/b"]
    );
    assert_eq!(images(&sources.units()[1..2]), ["web:a"]);
    assert_eq!(images(&sources.units()[2..]), ["web:b"]);
}
