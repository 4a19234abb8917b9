//! Looking images up elsewhere, while they keep their names.

use std::str::FromStr;

use preclear_model::image::Repository;

/// `PREFIX=PREFIX`, each a registry and perhaps some of a path.
#[derive(Debug, Clone)]
pub struct Mirror {
    from: String,
    /// `docker.io/redis` is a prefix, and also a spelling of `docker.io/library/redis`.
    whole: Option<Repository>,
    to: String,
}

/// The normal spelling of a prefix.
pub(crate) fn normal_prefix(prefix: &str) -> Option<String> {
    // Two segments keep Docker Hub's `library/` from being added.
    let padded = format!("{}/x/x", prefix.trim_end_matches('/'));
    let repository: Repository = padded.parse().ok()?;
    repository.as_str().strip_suffix("/x/x").map(String::from)
}

impl FromStr for Mirror {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const EXAMPLE: &str = "such as docker.io=mirror.example/hub";
        let (from, to) = text
            .split_once('=')
            .ok_or(format!("a mirror is PREFIX=PREFIX, {EXAMPLE}"))?;
        let normal = |prefix| {
            normal_prefix(prefix).ok_or(format!(
                "each side is a registry and an optional path, with no scheme or tag, {EXAMPLE}"
            ))
        };
        let mirror = Self {
            from: normal(from)?,
            whole: from.parse().ok().filter(|_| from.contains('/')),
            to: normal(to)?,
        };
        for (written, normal) in [(from, &mirror.from), (to, &mirror.to)] {
            if normal.starts_with("docker.io/") && !written.contains("docker.io") {
                return Err(format!(
                    "`{written}` does not start with a registry, {EXAMPLE}"
                ));
            }
        }
        Ok(mirror)
    }
}

/// The `host/path` to ask for a repository. The longest prefix of whole segments wins.
pub(super) fn locate(mirrors: &[Mirror], repository: &Repository) -> String {
    let candidates = mirrors.iter().filter_map(|mirror| {
        let rest = match &mirror.whole {
            Some(whole) if whole == repository => "",
            _ => repository.as_str().strip_prefix(&mirror.from)?,
        };
        (rest.is_empty() || rest.starts_with('/')).then_some((mirror, rest))
    });
    match candidates.min_by_key(|(_, rest)| rest.len()) {
        Some((mirror, "")) if !mirror.to.contains('/') => {
            format!("{}/{}", mirror.to, repository.path())
        }
        Some((mirror, rest)) => format!("{}{rest}", mirror.to),
        None => repository.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_of_whole_segments_wins() {
        let mirrors = [
            "index.docker.io=127.0.0.1:5000/hub/",
            "docker.io/nginx=m.example/web",
            "ghcr.io/acme=m.example/acme",
            "ghcr.io/acme/db=n.example/db",
        ]
        .map(|text| text.parse().unwrap());
        for (repository, asked) in [
            ("redis", "127.0.0.1:5000/hub/library/redis"),
            ("nginx", "m.example/web"),
            ("ghcr.io/acme/web", "m.example/acme/web"),
            ("ghcr.io/acme/db", "n.example/db"),
            ("ghcr.io/acme-evil/web", "ghcr.io/acme-evil/web"),
            ("docker.io.example/a", "docker.io.example/a"),
        ] {
            assert_eq!(locate(&mirrors, &repository.parse().unwrap()), asked);
        }
    }

    #[test]
    fn a_side_without_a_registry_is_refused() {
        for bad in [
            "docker.io",
            "docker.io=",
            "docker.io=hub",
            "a.io=http://b.io",
            "*=b.io",
        ] {
            assert!(bad.parse::<Mirror>().is_err(), "{bad}");
        }
    }
}
