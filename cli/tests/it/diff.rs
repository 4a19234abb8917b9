//! `preclear diff`.

use preclear_model::image::Digest;
use preclear_testkit::keys::Key;
use preclear_testkit::records;

use crate::project::{Project, policy_text};

const BASE: &str = "signers: {gate: {key: gate.pub}, release: {key: ../release.pub}}
approvers: [gate]
rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]
";

struct Versions(Project, Key);

impl Versions {
    fn new() -> Self {
        let project = Project::new();
        project.write("release.pub", Key::generate().public_pem());
        Self(project, Key::generate())
    }

    /// Each image is `name:tag=content`.
    fn write(&self, folder: &str, spec: &str, images: &[&str]) -> &Project {
        let Self(project, gate) = self;
        project.write(&format!("{folder}/gate.pub"), gate.public_pem());
        project.write(
            &format!("{folder}/preclear.yaml"),
            policy_text("prod", spec),
        );
        let policy = records::read_policy(&project.path(&format!("{folder}/preclear.yaml")));
        let images = images.iter().map(|it| it.split_once('=').unwrap());
        let images = images.map(|(name, content)| format!("r.test/{name}@{}", Digest::of(content)));
        let approvals = project.path(&format!("{folder}/approvals/prod"));
        records::write(&approvals, &records::entries(&policy, images), "gate", gate);
        project
    }
}

#[test]
fn it_says_what_loosens_first_then_what_is_admitted_refused_moved_and_revoked() {
    let [one, two, gone, bad] = ["1", "2", "gone", "bad"].map(Digest::of);
    let versions = Versions::new();
    versions.write("old", BASE, &["web:v1=1", "cart:v1=gone"]);
    let spec = format!("{BASE}mode: warn\nrevoked: [{{digest: '{bad}', reason: CVE-1}}]");
    let project = versions.write("new", &spec, &["web:v1=1", "web:v1=2"]);
    let expected = format!(
        "Loosens the policy (1):\n  setting mode changes: enforce → warn\n\n\
         Newly admitted (1):\n  image r.test/web@{two} is approved: v1\n\n\
         Newly refused (1):\n  image r.test/cart@{gone} is no longer approved: v1\n\n\
         Moved tags (1):\n  tag r.test/web:v1 moves: {one} → {two}\n\n\
         Revoked (1):\n  digest {bad} is revoked: CVE-1\n"
    );
    assert_eq!(
        project.run("diff old new/preclear.yaml").exits(0).stdout,
        expected
    );
    let json = project
        .run("diff old new --format json --fail-on-loosening")
        .exits(1)
        .json();
    assert_eq!(
        [&json["changes"][0]["effect"], &json["changes"][0]["after"]],
        ["loosens", "warn"]
    );
    project
        .run("diff old old --fail-on-loosening")
        .exits(0)
        .says("Nothing changes.");
}

#[test]
fn a_release_alone_loosens_nothing() {
    let versions = Versions::new();
    versions.write("old", BASE, &["web:v1=1"]);
    let project = versions.write("new", BASE, &["web:v1=1", "web:v2=2"]);
    project
        .run("diff old new --fail-on-loosening")
        .exits(0)
        .says("Nothing loosens")
        .says("is approved: v2")
        .never_says("Moved");
}

#[test]
fn another_key_under_the_same_name_loosens_and_leaves_approvals_stale() {
    let versions = Versions::new();
    versions.write("old", BASE, &["web:v1=1"]);
    let project = versions.write("new", BASE, &["web:v1=1"]);
    project.write("new/other.pub", Key::generate().public_pem());
    project.write(
        "new/preclear.yaml",
        project
            .read("new/preclear.yaml")
            .replace("../release", "other"),
    );
    project
        .run("diff old new --fail-on-loosening")
        .exits(1)
        .says("signer release is someone else")
        .says("is stale");
}

#[test]
fn a_removed_policy_loosens_and_an_added_one_does_not() {
    let versions = Versions::new();
    versions
        .write("old", BASE, &[])
        .write("old/more.yaml", policy_text("more", "mode: enforce"));
    let project = versions.write("new", BASE, &[]);
    project
        .run("diff old new --fail-on-loosening")
        .exits(1)
        .says("policy more is removed");
    project
        .run("diff new old --fail-on-loosening")
        .exits(0)
        .says("policy more is added");
}

#[test]
fn an_edited_record_on_either_side_is_refused() {
    let versions = Versions::new();
    versions.write("old", BASE, &["web:v1=1"]);
    let project = versions.write("new", BASE, &["web:v1=1"]);
    let mut approvals = project.tree("new/approvals");
    for text in approvals.values_mut() {
        *text = text.replace("- v1", "- v2");
    }
    project.restore("new/approvals", &approvals);
    for command in ["diff old new", "diff new old"] {
        assert_eq!(
            project
                .run(command)
                .exits(1)
                .says("new/approvals/prod/r.test/web/")
                .stdout,
            ""
        );
    }
}

#[test]
fn a_users_words_stay_inside_a_code_span_in_markdown() {
    let versions = Versions::new();
    versions.write("old", BASE, &[]);
    let exception =
        r#"exceptions: [{images: ["r.test/**"], reason: "`` @team <!--\n### Nothing loosens"}]"#;
    let project = versions.write("new", &format!("{BASE}{exception}"), &[]);
    assert_eq!(
        project
            .run("diff old new --format markdown")
            .exits(0)
            .stdout,
        "### Loosens the policy (1)\n\n- exception for `r.test/**` is added: \
         ``` in every namespace with no end (`` @team <!-- ### Nothing loosens) ```\n"
    );
}

#[test]
fn a_new_folder_of_records_is_called_that_and_loosens() {
    let versions = Versions::new();
    versions.write("old", BASE, &["web:v1=1"]);
    let spec = format!("{BASE}approvals: records/");
    let project = versions.write("new", &spec, &["web:v1=1"]);
    std::fs::rename(
        project.path("new/approvals/prod"),
        project.path("new/records"),
    )
    .unwrap();
    let run = project.run("diff old new --fail-on-loosening").exits(1);
    let run = run.says("Loosens the policy (1):\n  folder of records records");
    assert!(!run.stdout.contains("lock"), "{}", run.stdout);
}
