//! What `find` reads, whom it believes, and when it says that it does not know.

use std::collections::BTreeMap;

use preclear_testkit::api::pod;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Response;
use preclear_testkit::tools;
use serde_json::{Value, json};

use super::{Shop, WEB};
use crate::manual::{Page, read};
use crate::project::Project;

/// Each status, by the last segment of the repository.
fn statuses(run: &Run) -> BTreeMap<String, String> {
    let text = |value: &Value| {
        value
            .as_str()
            .unwrap()
            .rsplit('/')
            .next()
            .unwrap()
            .to_owned()
    };
    let results = run.json()["results"].as_array().unwrap().clone();
    results
        .iter()
        .map(|result| (text(&result["repository"]), text(&result["status"])))
        .collect()
}

fn sbom(package: &str) -> Value {
    json!({"spdxVersion": "SPDX-2.3", "packages": [{"name": package, "versionInfo": "3.1.2"}]})
}

/// Runs syft or trivy in the project.
fn scanner(project: &Project, name: &str, arguments: &str) -> Option<()> {
    let mut command = tools::scanner(name, project.root())?;
    project.here(command.args(arguments.split(' '))).exits(0);
    Some(())
}

#[test]
fn the_sboms_of_the_real_syft_and_trivy_show_what_is_there_and_what_is_not() {
    let shop = Shop::new("");
    let project = &shop.shell.project;
    let packages = json!({"": {"dependencies": {"@babel/core": "7.1.0"}}, "node_modules/@babel/core": {"version": "7.1.0"}});
    project.write(
        "app/package-lock.json",
        json!({"lockfileVersion": 3, "packages": packages}).to_string(),
    );
    project.write("app/requirements.txt", "Jinja2==3.1.2\n");
    let syft = "scan dir:app -o spdx-json=syft-spdxjson -o spdx-tag-value=syft-spdx -o cyclonedx-json=syft-cyclonedx";
    let Some(()) = scanner(project, "syft", syft) else {
        return;
    };
    for (format, kind) in [("spdx-json", "spdxjson"), ("cyclonedx", "cyclonedx")] {
        let Some(()) = scanner(
            project,
            "trivy",
            &format!("fs --format {format} -o trivy-{kind} app"),
        ) else {
            return;
        };
    }
    project.write(
        "syft-custom",
        json!({"Data": project.read("syft-cyclonedx")}).to_string(),
    );

    let names = [
        "syft-custom",
        "syft-cyclonedx",
        "syft-spdx",
        "syft-spdxjson",
        "trivy-cyclonedx",
        "trivy-spdxjson",
    ];
    for name in names {
        let text = project.read(name);
        let predicate = serde_json::from_str(&text).unwrap_or(text.into());
        shop.attest(
            name,
            &shop.push(name),
            name.split_once('-').unwrap().1,
            predicate,
        );
    }
    shop.approve(names.map(|name| format!("acme/{name}")));

    for (question, code, status) in [
        ("--package jinja2@3.1.2", 1, "found"),
        ("--package @babel/core", 1, "found"),
        ("--package jinja2@3.1.3", 0, "absent"),
        ("--package jinja", 0, "absent"),
        ("--vulnerability CVE-2024-22195", 3, "unknown"),
    ] {
        let run = shop
            .run(&format!("find {question} --format json"))
            .exits(code);
        assert_eq!(
            statuses(&run),
            names.map(|name| (name.into(), status.into())).into(),
            "{question}"
        );
    }
}

#[test]
fn an_image_is_clean_only_if_a_trusted_and_readable_sbom_covers_all_of_it() {
    let shop = Shop::new("");
    let registry = &shop.shell.registry;
    shop.attest("clean", &shop.push("clean"), "spdxjson", sbom("other"));
    shop.push("bare");
    shop.attest(
        "garbled",
        &shop.push("garbled"),
        "spdxjson",
        json!({"Data": "{"}),
    );
    let forged = shop.push("forged");
    let stranger = Key::generate();
    let by_stranger = Evidence::attestation(
        &stranger,
        &forged,
        "https://spdx.dev/Document",
        sbom("other"),
    );
    registry.attach("acme/forged", &forged, &by_stranger, Format::Bundle);
    registry.push_image("vendor/unsigned", "v1");
    for (name, second) in [
        ("whole", Some(sbom("other"))),
        ("half", None),
        ("half-garbled", Some(json!({}))),
        ("arm", Some(sbom("xz"))),
    ] {
        let repository = format!("acme/{name}");
        let (index, children) =
            registry.push_index(&repository, "v1", &["linux/amd64", "linux/arm64"]);
        registry.attach(
            &repository,
            &index,
            &Evidence::signature(&shop.release, &index),
            Format::Bundle,
        );
        shop.attest(name, &index, "vuln", json!({"matches": []}));
        for (child, predicate) in children
            .iter()
            .zip([sbom("other")].into_iter().chain(second))
        {
            shop.attest(name, child, "spdxjson", predicate);
        }
    }
    let mut expected = BTreeMap::from(
        [("clean", "absent"), ("whole", "absent"), ("arm", "found")]
            .map(|(name, status)| (name.to_owned(), status.to_owned())),
    );
    expected.extend(
        ["bare", "garbled", "forged", "half", "half-garbled"]
            .map(|name| (name.into(), "unknown".into())),
    );
    shop.approve(
        expected
            .keys()
            .map(|name| format!("acme/{name}"))
            .chain(["vendor/unsigned".into()]),
    );
    expected.insert("unsigned".into(), "unknown".into());

    let run = shop
        .run("find --package xz --format json")
        .exits(1)
        .says("its rules name no signer");
    assert_eq!(statuses(&run), expected);

    registry.intercept(|request, response| {
        if request.target.contains("/blobs/") {
            Response::new(500, "")
        } else {
            response
        }
    });
    let run = shop
        .run("find --package xz --format json --retries 0")
        .exits(3);
    assert!(
        statuses(&run).values().all(|status| status == "unknown"),
        "{}",
        run.stdout
    );
}

#[test]
fn the_page_shows_uses_and_a_revoke_command_that_works() {
    let shop = Shop::new("");
    let project = &shop.shell.project;
    let finding = json!({"VulnerabilityID": "CVE-2024-22195", "PkgName": "Jinja2", "InstalledVersion": "3.1.2"});
    let result =
        json!({"Target": "requirements.txt", "Class": "lang-pkgs", "Vulnerabilities": [finding]});
    project.write(
        "scan.json",
        json!({"SchemaVersion": 2, "ArtifactName": "web", "ArtifactType": "container_image", "Results": [result]}).to_string(),
    );
    let Some(()) = scanner(
        project,
        "trivy",
        "convert --format cosign-vuln -o vuln.json scan.json",
    ) else {
        return;
    };
    let web = shop.push("web");
    shop.attest("web", &web, "spdxjson", sbom("jinja2"));
    shop.attest(
        "web",
        &web,
        "vuln",
        serde_json::from_str(&project.read("vuln.json")).unwrap(),
    );
    let clean_scan = json!({"matches": [], "descriptor": {"timestamp": "2024-01-02T03:04:05Z"}});
    shop.attest(
        "api",
        &shop.push("api"),
        "custom",
        json!({"Data": clean_scan.to_string()}),
    );
    shop.approve(["acme/web", "acme/api"]);
    shop.deploy("web", &format!("{WEB}:v1@{web}"));

    let mut page = Page::new(&shop.shell, ".", &read("docs/guides/investigating.md"));
    page.step("explain")
        .exits(1)
        .says("With that digest: admit")
        .says("image signed by release")
        .says("Deployment shop/web");
    page.step("--package")
        .exits(1)
        .says("1 found, 0 absent, 1 unknown")
        .says("Used by Deployment shop/web");
    let run = page
        .step("--vulnerability")
        .exits(1)
        .says("Jinja2 3.1.2")
        .says("1 found, 1 absent")
        .says("from 2024-01-02");

    let dump = json!({"apiVersion": "v1", "kind": "List", "items": [pod("shop", &[format!("mirror.test/web@{web}")])]});
    project.write_program(
        "bin/kubectl",
        format!("#!/bin/sh\n[ $5 = --context=prod ] && echo '{dump}'\n"),
    );
    let live = |context| {
        shop.shell.run(&format!(
            "PATH=$PWD/bin:$PATH preclear find --package jinja2 --live --context {context}"
        ))
    };
    live("prod")
        .exits(1)
        .says("Live in \"prod\" as Pod shop/probe, with 1 container");
    live("gone").exits(3).says("cannot use the cluster");

    shop.run("compile -o out").exits(0);
    shop.shell
        .run(run.stdout.lines().last().unwrap())
        .exits(0)
        .says("ends 1 approval");
    shop.run("find --vulnerability CVE-2024-22195")
        .exits(0)
        .says("0 found, 1 absent");
}
