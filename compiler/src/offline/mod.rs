//! Runs compiled objects as the API server would: match, mutate, validate, and word the answer.

mod engine;
mod literals;
mod request;
mod response;
mod simplify;
mod table;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::HashMap;

pub(crate) use engine::constant;
use engine::{Program, Programs, Scope};
use preclear_model::Finding;
use preclear_model::approval::Approvals;
use preclear_model::policy::{Coverage, Policy};

pub use request::Request;
pub use response::{Objection, Refusal, Response};
use serde_json::Value;
pub use workload::{images, pod_labels, workload};

use crate::cel::Named;
use crate::generate::{self, Fit, PENDING, REFUSALS};
use crate::names::Part;
use crate::objects::{Action, Admission, Effect};
use crate::shard::Shard;
use crate::{Options, limits, stored};

/// The API server replaces a longer message with the static one.
const MAX_MESSAGE: usize = 5 * 1024;

/// A cluster that has these policies installed.
pub struct Cluster {
    /// Mutations first. The objects of a set match the same requests, and no set is empty.
    sets: Vec<Vec<Installed>>,
}

impl Cluster {
    /// It refuses the policies that `compile` does. Only the size of an object does not matter
    /// here, since that depends on how it is applied.
    pub fn new<'a>(
        policies: impl IntoIterator<Item = (&'a Policy, &'a Approvals)>,
        options: &Options,
    ) -> Result<Self, Finding> {
        let mut admissions = Vec::new();
        for (policy, approvals) in policies {
            let objects =
                generate::admissions(policy, approvals, options, policy.shards, Fit::Best);
            limits::check_expressions(policy, &objects)?;
            admissions.extend(objects);
        }
        Self::of(admissions)
    }

    /// A cluster that has the objects of these sets which deny, and no others.
    pub fn denying(sets: &[stored::Set<'_>]) -> Result<Self, Finding> {
        Self::of(sets.iter().flat_map(stored::Set::admissions).collect())
    }

    fn of(admissions: Vec<Admission>) -> Result<Self, Finding> {
        let mut programs = Programs::default();
        let policies = admissions
            .into_iter()
            .map(|admission| Installed::new(admission, &mut programs))
            .collect::<Result<Vec<_>, _>>();
        let mut policies = policies.map_err(|why| {
            Finding::invalid(format!("the generated CEL does not load: {why}"))
                .help("this is a bug in Preclear")
        })?;
        policies.sort_by_key(|it| !matches!(it.admission.effect, Effect::Mutate { .. }));
        let mut sets: Vec<Vec<Installed>> = Vec::new();
        for policy in policies {
            match sets.last_mut().filter(|set| set[0].matches_like(&policy)) {
                Some(set) => set.push(policy),
                None => sets.push(vec![policy]),
            }
        }
        Ok(Self { sets })
    }

    /// Of a revoked image it says only that. The gate refuses it too, as one that is not approved.
    pub fn admit(&self, request: Request<'_>) -> Response {
        let mut response = self.admit_verbatim(request);
        response.drop_repeats();
        response
    }

    /// With every objection that the API server could quote.
    pub fn admit_verbatim(&self, mut request: Request<'_>) -> Response {
        let mut response = Response::default();
        if let Some((group, resource)) = request.resource() {
            request.decode();
            for set in &self.sets {
                let admission = &set[0].admission;
                let sees = admission
                    .resources
                    .get(group)
                    .is_some_and(|all| all.contains(&resource));
                match admission
                    .namespaces
                    .covers_namespace(request.namespace, request.namespace_labels)
                {
                    Coverage::Assumed if sees && !response.assumed.contains(&admission.policy) => {
                        response.assumed.push(admission.policy.clone());
                    }
                    Coverage::Assumed | Coverage::Covered if sees => {}
                    _ => continue,
                }
                for policy in concerned(set, &request.object) {
                    // As `failurePolicy: Fail` has it, an error counts as a refusal.
                    let objection =
                        policy.run(&mut request).unwrap_or_else(|why| {
                            Some(policy.objection(
                                format!("the object cannot be judged: {why}"),
                                Vec::new(),
                            ))
                        });
                    response.objections.extend(objection);
                }
            }
        }
        response.object = request.object;
        response
    }
}

/// The objects of a set that could object. A shard passes a request of which it judges no image, so
/// not running it saves time.
fn concerned<'a>(set: &'a [Installed], object: &Value) -> Vec<&'a Installed> {
    let shard_of = |policy: &Installed| match policy.admission.part {
        Part::Gate(shard) if shard.count() > 1 => Some(shard),
        _ => None,
    };
    let images = workload::images(object);
    let mut judging = HashMap::new();
    let is_concerned = |policy: &&Installed| {
        shard_of(policy).is_none_or(|shard| {
            // While the count is being changed, a cluster has two sets of shards.
            let numbers = judging.entry(shard.count()).or_insert_with(|| {
                let each = images
                    .iter()
                    .map(|(_, image)| Shard::number_judging(image, shard.count()));
                each.collect::<Vec<_>>()
            });
            numbers.is_empty() || numbers.contains(&shard.number())
        })
    };
    set.iter().filter(is_concerned).collect()
}

struct Installed {
    admission: Admission,
    /// The variables that do not depend on the request, which are worked out once.
    constants: Scope<'static>,
    conditions: Vec<Program>,
    variables: Vec<(String, Program)>,
    /// The validation, its message and its refusals; or the patch alone.
    effect: Vec<Program>,
}

impl Installed {
    fn new(mut admission: Admission, programs: &mut Programs) -> Result<Self, String> {
        let (mut constants, mut variables) = (Scope::new()?, Vec::new());
        for Named { name, cel, .. } in std::mem::take(&mut admission.variables) {
            let (name, program) = (format!("variables.{name}"), programs.parse(&cel)?);
            if constants.define_constant(&name, &program).is_err() {
                variables.push((name, program));
            }
        }
        let conditions = admission
            .conditions
            .iter()
            .map(|condition| constants.condition(condition))
            .collect::<Result<_, _>>()?;
        let refusals = format!("variables.{REFUSALS}");
        let effect = match &admission.effect {
            Effect::Validate {
                expression,
                message,
                ..
            } => vec![expression, message, &refusals],
            Effect::Mutate { patch, .. } => vec![patch],
        };
        Ok(Self {
            conditions,
            effect: effect
                .into_iter()
                .map(|cel| programs.parse(cel))
                .collect::<Result<_, _>>()?,
            admission,
            constants,
            variables,
        })
    }

    fn matches_like(&self, other: &Self) -> bool {
        let [a, b] = [&self.admission, &other.admission];
        (&a.policy, &a.resources, &a.namespaces) == (&b.policy, &b.resources, &b.namespaces)
    }

    /// The request and every variable. Nothing if a match condition passes the request over.
    fn scope(&self, request: &Request<'_>) -> Result<Option<Scope<'_>>, String> {
        let mut scope = self.constants.inner();
        scope.set("request", &request.attributes());
        scope.set("object", &request.object);
        scope.set(
            "oldObject",
            request.old_object.as_ref().unwrap_or(&Value::Null),
        );
        for condition in &self.conditions {
            if scope.evaluate(condition)? == false {
                return Ok(None);
            }
        }
        for (name, program) in &self.variables {
            // The API server's variables are lazy. Leaving a failed one undefined comes to the same:
            // it is an error only for an expression that reads it.
            scope.define(name, program);
            // With nothing pending or refused the validation passes, and reads no later variable.
            if matches!(name.strip_prefix("variables."), Some(PENDING | REFUSALS))
                && scope.evaluate(&self.effect[0]) == Ok(true.into())
            {
                break;
            }
        }
        Ok(Some(scope))
    }

    fn run(&self, request: &mut Request<'_>) -> Result<Option<Objection>, String> {
        let Some(scope) = self.scope(request)? else {
            return Ok(None);
        };
        let result = scope.evaluate(&self.effect[0])?;
        let [_, message, refusals] = &self.effect[..] else {
            return patch(&mut request.object, &result).map(|()| None);
        };
        if result == true {
            return Ok(None);
        }
        let message = scope.evaluate(message).unwrap_or_default();
        let message = message.as_str().map(str::trim);
        let message =
            message.filter(|it| (1..=MAX_MESSAGE).contains(&it.len()) && !it.contains('\n'));
        let message = message.map_or_else(|| self.admission.static_message(), Into::into);
        let mut refusals: Vec<Refusal> =
            serde_json::from_value(scope.evaluate(refusals)?).map_err(|it| it.to_string())?;
        for refusal in &mut refusals {
            refusal.message = self
                .admission
                .with_help(std::mem::take(&mut refusal.message));
        }
        Ok(Some(self.objection(message, refusals)))
    }

    fn objection(&self, message: String, refusals: Vec<Refusal>) -> Objection {
        let action = match self.admission.effect {
            Effect::Validate { action, .. } => action,
            Effect::Mutate { .. } => Action::Deny,
        };
        Objection {
            policy: self.admission.policy.clone(),
            action,
            is_revocation: self.admission.part == Part::Revoked,
            message,
            refusals,
        }
    }
}

/// Applies a JSON patch. Ours only replace.
fn patch(object: &mut Value, operations: &Value) -> Result<(), String> {
    for operation in operations.as_array().into_iter().flatten() {
        let pointer = operation["path"]
            .as_str()
            .filter(|_| operation["op"] == "replace");
        let target = pointer.and_then(|pointer| object.pointer_mut(pointer));
        *target.ok_or_else(|| format!("cannot apply {operation}"))? = operation["value"].clone();
    }
    Ok(())
}
