//! What is read back from compiled output, and what is changed in it.

use jiff::Timestamp;
use preclear_model::approval::Approvals;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::Policy;

use super::*;
use crate::objects::SERVER_SIDE_OPTIONS;
use crate::{
    Apply, Compiled, File, Revocations, Version, compile, compile_revocations, with_exceptions,
};

const RULES: &str = "rules: [{name: a, images: ['r.test/**']}, {name: b, images: ['o.test/*'], admit: approved-tag}]";

/// In `spec`, `D1` stands for the digest of that number.
fn policy(spec: &str) -> Policy {
    let spec = (0..10).fold(spec.to_owned(), |spec, n| {
        spec.replace(&format!("D{n}"), &format!("'{}'", digest(n)))
    });
    let rules = if spec.contains("rules:") { "" } else { RULES };
    let fields: Vec<_> = [rules, &spec]
        .into_iter()
        .filter(|it| !it.is_empty())
        .collect();
    let text = format!(
        "{{apiVersion: preclear.dev/v1, kind: ImagePolicy, metadata: {{name: p}}, \
         spec: {{signers: {{gate: {{key: k}}}}, approvers: [gate], {}}}}}",
        fields.join(", ")
    );
    Policy::parse(&Source::new("policy", text), &|_| Ok(String::new())).unwrap()
}

fn digest(number: usize) -> Digest {
    Digest::of(number.to_string())
}

fn files_with(spec: &str, approved: usize, options: &Options) -> Vec<File> {
    let policy = policy(spec);
    let image = |n: usize| format!("{}:v{n}@{}", ["r.test/a", "o.test/b"][n % 2], digest(n));
    let images: Vec<Reference> = (0..approved).map(|n| image(n).parse().unwrap()).collect();
    let (compiled, _) = compile(&policy, &Approvals::assuming(&policy, &images), options).unwrap();
    Compiled::all_files(&[compiled]).unwrap()
}

fn read(files: &[File]) -> Folder {
    Folder::read(
        files
            .iter()
            .map(|file| Source::new(file.name.clone(), file.text.clone())),
    )
    .unwrap()
}

fn folder(spec: &str, approved: usize) -> Folder {
    read(&files_with(spec, approved, &Options::default()))
}

fn revocations(entries: &str) -> Revocations {
    Revocations::of(&policy(&format!("revoked: [{entries}]")).revocations)
}

#[test]
fn revocations_are_read_back_whole_and_compile_again_beside_the_gate() {
    let entries = "{digest: D1, reason: one, children: [D2], tags: ['redis:7']}, {digest: D2, reason: two}, \
                   {digest: D3, reason: old, lifted: Mistaken.}, {digest: D3, reason: new}, {digest: D4}, \
                   {digest: D5, reason: é, lifted: Gone.}";
    let scope = "help: Ask us., mode: warn, namespaces: {exclude: [a, 'b*']}, pods: {selector: {matchLabels: {c: d}}}";
    let files = files_with(
        &format!("{scope}, revoked: [{entries}]"),
        0,
        &Options::default(),
    );
    let folder = read(&files);
    let found = folder.set("p").revocations().unwrap();
    assert_eq!(found, revocations(entries));
    let again = compile_revocations(&found, &folder.set("p")).unwrap();
    assert_eq!(Compiled::all_files(&[again]).unwrap(), files[..1]);
}

#[test]
fn only_a_lift_of_that_very_entry_ends_a_revocation() {
    let (first, lifted) = (
        "{digest: D1, reason: r}",
        "{digest: D1, reason: r, lifted: x}",
    );
    let again = &format!("{lifted}, {first}");
    for (cluster, folder, lost) in [
        (first, "", &[1][..]),
        (first, first, &[]),
        (first, "{digest: D1, reason: reworded}", &[]),
        (first, lifted, &[]),
        (first, "{digest: D1, reason: other, lifted: x}", &[1]),
        (lifted, "", &[]),
        (again, lifted, &[1]),
        (again, first, &[1]),
        (again, &format!("{lifted}, {lifted}"), &[]),
        ("{digest: D1, indexes: [D2]}", "{digest: D1}", &[2]),
        (
            "{digest: D1, indexes: [D2]}",
            "{digest: D1, lifted: x}",
            &[],
        ),
        ("{digest: D1, tags: ['a:latest']}", "{digest: D1}", &[]),
        // An earlier release lists a child as it does any digest.
        (
            "{digest: D2, reason: r}",
            "{digest: D1, reason: r, children: [D2]}",
            &[],
        ),
        (
            "{digest: D2, reason: r}",
            "{digest: D1, reason: r, children: [D2], lifted: x}",
            &[],
        ),
    ] {
        let case = format!("[{cluster}] to [{folder}]");
        let (cluster, folder) = (revocations(cluster), revocations(folder));
        let lost: BTreeSet<_> = lost.iter().map(|n| digest(*n).to_string()).collect();
        assert_eq!(folder.lost_from(&cluster), lost, "{case}");

        let both = folder.and(&cluster);
        for side in [&cluster, &folder] {
            assert!(both.lost_from(side).is_empty(), "{case}");
            assert!(
                side.refused()
                    .keys()
                    .all(|name| both.refused().contains_key(name)),
                "{case}"
            );
        }
    }
}

#[test]
fn thousands_of_revocations_fit_in_one_object_whatever_their_reasons() {
    let reason = "é".repeat(100);
    let entries: Vec<_> = (10..2_910)
        .map(|n| format!("{{digest: '{}', reason: {reason}}}", digest(n)))
        .collect();
    let files = files_with(
        &format!("revoked: [{}]", entries.join(",")),
        0,
        &Options::default(),
    );
    assert_eq!(
        read(&files).set("p").revocations().unwrap().refused().len(),
        2_900
    );
}

#[test]
fn exceptions_are_replaced_in_the_files_as_compiling_would_write_them() {
    let mutating = Options::new(Version::OLDEST_MUTATING, true, Apply::ServerSide).unwrap();
    let debug = "{images: [busybox], ephemeralOnly: true, until: 2099-01-01, reason: r}";
    let fix = "{images: ['r.test/a:fix'], namespaces: [shop], until: 2099-01-01, reason: r}";
    let specs = [String::new(), debug.into(), format!("{debug}, {fix}")]
        .map(|list| format!("shards: 2, unmatched: warn, exceptions: [{list}]"));
    for before in &specs {
        for after in &specs {
            let changed =
                with_exceptions(&policy(after), &files_with(before, 20, &mutating)).unwrap();
            assert!(
                changed == files_with(after, 20, &mutating)[1..],
                "{before} to {after}"
            );
        }
    }
}

#[test]
fn an_object_is_marked_for_server_side_apply_only_past_the_client_side_limit() {
    let rules = "rules: [{name: a, images: ['**']}]";
    let is_marked = |files: &[File]| {
        files
            .iter()
            .any(|file| file.text.contains(SERVER_SIDE_OPTIONS))
    };
    let [fits, too_large] =
        [3_700, 4_100].map(|count| files_with(rules, count, &Options::default()));
    assert!(!is_marked(&fits) && is_marked(&too_large));
    assert_eq!(read(&too_large).options().apply, Apply::ClientSide);

    let many: Vec<_> = (0..200)
        .map(|n| format!("{{images: ['x.test/a@{}'], reason: r}}", digest(n)))
        .collect();
    let excepting = policy(&format!("{rules}, exceptions: [{}]", many.join(",")));
    assert!(is_marked(&with_exceptions(&excepting, &fits).unwrap()));
}

#[test]
fn a_change_only_adds_unless_it_could_refuse_what_is_admitted() {
    let until =
        |year: u32| format!("exceptions: [{{images: [redis], until: {year}-01-01, reason: r}}]");
    let now: Timestamp = "2030-06-01T00:00:00Z".parse().unwrap();
    let mirrors = "mirrors: {r.test: [cache.test/r]}";
    for (before, after, approved, only_adds) in [
        ("", "", 900, true),
        ("", "", 3, false),
        (mirrors, mirrors, 4, true),
        (mirrors, mirrors, 5, false),
        ("", "revoked: [{digest: D1}, {digest: D2}]", 4, true),
        ("", &until(2031), 4, true),
        (&until(2031), &until(2032), 4, true),
        (&until(2032), &until(2031), 4, false),
        (&until(2031), "", 4, false),
        (&until(2030), "", 4, true),
        ("unmatched: allow", "", 4, false),
        ("mode: warn", "", 4, false),
        ("", "mode: warn", 0, true),
        ("namespaces: {exclude: [shop]}", "", 4, false),
        ("namespaces: {exclude: ['shop-*']}", "", 4, false),
        (
            "",
            "rules: [{name: a, images: ['**'], tags: {deny: [v1]}}]",
            4,
            false,
        ),
        ("", "shards: 2", 4, false),
    ] {
        let (old, new) = (folder(before, 4), folder(after, approved));
        assert_eq!(
            new.set("p").only_adds_to(&old.set("p"), now),
            only_adds,
            "{before} to {after} with {approved}"
        );
    }
    assert!(
        !folder("", 4)
            .set("p")
            .only_adds_to(&Set::among([], "p"), now)
    );
}

#[test]
fn the_comments_give_each_approval_with_its_tags_across_shards() {
    let releases = folder("shards: 3", 10).releases("p");
    let found: BTreeSet<_> = releases
        .values()
        .flatten()
        .map(|it| (it.digest.clone(), it.tags.first().unwrap().to_string()))
        .collect();
    assert_eq!(
        found,
        (0..10).map(|n| (digest(n), format!("v{n}"))).collect()
    );
}
