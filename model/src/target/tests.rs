use super::*;
use crate::yaml;

fn read(spec: &str) -> Result<Target, Vec<String>> {
    let head = "apiVersion: preclear.dev/v1\nkind: Target\nmetadata: {name: prod}\nspec:\n";
    let source = Source::new("t", format!("{head}{spec}"));
    let document = yaml::documents(&source).next().unwrap().unwrap();
    Target::read(&source, &document).map_err(|all| all.iter().map(Finding::to_string).collect())
}

#[test]
fn a_target_has_paths_and_charts_and_keeps_a_version_as_written() {
    let target = read(
        "  sources: [apps/*, {chart: charts/web, values: [web.yaml], namespace: shop}]
  output: policy
  kubernetes: 1.30
  serverSide: true",
    )
    .unwrap();

    let [TargetSource::Path(apps), TargetSource::Chart(web)] = &target.sources[..] else {
        panic!("{:?}", target.sources);
    };
    assert_eq!((apps.text.as_str(), apps.location.line()), ("apps/*", 5));
    assert_eq!(
        (web.values[0].text.as_str(), web.namespace.as_deref()),
        ("web.yaml", Some("shop"))
    );
    assert_eq!(target.kubernetes.unwrap().text, "1.30");
    assert_eq!(target.namespace, "default");
    assert!(target.server_side && !target.mutate && target.policies.is_none());
}

#[test]
fn every_error_is_reported_at_its_line() {
    let errors = read(
        r"  policies: []
  sources:
    - /etc
    - apps\web
    - {chart: web, value: [a.yaml]}
    - {chart: web, version: 1.0.0}
    - {chart: web, repository: oci://r.example}
    - {chart: https://r.example/web.tgz}
    - {chart: web, release: --post-renderer}
  namespace: Shop",
    )
    .unwrap_err();

    let expected = [
        ("t:4:", "the field `output` is missing"),
        ("t:5:", "this list is empty"),
        ("t:7:", "absolute"),
        ("t:8:", "backslash"),
        ("t:9:", "did you mean `values`?"),
        ("t:10:", "only the version that is there"),
        ("t:11:", "HTTP chart repository"),
        ("t:12:", "put the address in `repository`"),
        ("t:13:", "cannot be a release's name"),
        ("t:14:", "a namespace's name"),
    ];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, (place, words)) in errors.iter().zip(expected) {
        assert!(error.starts_with(place) && error.contains(words), "{error}");
    }
}

#[test]
fn an_api_version_has_a_version_and_may_have_a_group_and_a_kind() {
    let with = |list: &str| {
        read(&format!(
            "  sources: [a]\n  output: b\n  apiVersions: [{list}]"
        ))
    };
    let target = with("v1/Pod, a.example/v1beta1, a.example/v1/Thing").unwrap();
    assert_eq!(target.api_versions.len(), 3);
    let errors = with("ServiceMonitor, 'v1,--flag'").unwrap_err();
    assert!(
        errors.len() == 2 && errors[0].contains("is not an API version"),
        "{errors:?}"
    );
}

#[test]
fn a_target_with_no_source_is_refused() {
    assert!(read("  sources: []\n  output: policy").unwrap_err()[0].contains("needs a source"));
}
