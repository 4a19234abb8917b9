//! What `init` says to do next. Each command has a line to itself, and runs as it is printed.

use std::path::Path;

use preclear_engine::DEFAULT_POLICY_FILE;
use preclear_engine::authoring::init::{
    Forge, OUTPUT, Options, PRIVATE_KEY, PUBLIC_KEY, PipelineReport, Report, Template,
};
use preclear_engine::words::{shell_path, shell_word};

use crate::ui;

pub(super) struct Step {
    text: String,
    commands: Vec<String>,
}

impl Step {
    fn by_hand(text: impl Into<String>) -> Self {
        Self::running(text, [])
    }

    fn running(text: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        Self {
            text: text.into(),
            commands: commands.into_iter().collect(),
        }
    }
}

pub(super) fn print(steps: &[Step]) {
    if !steps.is_empty() {
        ui::status("\nNext:");
    }
    for (number, step) in (1..).zip(steps) {
        ui::status(format_args!("  {number}. {}", step.text));
        for command in &step.commands {
            ui::status(format_args!("       {command}"));
        }
    }
}

pub(super) fn after_key(folder: &Path) -> Vec<Step> {
    let policy = std::fs::read_to_string(folder.join(DEFAULT_POLICY_FILE)).unwrap_or_default();
    let mut settings = policy
        .lines()
        .filter(|it| !it.trim_start().starts_with('#'));
    if settings.any(|line| line.contains(PUBLIC_KEY)) {
        return Vec::new();
    }
    vec![Step::by_hand(format!(
        "Name it in the policy: `signers: {{gate: {{key: {PUBLIC_KEY}}}}}` and `approvers: [gate]`."
    ))]
}

pub(super) fn after_policy(folder: &Path, options: &Options, report: &Report) -> Vec<Step> {
    let mut steps = Vec::new();
    if folder != Path::new("") {
        let command = format!("cd {}", shell_path(folder));
        steps.push(Step::running("Go to the project:", [command]));
    }
    let key_files = match options.template {
        Some(template) => template.key_files(),
        None => [PUBLIC_KEY].into(),
    };
    for name in key_files.iter().filter(|it| !folder.join(it).exists()) {
        steps.push(to_supply(name));
    }
    let mut signing = String::new();
    if options.makes_key || !key_files.is_empty() {
        signing = format!(" --signing-key {PRIVATE_KEY}");
    }
    match options.template {
        Some(template) => steps.extend(for_library(template, options, report, &signing)),
        None => steps.extend(for_starter(report, &signing)),
    }
    if let Some(tool) = report.gitops {
        steps.push(Step::by_hand(format!(
            "Have {tool} apply the compiled policy from then on, before the workloads: see the manual's guides/gitops.md."
        )));
    }
    steps.extend(report.pipeline.iter().flat_map(for_pipeline));
    steps
}

fn to_supply(key_file: &str) -> Step {
    if key_file == PUBLIC_KEY {
        let command = "preclear init --key-only".into();
        Step::running("Make the key that signs approvals off:", [command])
    } else if key_file.ends_with(".crt") {
        Step::by_hand(format!("Save your authority's certificate as {key_file}."))
    } else {
        Step::by_hand(format!("Save your own public key as {key_file}."))
    }
}

fn for_starter(report: &Report, signing: &str) -> Vec<Step> {
    let sync = format!("preclear sync{signing}");
    let mut steps = vec![
        Step::running(
            "Approve the images, pin them in your files, and compile the policy:",
            [sync.clone()],
        ),
        Step::running(
            format!(
                "Install the policy{}. So far it only warns:",
                which_cluster(report)
            ),
            applying(report),
        ),
        Step::by_hand("Commit, and deploy the pinned files as you always do."),
        Step::running(
            format!(
                "When nothing gets a warning, set `mode: enforce` in {DEFAULT_POLICY_FILE}, and run:"
            ),
            [sync].into_iter().chain(applying(report)),
        ),
    ];
    if let Some(repository) = report.repositories.first() {
        let image = shell_word(format!("{repository}:unapproved"));
        steps.push(Step::running(
            "See the cluster refuse an image that nobody approved:",
            [format!(
                "kubectl run probe --image {image} --dry-run=server"
            )],
        ));
    }
    steps
}

fn for_library(
    template: &Template,
    options: &Options,
    report: &Report,
    signing: &str,
) -> Vec<Step> {
    let mut steps = vec![Step::running(
        format!("Edit {DEFAULT_POLICY_FILE} as its first lines say, and run its cases:"),
        ["preclear test".into()],
    )];
    if report.targets.is_empty() {
        if !template.key_files().is_empty() {
            let command = format!("preclear approve manifests/{signing}");
            steps.push(Step::running("Approve your images:", [command]));
        }
        let command = format!("preclear compile -o {OUTPUT}");
        steps.push(Step::running("Write the admission policy:", [command]));
        return steps;
    }
    let live = if options.reads_cluster { " --live" } else { "" };
    let command = format!("preclear sync{live}{signing}");
    steps.push(Step::running("Approve, pin and compile:", [command]));
    if options.reads_cluster && !(options.sources.is_empty() && report.found.is_empty()) {
        steps.push(Step::by_hand("Roll out the sources that it has pinned."));
    }
    let text = format!("Install the admission policy{}:", which_cluster(report));
    steps.push(Step::running(text, applying(report)));
    steps
}

fn which_cluster(report: &Report) -> &'static str {
    match report.targets.len() {
        1 => " in kubectl's current context",
        _ => ", with kubectl's name for each cluster after --context",
    }
}

/// With several Targets each names a context, so that no cluster gets another's policy.
fn applying(report: &Report) -> Vec<String> {
    match &report.targets[..] {
        [_] => vec!["preclear apply".into()],
        several => several
            .iter()
            .map(|it| format!("preclear apply {} --context {}", it.output, it.name))
            .collect(),
    }
}

pub(super) fn for_pipeline(pipeline: &PipelineReport) -> Vec<Step> {
    let mut steps = Vec::new();
    if !pipeline.blanks.is_empty() {
        steps.push(Step::by_hand(format!(
            "This build does not know where Preclear is published. Fill in {} in the pipeline, or run `init --ci` again with --ci-from.",
            pipeline.blanks.join(", ")
        )));
    }
    if let Some((path, entry)) = &pipeline.not_included {
        let path = path.display();
        steps.push(Step::by_hand(format!(
            "Add `{entry}` to the `include` list of {path}."
        )));
    }
    let secrets = pipeline.secrets.join(", ") + " and, if the key has a password, COSIGN_PASSWORD";
    steps.push(Step::by_hand(match pipeline.forge {
        Forge::GitHub => format!(
            "Make an environment `preclear` for the default branch alone, with the secrets {secrets}. Require the check `preclear-check`."
        ),
        Forge::GitLab => format!(
            "Make the protected variables {secrets}, and require that pipelines succeed."
        ),
    } + " The manual's guides/ci.md says how."));
    steps
}
