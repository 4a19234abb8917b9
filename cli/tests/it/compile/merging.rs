//! Compiled output on branches that real Git merges.

use std::ops::Range;

use jiff::Timestamp;
use preclear_compiler::{Apply, Compiled, File, Options, Version, compile};
use preclear_model::approval::Approvals;
use preclear_model::approval::Entry;
use preclear_model::policy::Policy;
use preclear_testkit::records;

use crate::approved::{NO_IMAGES, at};
use crate::common::git::Repository;

/// Repositories that sort by their numbers, with the versions that each has approved.
struct Fleet {
    policy: Policy,
    options: Options,
    host: &'static str,
    versions: Vec<Range<usize>>,
}

impl Fleet {
    fn compile(&self, released: &[usize]) -> Vec<File> {
        let mut images = Vec::new();
        for (repository, versions) in self.versions.iter().enumerate() {
            // A release adds a version, and two in three drop the oldest.
            let added = usize::from(released.contains(&repository));
            let dropped = if repository % 3 == 0 { 0 } else { added };
            images.extend(
                (versions.start + dropped..versions.end + added).map(|version| {
                    let name = format!(
                        "{}/platform-team/service-{repository:03}:v1.{version}",
                        self.host
                    );
                    at(&name, 100 * repository + version)
                }),
            );
        }
        let entries = records::entries(&self.policy, images);
        let dated = entries.iter().map(|entry| {
            let version = entry.tags.first().unwrap().as_str()["v1.".len()..]
                .parse()
                .unwrap();
            Entry {
                verified: Timestamp::from_second(version).unwrap(),
                ..entry.clone()
            }
        });
        let approvals = Approvals::new(&self.policy, &dated.collect::<Vec<_>>());

        let (compiled, warning) = compile(&self.policy, &approvals, &self.options).unwrap();
        assert!(warning.is_none(), "{warning:?}");
        Compiled::all_files(&[compiled]).unwrap()
    }
}

/// Each of these repositories is released on a branch of its own, from the same commit.
fn assert_merges(
    spec: &str,
    mutate: bool,
    host: &'static str,
    repositories: usize,
    released: &[usize],
) -> Option<Vec<File>> {
    let repository = Repository::new()?;
    let fleet = Fleet {
        policy: repository.0.add_policy("p", spec, NO_IMAGES),
        options: Options::new(Version::OLDEST_MUTATING, mutate, Apply::ClientSide).unwrap(),
        host,
        versions: (0..repositories).map(|number| 7..10 + number % 2).collect(),
    };
    repository.commit_files(&fleet.compile(&[]));
    for number in released {
        repository
            .git(&format!("checkout -b release-{number} main"))
            .exits(0);
        repository.commit_files(&fleet.compile(&[*number]));
    }

    repository.git("checkout main").exits(0);
    for number in released {
        repository
            .git(&format!("merge --no-edit release-{number}"))
            .exits(0);
    }
    let expected = fleet.compile(released);
    for file in &expected {
        assert!(
            repository.0.read(&format!("out/{}", file.name)) == file.text,
            "{}",
            file.name
        );
    }
    Some(expected)
}

#[test]
fn forty_releases_among_400_repositories_merge_to_what_compile_gives() {
    // Every other one first, so that each of the rest is merged between two changed neighbours.
    let neighbours = (0..36).step_by(2).chain((1..36).step_by(2));
    let released: Vec<_> = neighbours.chain([199, 200, 398, 399]).collect();
    let spec = "rules: [{name: r, images: ['**']}]";
    let Some(files) = assert_merges(spec, false, "registry.example.com", 400, &released) else {
        return;
    };

    let [_, gate] = &files[..] else {
        panic!("there are {} objects", files.len())
    };
    let is_listed = |line: &&str| line.contains("@sha256:") && line.ends_with("',");
    assert_eq!(gate.text.lines().filter(is_listed).count(), 400);
    assert!(gate.text.contains(&format!(
        "'{}',",
        at(
            "registry.example.com/platform-team/service-399:v1.11",
            39_911
        )
    )));
}

#[test]
fn releases_merge_in_shards_pins_approved_tags_and_short_names() {
    let spec = "shards: 4\nrules: [{name: r, images: ['**'], admit: approved-tag, onlyIn: [shop]}]";
    assert_merges(
        spec,
        true,
        "docker.io",
        12,
        &[0, 2, 4, 6, 8, 10, 11, 9, 7, 5, 3, 1],
    );
}
