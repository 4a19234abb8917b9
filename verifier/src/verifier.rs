//! A run against registries or layouts: resolving tags, and verifying digests, many at a time.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};
use preclear_model::image::{Digest, Reference, Repository, Tag};
use tokio::runtime::Runtime;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::Instant;

use crate::discovery::Search;
use crate::oci::{Descriptor, Platform};
use crate::requirement::Examination;
use crate::store::{FetchError, Name, Store};
use crate::sync::locked;
use crate::text::shown;
use crate::{Access, Demand, Problem, ProblemKind, SetupError, Verified};

/// Images in progress, for each request that one host may have in flight.
const IMAGES_PER_SLOT: usize = 2;
const LARGE_BLOBS_AT_ONCE: usize = 2;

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

/// A digest to verify, once for each demand.
pub struct Candidate<'a> {
    pub repository: &'a Repository,
    pub digest: &'a Digest,
    /// Indexes whose evidence counts too, if they prove to list this digest.
    pub via: Vec<&'a Digest>,
    pub demands: Vec<Demand<'a>>,
}

/// What a manifest lists, which is nothing unless it is an index.
type Children = Arc<[Descriptor]>;

pub struct Verifier {
    runtime: Runtime,
    store: Store,
    deadline: Option<Instant>,
    images_at_once: usize,
    large_blobs: Semaphore,
    seen: Mutex<HashMap<(Repository, Digest), Children>>,
    /// Whether some question got no answer.
    incomplete: AtomicBool,
}

impl Verifier {
    /// `repositories` are those of all the tags that will be resolved. No request is made yet.
    pub fn open(access: &Access, repositories: &[&Repository]) -> Result<Self, SetupError> {
        // Verifying runs on the caller's thread. The workers keep connections moving meanwhile.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        Ok(Self {
            runtime: runtime
                .map_err(|cause| SetupError(format!("cannot start threads: {cause}")))?,
            store: Store::open(access, repositories)?,
            deadline: access.deadline.and_then(|deadline| Instant::now().checked_add(deadline)),
            images_at_once: usize::from(access.concurrency.max(1)) * IMAGES_PER_SLOT,
            large_blobs: Semaphore::new(LARGE_BLOBS_AT_ONCE),
            seen: Mutex::default(),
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
        self.note_unknown(&answers);
        answers
    }

    /// For each candidate in order, an answer to each of its demands.
    pub fn verify(
        &self,
        candidates: &[Candidate<'_>],
        done: &dyn Fn(),
    ) -> Vec<Vec<Result<Verified, Problem>>> {
        let answers = self.each(candidates, done, async |it| self.verify_one(it).await);
        let spread = |(answer, candidate): (Result<_, Problem>, &Candidate<'_>)| {
            let each = answer.unwrap_or_else(|problem| vec![Err(problem); candidate.demands.len()]);
            for answer in &each {
                let outcome =
                    answer.as_ref().map_or_else(|problem| &*problem.summary, |_| "verified");
                tracing::debug!("{}@{}: {outcome}", candidate.repository, candidate.digest);
            }
            each
        };
        let answers = answers.into_iter().zip(candidates).map(spread);
        answers.inspect(|each| self.note_unknown(each)).collect()
    }

    fn note_unknown<T>(&self, answers: &[Result<T, Problem>]) {
        let mut problems = answers.iter().filter_map(|answer| answer.as_ref().err());
        let any = problems.any(|problem| problem.kind == ProblemKind::Unknown);
        self.incomplete.fetch_or(any, Ordering::Relaxed);
    }

    /// Completes any saved layout, and returns the warnings of the run.
    pub fn close(self) -> Result<Vec<String>, SetupError> {
        // A name lookup that hangs cannot be cancelled, and must not keep the process alive.
        self.runtime.shutdown_background();
        self.store.close(self.incomplete.into_inner())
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
                Some(deadline) => {
                    tokio::time::timeout_at(deadline, work(item)).await.unwrap_or_else(|_| late())
                }
                None => work(item).await,
            };
            done();
            (index, answer)
        };
        let all = stream::iter(items.iter().enumerate()).map(in_time);
        let answers: BTreeMap<usize, _> =
            self.runtime.block_on(all.buffer_unordered(self.images_at_once).collect());
        answers.into_values().collect()
    }

    async fn resolve_one(&self, query: &Query) -> Result<Resolved, Problem> {
        let repository = query.image.repository();
        let (digest, children) = match (query.image.digest(), query.image.effective_tag()) {
            (Some(digest), _) => self.image(repository, Name::Digest(digest)).await?,
            (None, tag) => {
                let tag = tag.unwrap_or_else(Tag::latest);
                if !query.known.is_empty()
                    && let Some(digest) = self.store.peek(repository, &tag).await?
                    && query.known.contains(&digest)
                {
                    return Ok(Resolved::Unchanged);
                }
                self.image(repository, Name::Tag(&tag)).await?
            }
        };
        match query.platform.as_ref().filter(|_| !children.is_empty()) {
            Some(platform) => {
                Ok(Resolved::Found { digest: child_for(platform, &children)?, via: Some(digest) })
            }
            None => Ok(Resolved::Found { digest, via: None }),
        }
    }

    /// Fetches a manifest, unless this run has already seen it under that digest.
    async fn image(
        &self,
        repository: &Repository,
        name: Name<'_>,
    ) -> Result<(Digest, Children), Problem> {
        let seen = || locked(&self.seen);
        if let Name::Digest(digest) = name {
            if digest.sha256_hex().is_none() {
                return Err(Problem::refused("only a SHA-256 digest can be approved"));
            }
            if let Some(children) = seen().get(&(repository.clone(), digest.clone())) {
                return Ok((digest.clone(), Arc::clone(children)));
            }
        }
        let fetched = self.store.image(repository, name).await?;
        let children = Children::from(fetched.parse().map_err(FetchError::Unavailable)?.manifests);
        seen().insert((repository.clone(), fetched.digest.clone()), Arc::clone(&children));
        Ok((fetched.digest, children))
    }

    async fn verify_one(
        &self,
        candidate: &Candidate<'_>,
    ) -> Result<Vec<Result<Verified, Problem>>, Problem> {
        let Candidate { repository, digest, via, demands } = candidate;
        self.image(repository, Name::Digest(digest)).await?;
        let rules = demands.iter().flat_map(|demand| demand.requirements.rules());
        let attestations = rules.flat_map(|rule| &rule.evidence).flat_map(|it| &it.attestations);
        let search = Search {
            store: &self.store,
            wanted: attestations.map(|it| it.predicate_type.as_str()).collect(),
            large_blobs: &self.large_blobs,
            permit: OnceCell::new(),
        };
        // Each is a proof, or the reasons so far why there is none.
        let mut answers: Vec<Result<Verified, Vec<Problem>>> = vec![Err(Vec::new()); demands.len()];
        for subject in via.iter().chain([digest]) {
            if answers.iter().all(Result::is_ok) {
                break;
            }
            let listed = self.lists(repository, subject, digest).await;
            let mut examination = Examination {
                search: &search,
                repository,
                digest: subject,
                evidence_sets: BTreeMap::new(),
            };
            for (answer, demand) in answers.iter_mut().zip(demands) {
                let Err(problems) = answer else { continue };
                let met = match listed.clone() {
                    Ok(()) => examination.meets(*demand).await,
                    Err(problem) => Err(problem),
                };
                match met {
                    Ok(verified) => *answer = Ok(verified),
                    Err(problem) if subject == digest => problems.push(problem),
                    Err(problem) => problems.push(problem.about(&format!("its index {subject}"))),
                }
            }
        }
        let join = |problems| Problem::of_all("neither it nor its index passes", problems);
        Ok(answers.into_iter().map(|answer| answer.map_err(join)).collect())
    }

    async fn lists(&self, at: &Repository, index: &Digest, child: &Digest) -> Result<(), Problem> {
        let (_, children) = self.image(at, Name::Digest(index)).await?;
        let listed = index == child || children.iter().any(|it| it.digest == child.as_str());
        if listed { Ok(()) } else { Err(Problem::refused("it does not list this image")) }
    }
}

/// The first match, as a container runtime would choose.
fn child_for(platform: &Platform, children: &[Descriptor]) -> Result<Digest, Problem> {
    let runnable = children.iter().filter_map(|it| Some((it.platform.as_ref()?, it.sha256()?)));
    let runnable: Vec<_> = runnable.filter(|(platform, _)| platform.runs()).collect();
    let chosen = runnable.iter().find(|(offered, _)| offered.is(platform));
    chosen.map(|(_, digest)| digest.clone()).ok_or_else(|| {
        let offered: Vec<_> = runnable.iter().map(|(platform, _)| platform.to_string()).collect();
        Problem::refused(format!(
            "it has no {platform} image, only [{}]",
            shown(offered.join(", "))
        ))
    })
}
