//! Keeps output inside the API server's limits of size and cost.

use preclear_model::approval::Approvals;
use preclear_model::policy::{MAX_SHARDS, Policy};
use preclear_model::{Code, Finding};

use crate::cel::{MAX_EXPRESSION, Named};
use crate::generate::Fit;
use crate::objects::Admission;
use crate::target::RESERVE;
use crate::{Apply, Options, generate};

/// The runtime cost that one expression may have.
const MAX_COST: usize = 1_000_000;
/// The cost limit must hold for a Pod with this many containers.
const CONTAINERS: usize = 100;
const NEARLY_FULL_PERCENT: usize = 80;
/// In an emergency, an object may also take most of what is left for GitOps tools.
const EMERGENCY_ROOM: usize = 1_500;

/// An error if the API server would refuse an expression, or run out of budget in one.
pub(crate) fn check_expressions(policy: &Policy, admissions: &[Admission]) -> Result<(), Finding> {
    let checked = cost(policy).and_then(|()| admissions.iter().try_for_each(lengths));
    checked.map_err(|finding| finding.at(policy.location.clone()))
}

/// An error if an object that holds only revocations is too large.
pub(crate) fn check_revocations(
    policy: &Policy,
    options: &Options,
    admissions: &[Admission],
) -> Result<(), Finding> {
    let (size, name) = largest(admissions, options.apply);
    let limit = options.apply.max_size();
    if size <= limit {
        return Ok(());
    }
    let finding = Finding::invalid(format!(
        "{name} would have {size} bytes, and the limit is {limit}"
    ));
    Err(finding
        .at(policy.location.clone())
        .help("raise `shards`, or shorten the reasons"))
}

/// A warning if an object is nearly full, or an error if the API server would refuse one.
pub(crate) fn check_size(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    admissions: &[Admission],
) -> Result<Option<Finding>, Finding> {
    let at_policy = |finding: Finding| finding.at(policy.location.clone());
    let nearly_full = |limit| limit * NEARLY_FULL_PERCENT / 100;
    if largest(admissions, options.apply).0 < nearly_full(options.apply.unreserved_size()) {
        return Ok(None);
    }

    // What gives way when there is no room does not count.
    let (size, name) = smallest(policy, approvals, options, policy.shards);
    let limit = size_limit(policy, approvals, options, size);
    let roomy_limit = nearly_full(limit);
    if size < roomy_limit {
        return Ok(None);
    }
    let search = |limit, percent| enough_shards(policy, approvals, options, size, limit, percent);
    // Shards are uneven, so finding the very fewest takes low guesses, and a compilation for each.
    let (fewest, roomy) = (|| search(limit, 90), || search(roomy_limit, 100));
    let server_side = match options.apply {
        Apply::ClientSide => ", or compile with --server-side and apply server-side",
        Apply::ServerSide => "",
    };
    let no_count =
        || format!("move some rules or exceptions to a policy for other namespaces{server_side}");
    if size <= limit {
        let help = roomy().map_or_else(no_count, |count| {
            format!("set `shards: {count}`{server_side}")
        });
        let message = format!(
            "{name} is {}% full: {size} of {limit} bytes",
            size * 100 / limit
        );
        return Ok(Some(at_policy(
            Finding::warning(Code::OutputLimit, message).help(help),
        )));
    }
    let help = fewest().map_or_else(no_count, |count| {
        let roomy = roomy().filter(|roomy| *roomy > count);
        let roomy = roomy.map(|roomy| format!(" ({roomy} would leave room to grow)"));
        format!(
            "set `shards: {count}`{}{server_side}",
            roomy.unwrap_or_default()
        )
    });
    let message = format!("{name} would have {size} bytes, and the limit is {limit}");
    Err(at_policy(Finding::invalid(message).help(help)))
}

/// Approvals may not fill an object, so that one that is full still takes a few exceptions.
fn size_limit(policy: &Policy, approvals: &Approvals, options: &Options, size: usize) -> usize {
    let max_size = options.apply.max_size();
    if options.is_emergency {
        return max_size + EMERGENCY_ROOM;
    }
    // An object of rules alone may be filled, so the reserve grows with the approvals.
    let reserve = RESERVE.min(approvals.approved().count() / policy.shards as usize * 3 / 2);
    if policy.exceptions.is_empty() {
        return max_size - reserve;
    }
    let mut without_exceptions = policy.clone();
    without_exceptions.exceptions.clear();
    let exceptions =
        size.saturating_sub(smallest(&without_exceptions, approvals, options, policy.shards).0);
    // A quarter stays for an emergency, however many exceptions there are already.
    max_size - reserve.saturating_sub(exceptions).max(reserve / 4)
}

fn cost(policy: &Policy) -> Result<(), Finding> {
    match generate::cost::costliest_image(policy) {
        Some((cost, key)) if cost * CONTAINERS > MAX_COST => Err(Finding::invalid(format!(
            "so many rules, exceptions or exclusions could match `{key}` that a Pod with {CONTAINERS} \
             containers would pass the API server's cost limit"
        ))
        .help("merge them, or start their patterns with more literal text: one that begins with a wildcard is tried on every image")),
        _ => Ok(()),
    }
}

fn lengths(admission: &Admission) -> Result<(), Finding> {
    let mut all = admission.variables.iter().chain(&admission.conditions);
    match all.find(|named| named.cel.len() > MAX_EXPRESSION) {
        Some(Named { name, cel, .. }) => Err(Finding::invalid(format!(
            "the expression `{name}` would have {} characters, and the limit is {MAX_EXPRESSION}",
            cel.len()
        ))
        .help("shorten the policy's longest list of labels, namespaces, tags or exclusions")),
        None => Ok(()),
    }
}

/// The size of the largest object as kubectl writes it, and its name.
fn largest(admissions: &[Admission], apply: Apply) -> (usize, String) {
    let each = admissions
        .iter()
        .map(|admission| (admission.size(apply), admission.name.clone()));
    each.max().unwrap_or_default()
}

/// The same, when every object is written as small as it can be.
fn smallest(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    shards: u32,
) -> (usize, String) {
    largest(
        &generate::admissions(policy, approvals, options, shards, Fit::Smallest),
        options.apply,
    )
}

/// A count with which every object is under a limit. Each guess is this percentage of the count
/// that proportion suggests.
fn enough_shards(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    mut size: usize,
    limit: usize,
    percent: usize,
) -> Option<u32> {
    let measure = |approvals, count| smallest(policy, approvals, options, count).0;
    // Every shard repeats the rules and exceptions, so only the rest can be divided.
    let none = Approvals::new(policy, []);
    let fixed = measure(&none, policy.shards);
    let room = limit.checked_sub(fixed).filter(|room| *room > 0)?;
    let mut count = policy.shards;
    while size >= limit {
        let guess = (count as usize * size.saturating_sub(fixed) * percent).div_ceil(room * 100);
        let guess = u32::try_from(guess).ok()?;
        count = Some(guess.max(count + 1)).filter(|count| *count <= MAX_SHARDS)?;
        size = measure(approvals, count);
    }
    Some(count)
}
