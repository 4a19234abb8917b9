//! Plain files and Kustomize.

use super::*;

/// A base with the Pods `api` and `web`, and two overlays that are both sources.
fn shared_base(prod: &str) -> Option<Checkout> {
    let checkout = Checkout::new("sources: ['overlays/*']")?;
    let pods = [
        pod("api", "r.example/api:v1"),
        pod("web", "r.example/web:v1"),
    ];
    checkout
        .write("base/pods.yaml", &pods.join("---\n"))
        .write("base/kustomization.yaml", "resources: [pods.yaml]\n")
        .write(
            "overlays/dev/kustomization.yaml",
            "resources:\n- ../../base\n",
        )
        .write(
            "overlays/prod/kustomization.yaml",
            &format!("resources:\n- ../../base\n{prod}"),
        );
    Some(checkout)
}

const PROD: &str = "overlays/prod/kustomization.yaml";

#[test]
fn a_plain_file_is_pinned_in_place_with_its_encoding_and_comments() {
    let Some(checkout) = Checkout::new("sources: [apps]") else {
        return;
    };
    let saved = |image| format!("\u{feff}# web\n{}", pod("web", image)).replace('\n', "\r\n");
    checkout.write(
        "apps/web.yaml",
        &saved("'r.example/web:v2@<web:v1>' # raised"),
    );

    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    assert_eq!(
        checkout.read("apps/web.yaml"),
        saved("'r.example/web:v2@<web:v2>' # raised")
    );
    assert!(checkout.pin().edits.is_empty());
}

#[test]
fn a_plain_folder_gives_its_loose_files_and_outermost_overlays_and_nothing_that_is_left_out() {
    let Some(checkout) = Checkout::new("sources: [.], exclude: ['**/testdata/**']") else {
        return;
    };
    checkout
        .write("loose.yaml", &pod("loose", "r.example/loose:v1"))
        .write("app/base/pod.yaml", &pod("web", "r.example/web:v1"))
        .write("app/base/kustomization.yaml", "resources: [pod.yaml]")
        .write(
            "app/prod/kustomization.yaml",
            "resources: [../base, ../../policy]\nimages: [{name: r.example/web, newTag: v2}]",
        )
        .write("app/testdata/kustomization.yaml", "{{")
        .write("other/preclear-old.1-of-1.yaml", "{{")
        .write("chart/Chart.yaml", "name: x");

    let sources = checkout.render();
    assert_eq!(names(&sources), [".", "app/prod", "chart"]);
    assert_eq!(images(sources.units()), ["loose:v1", "web:v2"]);
    assert_reports(
        &findings(sources.units()),
        &[(Code::NotRendered, "no source installs this chart")],
    );
    let location = sources.locate(&sources.units()[1], "r.example/web:v2");
    assert!(
        location
            .to_string()
            .ends_with("app/prod/kustomization.yaml:2:40"),
        "{location}"
    );
}

#[test]
fn a_source_that_is_missing_is_an_error_at_its_line() {
    let Some(checkout) = Checkout::new("sources: [gone, 'apps/*', chart]") else {
        return;
    };
    checkout
        .write("apps/README.md", "")
        .write("chart/Chart.yaml", "");
    let expected = [
        "cannot read",
        "nothing matches apps/*",
        "write {chart: chart}",
    ];
    let errors = checkout.try_render().err().unwrap().findings;
    assert_reports(&errors, &expected.map(|words| (Code::InvalidTarget, words)));
    assert!(
        errors
            .iter()
            .all(|error| error.to_string().starts_with("preclear.yaml:2:"))
    );
}

#[test]
fn a_shared_base_is_never_edited_and_an_added_entry_is_used_again_for_the_next_tag() {
    let Some(checkout) = shared_base("# the end\n") else {
        return;
    };
    let base = checkout.read("base/pods.yaml");
    checkout.sync();
    let expected = "\
resources:
- ../../base
images:
  # preclear: the pin of r.example/web
  - name: r.example/web:v1
    newTag: v1@<web:v1>
  # preclear: the pin of r.example/api
  - name: r.example/api:v1
    newTag: v1@<api:v1>
# the end
";
    let flush = |text: &str| text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    assert_eq!(flush(&checkout.read(PROD)), flush(expected));
    assert_eq!(checkout.read("base/pods.yaml"), base);

    checkout.replace("base/pods.yaml", "web:v1", "web:1.10");
    assert_eq!(checkout.sync()[2..], ["web:1.10@<web:1.10>"; 2]);
    assert_eq!(
        checkout.read(PROD).lines().count(),
        expected.lines().count()
    );
}

#[test]
fn an_entry_takes_the_digest_in_its_tag_unless_it_has_a_field_for_one() {
    for (before, after) in [
        (
            "- name: r.example/web # ours\r\n  newTag: v2\r\n",
            "- name: r.example/web # ours\r\n  newTag: v2@<web:v2>\r\n",
        ),
        (
            "- {name: r.example/web, newTag: v2}",
            "- {name: r.example/web, newTag: v2@<web:v2>}",
        ),
        (
            "- name: r.example/web\n  newTag: \"v2@<web:v1>\"",
            "- name: r.example/web\n  newTag: \"v2@<web:v2>\"",
        ),
        (
            "- digest: <web:v1>\n  name: r.example/web\n  newTag: v2",
            "- digest: <web:v2>\n  name: r.example/web\n  newTag: v2",
        ),
    ] {
        let Some(checkout) = Checkout::new("sources: [app]") else {
            return;
        };
        let kustomization = |entry| format!("resources: [pod.yaml]\nimages:\n{entry}");
        checkout.write("app/pod.yaml", &pod("web", "r.example/web:v2"));
        checkout.write("app/kustomization.yaml", &kustomization(before));
        assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
        assert_eq!(
            checkout.read("app/kustomization.yaml"),
            kustomization(after)
        );
    }
}

#[test]
fn a_patch_takes_its_own_pin_and_a_new_entry_follows_the_one_that_renames() {
    let prod = "\
patches:
- target: {name: api}
  patch: |
    - {op: replace, path: /spec/containers/0/image, value: r.example/api:v3}
images:
- name: r.example/web
  newName: r.example/mirror/web
";
    let Some(checkout) = shared_base(prod) else {
        return;
    };
    assert_eq!(
        checkout.sync(),
        [
            "api:v1@<api:v1>",
            "api:v3@<api:v3>",
            "mirror/web:v1@<web:v1>",
            "web:v1@<web:v1>"
        ]
    );
    let written = checkout.read(PROD);
    assert!(
        written.contains(&prod.replace("api:v3", "api:v3@<api:v3>")),
        "{written}"
    );
}

#[test]
fn an_overlay_in_two_targets_is_pinned_in_its_own_manifest() {
    let Some(mut checkout) = Checkout::new("sources: [app]") else {
        return;
    };
    checkout
        .targets
        .push("sources: [app], namespace: other".into());
    checkout
        .write("app/pod.yaml", &pod("web", "r.example/web"))
        .write("app/kustomization.yaml", "resources: [pod.yaml]");
    assert_eq!(checkout.sync(), ["web:latest@<web:latest>"; 2]);
    assert_eq!(
        checkout.read("app/kustomization.yaml"),
        "resources: [pod.yaml]"
    );
}

#[test]
fn two_targets_that_need_different_digests_in_one_file_are_refused() {
    let Some(mut checkout) = Checkout::new("sources: [app]") else {
        return;
    };
    checkout.targets.push("sources: [app]".into());
    checkout.write("app/pod.yaml", &pod("web", "r.example/web:v1"));
    let differing = |unit: &Unit, object: &Object| {
        let image = object.images([]).unwrap().remove(0);
        let wanted = image
            .reference()
            .unwrap()
            .pinned(digest(&unit.target.to_string()).parse().unwrap());
        vec![(image, wanted)]
    };
    let error = checkout
        .render()
        .pin(|_| true, &differing, &context())
        .err()
        .unwrap();
    assert_reports(
        &error.findings,
        &[(Code::NoPlaceToPin, "needs another digest")],
    );
}

#[test]
fn an_image_with_no_tag_in_a_shared_base_has_no_place() {
    let Some(checkout) = shared_base("") else {
        return;
    };
    checkout.replace("base/pods.yaml", "web:v1", "web");
    let pinned = checkout.pin();
    assert_reports(
        &pinned.unplaced,
        &[
            (Code::NoPlaceToPin, "write its tag out"),
            (Code::NoPlaceToPin, "base/pods.yaml:17"),
        ],
    );
    assert_eq!(
        images(&pinned.units),
        ["api:v1@<api:v1>", "api:v1@<api:v1>", "web", "web"]
    );
}

#[test]
fn a_run_finishes_what_a_killed_one_began() {
    let Some(checkout) = shared_base("") else {
        return;
    };
    let whole = checkout
        .render()
        .pin(|_| true, &choose, &context())
        .unwrap()
        .edits;
    assert_eq!(
        checkout.read(PROD),
        "resources:\n- ../../base\n",
        "pinning wrote a file"
    );
    fs::write(&whole[0].path, whole[0].after.bytes()).unwrap();

    let rest = checkout.pin().edits;
    assert!(
        matches!(&rest[..], [edit] if edit.path == whole[1].path && edit.after.bytes() == whole[1].after.bytes())
    );
}

#[test]
fn releases_of_neighbouring_entries_merge_in_git() {
    let teams =
        "images:\n- name: r.example/api\n  newTag: v1\n- name: r.example/web\n  newTag: v1\n";
    let Some(checkout) = shared_base(teams) else {
        return;
    };
    checkout.sync();
    for command in ["init -qb main", "add .", "commit -qm start"] {
        checkout.git(command);
    }
    for app in ["api", "web"] {
        checkout.git(&format!("checkout -qb {app} main"));
        checkout.replace("base/pods.yaml", &format!("{app}:v1"), &format!("{app}:v2"));
        checkout.replace(
            PROD,
            &format!("{app}\n  newTag: v1"),
            &format!("{app}\n  newTag: v3"),
        );
        checkout.sync();
        checkout.git("commit -qam release");
    }
    checkout.git("merge -q --no-edit api");

    let merged = checkout.pin();
    assert!(merged.edits.is_empty());
    assert_eq!(
        images(&merged.units),
        [
            "api:v2@<api:v2>",
            "api:v3@<api:v3>",
            "web:v2@<web:v2>",
            "web:v3@<web:v3>"
        ]
    );
}

#[test]
fn a_failed_build_is_quoted_and_leaves_only_its_own_unit_incomplete() {
    let Some(checkout) = shared_base("- gone.yaml\n") else {
        return;
    };
    let sources = checkout.render();
    assert_reports(
        &findings(sources.units()),
        &[(Code::RenderFailed, "gone.yaml")],
    );
    assert_eq!(
        sources
            .units()
            .iter()
            .map(Unit::is_whole)
            .collect::<Vec<_>>(),
        [true, false]
    );
}

#[cfg(unix)]
#[test]
fn kubectl_builds_where_there_is_no_kustomize() {
    let Some(mut checkout) = shared_base("") else {
        return;
    };
    let programs = checkout.folder.path().join("bin");
    checkout.options.path = Some(programs.clone().into());
    let missing = findings(checkout.render().units());
    assert_reports(
        &missing,
        &[(Code::ToolMissing, "`kustomize` or `kubectl`"); 2],
    );

    fs::create_dir(&programs).unwrap();
    std::os::unix::fs::symlink(
        tool(Set::Current, "kubectl").unwrap(),
        programs.join("kubectl"),
    )
    .unwrap();
    assert_eq!(images(checkout.render().units()).len(), 4);
}

#[test]
fn an_edit_carries_the_bytes_that_it_was_made_from_although_the_file_was_saved_since() {
    let Some(checkout) = Checkout::new("sources: [web.yaml]") else {
        return;
    };
    let read = format!("\u{feff}{}", pod("web", "r.example/web:v1"));
    let sources = checkout.write("web.yaml", &read).render();
    checkout.replace("web.yaml", "web:v1", "web:v2");

    let edits = sources.pin(|_| true, &choose, &context()).unwrap().edits;
    assert_eq!(edits[0].before, Some(super::Digest::of(read.as_bytes())));
}
