//! Bringing together two lines of change to one lock.

use std::sync::Arc;

use super::{Entry, Lock, key};
use crate::{Finding, Source};

impl Lock {
    /// Makes here the changes that turned `base` into `draft`. Another run may have changed this
    /// lock since it was `base`, and nothing that it added is lost.
    pub fn replay(&mut self, base: &Self, draft: &Self) {
        self.entries.retain(|key, entry| {
            draft.entries.contains_key(key) || base.entries.get(key) != Some(entry)
        });
        for (key, drafted) in &draft.entries {
            let before = base.entries.get(key);
            if before == Some(drafted) {
                continue;
            }
            let mut entry = drafted.clone();
            let had = before.map(|before| before.tags.clone()).unwrap_or_default();
            entry.tags = drafted.tags.difference(&had).cloned().collect();
            if let Some(now) = self.entries.get(key) {
                let kept = |tag: &&_| !had.contains(*tag) || drafted.tags.contains(*tag);
                entry.tags.extend(now.tags.iter().filter(kept).cloned());
                entry.via.extend(now.via.iter().cloned());
            }
            self.insert(entry);
        }
    }

    /// Reads a lock that may hold Git's conflict markers, taking the entries of both sides.
    /// Nothing in the result can be trusted.
    pub fn parse_merged(source: &Arc<Source>) -> Result<Self, Finding> {
        let mut merged = Self::default();
        for side in sides(source.text()) {
            for entry in Self::parse(&Source::new(source.name(), side))?
                .entries
                .into_values()
            {
                let Entry { tags, via, .. } = merged
                    .entries
                    .entry(key(&entry))
                    .or_insert_with(|| entry.clone());
                tags.extend(entry.tags);
                via.extend(entry.via);
            }
        }
        Ok(merged)
    }
}

/// The text as each side of a merge had it. Other lines are left blank, so line numbers hold.
fn sides(text: &str) -> [String; 2] {
    let mut sides = [String::new(), String::new()];
    let mut wanted = [true, true];
    for line in text.lines() {
        let marker = match line.get(..7) {
            Some("<<<<<<<") => Some([true, false]),
            Some("|||||||") => Some([false, false]),
            Some("=======") => Some([false, true]),
            Some(">>>>>>>") => Some([true, true]),
            _ => None,
        };
        wanted = marker.unwrap_or(wanted);
        for (side, wanted) in sides.iter_mut().zip(wanted) {
            side.extend([if wanted && marker.is_none() { line } else { "" }, "\n"]);
        }
    }
    sides
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::image::Digest;

    /// Each entry is a name for its digest, and its tags.
    fn lock(entries: &[(&str, &str)]) -> Lock {
        let entry = |(content, tags): &(&str, &str)| Entry {
            policy: "p".into(),
            repository: "r.example/app".parse().unwrap(),
            digest: Digest::of(content),
            tags: tags
                .split_whitespace()
                .map(|tag| tag.parse().unwrap())
                .collect(),
            via: BTreeSet::new(),
            children: None,
            platform: None,
            evidence: BTreeSet::new(),
            verified: jiff::Timestamp::UNIX_EPOCH,
            requirements: Digest::of(""),
        };
        entries.iter().map(entry).collect()
    }

    #[test]
    fn replaying_keeps_what_another_run_added() {
        let base = lock(&[("a", "latest"), ("old", ""), ("revived", "")]);
        let draft = lock(&[("a", ""), ("b", "latest")]);
        let mut theirs = lock(&[
            ("a", "latest v1"),
            ("c", "v3"),
            ("old", ""),
            ("revived", "v0"),
        ]);
        theirs.replay(&base, &draft);
        assert_eq!(
            theirs,
            lock(&[("a", "v1"), ("b", "latest"), ("c", "v3"), ("revived", "v0")])
        );
    }

    #[test]
    fn replaying_does_not_take_back_a_tag_that_another_run_moved() {
        let mut theirs = lock(&[("a", ""), ("b", "latest")]);
        theirs.replay(&lock(&[("a", "latest")]), &lock(&[("a", "latest v1")]));
        assert_eq!(theirs, lock(&[("a", "v1"), ("b", "latest")]));
    }

    #[test]
    fn both_sides_of_a_conflict_are_read() {
        let (ours, theirs) = (Digest::of("a").to_string(), Digest::of("b").to_string());
        let text = lock(&[("a", "v1")]).to_text().unwrap();
        let line = text.lines().find(|line| line.contains(&ours)).unwrap();
        let other = line.replace(&ours, &theirs);
        let conflict =
            format!("<<<<<<< HEAD\n{line}\n||||||| base\nx\n=======\n{other}\n>>>>>>> b");
        let merged = Lock::parse_merged(&Source::new("l", text.replace(line, &conflict)));
        assert_eq!(merged.unwrap(), lock(&[("a", "v1"), ("b", "v1")]));
    }
}
