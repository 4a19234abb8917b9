//! Output that is read back compiles to what its approvals would.

use jiff::Timestamp;
use preclear_model::approval::Entry;

use preclear_model::image::{Digest, Reference};
use preclear_model::policy::Need;

use super::*;
use crate::{Compiled, File, Version, compile};

const RULES: &str = "rules: [{name: a, images: ['r.test/**', redis], tags: {deny: [latest]}}, \
                     {name: b, images: ['o.test/*'], admit: approved-tag}, \
                     {name: c, images: ['p.test/*'], admit: pinned}]";

fn policy(spec: &str) -> Policy {
    let text = format!(
        "{{apiVersion: preclear.dev/v1, kind: ImagePolicy, metadata: {{name: p}}, \
         spec: {{signers: {{gate: {{key: k}}}}, approvers: [gate], {RULES}, {spec}}}}}"
    );
    Policy::parse(&Source::new("policy", text), &|_| Ok(String::new())).unwrap()
}

fn digest(number: i64) -> Digest {
    Digest::of(number.to_string())
}

/// Each number is approved a second after the last. Every tenth is a child of the one before.
fn approved(policy: &Policy) -> Approvals {
    let entries = (0..200).map(|number| {
        let name =
            ["r.test/a", "r.test/b", "redis", "o.test/kafka", "p.test/x"][number as usize / 2 % 5];
        let image: Reference = format!("{name}:v{number}").parse().unwrap();
        let Need::Approval(requirements) = policy.need(image.repository()) else {
            panic!()
        };
        Entry {
            policy: "p".into(),
            repository: image.repository().clone(),
            digest: digest(number),
            tags: image.tag().into_iter().cloned().collect(),
            via: (number % 10 == 1)
                .then(|| digest(number - 1))
                .into_iter()
                .collect(),
            children: None,
            platform: None,
            evidence: [].into(),
            verified: Timestamp::from_second(number).unwrap(),
            requirements: requirements.hash(),
        }
    });
    Approvals::new(policy, &entries.collect::<Vec<_>>())
}

fn files(policy: &Policy, approvals: &Approvals, options: &Options) -> Vec<File> {
    Compiled::all_files(&[compile(policy, approvals, options).unwrap().0]).unwrap()
}

fn read(files: &[File]) -> Result<Folder, Finding> {
    Folder::read(
        files
            .iter()
            .map(|file| Source::new(file.name.clone(), file.text.clone())),
    )
}

#[test]
fn an_edit_compiles_from_the_output_as_it_would_from_the_lock() {
    // The newest of one repository with its child, and one that an approved tag stands for.
    let revoked = [digest(0), digest(190), digest(197)]
        .map(|digest| format!("{{digest: '{digest}', reason: {}}}", "é".repeat(150)));
    let mutating = Options::new(Version::OLDEST_MUTATING, true, Apply::ServerSide).unwrap();
    for (shards, options) in [(1, Options::default()), (3, mutating)] {
        let before = policy(&format!("shards: {shards}, revoked: [{}]", revoked[0]));
        let output = files(&before, &approved(&before), &options);
        let folder = read(&output).unwrap();
        assert!(
            files(
                &before,
                &folder.approvals(&before).unwrap(),
                &folder.options()
            ) == output
        );

        let exceptions = "exceptions: [{images: [busybox], reason: r}]";
        let after = policy(&format!(
            "shards: {shards}, {exceptions}, revoked: [{}]",
            revoked.join(",")
        ));
        let restored = folder.approvals(&after).unwrap();
        assert!(restored.revoked().contains_key(&digest(191)) && !restored.lacks_links());
        assert!(
            files(&after, &restored, &folder.options())
                == files(&after, &approved(&after), &options)
        );
    }
}

#[test]
fn no_revocation_of_the_output_is_lifted() {
    let before = policy(&format!(
        "revoked: [{{digest: '{}', tags: ['o.test/kafka:v6']}}]",
        digest(0)
    ));
    let folder = read(&files(&before, &approved(&before), &Options::default())).unwrap();
    let expected = [
        digest(0).to_string(),
        digest(1).to_string(),
        "o.test/kafka:v6".into(),
    ];
    assert_eq!(
        revocations(folder.objects()).unwrap()["p"],
        BTreeSet::from(expected)
    );

    let restored = folder.approvals(&policy("")).unwrap();
    assert_eq!(
        (restored.revoked().len(), restored.revoked_tags().len()),
        (2, 1)
    );
}

#[test]
fn a_note_approves_nothing() {
    let policy = policy("");
    let mut output = files(&policy, &approved(&policy), &Options::default());
    output[0].text = output[0].text.replace(" v196\n", " v196 smuggled\n")
        + "# r.test/new\n#   0123456789abcdef v1\n";
    let restored = read(&output).unwrap().approvals(&policy).unwrap();
    assert!(restored.approved().eq(approved(&policy).approved()));
    let approves =
        |tag: &str| restored.approves_tag(&"o.test/kafka".parse().unwrap(), &tag.parse().unwrap());
    assert!(approves("v196") && !approves("smuggled"));
}

#[test]
fn a_missing_shard_or_a_conflict_is_an_error_and_not_fewer_approvals() {
    let policy = policy("shards: 2");
    let mut output = files(&policy, &approved(&policy), &Options::default());
    let error = read(&output[..1]).unwrap().approvals(&policy).unwrap_err();
    assert!(error.message.contains("lacks preclear-p.2-of-2"), "{error}");

    output[1].text = output[1]
        .text
        .replacen("\n  variables:", "\n<<<<<<< HEAD\n  variables:", 1);
    assert!(
        read(&output)
            .unwrap_err()
            .message
            .contains("merge conflict")
    );
}
