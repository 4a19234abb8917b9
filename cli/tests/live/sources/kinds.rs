//! The built-in kinds that charts are told of, held against what a real API server serves.

use super::*;

/// Each `version/Kind`, without subresources and betas.
fn served(cluster: &Cluster) -> Vec<String> {
    let mut paths = vec!["/api/v1".to_owned()];
    for group in cluster.api.get("/apis")["groups"].as_array().unwrap() {
        for version in group["versions"].as_array().unwrap() {
            paths.push(format!(
                "/apis/{}",
                version["groupVersion"].as_str().unwrap()
            ));
        }
    }
    let mut kinds = Vec::new();
    for path in paths.iter().filter(|path| !path.contains("beta")) {
        let list = cluster.api.get(path);
        for resource in list["resources"].as_array().unwrap() {
            let [version, kind, name] =
                [&list["groupVersion"], &resource["kind"], &resource["name"]]
                    .map(|it| it.as_str().unwrap());
            if !name.contains('/') {
                kinds.push(format!("{version}/{kind}"));
            }
        }
    }
    kinds
}

#[test]
fn a_chart_sees_exactly_the_kinds_of_its_targets_release() {
    for set in [Set::Oldest, Set::Current] {
        let (Some(cluster), Some(site)) = (Cluster::start(set), Site::new()) else {
            return;
        };
        let checks = "
{{ range .Values.served }}{{ if not ($.Capabilities.APIVersions.Has .) }}{{ fail (print `lacks ` .) }}{{ end }}{{ end }}
{{ range .Capabilities.APIVersions }}{{ if and (regexMatch `/[A-Z]` .) (not (has . $.Values.served)) }}{{ fail (print `invents ` .) }}{{ end }}{{ end }}
";
        site.chart(
            "web",
            &json!({"served": served(&cluster)}).to_string(),
            &(deployment("web", "r.test/web:v1") + checks),
        );
        site.publish("web");
        site.target("{chart: web}");
        let minor = cluster.api.get("/version")["minor"].take();
        let version = format!(
            "kubernetes: '1.{}', sources:",
            minor.as_str().unwrap().trim_end_matches('+')
        );
        let policy = site
            .project
            .read("preclear.yaml")
            .replace("sources:", &version);
        site.project.write("preclear.yaml", policy);
        site.run("sync --signing-key gate.key")
            .exits(0)
            .says("1 admitted");
    }
}
