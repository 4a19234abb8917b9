//! What the teams do.

use super::world::World;

const REPOSITORIES: [&str; 3] = ["web", "api", "jobs"];
const MOST_OPEN: usize = 3;
const MOST_APPS: usize = 6;

/// A pull request. Only one is open for an app, so that people have nothing to disagree on.
pub(super) struct Branch {
    name: String,
    app: String,
    /// The repository that it releases, if that is what it does.
    releases: Option<String>,
    /// An image that is new to its app. If that is revoked meanwhile, it must not merge.
    takes: Option<String>,
}

fn repository_of(image: &str) -> String {
    image.split(['/', ':']).nth(1).unwrap().into()
}

impl World {
    pub(super) fn act(&mut self) -> Result<(), String> {
        match self.random.usize(..100) {
            0..3 => self.revoke(),
            3..4 => self.except(),
            4..16 if !self.open.is_empty() => self.push_again(),
            16..60 if !self.open.is_empty() => self.land(),
            _ if self.open.len() == MOST_OPEN => self.land(),
            _ => self.open_branch(),
        }
    }

    fn open_branch(&mut self) -> Result<(), String> {
        let apps = self.apps();
        let free: Vec<_> = apps
            .iter()
            .filter(|(app, _)| self.open.iter().all(|branch| branch.app != **app))
            .collect();
        let Some((app, image)) = self.random.choice(free) else {
            return self.land();
        };
        let name = self.new_name("branch");
        let mut branch = Branch {
            name,
            app: app.clone(),
            releases: None,
            takes: None,
        };
        self.git(&format!("switch --quiet --create {}", branch.name));

        let repository = repository_of(image);
        let earlier = self
            .used
            .keys()
            .filter(|other| *other != image && repository_of(other) == repository);
        let earlier: Vec<_> = earlier.cloned().collect();
        let what = match self.random.usize(..100) {
            0..12 if !earlier.is_empty() => {
                branch.takes = self.random.choice(earlier);
                self.repo.deploy(app, branch.takes.as_ref().unwrap());
                "rollback"
            }
            12..32 if self.landed.contains_key(app) => {
                // Git may leave conflicts in what `sync` wrote, and `sync` settles those.
                self.repo.git(&format!(
                    "revert --no-commit --mainline 1 {}",
                    self.landed[app]
                ));
                self.commit("Revert");
                branch.takes = self.apps().remove(app).filter(|taken| taken != image);
                "revert"
            }
            32..38 => {
                let new = self.new_name("app");
                self.git(&format!("mv apps/{app} apps/{new}"));
                "rename"
            }
            38..45 if apps.len() < MOST_APPS => {
                branch.app = self.new_name("app");
                let repository = self.random.choice(REPOSITORIES).unwrap();
                self.deploy_new_tag(&branch.app, repository);
                "add"
            }
            45..52 if apps.len() > MOST_OPEN + 1 => {
                self.git(&format!("rm -r --quiet apps/{app}"));
                "remove"
            }
            _ => {
                self.deploy_new_tag(app, &repository);
                branch.releases = Some(repository);
                "release"
            }
        };
        self.log(format!("{what} of {} on {}", branch.app, branch.name));
        if self.push(&branch)? {
            self.open.push(branch);
        }
        Ok(())
    }

    fn push_again(&mut self) -> Result<(), String> {
        let branch = self.open.remove(self.random.usize(..self.open.len()));
        if let Some(repository) = &branch.releases {
            self.log(format!("push to {}", branch.name));
            self.git(&format!("switch --quiet {}", branch.name));
            self.deploy_new_tag(&branch.app, repository);
            self.push(&branch)?;
        }
        self.open.push(branch);
        Ok(())
    }

    /// Commits, and runs the workflow's `sync` job. Gives false if the branch was rightly refused.
    fn push(&mut self, branch: &Branch) -> Result<bool, String> {
        self.commit("Change");
        if self
            .repo
            .git("diff --quiet HEAD...main -- preclear.yaml")
            .code
            != Some(0)
        {
            self.merge_main();
        }
        let is_guilty = branch
            .takes
            .as_ref()
            .is_some_and(|image| self.revoked.contains(image));
        match (self.sync_branch(), is_guilty) {
            (Ok(()), false) => self.commit("Approve and pin"),
            (Err(why), true) if why.contains("is revoked") => {
                self.log(format!("refusal of {}", branch.name))
            }
            (Ok(()), true) => {
                return Err(format!("{} takes a revoked image, and passes", branch.name));
            }
            (Err(why), _) => return Err(format!("{} cannot merge: {why}", branch.name)),
        }
        Ok(!is_guilty)
    }

    fn land(&mut self) -> Result<(), String> {
        let branch = self.open.remove(self.random.usize(..self.open.len()));
        let way = self.random.choice(["merge", "squash", "rebase"]).unwrap();
        self.log(format!("{way} of {}", branch.name));
        if self.try_to_land(&branch, way).is_err() {
            // Two changes to one repository conflict. The remedy is to merge main, and sync.
            self.log(format!("update of {}", branch.name));
            self.git(&format!("switch --quiet {}", branch.name));
            self.merge_main();
            if !self.push(&branch)? {
                return Ok(());
            }
            let landed = self.try_to_land(&branch, if way == "rebase" { "squash" } else { way });
            landed.map_err(|why| format!("{} cannot merge: {why}", branch.name))?;
        }
        self.git(&format!("branch --quiet --delete --force {}", branch.name));
        Ok(())
    }

    /// Moves main only if the result of the merge passes the required check.
    fn try_to_land(&mut self, branch: &Branch, way: &str) -> Result<(), String> {
        let name = &branch.name;
        let (start, command) = match way {
            "merge" => ("main", format!("merge --quiet --no-ff --no-edit {name}")),
            "squash" => ("main", format!("merge --quiet --squash {name}")),
            _ => (name.as_str(), "rebase --quiet main".into()),
        };
        self.git(&format!("switch --quiet --detach {start}"));
        let merged = self.repo.git(&command);
        if merged.code != Some(0) {
            self.repo.git("rebase --abort");
            self.git("reset --quiet --hard");
            return Err(merged.all());
        }
        if way == "squash" {
            self.commit("Squash");
        }
        self.check_merge("main")?;

        self.git("branch --force main HEAD");
        self.merges += 1;
        self.landed.remove(&branch.app);
        if branch.releases.is_some() && way != "rebase" {
            self.landed
                .insert(branch.app.clone(), self.git("rev-parse HEAD"));
        }
        Ok(())
    }

    /// Revokes something that main has or had. Emergencies go to main at once.
    fn revoke(&mut self) -> Result<(), String> {
        let mut candidates: Vec<_> = self.apps().into_values().collect();
        candidates.extend(self.random.choice(self.used.keys()).cloned());
        let image = self.random.choice(candidates).unwrap();
        self.log(format!("revocation of {image}"));
        self.emergency(&format!("revoke {image} --reason CVE-1"))?;
        self.revoked.insert(image);
        Ok(())
    }

    /// Changes the policy under every open branch.
    fn except(&mut self) -> Result<(), String> {
        let tag = self.new_name("hotfix");
        self.log(format!("exception for {tag}"));
        self.emergency(&format!(
            "except r.test/web:{tag} --until 4h --reason Outage"
        ))
    }

    fn emergency(&mut self, command: &str) -> Result<(), String> {
        self.repo.run(command).exits(0);
        self.commit("Emergency");
        self.check_merge("HEAD^")
            .map_err(|why| format!("`{command}` fails its own check: {why}"))
    }

    /// Whatever Git leaves is committed, markers and all.
    fn merge_main(&self) {
        if self.repo.git("merge --quiet --no-edit main").code != Some(0) {
            self.commit("Merge main");
        }
    }

    fn commit(&self, message: &str) {
        self.git("add --all");
        self.git(&format!(
            "commit --quiet --allow-empty --message {}",
            message.replace(' ', "-")
        ));
    }
}
