//! A repository with overlays, charts, HelmReleases, Applications and operators.
//!
//! Neither Flux nor Argo CD runs here. The test does what each would with the files that `sync`
//! wrote, by calling helm and kustomize itself.

use preclear_testkit::api::pod;

use super::*;

const RELEASES: &str = "\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web}
spec: {path: ./web/prod, sourceRef: {kind: GitRepository, name: flux-system}}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: valued}
spec:
  chart: {spec: {chart: charts/app, sourceRef: {kind: GitRepository, name: flux-system}}}
  values:
    image: {repository: r.test/valued, tag: v1}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: store}
spec:
  source:
    repoURL: https://git.example/acme/deploy
    path: charts/app
    helm:
      valuesObject:
        sidecar: false
        image:
          repository: r.test/store
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: previews}
spec: {generators: [{pullRequest: {}}]}
";

const OPERATORS: &str = "\
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: db}
spec: {imageName: r.test/postgres:v1}
---
apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata: {name: disks}
spec:
  cephVersion: {image: r.test/ceph:v1}
";

fn write_repository(site: &Site) {
    let app = deployment(
        "app",
        "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}",
    );
    let sidecar = format!(
        "{{{{ if .Values.sidecar }}}}\n{}{{{{ end }}}}",
        deployment("sidecar", "r.test/sidecar:v1")
    );
    site.chart(
        "charts/app",
        "sidecar: true\nimage: {repository: r.test/app, tag: ''}",
        &(app + &sidecar),
    );
    let arguments = "          args:\n            - --acme-http01-solver-image=r.test/solver:v1\n";
    site.project
        .write("cluster/releases.yaml", RELEASES)
        .write("cluster/operators.yaml", OPERATORS)
        .write(
            "cluster/cert-manager.yaml",
            deployment("cert-manager", "r.test/cert-manager:v1") + arguments,
        )
        .write("web/base/web.yaml", deployment("web", "r.test/web:v0"))
        .write("web/base/kustomization.yaml", "resources: [web.yaml]\n")
        .write(
            "web/prod/kustomization.yaml",
            "resources: [../base]\nimages:\n- name: r.test/web\n  newTag: v1\n",
        );
    site.target("cluster");
    let accept =
        "accept: [{code: application-set, in: '* argocd/previews', reason: Elsewhere.}], sources:";
    let policy = site
        .project
        .read("preclear.yaml")
        .replace("sources:", accept);
    site.project.write("preclear.yaml", policy);
    site.publish("valued store sidecar web cert-manager solver postgres ceph");
}

/// Each Pod that the repository leads to, as its files are now.
fn all_pods(site: &Site) -> Vec<Value> {
    let project = &site.project;
    let releases = documents(&project.read("cluster/releases.yaml"));
    let template = |values: &Value| {
        project.write("scratch/values.json", values.to_string());
        site.output(
            Set::Current,
            "helm template charts/app -f scratch/values.json",
        )
    };
    let images = releases[1]["spec"].pointer("/postRenderers/0/kustomize/images");
    let post_renderer = json!({"resources": ["all.yaml"], "images": images});
    project.write("scratch/all.yaml", template(&releases[1]["spec"]["values"]));
    project.write("scratch/kustomization.yaml", post_renderer.to_string());

    let rendered = [
        site.output(Set::Current, "kustomize build web/prod"),
        site.output(Set::Current, "kustomize build scratch"),
        template(&releases[2]["spec"]["source"]["helm"]["valuesObject"]),
        project.read("cluster/cert-manager.yaml"),
    ];
    let mut all: Vec<_> = rendered.iter().flat_map(|text| pods(text)).collect();

    let solver = all.last().unwrap()["spec"]["containers"][0]["args"][0].clone();
    let operators = documents(&project.read("cluster/operators.yaml"));
    let images = [
        &solver,
        &operators[0]["spec"]["imageName"],
        &operators[1]["spec"]["cephVersion"]["image"],
    ];
    all.extend(images.map(|text| {
        pod(
            "default",
            &[text.as_str().unwrap().rsplit('=').next().unwrap()],
        )
    }));
    all
}

pub(super) fn every_pod_is_admitted_or_was_named_in_a_warning(cluster: &Cluster) {
    let Some(site) = Site::new() else { return };
    write_repository(&site);
    let before = all_pods(&site);
    let report = site
        .run("sync --signing-key gate.key --format json")
        .exits(0)
        .json();
    site.run("sync --check").exits(0);
    site.install(cluster);

    for pod in &before {
        cluster.api.dry_run(pod).refused("digest");
    }
    let after = all_pods(&site);
    assert_eq!(after.len(), 8);
    let refused = after
        .iter()
        .filter(|pod| !cluster.api.dry_run(pod).is_admitted());
    let refused: Vec<_> = refused
        .map(|pod| &pod["spec"]["containers"][0]["image"])
        .collect();
    assert_eq!(refused, ["r.test/ceph:v1"]);

    let findings = report["findings"].as_array().unwrap();
    let warns = |code: &str, words: &str| {
        findings.iter().any(|found| {
            found["code"] == code && found["message"].as_str().unwrap().contains(words)
        })
    };
    assert!(warns("hidden-image", "r.test/ceph:v1"), "{findings:#?}");
    assert_eq!(findings.len(), 1, "{findings:#?}");
    assert_eq!(report["accepted"], 1);
}
