//! A dump that is streamed gives what it gives when it is read whole.

use preclear_model::text::Encoding;
use preclear_model::workload::KINDS;
use preclear_model::{Finding, Source};
use preclear_workloads::live::{DUMP_KINDS, read_dump};
use preclear_workloads::{Object, objects};
use serde_json::{Value, json};

fn list(pods: usize, padding: usize) -> Value {
    let pod = |number| {
        let metadata = json!({"name": format!("pod-{number}"), "note": "é\"]".repeat(padding)});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    };
    json!({"apiVersion": "v1", "items": (0..pods).map(pod).collect::<Vec<_>>(), "kind": "List"})
}

fn streamed(bytes: &[u8]) -> Result<Vec<Object>, Finding> {
    let mut read = Vec::new();
    read_dump("f", bytes, |object| {
        read.push(object);
        Ok(())
    })?;
    Ok(read)
}

fn described(objects: impl IntoIterator<Item = Object>) -> Vec<(String, Value)> {
    objects
        .into_iter()
        .map(|object| (object.location().to_string(), object.to_json()))
        .collect()
}

#[test]
fn every_form_of_dump_gives_the_same_objects_at_the_same_places() {
    let few = list(3, 1);
    let typed =
        json!({"apiVersion": "v1", "items": [{"metadata": {"name": "a"}}], "kind": "PodList"});
    for text in [
        format!("{few:#}\n"),
        format!("{few:#}\n").replace('\n', "\r\n"),
        format!("{few}"),
        format!("{few:#}\n{few}\n{typed}\n---\napiVersion: v1\nkind: Pod\n"),
        // Items that straddle a read, and one that is larger than a read.
        format!("{:#}", list(30, 10_000)),
        format!("{}", list(2, 300_000)),
    ] {
        let whole = described(objects(&Source::new("f", &text)).map(Result::unwrap));
        assert!(whole.len() > 1 && described(streamed(text.as_bytes()).unwrap()) == whole);
    }
    for encoding in [Encoding::Utf8Bom, Encoding::Utf16Le] {
        assert_eq!(
            streamed(&encoding.encode(&few.to_string())).unwrap().len(),
            3
        );
    }
}

#[test]
fn an_item_holds_only_its_own_text_in_memory() {
    let text = format!("{:#}", list(100, 1));
    let last = streamed(text.as_bytes()).unwrap().pop().unwrap();
    assert!(last.location().source().text().len() < text.len() / 50);
}

#[test]
fn a_dump_that_is_cut_off_anywhere_is_an_error() {
    let text = format!("{:#}", list(2, 1));
    for end in 1..text.len() {
        let error = streamed(&text.as_bytes()[..end]).unwrap_err().to_string();
        assert!(error.starts_with('f'), "{error}");
    }
    let error = streamed(&text.as_bytes()[..text.rfind("metadata").unwrap()]).unwrap_err();
    assert_eq!(error.message, "f is cut off, at line 15");
}

#[test]
fn damage_in_and_after_the_items_is_an_error() {
    let text = list(2, 0).to_string();
    for (damaged, expected) in [
        (text.replace("},{", "}{"), "is not valid JSON, at line 1"),
        (text.replace("}]", "},]"), "is not valid JSON"),
        (text.replace("},{", "},7,{"), "has no `kind`"),
        (text.replace(r#""kind":"Pod","#, ""), "has no `kind`"),
        (text.replace(r#","kind":"List""#, ""), "is cut off"),
        (
            text.replace(r#""List""#, r#""List","metadata":{"continue":"x"}"#),
            "one page",
        ),
    ] {
        let error = streamed(damaged.as_bytes()).unwrap_err().message;
        assert!(error.contains(expected), "{damaged}: {error}");
    }
}

#[test]
fn the_kinds_to_dump_are_the_namespaces_and_every_built_in_workload() {
    let in_full = DUMP_KINDS.split(',').map(|kind| match kind {
        "deploy" => "deployments",
        "ds" => "daemonsets",
        "rc" => "replicationcontrollers",
        "rs" => "replicasets",
        "sts" => "statefulsets",
        other => other,
    });
    let expected = KINDS.iter().map(|kind| kind.resource).chain(["ns"]);
    assert_eq!(
        in_full.collect::<std::collections::BTreeSet<_>>(),
        expected.collect()
    );
}
