//! Measures Preclear beside its baselines, interleaved in one run. scripts/bench starts it.

mod admission;
mod audit;
mod charts;
mod commands;
mod cycle;
mod evidence;
mod growth;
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
    ("growth", growth::run),
    ("verify", verify::run),
    ("evidence", evidence::run),
    ("manifests", commands::manifests),
    ("compile", commands::compile),
    ("records", releases::records),
    ("locks", releases::locks),
    ("charts", charts::run),
    ("overlays", releases::overlays),
    ("month", releases::month),
    ("loop", cycle::run),
    ("audit", audit::cluster),
    ("one-line", audit::one_line),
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
    println!("| Work | Preclear | Baseline | Target | Met |\n|---|---|---|---|---|");
    for (name, run) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            run(&binary);
        }
    }
}
