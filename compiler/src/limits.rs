//! Keeps output inside the API server's limits of size and cost.

use preclear_model::approval::Approvals;
use preclear_model::policy::{MAX_SHARDS, Policy};
use preclear_model::{Code, Finding};

use crate::cel::{MAX_EXPRESSION, Named};
use crate::generate::Fit;
use crate::names::Part;
use crate::objects::Admission;
use crate::{Apply, Options, generate};

/// The runtime cost that one expression may have.
const MAX_COST: usize = 1_000_000;
/// The cost limit must hold for a Pod with this many containers.
const CONTAINERS: usize = 100;
const NEARLY_FULL_PERCENT: usize = 80;

/// An error if the API server would refuse an expression, or run out of budget in one.
pub(crate) fn check_expressions(policy: &Policy, admissions: &[Admission]) -> Result<(), Finding> {
    let checked = cost(policy).and_then(|()| admissions.iter().try_for_each(lengths));
    checked.map_err(|finding| finding.at(policy.location.clone()))
}

/// An error if the API server would refuse the object that holds a policy's revocations.
pub(crate) fn check_revocations(revocations: &Admission) -> Result<(), Finding> {
    let (size, limit) = (revocations.size(), Apply::ServerSide.max_size());
    if size <= limit {
        return Ok(());
    }
    let message = format!(
        "{} would have {size} bytes, and the limit is {limit}",
        revocations.name
    );
    Err(Finding::invalid(message).help("delete the entries that are lifted, and list fewer `tags`"))
}

/// A warning if an object is nearly full, or an error if the API server would refuse one.
pub(crate) fn check_size(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    admissions: &[Admission],
) -> Result<Option<Finding>, Finding> {
    let at_policy = |finding: Finding| finding.at(policy.location.clone());
    for revocations in admissions.iter().filter(|it| it.part == Part::Revoked) {
        check_revocations(revocations).map_err(at_policy)?;
    }
    let limit = Apply::ServerSide.max_size();
    let roomy_limit = limit * NEARLY_FULL_PERCENT / 100;
    if largest(admissions).0 < roomy_limit {
        return Ok(None);
    }

    // What gives way when there is no room does not count.
    let (size, name) = smallest(policy, approvals, options, policy.shards);
    if size < roomy_limit {
        return Ok(None);
    }
    let help = match enough_shards(policy, approvals, options, size, roomy_limit) {
        Some(count) => format!("set `shards: {count}`"),
        None => "move some rules or exceptions to a policy for other namespaces".into(),
    };
    if size > limit {
        let message = format!("{name} would have {size} bytes, and the limit is {limit}");
        return Err(at_policy(Finding::invalid(message).help(help)));
    }
    let message = format!(
        "{name} is {}% full: {size} of {limit} bytes",
        size * 100 / limit
    );
    Ok(Some(at_policy(
        Finding::warning(Code::OutputLimit, message).help(help),
    )))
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

/// The size and the name of the largest object that more shards would make smaller.
fn largest(admissions: &[Admission]) -> (usize, String) {
    let divisible = admissions.iter().filter(|it| it.part != Part::Revoked);
    let each = divisible.map(|admission| (admission.size(), admission.name.clone()));
    each.max().unwrap_or_default()
}

/// The same, when every object is written as small as it can be.
fn smallest(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    shards: u32,
) -> (usize, String) {
    largest(&generate::admissions(
        policy,
        approvals,
        options,
        shards,
        Fit::Smallest,
    ))
}

/// A count with which every object is under a limit.
fn enough_shards(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    mut size: usize,
    limit: usize,
) -> Option<u32> {
    let measure = |approvals, count| smallest(policy, approvals, options, count).0;
    // Every shard repeats the rules and exceptions, so only the rest can be divided.
    let none = Approvals::new(policy, []);
    let fixed = measure(&none, policy.shards);
    let room = limit.checked_sub(fixed).filter(|room| *room > 0)?;
    let mut count = policy.shards;
    while size >= limit {
        let guess = (count as usize * size.saturating_sub(fixed)).div_ceil(room);
        let guess = u32::try_from(guess).ok()?;
        count = Some(guess.max(count + 1)).filter(|count| *count <= MAX_SHARDS)?;
        size = measure(approvals, count);
    }
    Some(count)
}
