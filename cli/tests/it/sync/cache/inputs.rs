//! An entry's key covers every input of its source.

use super::*;

/// Changes one input so that the sources ask for an image with this tag, and gives that image.
type Change = fn(&Repo, &str) -> String;

const CHANGES: [Change; 8] = [
    |repo, tag| {
        let image = format!("r.test/template:{tag}");
        repo.write("chart/templates/more.yaml", deployment("more", &image));
        image
    },
    |repo, tag| {
        let image = format!("r.test/new-file:{tag}");
        repo.write(
            &format!("chart/templates/{tag}.yaml"),
            deployment(tag, &image),
        );
        image
    },
    |repo, tag| {
        repo.write(
            "apps/web.yaml",
            helm_release("web", &format!("  values: {{tag: {tag}}}")),
        );
        format!("r.test/web:{tag}")
    },
    |repo, tag| {
        repo.write("chart/values.yaml", format!("password: p\ntag: {tag}\n"));
        format!("r.test/plain:{tag}")
    },
    |repo, tag| {
        let image = format!("r.test/base:{tag}");
        repo.write("base/app.yaml", deployment("base", &image));
        image
    },
    |repo, tag| {
        let variables = format!("  postBuild: {{substitute: {{worker: {tag}}}}}");
        repo.write("cluster/flux.yaml", kustomization("apps", &variables));
        format!("r.test/worker:{tag}")
    },
    |repo, tag| {
        let image = format!("r.test/loose:{tag}");
        repo.write(&format!("loose/{tag}.yaml"), deployment(tag, &image));
        image
    },
    |repo, tag| {
        repo.write(
            "apps/secret.yaml",
            secret("tag", &format!("values.yaml: 'tag: {tag}'")),
        );
        format!("r.test/api:{tag}")
    },
];

#[test]
fn a_change_of_any_one_input_gives_the_same_result_with_the_cache_as_without() {
    let Some(repo) = repo() else { return };
    let Some(oldest_helm) = tool(Set::Oldest, "helm") else {
        return;
    };
    let resources =
        "resources: [web.yaml, api.yaml, plain.yaml, worker.yaml, secret.yaml, ../base]";
    let version = "r.test/helm:{{ trunc 2 .Capabilities.HelmVersion.Version }}";
    repo.write("apps/kustomization.yaml", resources)
        .write("apps/plain.yaml", helm_release("plain", ""))
        .write(
            "apps/api.yaml",
            helm_release("api", "  valuesFrom: [{kind: Secret, name: tag}]"),
        )
        .write(
            "apps/worker.yaml",
            deployment("worker", "r.test/worker:${worker}"),
        )
        .write("base/kustomization.yaml", "resources: [app.yaml]")
        .write("chart/templates/helm.yaml", deployment("helm", version))
        .write(
            "cluster/loose.yaml",
            kustomization("loose", "  targetNamespace: shop"),
        );
    CHANGES.iter().for_each(|change| drop(change(&repo, "v0")));
    // Under these rules a check goes on to judge every object, and gives its line.
    repo.edit(
        "preclear.yaml",
        "images: ['r.test/**'], signedBy: [release]",
        "images: [other], admit: any",
    );

    let tools = TempDir::new().unwrap();
    let compare = |tools: &TempDir, image: &str| {
        let run = |cache: Option<&TempDir>| {
            let mut command = repo.mirrored("sync --check --format json");
            first_on_path(&mut command, tools).envs(cache.map(|it| ("XDG_CACHE_HOME", it.path())));
            Run::of(&mut command).exits(1).says(image).all()
        };
        assert_eq!(run(None), run(Some(&TempDir::new().unwrap())));
    };
    compare(&tools, "r.test/helm:v4");

    let mut changes = CHANGES;
    fastrand::Rng::with_seed(26).shuffle(&mut changes);
    for (step, change) in (1..).zip(changes) {
        compare(&tools, &change(&repo, &format!("v{step}")));
    }

    std::os::unix::fs::symlink(oldest_helm, tools.path().join("helm")).unwrap();
    compare(&tools, "r.test/helm:v3");
    let other = r#"kustomize "$@" | sed 's/^v5/v6/; s|test/base|test/other|'"#;
    compare(&stand_in("kustomize", other), "r.test/other:");
}

#[test]
fn a_remote_base_or_patch_is_fetched_each_time() {
    let Some(repo) = repo() else { return };
    let served = Arc::new(Mutex::new(String::new()));
    let text = Arc::clone(&served);
    repo.registry
        .intercept(move |request, response| match request.target.as_str() {
            "/far.yaml" => Response::new(200, text.lock().unwrap().clone()),
            _ => response,
        });
    let address = format!("http://{}/far.yaml", repo.registry.host());
    let patch = format!(
        "apiVersion: builtin\nkind: PatchTransformer\nmetadata: {{name: far}}\npath: {address}"
    );
    repo.write("apps/far.yaml", deployment("far", "r.test/far:v0"));
    for kustomization in [
        format!("resources: [{address:?}]"),
        format!("resources: [far.yaml]\ntransformers: [{patch:?}]"),
    ] {
        repo.write("apps/kustomization.yaml", kustomization);
        for image in ["r.test/far:v1", "r.test/far:v2"] {
            *served.lock().unwrap() = deployment("far", image);
            check(&repo).exits(1).says(image);
        }
    }
}

#[test]
fn a_variable_that_changes_what_kustomize_prints_does_not_reach_it() {
    let Some(repo) = repo() else { return };
    let mut command = repo.mirrored("sync --check");
    Run::of(command.env("KUSTOMIZE_ENABLE_MANAGEDBY_LABEL", "on")).exits(1);
    let all: String = entries(&repo).into_iter().map(|(_, entry)| entry).collect();
    assert!(
        all.contains("HelmRelease") && !all.contains("managed-by"),
        "{all}"
    );
}
