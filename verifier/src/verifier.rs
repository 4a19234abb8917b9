//! A run against registries or layouts: resolving tags, and verifying digests, many at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};

use preclear_model::image::{Digest, Reference, Repository, Tag};

use preclear_model::words::shown;
use preclear_model::{Code, Finding};
use tokio::runtime::Runtime;
use tokio::time::Instant;

use crate::discovery::MemoryBudget;
use crate::images::{Image, Images};
use crate::oci::Platform;
use crate::requirement::{Run, examine};
use crate::sightings::{Held, Sightings};
use crate::store::{Name, Store};
use crate::sync::locked;
use crate::{Access, Candidate, Problem, ProblemKind, TrustedAttestation, Verified, attestations};

/// Images in progress, for each request that one host may have in flight.
const IMAGES_PER_SLOT: usize = 2;

/// A tag to resolve, or an index from which to choose a platform.
pub struct Query {
    pub image: Reference,
    pub platform: Option<Platform>,
    /// What the tag pointed to when it was approved. If it still does, nothing is downloaded.
    pub known: Vec<Digest>,
}

#[derive(Debug, Clone)]
pub enum Resolved {
    /// The tag still points to one of the known digests.
    Unchanged,
    Found {
        digest: Digest,
        /// The index from which it was chosen.
        via: Option<Digest>,
    },
}

/// One run against registries or layouts. It remembers what it has fetched until it is closed.
pub struct Verifier {
    runtime: Runtime,
    run: Run,
    deadline: Option<Instant>,
    images_at_once: usize,
    warnings: Mutex<BTreeSet<String>>,
    /// Whether some question got no answer.
    incomplete: AtomicBool,
}

impl Verifier {
    /// `repositories` are those of all the tags that will be resolved. No request is made yet.
    pub fn open(access: &Access, repositories: &[&Repository]) -> Result<Self, Finding> {
        // Verifying runs on the caller's thread. The workers keep connections moving meanwhile.
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build();
        Ok(Self {
            runtime: runtime.map_err(|cause| {
                Finding::error(Code::FileError, format!("cannot start threads: {cause}"))
            })?,
            run: Run {
                images: Images::new(Store::open(access, repositories)?),
                memory: MemoryBudget::new(),
                sightings: Sightings::default(),
                fixed_time: access.now,
            },
            deadline: access
                .deadline
                .and_then(|deadline| Instant::now().checked_add(deadline)),
            images_at_once: usize::from(access.concurrency.max(1)) * IMAGES_PER_SLOT,
            warnings: Mutex::default(),
            incomplete: AtomicBool::new(false),
        })
    }

    /// Answers in the order asked. `done` is called as each one finishes.
    pub fn resolve(&self, queries: &[Query], done: &dyn Fn()) -> Vec<Result<Resolved, Problem>> {
        let answers = self.each(queries, done, async |query| self.resolve_one(query).await);
        for (query, answer) in queries.iter().zip(&answers) {
            match answer {
                Ok(Resolved::Unchanged) => tracing::debug!("{} has not moved", query.image),
                Ok(Resolved::Found { digest, .. }) => {
                    tracing::debug!("{} is {digest}", query.image)
                }
                Err(problem) => tracing::debug!("{}: {}", query.image, problem.summary),
            }
        }
        answers
    }

    /// The tags of each repository. A list that cannot be had is never taken for an empty one.
    pub fn tags(
        &self,
        repositories: &[&Repository],
        done: &dyn Fn(),
    ) -> Vec<Result<Vec<Tag>, Problem>> {
        self.each(repositories, done, async |at| {
            self.run
                .images
                .store
                .tags(at)
                .await
                .map_err(Problem::unknown)
        })
    }

    /// The layer of an artifact that `choose` picks by the media types of all, if it picks one.
    pub fn layer(
        &self,
        artifact: &Reference,
        choose: &dyn Fn(&[&str]) -> Option<usize>,
    ) -> Result<Option<Vec<u8>>, Problem> {
        let (images, at) = (&self.run.images, artifact.repository());
        let tag = artifact.effective_tag().unwrap_or_else(Tag::latest);
        let name = artifact.digest().map_or(Name::Tag(&tag), Name::Digest);

        self.runtime.block_on(async {
            let (_, manifest) = images.fetch(at, name).await?;
            let layers = manifest.layers;
            let media_types: Vec<_> = layers.iter().map(|it| it.media_type.as_str()).collect();
            let Some(layer) = choose(&media_types).and_then(|chosen| layers.get(chosen)) else {
                return Ok(None);
            };
            let Some(digest) = layer.sha256() else {
                return Err(Problem::refused("its layer has no SHA-256 digest"));
            };
            Ok(Some(
                images
                    .store
                    .blob(at, &digest, layer.size.unsigned_abs())
                    .await?,
            ))
        })
    }

    /// For each candidate in order, an answer to each of its demands.
    pub fn verify(
        &self,
        candidates: &[Candidate<'_>],
        done: &dyn Fn(),
    ) -> Vec<Vec<Result<Verified, Problem>>> {
        self.note_warnings(candidates);
        let answers = self.each(candidates, done, async |candidate| {
            examine(&self.run, candidate).await
        });
        let mut all = Vec::new();
        for (answer, it) in answers.into_iter().zip(candidates) {
            let each = answer.unwrap_or_else(|problem| vec![Err(problem); it.demands.len()]);
            for answer in &each {
                let outcome = answer
                    .as_ref()
                    .map_or_else(|why| &*why.summary, |_| "verified");
                tracing::debug!("{}@{}: {outcome}", it.repository, it.digest);
            }
            self.note_unknown(&each);
            all.push(each);
        }
        all
    }

    /// What [`Verified::children`] would be for each of these images. No evidence is read.
    pub fn children(
        &self,
        images: &[(&Repository, &Digest)],
        done: &dyn Fn(),
    ) -> Vec<Result<BTreeSet<Digest>, Problem>> {
        self.each(images, done, async |(at, digest)| {
            self.run.images.descendants(at, digest).await
        })
    }

    /// Calls `found` with each attestation of these types that any signer of a candidate's rules has
    /// made about it, its `via` indexes or its children, and with that candidate's position. Only
    /// one is in memory at a time. Neither `where` nor `maxAge` is applied.
    ///
    /// `Ok` for a candidate means that there are no more, so with no call there are none. After an
    /// error, what was found is genuine, but may not be all.
    pub fn attestations(
        &self,
        candidates: &[Candidate<'_>],
        predicate_types: &[&str],
        found: &dyn Fn(usize, TrustedAttestation),
        done: &dyn Fn(),
    ) -> Vec<Result<(), Problem>> {
        let numbered: Vec<_> = candidates.iter().enumerate().collect();
        self.each(&numbered, done, async |(position, candidate)| {
            let deliver = |attestation| found(*position, attestation);
            attestations::stream(&self.run, candidate, predicate_types, &deliver).await
        })
    }

    /// Turns the refusal of a standing approval into "could not find out" if every image that this
    /// run has asked of its registry is gone, or has lost a kind of evidence that it `held`. That is
    /// how a broken mirror or a proxy cache looks. Call it once all of them have been verified.
    pub fn unless_hidden(
        &self,
        repository: &Repository,
        digest: &Digest,
        held: &[Held<'_>],
        problem: Problem,
    ) -> Problem {
        if problem.kind == ProblemKind::Unknown {
            return problem;
        }
        let host = self.run.images.store.host_of(repository);
        let sightings = &self.run.sightings;
        let why = if sightings.is_empty(&host) {
            format!(
                "{host} has none of the images that were asked for, so it may be the wrong mirror. \
                 If the image was deleted, revoke it"
            )
        } else if let Some(gone) = held.iter().find(|it| sightings.is_gone(&host, digest, it)) {
            format!(
                "no image on {host} shows a signature of its {} where this one had it, so a proxy \
                 cache may be hiding them. If the evidence was withdrawn, revoke the image",
                shown(gone.checked),
            )
        } else {
            return problem;
        };
        self.incomplete.store(true, Ordering::Relaxed);
        let mut unknown = Problem::unknown(why);
        unknown.details.push(problem.summary);
        unknown
    }

    fn note_warnings(&self, candidates: &[Candidate<'_>]) {
        let mut seen = BTreeSet::new();
        for demand in candidates.iter().flat_map(|candidate| &candidate.demands) {
            for signer in demand
                .signers()
                .filter(|signer| seen.insert(std::ptr::from_ref(*signer)))
            {
                locked(&self.warnings).extend(demand.trust.warnings(signer, self.run.now()));
            }
        }
    }

    fn note_unknown<T>(&self, answers: &[Result<T, Problem>]) {
        let mut problems = answers.iter().filter_map(|answer| answer.as_ref().err());
        let any = problems.any(|problem| problem.kind == ProblemKind::Unknown);
        self.incomplete.fetch_or(any, Ordering::Relaxed);
    }

    /// Completes any saved layout, and returns the warnings of the run.
    pub fn close(self) -> Result<Vec<Finding>, Finding> {
        // A name lookup that hangs cannot be cancelled, and must not keep the process alive.
        self.runtime.shutdown_background();
        let mut warnings = self.run.images.store.close(self.incomplete.into_inner())?;
        warnings.extend(std::mem::take(&mut *locked(&self.warnings)));
        let warning = |message| Finding::warning(Code::VerifierWarning, message);
        Ok(warnings.into_iter().map(warning).collect())
    }

    fn each<I, T>(
        &self,
        items: &[I],
        done: &dyn Fn(),
        work: impl AsyncFn(&I) -> Result<T, Problem>,
    ) -> Vec<Result<T, Problem>> {
        let in_time = async |(index, item)| {
            let late = || Err(Problem::unknown("the deadline passed"));
            let answer = match self.deadline {
                Some(deadline) if Instant::now() >= deadline => late(),
                Some(deadline) => tokio::time::timeout_at(deadline, work(item))
                    .await
                    .unwrap_or_else(|_| late()),
                None => work(item).await,
            };
            done();
            (index, answer)
        };
        let all = stream::iter(items.iter().enumerate()).map(in_time);
        let answers: BTreeMap<usize, _> = self
            .runtime
            .block_on(all.buffer_unordered(self.images_at_once).collect());
        let answers: Vec<_> = answers.into_values().collect();
        self.note_unknown(&answers);
        answers
    }

    async fn resolve_one(&self, query: &Query) -> Result<Resolved, Problem> {
        let images = &self.run.images;
        let repository = query.image.repository();
        let image = match (query.image.digest(), query.image.effective_tag()) {
            (Some(digest), _) => images.get(repository, Name::Digest(digest)).await?,
            (None, tag) => {
                let tag = tag.unwrap_or_else(Tag::latest);
                if !query.known.is_empty()
                    && let Some(digest) = images.store.peek(repository, &tag).await?
                    && query.known.contains(&digest)
                {
                    return Ok(Resolved::Unchanged);
                }
                images.get(repository, Name::Tag(&tag)).await?
            }
        };
        let (digest, via) = match query.platform.as_ref().filter(|_| image.is_index()) {
            Some(platform) => (
                self.child_for(&query.image, &image, platform)?,
                Some(image.digest.clone()),
            ),
            None => (image.digest.clone(), None),
        };
        Ok(Resolved::Found { digest, via })
    }

    /// The first match, as a container runtime would choose.
    fn child_for(
        &self,
        name: &Reference,
        index: &Image,
        wanted: &Platform,
    ) -> Result<Digest, Problem> {
        let fitting: Vec<_> = index.platforms().filter(|it| it.0.fits(wanted)).collect();
        let Some((chosen, digest)) = fitting.first() else {
            let offered: Vec<_> = index
                .platforms()
                .map(|(platform, _)| platform.to_string())
                .collect();
            let offered = shown(offered.join(", "));
            return Err(Problem::refused(format!(
                "it has no {wanted} image, only [{offered}]"
            )));
        };
        if let Some((other, _)) = fitting.iter().find(|(other, _)| !other.fits(chosen)) {
            locked(&self.warnings).insert(format!(
                "{name} has several versions of {wanted}, and {} was taken. To choose another, \
                 pass it as in --platform {}",
                shown(chosen),
                shown(other),
            ));
        }
        Ok(digest.clone())
    }
}
