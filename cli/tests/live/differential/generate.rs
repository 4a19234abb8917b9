//! Random policies, approvals and requests, drawn from small pools so that they often meet.

use std::collections::BTreeMap;

use fastrand::Rng;
use preclear_model::image::Reference;
use preclear_testkit::api::{WORKLOAD_KINDS, template_pointer, workload};
use serde_json::{Value, json};

use crate::approved::digest;

/// Each row spells one repository.
const NAMES: &[&[&str]] = &[
    &["r.test/a", "R.Test/a", "r.test:443/a"],
    &["r.test/team/b", "R.TEST:443/team/b"],
    &["r.test/team/b-x"],
    &["r.test:5000/a"],
    &["r.test.evil.test/a"],
    &[
        "docker.io/library/nginx",
        "nginx",
        "docker.io/nginx",
        "index.docker.io/library/nginx",
        "Registry-1.docker.io:443/nginx",
    ],
    &["docker.io/team/b", "team/b"],
    &["team:443/b", "Team/b"],
    &["localhost/a", "LOCALHOST:443/a"],
    &["[::1]:5000/a"],
];
/// An original and its mirror. Some of the mirrors have rules and approvals of their own.
const MIRRORS: &[(&str, &str)] = &[
    ("r.test", "m.test/r"),
    ("r.test", "localhost"),
    ("r.test/team", "docker.io/team"),
    ("r.test/a", "r.test:5000/a"),
    ("docker.io", "m.test/hub"),
    ("docker.io/team", "r.test/team"),
];
const PATTERNS: &[&str] = &[
    "**",
    "r.test/**",
    "r.test/**",
    "r.test/*",
    "r.test/team/*",
    "r.test/team/b*",
    "r.test/a",
    "R.test:443/team/b",
    "*.test/**",
    "*.test/team/*",
    "r.test:*/a",
    "**/b",
    "nginx",
    "ng**",
    "docker.io/*",
    "docker.io/**",
    "team/**",
    "Team/**",
    "localhost/**",
    "[::1]:5000/**",
];
pub(super) const TAGS: &[&str] = &["", "", ":v1", ":v1", ":v2", ":latest", ":V1.0_x-y", ":443"];
const GLOBS: &[&str] = &["latest", "v*", "v?", "*.0*", "*", "*1", "*est"];
const ODD: &[&str] = &[
    "@", ":", "/", "A", ".", "-", "_", "é", "'", "\"", "\\", "\n", " ", "0", "*", ":0443",
    "@sha256:",
];
const DIGESTS: usize = 4;

pub(super) struct Dice {
    pub rng: Rng,
    pub has_mirrors: bool,
}

impl Dice {
    fn pick<T: Copy>(&mut self, pool: &[T]) -> T {
        pool[self.rng.usize(..pool.len())]
    }

    fn one_in(&mut self, times: usize) -> bool {
        self.rng.usize(..times) == 0
    }

    fn some<T>(
        &mut self,
        counts: std::ops::RangeInclusive<usize>,
        mut one: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.rng.usize(counts)).map(|_| one(self)).collect()
    }

    fn digest(&mut self) -> String {
        digest(self.rng.usize(..DIGESTS)).to_string()
    }

    fn name(&mut self) -> &'static str {
        let spellings = self.pick(NAMES);
        if self.rng.bool() {
            spellings[0]
        } else {
            self.pick(spellings)
        }
    }

    /// Images to approve.
    pub(super) fn approvals(&mut self) -> Vec<String> {
        let mut images = self.some(14..=40, |it| {
            format!("{}{}@{}", it.name(), it.pick(TAGS), it.digest())
        });
        // Approvals with no port in them compile to a different shortcut.
        if self.rng.bool() {
            let has_port = |image: &String| {
                image
                    .parse::<Reference>()
                    .unwrap()
                    .repository()
                    .as_str()
                    .contains(':')
            };
            images.retain(|image| !has_port(image));
        }
        images
    }

    /// A `pins.txt` whose source has and had any images, approved or not.
    pub(super) fn state(&mut self) -> String {
        let [now, before] = [(); 2].map(|()| {
            let approvals = self.approvals();
            let mut images = self.some(20..=30, |it| it.image(&approvals));
            images.retain(|image| image.parse::<Reference>().is_ok());
            images.join(" ")
        });
        format!("r.test/a in apps\n  now {now} replacing {before}\n")
    }

    /// An image under the name of a mirror that its policy may have.
    fn rewritten(&mut self, image: String) -> String {
        let fitting: Vec<_> = MIRRORS
            .iter()
            .copied()
            .filter(|(original, _)| image.starts_with(original))
            .collect();
        if fitting.is_empty() {
            return image;
        }
        let (original, mirror) = self.pick(&fitting);
        image.replacen(original, mirror, 1)
    }

    fn image(&mut self, approvals: &[String]) -> String {
        let mut image = match self.rng.usize(..20) {
            0..=9 => approvals[self.rng.usize(..approvals.len())].clone(),
            10..=13 => format!("{}{}", self.name(), self.pick(TAGS)),
            14..=18 => format!("{}{}@{}", self.name(), self.pick(TAGS), self.digest()),
            _ => match self.rng.usize(..4) {
                0 => format!("{}@sha512:{}", self.name(), "0".repeat(128)),
                1 => format!("r.test/{}", "a".repeat(self.rng.usize(254..=257))),
                2 => format!("{}:{}", self.name(), "t".repeat(self.rng.usize(128..=129))),
                _ => "a".repeat(self.rng.usize(63..=65)),
            },
        };
        if self.has_mirrors && self.one_in(5) {
            image = self.rewritten(image);
        }
        if !self.one_in(10) {
            return image;
        }
        // Inside, because a Pod's image cannot start or end with white space.
        let at = self.rng.usize(1..image.len().min(32));
        format!("{}{}{}", &image[..at], self.pick(ODD), &image[at..])
    }

    /// Sometimes with so many more that the list is compiled to a table.
    fn globs(&mut self, pool: &[&str], padding: fn(usize) -> String) -> Value {
        let more = if self.one_in(3) { 40 } else { 0 };
        let chosen = self.some(1..=2, |dice| dice.pick(pool).to_owned());
        chosen.into_iter().chain((0..more).map(padding)).collect()
    }

    fn rule(&mut self, name: String, namespaces: &[String]) -> Value {
        let admit = self.pick(&[
            "approved",
            "approved",
            "approved",
            "approved",
            "approved-tag",
            "approved-tag",
            "pinned",
            "any",
            "any",
            "never",
        ]);
        let mut rule = json!({"name": name, "admit": admit, "images": self.some(1..=3, |it| it.pick(PATTERNS))});
        if self.one_in(3) {
            rule["exclude"] = self.globs(PATTERNS, |n| format!("*.test/other-{n}/**"));
        }
        for limit in ["allow", "deny"] {
            if self.one_in(5) {
                rule["tags"][limit] = self.globs(GLOBS, |n| format!("*-other.{n}"));
            }
        }
        if self.one_in(5) {
            rule["onlyIn"] = json!([self.pick(&[&namespaces[0], "*-b", "s*-?", "other"]), "more"]);
        }
        rule
    }

    fn exception(&mut self, namespaces: &[String]) -> Value {
        let images = self.some(1..=3, |it| match it.rng.usize(..3) {
            0 => it.pick(PATTERNS).to_owned(),
            1 => format!("{}{}", it.name(), it.pick(&TAGS[2..])),
            _ => format!("{}@{}", it.name(), it.digest()),
        });
        let mut exception =
            json!({"images": images, "reason": "'\"\\\n", "templatesOnly": self.one_in(4)});
        if exception["templatesOnly"] == false {
            exception["ephemeralOnly"] = self.one_in(3).into();
        } else if self.rng.bool() {
            exception["images"].as_array_mut().unwrap().push(" ".into());
        }
        if self.rng.bool() {
            exception["until"] = self.pick(&["2001-01-01", "2099-01-01"]).into();
        }
        if self.one_in(3) {
            exception["namespaces"] = json!([namespaces[self.rng.usize(..namespaces.len())]]);
        }
        exception
    }

    fn revocation(&mut self) -> Value {
        let children = self.some(0..=1, |dice| {
            digest(dice.rng.usize(..3 * DIGESTS)).to_string()
        });
        let tags = self.some(0..=3, |dice| {
            format!("{}{}", dice.name(), dice.pick(&TAGS[2..]))
        });
        json!({"digest": self.digest(), "reason": self.pick(&["", "CVE-1"]), "children": children, "tags": tags})
    }

    /// Adds so many rules and exceptions that they are filed by other keys.
    fn crowd(&mut self, spec: &mut Value, namespaces: &[String]) {
        let rules = (0..6).map(|n| json!({"name": format!("host-{n}"), "images": [format!("*.test/other-{n}/**")], "admit": "any"}));
        spec["rules"].as_array_mut().unwrap().extend(rules);

        let images = [self.pick(PATTERNS), self.pick(PATTERNS)];
        let exceptions = (0..40).map(|n| {
            let namespace = namespaces
                .get(n % 20)
                .cloned()
                .unwrap_or_else(|| format!("other-{n}"));
            let until = self.pick(&["2001-01-01", "2002-01-01", "2099-01-01"]);
            json!({"images": images, "namespaces": [namespace], "until": until, "reason": "r"})
        });
        spec["exceptions"]
            .as_array_mut()
            .unwrap()
            .extend(exceptions);
    }

    /// A policy's spec, one field a line, for the namespaces with this `site` label.
    pub(super) fn spec(&mut self, site: &str, namespaces: &[String]) -> String {
        let rules: Vec<_> = (0..self.rng.usize(1..=3))
            .map(|n| self.rule(format!("rule '{n}\\"), namespaces))
            .collect();
        let mut spec = json!({
            "mode": self.pick(&["enforce", "enforce", "enforce", "enforce", "enforce", "warn", "audit"]),
            "unmatched": self.pick(&["deny", "warn", "allow"]),
            "shards": self.pick(&[1, 1, 2, 3, 4]),
            "namespaces": {"selector": {"matchLabels": {"site": site}}},
            "rules": rules,
            "exceptions": self.some(0..=3, |it| it.exception(namespaces)),
            "revoked": self.some(0..=1, Self::revocation),
        });
        if self.one_in(8) {
            spec["namespaces"]["exclude"] = json!([self.pick(&[&namespaces[0], "*-a", "s?*-b"])]);
        }
        if self.rng.bool() {
            spec["help"] = "Ask 'us' at\nhttps://wiki.test/é, not dyn(variables).pod".into();
        }
        if self.has_mirrors && !self.one_in(3) {
            let mut mirrors = BTreeMap::<_, Vec<_>>::new();
            for (original, mirror) in MIRRORS.iter().filter(|_| !self.one_in(5)) {
                mirrors.entry(original).or_default().push(mirror);
            }
            spec["mirrors"] = json!(mirrors);
        }
        if self.one_in(5) {
            self.crowd(&mut spec, namespaces);
        }
        if self.one_in(20) {
            // So many that they get an object of their own.
            let more = (100..1_101).map(|number| json!({"digest": digest(number)}));
            spec["revoked"].as_array_mut().unwrap().extend(more);
            spec["shards"] = 1.into();
        }
        if self.one_in(5) {
            let (operator, values) =
                self.pick(&[("In", 1), ("NotIn", 1), ("Exists", 0), ("DoesNotExist", 0)]);
            let requirement =
                json!({"key": "tier", "operator": operator, "values": vec!["web"; values]});
            spec["pods"]["selector"]["matchExpressions"] = json!([requirement]);
        }
        spec.as_object()
            .unwrap()
            .iter()
            .map(|(field, value)| format!("{field}: {value}\n"))
            .collect()
    }

    pub(super) fn object(
        &mut self,
        namespace: &str,
        name: &str,
        approvals: &[String],
        volumes: bool,
    ) -> Value {
        let list = |dice: &mut Self, prefix: &str, counts| {
            let images = dice
                .some(counts, |it| it.image(approvals))
                .into_iter()
                .enumerate();
            images
                .map(|(n, image)| json!({"name": format!("{prefix}{n}"), "image": image}))
                .collect::<Vec<_>>()
        };
        let mut spec = json!({"containers": list(self, "c", 1..=2)});
        if self.one_in(4) {
            spec["initContainers"] = list(self, "i", 1..=1).into();
        }
        if volumes && self.one_in(5) {
            let image = json!({"reference": self.image(approvals)});
            spec["volumes"] =
                json!([{"name": "tmp", "emptyDir": {}}, {"name": "c0", "image": image}]);
        }
        let kind = if self.one_in(4) {
            "Pod"
        } else {
            self.pick(&WORKLOAD_KINDS)
        };
        if kind != "Pod" && self.one_in(15) {
            spec["containers"][0]["image"] = " ".into();
        }
        let mut object = workload(kind, namespace, name, spec);
        if self.rng.bool() {
            pod_of(&mut object)["metadata"]["labels"]["tier"] = self.pick(&["web", "db"]).into();
        }
        if self.one_in(6) {
            let owner = json!({"apiVersion": "a.test/v1", "kind": "A", "name": "a", "uid": "1", "controller": self.rng.bool()});
            object["metadata"]["ownerReferences"] = json!([owner]);
        }
        object
    }

    /// A valid edit of a stored object, and the subresource to send it to.
    pub(super) fn edit(&mut self, old: &Value, approvals: &[String]) -> (Value, &'static str) {
        let mut new = old.clone();
        let (is_pod, choice) = (old["kind"] == "Pod", self.rng.usize(..5));
        if choice == 0 || old["kind"] == "Job" {
            new["metadata"]["annotations"] = json!({"edited": "yes"});
            return (new, "");
        }
        let pod = pod_of(&mut new);
        let last = pod["spec"]["containers"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()["image"]
            .clone();
        let image = match self.rng.usize(..4) {
            0 => last,
            1 => pod["spec"]["containers"][0]["image"]
                .as_str()
                .unwrap()
                .split('@')
                .next()
                .into(),
            _ => self.image(approvals).into(),
        };
        if is_pod && choice <= 3 {
            pod["spec"]["ephemeralContainers"] = json!([{"name": "debugger", "image": image}]);
            return (new, "/ephemeralcontainers");
        }
        pod["metadata"]["labels"]["tier"] = self.pick(&["web", "db"]).into();
        pod["metadata"]["annotations"] = json!({"edited": "yes"});
        if choice > 1
            && image
                .as_str()
                .is_some_and(|it| !it.is_empty() && it.trim() == it)
        {
            pod["spec"]["containers"][0]["image"] = image;
        }
        (new, "")
    }
}

fn pod_of(object: &mut Value) -> &mut Value {
    let pointer = template_pointer(object);
    object.pointer_mut(pointer).unwrap()
}
