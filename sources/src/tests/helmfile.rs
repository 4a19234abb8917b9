//! `helmfile` sources.

use preclear_testkit::registry::Registry;

use super::charts::{DIGEST_OR_TAG, TAG};
use super::*;

pub(super) fn checkout(sources: &str) -> Option<Checkout> {
    tool(Set::Current, "helmfile")?;
    Checkout::new(&format!("sources: [{sources}]"))
}

#[test]
fn each_release_of_an_environment_is_rendered_and_pinned_where_its_tag_is_written() {
    let Some(mut checkout) = checkout("{helmfile: deploy/helmfile.yaml.gotmpl, environment: prod}")
    else {
        return;
    };
    checkout.chart("db", TAG).chart("web", TAG);
    let server = checkout.publish("db");
    let helmfile = format!(
        "environments:
  prod: {{values: [prod.yaml]}}
---
repositories: [{{name: ours, url: '{}/charts', oci: true}}]
releases:
- {{name: file, namespace: shop, chart: ../web, missingFileHandler: Warn, values: [absent.yaml, file.yaml]}}
- {{name: template, chart: ../web, values: [web.yaml.gotmpl]}}
- {{name: set, chart: ../web, set: [{{name: image.tag, value: v4}}]}}
- {{name: db, chart: ours/db, version: 1.0.0}}
- {{name: removed, chart: ../web, installed: false}}
- {{name: unwanted, chart: ../web, condition: unwanted.enabled}}
",
        server.host()
    );
    checkout
        .write("deploy/helmfile.yaml.gotmpl", &helmfile)
        .write(
            "deploy/prod.yaml",
            "webTag: v3\nunwanted: {enabled: false}\n",
        )
        .write("deploy/file.yaml", "image: {tag: v2}\n")
        .write(
            "deploy/web.yaml.gotmpl",
            "{{ readFile \"../note.txt\" }}\nimage:\n  tag: {{ .Values.webTag }}\n",
        )
        .write("note.txt", "note: hello");
    let sources = checkout.render();
    assert_eq!(
        names(&sources),
        [
            "deploy/helmfile.yaml.gotmpl for prod",
            "Release shop/file",
            "Release default/template",
            "Release default/set",
            "Release default/db"
        ]
    );
    assert_eq!(checkout.images(), ["db:v1", "web:v2", "web:v3", "web:v4"]);
    assert_eq!(
        checkout.sync(),
        [
            "db:v1@<db:v1>",
            "web:v2@<web:v2>",
            "web:v3@<web:v3>",
            "web:v4@<web:v4>"
        ]
    );
    assert_eq!(
        checkout.read("deploy/file.yaml"),
        "image: {tag: v2@<web:v2>}\n"
    );
    assert!(
        checkout
            .read("deploy/prod.yaml")
            .contains("webTag: v3@<web:v3>")
    );
    assert!(checkout.pin().edits.is_empty());
}

#[test]
fn two_environments_each_take_their_pins_in_their_own_values() {
    let Some(mut checkout) = checkout("{helmfile: helmfile.yaml.gotmpl, environment: prod}") else {
        return;
    };
    checkout
        .targets
        .push(checkout.targets[0].replace("prod", "dev"));
    let helmfile = "environments: {dev: {}, prod: {}}\n---\nreleases:\n- name: web\n  chart: ./web\n  values: [common.yaml, '{{ .Environment.Name }}.yaml']\n";
    checkout
        .chart("web", DIGEST_OR_TAG)
        .write("helmfile.yaml.gotmpl", helmfile)
        .write("common.yaml", "image: {tag: v1}\n")
        .write("dev.yaml", "image: {tag: v2}\n")
        .write("prod.yaml", "");
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>", "web@<web:v1>"]);
    assert_eq!(checkout.read("common.yaml"), "image: {tag: v1}\n");
    assert_eq!(checkout.read("helmfile.yaml.gotmpl"), helmfile);
}

#[test]
fn a_variable_or_a_secret_store_is_a_finding_only_where_an_image_depends_on_it() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    checkout.chart("web", TAG).write(
        "helmfile.yaml",
        "releases: [{name: web, chart: ./web, values: [web.yaml.gotmpl]}]",
    );
    let harmless = "token: {{ requiredEnv \"TOKEN\" }}\npassword: ref+echo://secret\n";
    assert_eq!(
        checkout.write("web.yaml.gotmpl", harmless).images(),
        ["web:v1"]
    );
    for tag in [
        "{{ env \"CARGO_PKG_NAME\" | default \"v2\" }}",
        "ref+echo://v2",
    ] {
        checkout.write("web.yaml.gotmpl", &format!("image:\n  tag: {tag}\n"));
        assert_reports(
            &checkout.findings(),
            &[(Code::UnsetVariable, "Release default/web: the image")],
        );
        assert!(
            !images(checkout.render().units())
                .concat()
                .contains("preclear-sources")
        );
    }
}

#[test]
fn a_helmfile_can_start_no_program_read_no_other_file_and_reach_no_server() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml.gotmpl}") else {
        return;
    };
    let server = Registry::start();
    let mark = checkout.folder.path().join("mark");
    let outside = checkout.folder.path().join("outside");
    fs::write(&outside, "text").unwrap();
    checkout.chart("web", TAG);
    let release = "releases: [{name: web, chart: ./web}]";
    let hook = format!("hooks: [{{events: [prepare], command: /usr/bin/touch, args: [{mark:?}]}}]");
    for helmfile in [
        format!("{hook}\n{release}"),
        format!("releases: [{{name: web, chart: ./web, {hook}}}]"),
        format!("# {{{{ exec \"/usr/bin/touch\" (list {mark:?}) }}}}\n{release}"),
        format!(
            "# {{{{ print \"ref\" \"+exec:///usr/bin/touch?args=\" {mark:?} | fetchSecretValue }}}}\n{release}"
        ),
        format!("# {{{{ readFile {outside:?} }}}}\n{release}"),
        format!(
            "helmfiles: ['http://{}/other.yaml']\n{release}",
            server.host()
        ),
    ] {
        checkout.write("helmfile.yaml.gotmpl", &helmfile);
        assert_reports(
            &checkout.findings(),
            &[(
                Code::NotRendered,
                "it needs a program, the network or a file",
            )],
        );
        assert!(!mark.exists(), "{helmfile}");
    }
    assert!(server.take_requests().is_empty());

    let later = hook.replace("prepare", "presync");
    checkout.write(
        "helmfile.yaml.gotmpl",
        &format!("helmBinary: /usr/bin/false\n{later}\n{release}"),
    );
    assert_eq!(checkout.images(), ["web:v1"]);
}

#[test]
fn what_a_release_does_beyond_helm_is_applied_or_is_a_finding() {
    let Some(checkout) = checkout("{helmfile: helmfile.yaml}") else {
        return;
    };
    let patch = "{target: {version: v1, kind: Pod, name: web-web}, patch: [{op: replace, path: /spec/containers/0/image, value: 'r.example/web:v2'}]}";
    checkout.chart("web", TAG).write(
        "helmfile.yaml",
        &format!("releases: [{{name: web, chart: ./web, jsonPatches: [{patch}]}}]"),
    );
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);

    checkout.write(
        "helmfile.yaml",
        "releases: [{name: web, chart: ./web, postRenderer: ./a}, {name: b, chart: unknown/b}]",
    );
    assert_reports(
        &checkout.findings(),
        &[
            (Code::NotRendered, "without `postRenderer`"),
            (Code::NotRendered, "unknown/b is a chart neither"),
        ],
    );
    let mut checkout = checkout;
    let own = std::mem::replace(
        &mut checkout.targets,
        vec!["sources: [.], exclude: [web]".into()],
    );
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "no source renders this helmfile")],
    );
    checkout.targets = own;
    checkout.write("helmfile.yaml", "releases: []");
    assert_reports(
        &checkout.findings(),
        &[(
            Code::NotRendered,
            "no release in the environment \"default\"",
        )],
    );
}
