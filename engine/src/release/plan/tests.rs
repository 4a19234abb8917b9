use preclear_model::Source;
use preclear_model::approval::Approvals;
use preclear_model::image::Digest;
use preclear_model::policy::UsedIn;

use super::*;
use crate::Project;

const POLICY: &str = r#"
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata: {name: test}
spec:
  signers: {gate: {key: gate.pub}}
  approvers: [gate]
  rules:
    - {name: ours, images: [r.test/web], admit: approved}
    - {name: digests, images: [r.test/db], admit: pinned}
    - {name: anything, images: [r.test/free], admit: any}
  exceptions:
    - {images: ["r.test/web:fix"], until: "2999-01-01T00:00:00Z", reason: A test.}
"#;

/// `web:v1@1` stands for `r.test/web:v1@` and a digest.
fn image(short: &str) -> Reference {
    match short.split_once('@') {
        Some((name, number)) => format!("r.test/{name}@{}", Digest::of(number))
            .parse()
            .unwrap(),
        None => format!("r.test/{short}").parse().unwrap(),
    }
}

/// The step and the pin for an image, where `web:v1@1` and `web:v2@2` are approved.
fn plan(written: &str, earlier: Option<&[&str]>, update: bool) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("preclear.yaml");
    std::fs::write(&path, POLICY).unwrap();
    std::fs::write(
        path.with_file_name("gate.pub"),
        include_str!("../../authoring/cases/stand_in.pem"),
    )
    .unwrap();
    let project = Project::load(&[path]).unwrap();
    let policy = project.named("test").unwrap();
    let approvals = Approvals::assuming(policy, &[image("web:v1@1"), image("web:v2@2")]);
    let trusted = TrustedApprovals::assuming(&project, policy, approvals);

    let planner = Planner {
        trusted: &trusted,
        now: Timestamp::UNIX_EPOCH,
        update,
    };
    let used = ImageUse {
        tags_elsewhere: Vec::new(),
        has_moved: false,
        text: written.into(),
        location: Source::new("pod.yaml", written).at(0..0),
        image: image(written),
        policies: vec![policy],
        may_pin: true,
        namespace: "default".into(),
        used_in: UsedIn::Template,
    };
    let earlier = earlier.map(|images| Pins::starting_with(images.iter().map(|it| image(it))));
    let short = |image: &Reference| {
        let text = image.to_string().replace("r.test/", "");
        ["1", "2", "3"].iter().fold(text, |text, number| {
            text.replace(Digest::of(number).as_str(), number)
        })
    };

    let step = match planner.steps(&used, earlier.as_ref()).pop() {
        Some(Step::LookUp(request)) if request.is_optional => {
            format!("try {}", short(&request.image))
        }
        Some(Step::LookUp(request)) => {
            format!("look up {} {:?}", short(&request.image), request.claim)
        }
        Some(Step::Settled(_)) => "settled".into(),
        Some(Step::Refused(..)) => "refused".into(),
        Some(Step::Unneeded(_)) | None => "nothing".into(),
    };
    let pin = match planner.pin(&used, earlier.as_ref(), &Resolved::new()) {
        Pin::Keep => "keep".into(),
        Pin::To(pinned) => short(&pinned),
        Pin::Missing(why) => format!("missing {}", why.level()),
        Pin::Refused(why) => why.code.to_string(),
    };
    (step, pin)
}

#[test]
fn an_image_means_the_same_with_and_without_a_source_s_history() {
    for (written, step, pin) in [
        ("web:v1", "look up web:v1 None", "web:v1@1"),
        ("web:v3", "look up web:v3 None", "missing error"),
        ("web:v1@1", "settled", "keep"),
        ("web@1", "settled", "keep"),
        ("web:v2@1", "look up web:v2 None", "web:v2@2"),
        ("web:v3@1", "look up web:v3 None", "cannot-pin"),
        ("web:v3@3", "look up web:v3@3 Required", "keep"),
        ("web@3", "look up web@3 None", "keep"),
        ("web:fix", "try web:fix", "missing warning"),
        ("free:v1", "nothing", "keep"),
        ("other:v1", "refused", "missing error"),
    ] {
        for earlier in [None, Some(&[][..])] {
            assert_eq!(
                plan(written, earlier, false),
                (step.into(), pin.into()),
                "{written}"
            );
        }
    }
}

#[test]
fn a_source_s_history_tells_a_raised_tag_from_an_edited_digest() {
    for (earlier, written, step, pin) in [
        (
            &["web:v1@1"][..],
            "web:v2@1",
            "look up web:v2 None",
            "web:v2@2",
        ),
        (
            &["web:v1@1", "web:v2@2"],
            "web:v2@1",
            "look up web:v2 None",
            "web:v2@2",
        ),
        (
            &["web:v2@2"],
            "web:v2@1",
            "look up web:v2 None",
            "tag-mismatch",
        ),
        (&["web:v2@2"], "web:v1@1", "settled", "keep"),
        (&["web:v2@2"], "web:v2@3", "look up web:v2@3 Hint", "keep"),
        (&["web:v0@3"], "web:v2@3", "look up web:v2 None", "web:v2@2"),
        (&["web:v1"], "web:v1", "settled", "web:v1@1"),
        (&["db:v1@1"], "db:v1@1", "settled", "keep"),
        (&["db:v1@1"], "db:v2@1", "look up db:v2 None", "cannot-pin"),
        (&[], "db:v2@1", "look up db:v2@1 Required", "keep"),
    ] {
        assert_eq!(
            plan(written, Some(earlier), false),
            (step.into(), pin.into()),
            "{earlier:?} {written}"
        );
    }
}

#[test]
fn an_update_follows_each_tag_and_keeps_a_digest_that_it_cannot_replace() {
    for (written, step, pin) in [
        ("web:v1@3", "look up web:v1 None", "web:v1@1"),
        ("web:v1@1", "look up web:v1 None", "keep"),
        ("web:v3@3", "look up web:v3 None", "missing warning"),
        ("web@3", "look up web@3 None", "keep"),
        ("free:v1@3", "nothing", "keep"),
    ] {
        assert_eq!(
            plan(written, None, true),
            (step.into(), pin.into()),
            "{written}"
        );
    }
}
