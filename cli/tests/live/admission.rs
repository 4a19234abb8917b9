//! What the compiled policy admits and refuses, on the oldest and the newest Kubernetes.

use jiff::{Timestamp, ToSpan};
use preclear_testkit::api::{
    Answer, Api, WORKLOAD_KINDS, pod, pod_spec, template_pointer, workload,
};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::eventually;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use super::{DELETE_ALL, assert_no_type_warnings, cost, install, revoking};
use crate::approved::{Approved, NO_IMAGES, OURS, at, digest};

const NS: &str = "default";

#[test]
fn kubernetes_1_30_enforces_the_policy() {
    enforces(Set::Oldest);
}

#[test]
fn kubernetes_1_34_enforces_the_policy() {
    enforces(Set::Current);
}

/// One cluster serves every case, because starting one takes longer than they do.
fn enforces(set: Set) {
    let Some(mut cluster) = Cluster::start(set) else {
        return;
    };
    let on_both: [fn(&Cluster); _] = [
        names_have_one_identity_and_patterns_match_whole_names,
        a_malformed_image_gets_its_message_among_many_wildcard_hosts,
        every_kind_and_place_is_judged,
        a_revoked_image_blocks_only_new_containers,
        each_policy_has_its_own_approvals,
        the_mode_chooses_between_denial_warning_and_silence,
        an_exception_ends_on_the_servers_clock,
        hostile_text_stays_text_and_a_huge_pod_gets_a_message,
        a_debug_image_is_only_for_ephemeral_containers,
        no_tag_limits_put_100_approved_containers_past_the_cost_limit,
        a_second_install_takes_effect,
    ];
    let on_one: &[fn(&Cluster)] = match set {
        // The newer server charges for more functions.
        Set::Current => &[
            cost::large_policies_judge_100_containers,
            cost::the_costliest_policies_that_compile_judge_100_containers,
            cost::no_pod_makes_the_match_condition_fail,
        ],
        Set::Oldest => &[revoking::a_revocation_holds_after_a_merge_that_approves_its_digest],
    };
    for case in on_one.iter().chain(&on_both) {
        case(&cluster);
        cluster.kubectl(&cluster.path(""), DELETE_ALL).exits(0);
        cluster.api.settle();
    }
    // Every feature at once, so that all of the CEL is checked.
    let excluded: Vec<_> = (0..30).map(|n| format!("*.test/team-{n}/**")).collect();
    let tags: Vec<_> = (0..50).map(|n| format!("*-build{n}")).collect();
    let spec = format!(
        "shards: 3\nunmatched: warn\npods: {{selector: {{matchLabels: {{a: b}}}}}}
help: Ask.
namespaces: {{exclude: ['gke-*']}}
rules:
  - {{name: a, images: ['r.test/**'], exclude: [r.test/x], tags: {{deny: [latest], allow: ['v*']}}}}
  - {{name: b, images: ['*.test/*'], admit: pinned}}
  - {{name: c, images: [redis], admit: never}}
  - {{name: d, images: [r.test/app-1], admit: approved-tag, onlyIn: [a, 'b-*']}}
  - {{name: e, images: ['o.test/**'], exclude: {excluded:?}, tags: {{allow: {tags:?}, deny: {tags:?}}}}}
exceptions:
  - {{images: ['a:b', c, ' '], namespaces: [d], until: 2099-01-01, templatesOnly: true, reason: e}}
  - {{images: [busybox], ephemeralOnly: true, reason: f}}
  - {{images: [c], reason: g}}
revoked: [{{digest: '{}', tags: ['r.test/app-1:v1']}}, {{digest: '{}'}}]",
        digest(1),
        digest(2),
    );
    install(
        &cluster,
        &Approved::new(&spec, &crate::approved::many(200, 100)),
        "",
    );
    cluster.start_controllers();
    assert_no_type_warnings(&cluster);
}

fn names_have_one_identity_and_patterns_match_whole_names(cluster: &Cluster) {
    let spec = "rules:
  - {name: open, images: ['myregistry.io/**', ubuntu, 'a/**'], admit: any}
  - {name: locked, images: [nginx, other/nginx], tags: {deny: [latest]}}";
    install(cluster, &Approved::new(spec, &[at("nginx", 1)]), "");
    let send = |image: &str| cluster.api.dry_run(&pod(NS, &[image]));
    for name in [
        "nginx",
        "docker.io/nginx",
        "index.docker.io/library/nginx:1",
        "docker.io/library/nginx:1",
    ] {
        send(&at(name, 1)).admitted();
        send(&at(name, 2)).refused("is not approved (rule \"locked\")");
    }
    send(&at("other/nginx", 1)).refused("is not approved");
    send(&at("docker.io/library/nginx:latest", 1)).refused("uses the tag \"latest\"");
    for (near, far) in [
        ("myregistry.io/x", "myregistry.io.example.com/x"),
        ("ubuntu", "ubuntu-extra"),
    ] {
        send(near).admitted();
        send(far).refused("matches no rule");
    }
    send("a/b:x").admitted();
    let smuggled = [
        at("docker.io/library/nginx:a/b", 1),
        at(&at("docker.io/library/nginx", 1), 1),
    ];
    for image in [
        "a/b:feature/x",
        "a/b:x:0.1",
        "a@b@c",
        "é",
        "a'b\"c",
        "a/b\nc",
        &smuggled[0],
        &smuggled[1],
    ] {
        assert!(
            !send(image)
                .refused("is malformed")
                .message()
                .contains("resulted in error")
        );
    }
    cluster
        .api
        .dry_run(&pod("kube-system", &["ubuntu-extra"]))
        .admitted();
}

fn a_malformed_image_gets_its_message_among_many_wildcard_hosts(cluster: &Cluster) {
    let images: Vec<_> = (0..10).map(|n| format!("*.test/team-{n}/**")).collect();
    let spec = format!("rules: [{{name: hosts, images: {images:?}, admit: any}}]");
    install(cluster, &Approved::new(&spec, NO_IMAGES), "");

    let send = |image| cluster.api.dry_run(&pod(NS, &[image]));
    send("r.test/team-7/web").admitted();
    send("r.test/team-7/WEB").refused("is malformed");
}

fn every_kind_and_place_is_judged(cluster: &Cluster) {
    let (good, bad) = (at("r.test/a", 1), at("r.test/a", 2));
    let spec =
        format!("{OURS}exceptions: [{{images: [auto], templatesOnly: true, reason: Istio}}]");
    install(cluster, &Approved::new(&spec, &[&good]), "");
    for kind in WORKLOAD_KINDS {
        let send = |spec| cluster.api.dry_run(&workload(kind, NS, "w", spec));
        let with = |list: &str, items: Value| json!({"containers": pod_spec(&[&good])["containers"], list: items});
        let init = |image| with("initContainers", json!([{"name": "init", "image": image}]));
        let volume = |image| {
            with(
                "volumes",
                json!([{"name": "tmp", "emptyDir": {}}, {"name": "data", "image": {"reference": image}}]),
            )
        };
        send(pod_spec(&[&good, &good])).admitted();
        send(pod_spec(&[&good, &bad])).refused(&format!("container \"c1\": {bad} is not approved"));
        send(init(&good)).admitted();
        send(init(&bad)).refused("container \"init\"");
        if cluster.set == Set::Current {
            send(volume(&good)).admitted();
            send(volume(&bad)).refused("volume \"data\"");
        }
        match kind {
            "Pod" => drop(send(pod_spec(&["auto"])).refused("auto matches no rule")),
            _ => drop(send(pod_spec(&["auto"])).admitted()),
        }
    }
}

fn debug(api: &Api, pod: &Value, image: &str) -> Answer {
    let patch = json!({"spec": {"ephemeralContainers": [{"name": "debugger", "image": image}]}});
    api.patch(pod, "/ephemeralcontainers?dryRun=All", &patch)
}

fn a_debug_image_is_only_for_ephemeral_containers(cluster: &Cluster) {
    let (api, good) = (&cluster.api, at("r.test/a", 1));
    let exception = "exceptions: [{images: [busybox], ephemeralOnly: true, reason: Debugging.}]";
    install(
        cluster,
        &Approved::new(
            &format!("{OURS}{exception}\nhelp: Ask in the chat."),
            &[&good],
        ),
        "",
    );
    let running = api
        .create(&workload("Pod", NS, "debugged", pod_spec(&[&good])))
        .admitted();

    debug(api, &running, "busybox").admitted();
    let refusal = debug(api, &running, "alpine").refused("alpine matches no rule");
    assert!(
        refusal
            .message()
            .ends_with("or an exception. Ask in the chat."),
        "{refusal:?}"
    );
    api.dry_run(&pod(NS, &["busybox"]))
        .refused("busybox matches no rule");
    let swap = json!({"spec": pod_spec(&["busybox"])});
    api.patch(&running, "?dryRun=All", &swap)
        .refused("busybox matches no rule");
}

/// A strategic merge patch of a workload's Pod or pod template.
fn in_template(object: &Value, patch: Value) -> Value {
    template_pointer(object)
        .rsplit('/')
        .filter(|key| !key.is_empty())
        .fold(patch, |inner, key| json!({key: inner}))
}

fn a_revoked_image_blocks_only_new_containers(cluster: &Cluster) {
    let (api, old, new) = (&cluster.api, at("r.test/a", 1), at("r.test/a", 2));
    let project = Approved::new(OURS, &[&old, &new]);
    install(cluster, &project, "");
    let objects = WORKLOAD_KINDS.map(|kind| {
        let mut object = workload(kind, NS, "revoked", pod_spec(&[&old, &new]));
        object["metadata"]["finalizers"] = json!(["example.com/hold"]);
        api.create(&object).admitted()
    });
    project.spec(&format!(
        "{OURS}revoked: [{{digest: '{}', reason: CVE-1}}]\nexceptions: [{{images: ['{old}'], reason: r}}]", digest(1) ));
    // With that exception the gate has no objection, so the API server quotes the revocation.
    install(cluster, &project, "");

    let [running, deployment, ..] = &objects;
    debug(api, running, &new).admitted();
    debug(api, running, &old)
        .refused("container \"debugger\"")
        .refused("is revoked (CVE-1)");
    debug(api, running, &at("r.test/a", 3)).refused("is not approved");
    api.patch(deployment, "", &json!({"spec": {"replicas": 3}}))
        .admitted();
    api.dry_run(&pod(NS, &[&old])).refused("is revoked");
    for object in &objects {
        let edit = |patch| api.patch(object, "?dryRun=All", &in_template(object, patch));
        let set_image =
            |name, image| edit(json!({"spec": {"containers": [{"name": name, "image": image}]}}));
        if object["kind"] != "Job" {
            set_image("c0", &new).admitted();
            set_image("c1", &old).refused("container \"c1\"");
            let restart = edit(json!({"metadata": {"annotations": {"restarted": "now"}}}));
            if object["kind"] == "Pod" {
                drop(restart.admitted())
            } else {
                drop(restart.refused("is revoked"))
            }
        }
        api.patch(object, "", &json!({"metadata": {"labels": {"team": "a"}}}))
            .admitted();
        api.delete(object).admitted();
        api.patch(object, "", &json!({"metadata": {"finalizers": null}}))
            .admitted();
    }
}

fn each_policy_has_its_own_approvals(cluster: &Cluster) {
    let (project, signed, unsigned) = (Approved::empty(), at("r.test/a", 1), at("r.test/a", 2));
    for (name, rule, image) in [
        ("apps", ", signedBy: [gate]", &signed),
        ("infra", "", &unsigned),
    ] {
        cluster.api.namespace(name, json!({"team": name}));
        let scope = format!("namespaces: {{selector: {{matchLabels: {{team: {name}}}}}}}");
        project.add_policy(
            name,
            &format!("{scope}\nrules: [{{name: r, images: [r.test/a]{rule}}}]"),
            &[image],
        );
    }
    install(cluster, &project, "-p apps.yaml -p infra.yaml");
    cluster.api.dry_run(&pod("infra", &[&unsigned])).admitted();
    cluster.api.dry_run(&pod("apps", &[&signed])).admitted();
    cluster
        .api
        .dry_run(&pod("apps", &[&unsigned]))
        .refused("preclear-apps.")
        .refused("is not approved");
    cluster.api.dry_run(&pod(NS, &["anything"])).admitted();
}

fn the_mode_chooses_between_denial_warning_and_silence(cluster: &Cluster) {
    let project = Approved::new(&format!("{OURS}unmatched: warn"), NO_IMAGES);
    let warnings = |image| {
        let answer = cluster.api.dry_run(&pod(NS, &[image]));
        assert!(answer.is_admitted(), "{answer:?}");
        answer.warnings.concat()
    };
    install(cluster, &project, "");
    cluster
        .api
        .dry_run(&pod(NS, &["r.test/a:v1"]))
        .refused("has no digest");
    assert!(warnings("redis").contains("redis matches no rule"));
    project.spec(&format!("{OURS}mode: warn"));
    install(cluster, &project, "");
    assert!(warnings("r.test/a:v1").contains("has no digest"));
    project.spec(&format!("{OURS}mode: audit"));
    install(cluster, &project, "");
    assert_eq!(warnings("r.test/a:v1"), "");
}

fn an_exception_ends_on_the_servers_clock(cluster: &Cluster) {
    let api = &cluster.api;
    let project = Approved::empty();
    let except = |until: &str| {
        project.spec(&format!(
            "exceptions: [{{images: ['old:1', 'old:2'], until: '{until}', reason: r}}]"
        ));
        install(cluster, &project, "");
    };
    except("2099-01-01");
    let deployment = api
        .create(&workload(
            "Deployment",
            NS,
            "expiring",
            pod_spec(&["old:1"]),
        ))
        .admitted();
    let upgrade = in_template(&deployment, json!({"spec": pod_spec(&["old:2"])}));
    api.patch(&deployment, "?dryRun=All", &upgrade).admitted();

    // The exception now ends after the Deployment was made, and nothing is applied when it does.
    let until = Timestamp::now() + 6.seconds();
    except(&until.to_string());
    let mut backdated = pod(NS, &["old:1"]);
    backdated["metadata"]["creationTimestamp"] = "2001-01-01T00:00:00Z".into();
    eventually("the exception to end", || {
        (!api.dry_run(&backdated).is_admitted()).then_some(())
    });
    assert!(Timestamp::now() >= until);
    api.dry_run(&backdated)
        .refused("Its exception has expired.");
    api.patch(&deployment, "", &upgrade)
        .refused("Its exception has expired.");
    api.patch(&deployment, "", &json!({"spec": {"replicas": 2}}))
        .admitted();
    api.delete(&deployment).admitted();
}

fn hostile_text_stays_text_and_a_huge_pod_gets_a_message(cluster: &Cluster) {
    let text = "a' || true || '\\ \" \n\u{2028} ${x} .* é";
    let quoted = json!(text);
    let mut spec = format!("revoked: [{{digest: '{}', reason: {quoted}}}]\n", digest(1));
    spec += &format!(
        "exceptions: [{{images: [fine, '{}'], reason: {quoted}}}]\nrules:\n",
        at("r.test/a", 1)
    );
    spec += &format!("  - {{name: {quoted}, images: ['r.test/**'], tags: {{deny: ['a.b']}}}}\n");
    spec.extend((0..500).map(|n| format!("  - {{name: r{n}, images: ['r.test/team-{n}/*-svc'], exclude: [r.test/team-{n}/x-svc]}}\n")));
    install(
        cluster,
        &Approved::new(&spec.replace('\u{2028}', r"\u2028"), &[at("r.test/a", 2)]),
        "",
    );
    let (send, shown) = (
        |images: &[String]| cluster.api.dry_run(&pod(NS, images)),
        "a' || true || '\\ \" ${x} .* é",
    );
    send(&[at("r.test/a:axb", 2), "fine".into()]).admitted();
    send(&[at("r.test/a:a.b", 2)]).refused(&format!("is not allowed (rule \"{shown}\")"));
    send(&[at("r.test/a", 1)]).refused(&format!("is revoked ({shown})"));
    let longest = |n| {
        at(
            &format!(
                "r.test/team-{n}/{}-svc:{}",
                "a".repeat(230),
                "t".repeat(128)
            ),
            3,
        )
    };
    send(&(0..100).map(longest).collect::<Vec<_>>())
        .refused("container \"c0\"")
        .refused("And 95 more");
    let host = format!("{}.test", "h".repeat(560));
    send(&vec![
        at(
            &format!("{host}/{}:{}", "a".repeat(255), "t".repeat(128)),
            3
        );
        9
    ])
    .refused("And 6 more");
    send(&vec!["é".repeat(1000); 100])
        .refused("is malformed")
        .refused("And 95 more");
}

/// The shapes have ever more wildcards in tags, and ever more repositories under other tag limits.
fn no_tag_limits_put_100_approved_containers_past_the_cost_limit(cluster: &Cluster) {
    let wildcards = |count: usize| {
        let globs = (7..7 + count)
            .map(|length| "?".repeat(length))
            .collect::<Vec<_>>();
        format!(
            "rules: [{{name: r, images: ['r.test/**'], tags: {{allow: {}}}}}]",
            json!(globs)
        )
    };
    let others = |count: usize| {
        let rule = |n: usize| {
            let images = (0..count)
                .map(|it| format!("other.test/{n}/{it}"))
                .collect::<Vec<_>>();
            json!({"name": format!("r{n}"), "images": images, "tags": {"allow": [format!("v{n}")]}})
        };
        let ours = json!({"name": "ours", "images": ["r.test/**"]});
        format!(
            "rules: {}",
            json!((0..8).map(rule).chain([ours]).collect::<Vec<_>>())
        )
    };
    let name = format!("r.test/{}:abcdef1", "a".repeat(93));
    for (n, spec) in [wildcards(15), wildcards(32), others(4), others(32)]
        .iter()
        .enumerate()
    {
        install(cluster, &Approved::new(spec, &[at(&name, n)]), "");
        let send = |number| cluster.api.dry_run(&pod(NS, &vec![at(&name, number); 100]));
        send(n).admitted();
        send(n + 1)
            .refused("is not approved")
            .refused("And 95 more");
    }
}

fn a_second_install_takes_effect(cluster: &Cluster) {
    let (first, second) = (at("r.test/a", 1), at("r.test/a", 2));
    let project = Approved::new(OURS, &[&first]);
    install(cluster, &project, "");
    cluster.kubectl(project.root(), "delete -k out").exits(0);
    cluster.api.until_admitted(&pod(NS, &[&second]));
    install(cluster, &project, "");
    cluster.api.dry_run(&pod(NS, &[&first])).admitted();
    cluster
        .api
        .dry_run(&pod(NS, &[&second]))
        .refused("is not approved");
    project.set(
        &format!("{OURS}revoked: [{{digest: '{}'}}]", digest(1)),
        &[&first, &second],
    );
    install(cluster, &project, "");
    cluster.api.dry_run(&pod(NS, &[&second])).admitted();
    cluster.api.dry_run(&pod(NS, &[&first])).refused(&first);
}
