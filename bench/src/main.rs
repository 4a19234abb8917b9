//! Measures Preclear beside its baselines, interleaved in one run. scripts/bench starts it.

mod admission;
mod audit;
mod charts;
mod cycle;
mod evidence;
mod growth;
mod large;
mod manifests;
mod measure;
mod releases;
mod site;
mod verify;

use std::path::Path;

type Group = (&'static str, fn(&Path));

const GROUPS: &[Group] = &[
    ("admission", admission::latency),
    ("oldest", admission::oldest),
    ("scale", admission::scale),
    ("verify", verify::run),
    ("evidence", evidence::run),
    ("check", manifests::check),
    ("pin", manifests::pin),
    ("compile", growth::compile),
    ("incident", growth::incident),
    ("large", large::run),
    ("charts", charts::run),
    ("overlays", releases::overlays),
    ("week", releases::week),
    ("loop", cycle::run),
    ("audit", audit::run),
];

fn main() {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|it| !it.starts_with('-'))
        .collect();
    let Some((binary, chosen)) = arguments.split_first() else {
        return eprintln!("Run scripts/bench to measure.");
    };
    let binary = std::path::absolute(binary).unwrap();
    for name in chosen {
        assert!(
            GROUPS.iter().any(|(known, _)| known == name),
            "there is no group {name:?}"
        );
    }
    println!("| Work | Preclear | Baseline |\n|---|---|---|");
    for (name, run) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            let time = measure::seconds(|| run(&binary));
            eprintln!("The group `{name}` took {time:.0} s.");
        }
    }
}
