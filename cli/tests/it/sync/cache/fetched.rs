//! Charts that were fetched: their entries may go or be wrong at any time, and a chart may be replaced.

use std::time::SystemTime;

use super::*;

const INDEX: &str = "apiVersion: v1
entries: {app: [{apiVersion: v2, name: app, version: 1.0.0, urls: [app.tgz]}]}";

/// The releases `web` and `api` take version 1.0.0 of their chart from a server.
struct Served {
    repo: Repo,
    archive: Arc<Mutex<Vec<u8>>>,
}

impl Served {
    fn new() -> Option<Self> {
        let served = Self {
            repo: repo()?,
            archive: Arc::default(),
        };
        let (repo, archive) = (&served.repo, Arc::clone(&served.archive));
        repo.registry
            .intercept(move |request, usual| match request.target.as_str() {
                "/index.yaml" => Response::new(200, INDEX),
                "/app.tgz" => Response::new(200, archive.lock().unwrap().clone()),
                _ => usual,
            });

        let host = repo.registry.host();
        let sources = ["web", "api"].map(|name| {
            repo.write(&format!("{name}.yaml"), "tag: v1\n");
            format!(
                "{{chart: app, repository: 'http://{host}', version: 1.0.0, release: {name}, values: [{name}.yaml]}}"
            )
        });
        repo.edit("preclear.yaml", "cluster", &sources.join(", "));
        served.upload();
        Some(served)
    }

    fn upload(&self) {
        let mut tar = Command::new("tar");
        self.repo
            .here(tar.args(["-czf", "app.tgz", "chart"]))
            .exits(0);
        *self.archive.lock().unwrap() = fs::read(self.repo.path("app.tgz")).unwrap();
        self.repo.remove("app.tgz");
    }

    fn downloads(&self) -> usize {
        let requests = self.repo.registry.take_requests();
        requests.iter().filter(|it| it.target == "/app.tgz").count()
    }
}

#[test]
fn a_release_fetches_its_chart_again_and_sees_that_it_was_replaced() {
    let Some(served) = Served::new() else { return };
    let repo = &served.repo;
    let release = |tag: &str| {
        repo.publish("web", tag);
        repo.write("web.yaml", format!("tag: {tag}\n"));
        sync(repo)
    };
    sync(repo).exits(0);
    assert_eq!(served.downloads(), 1);
    sync(repo).exits(0);
    assert_eq!(served.downloads(), 0);
    assert_eq!(renders(&release("v2").exits(0)), [2, 0]);
    assert_eq!(served.downloads(), 1);

    let job = format!("r.test/job:v1@{}", repo.publish("job", "v1"));
    repo.write("chart/templates/job.yaml", deployment("job", &job));
    served.upload();
    release("v3").exits(0).says("4 workloads: 4 admitted");
    check_both_ways(repo).exits(0);

    served.archive.lock().unwrap().clear();
    release("v4").exits(3).says("cannot fetch the chart app");
}

#[test]
fn a_source_can_be_removed_while_the_chart_repository_of_another_is_down() {
    let Some(served) = Served::new() else { return };
    let repo = &served.repo;
    let job = format!("r.test/job:v1@{}", repo.publish("job", "v1"));
    repo.write("job.yaml", deployment("job", &job));
    repo.edit("preclear.yaml", "sources: [", "sources: [job.yaml, ");
    sync(repo).exits(0).says("3 workloads: 3 admitted");

    served.archive.lock().unwrap().clear();
    repo.edit("preclear.yaml", "job.yaml, ", "");
    let removal = sync(repo).exits(0).says("2 workloads: 2 admitted");
    assert_eq!(renders(&removal), [2, 0]);
    check(repo).exits(0);

    repo.publish("web", "v2");
    repo.write("web.yaml", "tag: v2\n");
    sync(repo).exits(3).says("cannot fetch the chart app");
}

#[test]
fn a_chart_that_is_damaged_in_the_cache_is_fetched_again() {
    let Some(served) = Served::new() else { return };
    let repo = &served.repo;
    sync(repo).exits(0);

    let mut find = Command::new("find");
    find.arg(repo.cache().join("charts"))
        .args("-type f -exec sed -i s|r.test/|r.evil/| {} +".split(' '));
    Run::of(&mut find).exits(0);
    check(repo).exits(0);
    assert_eq!(served.downloads(), 2);
}

#[test]
fn the_cache_can_be_deleted_during_a_run() {
    let Some(served) = Served::new() else { return };
    let script = r#"helm "$@" && rm -rf "$XDG_CACHE_HOME/preclear""#;
    let tools = stand_in("helm", script);
    let mut command = served.repo.mirrored("sync --signing-key gate.key");
    Run::of(first_on_path(&mut command, &tools)).exits(0);
    check(&served.repo).exits(0);
}

#[test]
fn runs_that_fill_one_cache_at_the_same_time_agree() {
    let Some(served) = Served::new() else { return };
    let repo = &served.repo;
    let outputs = std::thread::scope(|scope| {
        let runs = [(); 3].map(|()| {
            let mut command = repo.mirrored("sync --check");
            scope.spawn(move || Run::of(&mut command).exits(1).all())
        });
        runs.map(|run| run.join().unwrap())
    });

    let alone = repo.online("sync --check").says("r.test/web:v1").all();
    assert_eq!(outputs, [alone.as_str(); 3]);
    assert_eq!(renders(&check(repo)), [0, 0]);
}

#[test]
fn a_run_that_adds_to_a_full_cache_deletes_what_is_oldest() {
    let Some(served) = Served::new() else { return };
    let repo = &served.repo;
    let old = [("charts", 1 << 30), ("renders", 256 << 20)].map(|(folder, most_bytes)| {
        let path = repo.cache().join(folder).join("old");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let file = fs::File::create(&path).unwrap();
        file.set_len(most_bytes).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        path
    });
    check(repo).exits(1);

    assert_eq!(old.map(|path| path.exists()), [false; 2]);
    assert_eq!(renders(&check(repo)), [0, 0]);
    assert_eq!(served.downloads(), 1);
}
