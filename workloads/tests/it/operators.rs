//! The known places of operators, and entries that join fields, forbid pinning or ignore a place.

use preclear_model::image::Digest;
use preclear_model::policy::ImagePath;
use preclear_model::{Finding, Source};
use preclear_workloads::{Reason, Splice, known_places, objects};

use crate::{declared, deployment, images, object, overlooked, texts};

fn pinned(text: &str, declared: &[ImagePath]) -> Result<String, Finding> {
    let source = Source::new("f", text);
    let mut splice = Splice::new(&source);
    let object = objects(&source).next().unwrap()?;
    for image in object.images(declared)? {
        splice.replace(&object, &image, &image.reference()?.pinned(Digest::of("")))?;
    }
    Ok(splice
        .finish()
        .unwrap()
        .unwrap()
        .text()
        .replace(Digest::of("").as_str(), "D"))
}

#[test]
fn a_known_place_is_used_when_it_is_passed_and_is_a_warning_when_it_is_not() {
    let postgres = |kind, spec| object("postgresql.cnpg.io/v1", kind, spec);
    let kafka = |kind, spec| object("kafka.strimzi.io/v1", kind, spec);
    for (text, expected) in [
        (
            deployment("args: [--v=2, --acme-http01-solver-image=a]"),
            "own a",
        ),
        (
            deployment("args: [--prometheus-config-reloader=a]"),
            "own a",
        ),
        (
            deployment("args: [-nop-image, a, -shell-image, b, -shell-image-win, c]"),
            "own a b c",
        ),
        (
            deployment("env: [{name: OPERATOR_IMAGE_NAME, value: a}]"),
            "own a",
        ),
        (
            deployment("env: [{name: STRIMZI_DEFAULT_KAFKA_INIT_IMAGE, value: a}]"),
            "own a",
        ),
        (
            deployment("env: [{name: STRIMZI_KAFKA_IMAGES, value: \"4.1=a\\n4.2=b\\n\"}]"),
            "own a b",
        ),
        (deployment("args: [--executor-image, a]"), "own a"),
        (
            object(
                "gateway.envoyproxy.io/v1alpha1",
                "EnvoyProxy",
                "{provider: {kubernetes: {envoyDaemonSet: {container: {image: a}, initContainers: [{image: b}]}}}}",
            ),
            "a b",
        ),
        (postgres("Cluster", "{imageName: a}"), "a"),
        (
            postgres(
                "ImageCatalog",
                "{images: [{major: 16, image: a}, {image: b}]}",
            ),
            "a b",
        ),
        (postgres("Pooler", "{pgbouncer: {image: a}}"), "a"),
        (
            kafka(
                "Kafka",
                "{kafka: {image: a}, entityOperator: {userOperator: {image: b}}}",
            ),
            "a b",
        ),
        (kafka("KafkaConnect", "{image: a, replicas: 1}"), "a"),
        (
            deployment("")
                .replace("apps/", "apps.openshift.io/")
                .replace("ment", "mentConfig"),
            "own",
        ),
    ] {
        assert_eq!(texts(&text, known_places()), expected);
        assert!(overlooked(&text, known_places()).is_empty());

        assert_ne!(texts(&text, &[]), expected);
    }
}

#[test]
fn a_resource_that_leaves_its_image_to_the_operator_is_a_warning() {
    for (api_version, kind, naming_one) in [
        (
            "postgresql.cnpg.io/v1",
            "Cluster",
            "{imageCatalogRef: {name: a}}",
        ),
        ("postgresql.cnpg.io/v1", "Pooler", "{pgbouncer: {image: a}}"),
        ("monitoring.coreos.com/v1", "Prometheus", "{image: a}"),
    ] {
        let text = object(api_version, kind, "{version: v3.0.0}");
        let warnings = overlooked(&text, known_places());
        assert_eq!(
            warnings.iter().map(|one| one.reason).collect::<Vec<_>>(),
            [Reason::DefaultImage]
        );
        assert!(overlooked(&text, &declared(&warnings[0].entry.to_string())).is_empty());
        assert!(overlooked(&object(api_version, kind, naming_one), known_places()).is_empty());
    }
}

#[test]
fn a_proxy_or_a_sidecar_that_is_left_to_its_operator_is_a_warning() {
    let class = |spec| object("gateway.networking.k8s.io/v1", "GatewayClass", spec);
    let proxy = |spec| object("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy", spec);
    let prometheus = |spec| object("monitoring.coreos.com/v1", "Prometheus", spec);
    let envoy = "{controllerName: gateway.envoyproxy.io/gatewayclass-controller}";
    for (leaving, naming, field) in [
        (
            class(envoy),
            class("{controllerName: io.cilium/gateway-controller}"),
            "`spec.parametersRef`",
        ),
        (
            class(envoy),
            class(envoy).replace("controllerName", "parametersRef: {name: a}, controllerName"),
            "an EnvoyProxy",
        ),
        (
            proxy("{logging: {}}"),
            proxy("{provider: {kubernetes: {envoyDeployment: {container: {image: a}}}}}"),
            "envoyDeployment.container.image`",
        ),
        (
            prometheus("{image: a, thanos: {}}"),
            prometheus("{image: a, thanos: {image: b}}"),
            "`spec.thanos.image`",
        ),
    ] {
        let warnings = overlooked(&leaving, known_places());
        assert_eq!(warnings[0].reason, Reason::DefaultImage);
        assert!(warnings[0].finding.help.as_ref().unwrap().contains(field));
        assert!(overlooked(&naming, known_places()).is_empty());
    }

    let operator = deployment("args: [--thanos-default-base-image=quay.io/thanos/thanos:v0.42.0]");
    assert_eq!(overlooked(&operator, &[]).len(), 1);
    assert!(overlooked(&operator, known_places()).is_empty());
}

#[test]
fn a_policy_overrides_a_known_place() {
    let text = object("postgresql.cnpg.io/v1", "Cluster", "{imageName: a}");
    let with = |field| {
        let own = declared(&format!("{{kind: Cluster, path: spec.imageName, {field}}}"));
        images(&text, &[&own, known_places()].concat()).unwrap()
    };
    assert!(with("pin: true")[0].may_pin());
    assert!(!with("pin: false")[0].may_pin());
    assert!(with("ignore: true").is_empty());
}

#[test]
fn no_entry_hides_an_image_that_the_api_server_will_see() {
    let ignoring = declared("{kind: Deployment, path: spec, ignore: true}");
    assert_eq!(texts(&deployment(""), &ignoring), "own");
}

#[test]
fn a_joined_image_is_pinned_in_its_last_field_and_only_if_the_entry_says_so() {
    let text = object(
        "x.example/v1",
        "App",
        "{on: true, driver: {repo: r.example/a, version: 1.10}}",
    );
    let entry = "kind: App, path: spec.*, join: '{repo}:{version}'";
    let unpinnable = declared(&format!("{{{entry}}}"));
    assert_eq!(texts(&text, &unpinnable), "r.example/a:1.10");
    assert!(
        pinned(&text, &unpinnable)
            .unwrap_err()
            .message
            .contains("takes no digest")
    );

    let pinnable = declared(&format!("{{{entry}, pin: true}}"));
    assert_eq!(
        pinned(&text, &pinnable).unwrap(),
        text.replace("1.10", "1.10@D")
    );
}

#[test]
fn an_image_that_an_openshift_trigger_fills_in_is_a_parameter() {
    let parameters = |text: &str| {
        let source = Source::new("f", text);
        let object = objects(&source).next().unwrap().unwrap();
        let images = object.images(known_places()).unwrap();
        images
            .iter()
            .map(|image| object.is_parameter(image))
            .collect::<Vec<_>>()
    };
    let spec = "{template: {spec: {containers: [{name: a, image: web}, {name: b, image: proxy}]}}, \
        triggers: [{type: ConfigChange}, {imageChangeParams: {containerNames: [a]}}]}";
    assert_eq!(
        parameters(&object("apps.openshift.io/v1", "DeploymentConfig", spec)),
        [true, false]
    );

    assert_eq!(parameters(&deployment("").replace("own", "' '")), [true]);
    assert_eq!(
        parameters(&crate::pod("{containers: [{image: ' '}]}")),
        [false]
    );
}
