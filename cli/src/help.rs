//! The first page of `--help`, which lists the commands by job.

#[cfg(test)]
mod reference;

use clap::builder::StyledStr;

/// Each heading with its commands. clap can only list them all under one.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Everyday", &["init", "sync", "apply"]),
    ("In an incident", &["revoke", "except"]),
    ("Look into things", &["explain", "find", "audit", "verify"]),
    ("Work on a policy", &["test", "diff", "import", "schema"]),
    (
        "One stage at a time",
        &["approve", "pin", "compile", "check", "build", "krm"],
    ),
    ("Upkeep", &["prune", "migrate"]),
    ("Shell", &["completions"]),
];

pub(crate) fn with_groups(command: clap::Command) -> clap::Command {
    let header = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let names = command.get_subcommands().map(clap::Command::get_name);
    let width = names.map(str::len).max().unwrap_or_default();

    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (heading, names) in GROUPS {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for name in names {
            let about = command.find_subcommand(name).and_then(|it| it.get_about());
            let about = about.map(StyledStr::to_string).unwrap_or_default();
            template += &format!("  {literal}{name:width$}{literal:#}  {about}\n");
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}
