//! Teams release, roll back, revoke, except, rename, add and remove apps on branches of one real Git
//! repository, while the cluster lags behind main.
//!
//! `PRECLEAR_MERGES` and `PRECLEAR_SEED` make a longer or another run.

mod branches;
mod world;

use std::io::Write;

use self::world::{Setup, World};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Gives the first promise that was broken.
fn simulate(setup: Setup, seed: u64, merges: u64) -> Result<(), String> {
    let mut world = World::new(setup, seed, merges);
    while world.merges < merges {
        let outcome = world.step().and_then(|()| world.check_promises());
        outcome
            .map_err(|broken| format!("{broken}\nSeed {seed}, after:\n{}", world.recent_steps()))?;
    }
    let _ = writeln!(std::io::stderr(), "{}", world.summary());
    Ok(())
}

const DEFAULTS: Setup = Setup {
    retention: "{keep: 1}",
    passes_base: true,
};

#[test]
fn nothing_that_runs_is_refused_and_every_innocent_branch_can_merge() {
    let (seed, merges) = (setting("PRECLEAR_SEED", 1), setting("PRECLEAR_MERGES", 30));
    simulate(DEFAULTS, seed, merges).unwrap_or_else(|broken| panic!("{broken}"));
}

#[test]
fn the_simulation_sees_an_approval_go_too_early() {
    let no_days = Setup {
        retention: "{keep: 1, days: 0}",
        ..DEFAULTS
    };
    let no_base = Setup {
        passes_base: false,
        ..DEFAULTS
    };
    for setup in [no_days, no_base] {
        let broken = simulate(setup, 1, 200).unwrap_err();
        assert!(broken.starts_with("the cluster still runs"), "{broken}");
    }
}
