//! Gives compiled files a policy's exceptions, and leaves every other line of them as it is.

use std::ops::Range;

use preclear_model::approval::Approvals;
use preclear_model::compiled::policy_of_file;
use preclear_model::policy::{Mode, Policy, Unmatched};
use preclear_model::{Finding, Source, yaml};

use crate::generate::{ENDING_VARIABLES, EXCEPTION_VARIABLES};
use crate::names::Part;
use crate::objects::{CLIENT_SIDE_OPTIONS, SERVER_SIDE_OPTIONS, json_size};
use crate::{Apply, Compiled, File, Options, Version, compile};

/// etcd takes 1.5 MiB. In an emergency an object may use most of what `compile` leaves of that.
const MAX_SIZE: usize = 1_500_000;

/// The files of this policy among some compiled ones, each with the policy's exceptions in place of
/// those that it had. Where mutation depends on an exception with no end, that stays as it was.
pub fn with_exceptions(policy: &Policy, files: &[File]) -> Result<Vec<File>, Finding> {
    let models = models(policy)?;
    let mut changed = Vec::new();
    for file in files
        .iter()
        .filter(|file| policy_of_file(&file.name) == Some(&policy.name))
    {
        let names = match Part::of_file(&file.name) {
            Some(Part::Gate(_) | Part::Unmatched) => EXCEPTION_VARIABLES,
            Some(Part::Pin(_)) => ENDING_VARIABLES,
            Some(Part::Revoked) | None => continue,
        };
        let new = models
            .iter()
            .find_map(|model| Some(&model.text[variables(&model.text, names)?]));
        let (Some(old), Some(new)) = (variables(&file.text, names), new) else {
            // An earlier release's mutation has no place for them, and refuses nothing.
            if names == ENDING_VARIABLES {
                continue;
            }
            let message = format!("{} is not as Preclear wrote it", file.name);
            return Err(Finding::invalid(message).help("restore it from Git"));
        };
        let mut text = file.text.clone();
        text.replace_range(old, new);
        changed.push(marked(File {
            name: file.name.clone(),
            text,
        })?);
    }
    Ok(changed)
}

/// Whether some compiled file has an exception for ephemeral containers that ends at this time.
pub fn has_exception_until(files: &[File], end: jiff::Timestamp) -> bool {
    let until = format!("'until':'{end}'");
    let mut entries = files.iter().flat_map(|file| file.text.split('{'));
    entries.any(|entry| entry.starts_with("'ephemeralOnly'") && entry.contains(&until))
}

/// A gate and a mutation with no approvals. These variables are the same in any other.
fn models(policy: &Policy) -> Result<Vec<File>, Finding> {
    let mut policy = policy.clone();
    (policy.shards, policy.mode, policy.unmatched) = (1, Mode::Enforce, Unmatched::Deny);
    policy.revocations.clear();
    let options = Options::new(Version::OLDEST_MUTATING, true, Apply::ServerSide)?;
    let (compiled, _) = compile(&policy, &Approvals::new(&policy, []), &options)?;
    Compiled::all_files(&[compiled])
}

/// Where the variable with the last of these names is, with those of the others that lead up to it.
/// An expression is indented further than its name, so no text of the user's can be taken for one.
fn variables(text: &str, names: &[&str]) -> Option<Range<usize>> {
    let (mut start, mut is_complete, mut position) = (None, false, 0);
    let mut after_expression = 0;
    for line in text.split_inclusive('\n') {
        let continues = line.starts_with("    ") || line == "\n";
        if is_complete && !continues {
            return Some(start?..position);
        }
        if let Some(variable) = line.strip_prefix("  - name: ") {
            let table = variable.trim_end().split('_').next().unwrap_or_default();
            start = if names.contains(&table) {
                start.or(Some(after_expression))
            } else {
                None
            };
            is_complete = names.last() == Some(&table);
        }
        position += line.len();
        if continues {
            after_expression = position;
        }
    }
    None
}

/// Marks the file's policy for server-side apply if it has outgrown client-side apply.
fn marked(mut file: File) -> Result<File, Finding> {
    let source = Source::new(file.name.clone(), file.text.clone());
    let policy = yaml::documents(&source).next().transpose()?;
    let size = json_size(&policy.map(|policy| policy.to_json()));
    if size > MAX_SIZE {
        let message = format!(
            "{} would have {size} bytes, and the limit is {MAX_SIZE}",
            file.name
        );
        return Err(Finding::invalid(message)
            .help("delete the exceptions that have ended, and run this again"));
    }
    if size > Apply::ClientSide.max_size() && !file.text.contains(SERVER_SIDE_OPTIONS) {
        file.text = file
            .text
            .replacen(CLIENT_SIDE_OPTIONS, SERVER_SIDE_OPTIONS, 1);
    }
    Ok(file)
}
