use jiff::civil::date;
use preclear_model::Source;

use super::file::{parse, to_text};
use super::*;

fn state(text: &str) -> State {
    parse(&Source::new("pins.txt", text)).unwrap().0
}

/// The state after a run that sees these sources, without its header and its end.
fn after(earlier: &str, sources: &[(&str, &[&str])]) -> String {
    let mut seen = BTreeMap::<String, Seen>::new();
    for (source, images) in sources {
        let images_of = &mut seen.entry((*source).into()).or_default().images;
        for image in *images {
            let image: Reference = format!("r.test/{image}").parse().unwrap();
            images_of
                .entry(image.repository().clone())
                .or_default()
                .insert(image);
        }
    }
    let (next, _) = state(earlier).followed_by(&seen, date(2027, 1, 2));
    let text = to_text(&next);
    let (again, arrivals) = state(&text).followed_by(&seen, date(2030, 1, 1));
    assert_eq!(
        (to_text(&again), arrivals.len()),
        (text.clone(), 0),
        "a second run changes nothing"
    );
    let lines: Vec<_> = text
        .lines()
        .skip(2)
        .map(str::trim)
        .filter(|line| !["", "# End."].contains(line))
        .collect();
    lines.join("\n")
}

#[test]
fn an_image_is_replaced_and_then_gone_since_the_next_release() {
    let second = after("r.test/web in a\nnow :v1", &[("a", &["web:v2"])]);
    assert_eq!(second, "r.test/web in a\nnow :v2 replacing :v1");
    let third = after(&second, &[("a", &["web:v3"])]);
    assert_eq!(
        third,
        "r.test/web in a\nnow :v3 replacing :v2\ngone :v1 since 2027-01-02"
    );
    assert_eq!(
        after(&third, &[("a", &["web:v1"])]),
        "r.test/web in a\nnow :v1 replacing :v3\ngone :v2 since 2027-01-02"
    );
}

#[test]
fn a_removed_image_has_no_date_until_its_removal_is_known_to_have_landed() {
    let earlier = "r.test/web in a\nnow :v2 replacing :v1";
    assert_eq!(after(earlier, &[]), "r.test/web in a\ngone :v1\ngone :v2");
}

#[test]
fn a_renamed_source_and_a_moved_repository_keep_what_they_replaced() {
    let earlier = "r.test/web in a\nnow :v2 replacing :v1";
    assert_eq!(
        after(earlier, &[("b", &["web:v2"])]),
        "r.test/web in b\nnow :v2 replacing :v1"
    );
    assert_eq!(
        after(earlier, &[("a", &["shop:v2"])]),
        "r.test/shop in a\nnow :v2 replacing r.test/web:v2\nr.test/web in a\ngone :v1"
    );
}

#[test]
fn many_tags_of_one_repository_take_room_in_proportion() {
    let tags = |prefix| {
        (0..200)
            .map(|number| format!("web:{prefix}{number}"))
            .collect::<Vec<_>>()
    };
    let (old, new) = (tags("a"), tags("b"));
    let first = after(
        "",
        &[("a", &old.iter().map(String::as_str).collect::<Vec<_>>())],
    );
    let second = after(
        &first,
        &[("a", &new.iter().map(String::as_str).collect::<Vec<_>>())],
    );
    assert_eq!(second.matches(':').count(), 400);
}

#[test]
fn both_sides_of_a_conflict_count_and_comments_mean_nothing() {
    let merged = "# Ours.\nr.test/web in a\n<<<<<<< HEAD\n  now :v2 replacing :v1\n=======\n  now :v3 replacing :v1\n>>>>>>> other\n";
    assert_eq!(
        after(merged, &[("a", &["web:v3"])]),
        "r.test/web in a\nnow :v3 replacing :v1 :v2"
    );
}

#[test]
fn a_line_that_is_not_ours_and_a_later_version_are_errors() {
    for (text, message) in [
        ("my notes", "did not write"),
        ("r.test/web in a\ngone :v1 since May", "did not write"),
        ("version 3", "later release"),
    ] {
        let error = parse(&Source::new("pins.txt", text)).unwrap_err();
        assert!(error.message.contains(message), "{text}: {error}");
        assert_eq!(error.location.unwrap().line(), text.lines().count());
    }
}
