//! What may change beside an image that is pinned: text that only repeats or hashes the pin.
//!
//! A program may build another image's name from a tag that it is given, as Istio's injector does
//! from `global.tag`. So an argument or a variable may never take a pin that is not a whole image.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::regex;
use serde_json::Value;

use super::goal::{Change, Goal};
use super::tables::{all_values, is_digest_key, is_name, names};
use crate::compare::{Difference, differences, words};
use crate::helm::parse_values;
use crate::json::{items, text};
use crate::{Sources, Unit};

/// Charts cut a checksum short to fit it into a label.
const SHORTEST_CHECKSUM: usize = 6;

/// In a variable, anything shorter may be a setting.
const MD5_DIGITS: usize = 32;

/// Whether a label may take a pin. That makes it ugly, so every other place is tried first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Labels {
    Stay,
    MayChange,
}

pub(super) struct Echoes<'a> {
    pub sources: &'a Sources,
    pub unit: &'a Unit,
    pub goal: &'a Goal,
    /// The objects before the edits.
    pub objects: &'a [Value],
    pub allowed: &'a [Change],
    pub labels: Labels,
}

impl Echoes<'_> {
    /// What is new in a value, other than pins and their echoes. It is empty if nothing is.
    pub(super) fn blame(&self, difference: &Difference<'_>) -> String {
        let (before, after) = (text(difference.before), text(difference.after));
        let blamed = self.beside_pins(difference.before, difference.after);
        if blamed.is_empty() {
            return blamed;
        }
        let kind = self
            .objects
            .get(difference.object)
            .map(|it| text(&it["kind"]));
        let steps: Vec<_> = difference.pointer.split('/').skip(1).collect();
        let is_echo = match (kind, &steps[..]) {
            // These cannot change once the StatefulSet exists.
            _ if steps.contains(&"volumeClaimTemplates") => false,
            (_, [.., "metadata", "annotations", _]) => {
                is_checksum(before, after, SHORTEST_CHECKSUM) || self.repeats_a_tag(after)
            }
            (_, [.., "metadata", "labels", key]) => {
                (self.labels == Labels::MayChange || is_checksum(before, after, SHORTEST_CHECKSUM))
                    && difference.after.is_string()
                    && regex!(r"^[[:alnum:]]([[:word:].-]{0,61}[[:alnum:]])?$").is_match(after)
                    && !self.is_selected(key, before)
            }
            (_, [.., "env", _, "value"]) => {
                is_checksum(before, after, MD5_DIGITS) && self.pin_in(after).is_none()
            }
            (Some("Secret"), ["data", _]) => {
                let [before, after] = [before, after].map(|it| BASE64_STANDARD.decode(it));
                let [before, after] = [before, after].map(Result::unwrap_or_default);
                let [before, after] = [&before, &after].map(|it| String::from_utf8_lossy(it));
                return self
                    .beside_copies(&before, &after)
                    .unwrap_or(after.into_owned() + " ");
            }
            (Some("ConfigMap" | "Secret"), ["data" | "stringData", _]) => {
                return self.beside_copies(before, after).unwrap_or(blamed);
            }
            (_, [.., key]) => is_digest_key(key) && self.is_beside_its_image(difference),
            _ => false,
        };
        if is_echo { String::new() } else { blamed }
    }

    /// What is new in a value, other than whole images that have got their pins.
    fn beside_pins(&self, before: &Value, after: &Value) -> String {
        let [old, new] = [before, after].map(|it| words(text(it)).collect::<Vec<_>>());
        if old.is_empty() || old.len() != new.len() {
            return after.to_string();
        }
        let is_pin = |old: &str, new: &str| {
            self.allowed.iter().any(|change| {
                change.renderings().iter().any(|it| it == new)
                    && (old == change.old.to_string() || old == change.tagged())
            })
        };
        let changed = old
            .into_iter()
            .zip(new)
            .filter(|(old, new)| old != new && !is_pin(old, new));
        changed.map(|(_, new)| format!("{new} ")).collect()
    }

    fn pin_in(&self, text: &str) -> Option<&Change> {
        self.allowed
            .iter()
            .find(|change| text.contains(change.hex()))
    }

    /// Whether a text has a pin, and gives it to no other image.
    fn repeats_a_tag(&self, text: &str) -> bool {
        let is_harmless = |word: &str| {
            let (name, _) = word.split_once('@').unwrap_or_default();
            let is_its = |change: &Change| change.renderings().iter().any(|it| it == word);
            !name.contains(['/', ':']) || self.pin_in(word).is_none_or(is_its)
        };
        self.pin_in(text).is_some() && words(text).all(is_harmless)
    }

    /// Whether a selector of the unit picks objects by this label.
    fn is_selected(&self, escaped_key: &str, value: &str) -> bool {
        fn selects(object: &Value, key: &str, value: &str) -> bool {
            match object {
                Value::Array(list) => list.iter().any(|item| selects(item, key, value)),
                Value::Object(map) => map.iter().any(|(field, inner)| {
                    let is_selector = field.to_lowercase().ends_with("selector");
                    let mut expressions = items(&inner["matchExpressions"]).iter();
                    let picks = inner[key] == value
                        || inner["matchLabels"][key] == value
                        || expressions.any(|it| it["key"] == key);
                    (is_selector && picks) || selects(inner, key, value)
                }),
                _ => false,
            }
        }
        let key = escaped_key.replace("~1", "/");
        self.objects
            .iter()
            .any(|object| selects(object, &key, value))
    }

    /// Whether a field holds just the digest of the image next to it, as an Alertmanager's `sha`.
    fn is_beside_its_image(&self, difference: &Difference<'_>) -> bool {
        let parent = |pointer: &str| pointer.rsplit_once('/').map(|(it, _)| it.to_owned());
        let after = text(difference.after);
        let Some(change) = self.pin_in(after).filter(|it| it.digest().ends_with(after)) else {
            return false;
        };
        self.goal.slots.iter().any(|slot| {
            slot.object == difference.object
                && parent(&slot.pointer) == parent(&difference.pointer)
                && self.goal.changes[slot.change].old == change.old
        })
    }

    /// What is new in a document, other than pins in a copy of their own image's values. It is
    /// absent if the text is no document.
    fn beside_copies(&self, before: &str, after: &str) -> Option<String> {
        let before = [parse_values(before)?];
        let after = [parse_values(after).filter(Value::is_object)?];
        let mut blamed = String::new();
        for difference in differences(&before, &after) {
            let mut waiting = vec![(difference.pointer, difference.after)];
            while let Some((pointer, value)) = waiting.pop() {
                if let Value::Object(added) = value {
                    waiting.extend(
                        added
                            .iter()
                            .map(|(key, it)| (format!("{pointer}/{key}"), it)),
                    );
                } else if !self.is_copy(&pointer, text(value)) {
                    let old = before[0].pointer(&pointer).unwrap_or(&Value::Null);
                    blamed += &self.beside_pins(old, value);
                }
            }
        }
        Some(blamed)
    }

    /// Whether a value is a part of a pin, at a path where the chart's values name its image.
    fn is_copy(&self, pointer: &str, value: &str) -> bool {
        let Some(all) = all_values(self.sources, self.unit) else {
            return false;
        };
        // The copy may be below keys of the document's own.
        let steps = pointer.split('/').skip(1);
        let mut keys: Vec<_> = steps
            .skip_while(|key| all.json.get(key).is_none())
            .collect();
        if keys.pop().is_none() {
            return false;
        }
        let table = keys.iter().fold(&all.json, |table, key| &table[key]);
        self.allowed.iter().any(|change| {
            let is_its = table.as_object().is_some_and(|table| names(table, change))
                || keys.last().is_some_and(|key| is_name(key, change));
            is_its && value.ends_with(change.hex())
        })
    }
}

fn is_checksum(before: &str, after: &str, shortest: usize) -> bool {
    let is_hex =
        |text: &str| text.len() >= shortest && text.bytes().all(|it| it.is_ascii_hexdigit());
    is_hex(before) && is_hex(after)
}
