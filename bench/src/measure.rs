//! Interleaved medians, and the rows of the table.

use std::fmt;
use std::process::Command;
use std::time::Instant;

use preclear_testkit::process::Run;
use preclear_testkit::tools::system_tool;

pub fn row(work: &str, ours: String, baseline: String) {
    println!("| {work} | {ours} | {baseline} |");
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Runs every variant once a round, so that drift in the machine's speed falls on all alike. The
/// order is shuffled, since a variant is faster after one that warms the same code. Gives each
/// variant's samples.
pub fn interleave<T>(
    variants: usize,
    rounds: usize,
    mut run: impl FnMut(usize, usize) -> T,
) -> Vec<Vec<T>> {
    let mut samples: Vec<Vec<T>> = (0..variants).map(|_| Vec::new()).collect();
    let (mut order, mut rng) = (
        (0..variants).collect::<Vec<_>>(),
        fastrand::Rng::with_seed(1),
    );
    for round in 0..rounds {
        rng.shuffle(&mut order);
        for &variant in &order {
            samples[variant].push(run(variant, round));
        }
    }
    samples
}

/// Wall time and peak resident memory.
#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    /// With that of the programs that it starts.
    pub processor_seconds: f64,
    pub megabytes: f64,
}

impl Usage {
    /// Runs a command that must exit with this code.
    pub fn of(command: &Command, code: i32) -> Self {
        Self::with_output(command, code).0
    }

    pub fn with_output(command: &Command, code: i32) -> (Self, Run) {
        // A direct child would report our own memory as its peak.
        let mut timed = Command::new(system_tool("time", "time").expect("GNU time"));
        timed
            .args(["--format", "\n%M %U %S"])
            .arg(command.get_program())
            .args(command.get_args())
            .env_clear();
        timed.envs(
            command
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        timed.current_dir(command.get_current_dir().unwrap());
        let start = Instant::now();
        let run = Run::of(&mut timed);
        let seconds = start.elapsed().as_secs_f64();
        let run = run.exits(code);
        let figures = run.stderr.lines().last().unwrap().split(' ');
        let figures: Vec<f64> = figures.map(|figure| figure.parse().unwrap()).collect();
        let usage = Self {
            seconds,
            processor_seconds: figures[1] + figures[2],
            megabytes: figures[0] * 1024.0 / 1e6,
        };
        (usage, run)
    }

    /// The median of each of several measurements, over interleaved rounds.
    pub fn compare<const N: usize>(rounds: usize, variants: [&dyn Fn() -> Self; N]) -> [Self; N] {
        let samples = interleave(N, rounds, |variant, _| variants[variant]());
        std::array::from_fn(|variant| {
            let of = |part: fn(&Self) -> f64| median(samples[variant].iter().map(part).collect());
            Self {
                seconds: of(|it| it.seconds),
                processor_seconds: of(|it| it.processor_seconds),
                megabytes: of(|it| it.megabytes),
            }
        })
    }
}

/// A row for some work beside a tenth of it.
pub fn beside_a_tenth(work: &str, rounds: usize, [tenth, whole]: [&dyn Fn() -> Usage; 2]) {
    let [tenth, whole] = Usage::compare(rounds, [tenth, whole]);
    let growth = whole.seconds / tenth.seconds;
    row(
        work,
        format!("{whole} ({growth:.1}×)"),
        format!("a tenth: {tenth}"),
    );
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.0} MB", self.seconds, self.megabytes)
    }
}
