//! A `registry` source: the tags of one repository.

use preclear_model::image::{Reference, Tag};
use preclear_model::target::{RegistrySource, TargetSource};
use preclear_verifier::Verifier;
use regex::regex;

use super::leftovers::Leftovers;
use super::{Found, Live, keep, registry_name, report_approved};
use crate::approvals::Store;
use crate::release::survey::ImageUse;
use crate::release::verify::{Purpose, Report};
use crate::{Code, Error, Finding, Result, TrustedApprovals};

/// Each tag that is followed costs a request in every run, and room in the admission policy.
const MOST_FOLLOWED: usize = 1_000;

impl<'a> Live<'a, '_> {
    pub(super) fn read_registries(
        &self,
        store: &mut Store<'a>,
        found: &mut Found,
        report: &mut Report,
    ) -> Result<()> {
        let sources = self
            .target
            .sources
            .iter()
            .filter_map(|source| match source {
                TargetSource::Registry(source) => Some(source),
                _ => None,
            });
        let sources: Vec<_> = sources.collect();
        if sources.is_empty() {
            return Ok(());
        }
        let repositories: Vec<_> = sources.iter().map(|source| &source.repository).collect();
        let verifier = Verifier::open(&self.lookup.access, &[])?;
        let lists = self.context.step("Listing", sources.len(), |done| {
            verifier.tags(&repositories, done)
        });
        report.warnings.extend(verifier.close()?);

        let followed = Error::collect(sources.iter().zip(lists).map(|(source, list)| {
            let tags = list.map_err(|problem| {
                let message = format!(
                    "cannot list the tags of {}: {}",
                    source.repository, problem.summary
                );
                Error::unknown([
                    Finding::error(Code::CouldNotVerify, message).at(source.location.clone())
                ])
            })?;
            self.followed(source, tags)
        }))?;
        let uses: Vec<_> = followed.into_iter().flatten().collect();
        let trusted = TrustedApprovals::of_store(store);
        let requests = uses
            .iter()
            .flat_map(|used| self.requests(used, &trusted))
            .collect();
        let mut outcomes = self.ask(Purpose::Approve, requests, store)?;
        report_approved(&mut outcomes, report);

        let trusted = TrustedApprovals::of_store(store);
        let mut leftovers = Leftovers::new(&outcomes, &trusted, self.context.now);
        for used in &uses {
            keep(
                found
                    .entry(registry_name(used.image.repository()))
                    .or_default(),
                used,
                &trusted,
            );
            leftovers.add_tag(used);
        }
        report.warnings.extend(leftovers.of_registries());
        Ok(())
    }

    fn followed(&self, source: &RegistrySource, mut tags: Vec<Tag>) -> Result<Vec<ImageUse<'a>>> {
        tags.retain(|tag| source.tags.as_ref().is_none_or(|globs| globs.matches(tag)));
        tags.sort_by_cached_key(|tag| std::cmp::Reverse((version(tag.as_str()), tag.clone())));
        tags.dedup();
        tags.truncate(source.newest.unwrap_or(usize::MAX));
        if tags.len() > MOST_FOLLOWED {
            let message = format!(
                "{} tags of {} match, and a source may follow {MOST_FOLLOWED}",
                tags.len(),
                source.repository
            );
            let error = Finding::error(Code::InvalidTarget, message).at(source.location.clone());
            return Err(error.help("narrow `tags`, or set `newest`").into());
        }
        let images = tags
            .into_iter()
            .map(|tag| Reference::new(source.repository.clone(), Some(tag), None));
        Ok(images
            .map(|image| ImageUse::anywhere(&image, self.target.policies(), &source.location))
            .collect())
    }
}

/// Orders tags as versions: by their first dotted numbers, a release after its pre-releases, and
/// those by their own numbers. A tag with no number comes before all.
fn version(tag: &str) -> (Vec<u128>, bool, Vec<(String, u128)>) {
    let Some(release) = regex!(r"\d+(\.\d+)*").find(tag) else {
        return Default::default();
    };
    let number = |digits: &str| digits.parse().unwrap_or_default();
    let rest = &tag[release.end()..];
    let parts = regex!(r"(\D+)(\d*)")
        .captures_iter(rest)
        .map(|part| (part[1].to_owned(), number(&part[2])));
    (
        release.as_str().split('.').map(number).collect(),
        rest.is_empty(),
        parts.collect(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn tags_are_ordered_as_versions() {
        let tags = [
            "latest",
            "v1.2",
            "1.9.0",
            "v1.10.0-beta.3",
            "v1.10.0-rc.2",
            "v1.10.0-rc.10",
            "v1.10.0",
            "build-9",
            "build-10",
            "2026.01.05",
        ];
        for [lower, higher] in tags.array_windows() {
            assert!(
                super::version(lower) < super::version(higher),
                "{lower} {higher}"
            );
        }
    }
}
