//! `where`: a CEL expression over an attestation's predicate or an image's config.

mod rewrite;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::common::types::CelBool;
use cel::common::value::CowVal;
use cel::context::VariableResolver;
use cel::objects::{Key, Map};
use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use preclear_model::Finding;
use preclear_model::image::{Digest, Repository};
use preclear_model::words::shown;
use serde_json::{Value as Json, json};

use super::statement::decoded_text;
use crate::Trust;

const MAX_LENGTH: usize = 16 << 10;
/// The turns of all the loops of one evaluation together.
const MAX_STEPS: u64 = 2_000_000;
/// For the work that steps do not count, such as `in` on a long list.
const MAX_TIME: Duration = Duration::from_secs(30);
/// The cel crate recurses with large frames. This is reserved, and only what is used is touched.
const STACK: usize = 512 << 20;

static ENVIRONMENT: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    environment
        .add_extension(extensions::strings)
        .map_err(shown)?;
    environment
        .add_extension(extensions::lists)
        .map_err(shown)?;
    Ok(Arc::new(environment))
});

/// What an expression is about, which decides its variables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Predicate,
    ImageConfig,
}

/// The values that an expression sees.
pub(super) struct Input {
    scope: Scope,
    variables: Vec<(&'static str, Json)>,
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub(super) enum Failure {
    /// It is false, or it ended in an error, which is never taken for true.
    #[error("{0}")]
    NotMet(String),
    /// It was stopped, so there is no verdict.
    #[error("{0}")]
    OverBudget(String),
}

impl Input {
    pub(super) fn predicate(predicate: Json, repository: &Repository, digest: &Digest) -> Self {
        let image = json!({"repository": repository, "digest": digest});
        Self {
            scope: Scope::Predicate,
            variables: vec![("predicate", predicate), ("image", image)],
        }
    }

    pub(super) fn image_config(
        config: Json,
        manifest: Json,
        repository: &Repository,
        digest: &Digest,
    ) -> Self {
        let image = json!({"repository": repository, "digest": digest});
        let variables = vec![("config", config), ("manifest", manifest), ("image", image)];
        Self {
            scope: Scope::ImageConfig,
            variables,
        }
    }

    fn blank(scope: Scope) -> Self {
        let mut variables = match scope {
            Scope::Predicate => vec![("predicate", json!({}))],
            Scope::ImageConfig => vec![("config", json!({})), ("manifest", json!({}))],
        };
        variables.push(("image", json!({"repository": "", "digest": ""})));
        Self { scope, variables }
    }

    /// Whether a policy's expression holds for these values.
    pub(super) fn check(self, trust: &Trust, cel: &str) -> Result<(), Failure> {
        let condition = trust.condition(self.scope, cel);
        let foreign = || Failure::NotMet("`where` belongs to another policy".into());
        match condition.ok_or_else(foreign)?.holds(self, MAX_STEPS)? {
            true => Ok(()),
            false => Err(Failure::NotMet(format!("`where` is false: {}", shown(cel)))),
        }
    }
}

pub(crate) struct Condition {
    environment: Arc<Env>,
    expression: Arc<IdedExpr>,
    uses_data: bool,
}

impl Condition {
    pub(crate) fn compile(text: &str, scope: Scope) -> Result<Self, Finding> {
        let invalid = |why| Finding::invalid(format!("`where` is not valid CEL: {why}"));
        if text.len() > MAX_LENGTH {
            return Err(invalid(format!(
                "it is over the limit of {MAX_LENGTH} bytes"
            )));
        }
        let environment = ENVIRONMENT.clone().map_err(invalid)?;
        let text = text.to_owned();
        let parsed = run_isolated(move || Self::parse(&text, environment));
        let condition = parsed.map_err(shown).flatten().map_err(invalid)?;
        // There is no type checker, but a run on empty values finds the commonest slips.
        match condition.run(Input::blank(scope), MAX_STEPS / 100) {
            Ok(Err(ExecutionError::UndeclaredReference(name))) => {
                let help = match scope {
                    Scope::Predicate => "the variables are `predicate` and `image`",
                    Scope::ImageConfig => "the variables are `config`, `manifest` and `image`",
                };
                Err(invalid(format!("`{name}` is not defined")).help(help))
            }
            Ok(Ok(value)) if !matches!(value, Value::Bool(_)) => Err(invalid(not_a_bool(&value))),
            _ => Ok(condition),
        }
    }

    fn parse(text: &str, environment: Arc<Env>) -> Result<Self, String> {
        let program = environment.compile(text).map_err(|errors| {
            let Some(first) = errors.errors.first() else {
                return shown(errors);
            };
            let (line, column) = first.pos;
            format!("{}, at {line}:{column} of it", shown(&first.msg))
        })?;
        let mut expression = program.expression().clone();
        let uses_data = rewrite::rewrite(&mut expression);
        Ok(Self {
            environment,
            expression: Arc::new(expression),
            uses_data,
        })
    }

    fn holds(&self, input: Input, steps: u64) -> Result<bool, Failure> {
        let failed = |why: String| Failure::NotMet(format!("`where` failed: {why}"));
        match self
            .run(input, steps)?
            .map_err(|error| failed(shown(error)))?
        {
            Value::Bool(holds) => Ok(holds),
            other => Err(failed(not_a_bool(&other))),
        }
    }

    fn run(&self, mut input: Input, steps: u64) -> Result<Result<Value, ExecutionError>, Failure> {
        let predicate = input
            .variables
            .iter()
            .find(|(name, _)| *name == "predicate");
        if let Some((_, predicate)) = predicate.filter(|_| self.uses_data) {
            let data = &predicate["Data"];
            let data = decoded_text(data).unwrap_or_else(|| data.clone());
            input.variables.push((rewrite::DATA, data));
        }
        let budget = Arc::new(Budget {
            limit: steps,
            spent: AtomicU64::new(0),
        });
        let counter = Arc::clone(&budget);
        let environment = Arc::clone(&self.environment);
        let expression = Arc::clone(&self.expression);
        let result = run_isolated(move || {
            let mut context = Context::with_env(environment);
            context.set_variable_resolver(&*counter);
            for (name, value) in input.variables {
                context.add_variable_from_value(name, convert(value));
            }
            context.resolve(&expression)
        });
        // Using up the rest also ends the loops of a run that was given up on. And `||` can swallow
        // the error of a spent budget, so the count decides, and not the result.
        if budget.spent.swap(steps, Ordering::Relaxed) > steps {
            return Err(Failure::OverBudget(format!(
                "`where` is over its budget of {steps} loop steps"
            )));
        }
        result
    }
}

struct Budget {
    limit: u64,
    spent: AtomicU64,
}

impl VariableResolver for Budget {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let is_granted =
            variable == rewrite::STEP && self.spent.fetch_add(1, Ordering::Relaxed) < self.limit;
        is_granted.then(|| CowVal::owned(CelBool::from(true)))
    }
}

fn not_a_bool(value: &Value) -> String {
    format!("it gives a {}, not true or false", value.type_of())
}

/// Runs on a thread of its own, which gives it a large stack, turns a panic into an error, and lets
/// the caller stop waiting.
fn run_isolated<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    let (sender, receiver) = mpsc::channel();
    let thread = std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(move || sender.send(work()));
    let thread =
        thread.map_err(|cause| Failure::OverBudget(format!("`where` cannot run: {cause}")))?;
    match receiver.recv_timeout(MAX_TIME) {
        Ok(result) => {
            // The next thread can reuse its memory only once it has ended.
            drop(thread.join());
            Ok(result)
        }
        Err(RecvTimeoutError::Timeout) => Err(Failure::OverBudget(format!(
            "`where` is over its budget of {MAX_TIME:?}"
        ))),
        Err(RecvTimeoutError::Disconnected) => Err(Failure::NotMet(
            "`where` failed: the CEL interpreter failed on it".into(),
        )),
    }
}

/// The crate's own conversion makes whole numbers `uint`, to which `1` cannot be added.
fn convert(json: Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Bool(truth),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Value::Int(whole),
            None => number.as_f64().map_or(Value::Null, Value::Float),
        },
        Json::String(text) => Value::String(text.into()),
        Json::Array(items) => Value::List(Arc::new(items.into_iter().map(convert).collect())),
        Json::Object(fields) => {
            let field = |(name, value): (String, _)| (Key::String(name.into()), convert(value));
            let map: HashMap<_, _> = fields.into_iter().map(field).collect();
            Value::Map(Map { map: map.into() })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(cel: &str) -> Result<bool, String> {
        let predicate = json!({
            "critical": 2,
            "score": 7.5,
            "found": [{"severity": "HIGH"}],
            "Data": r#"{"passed": true, "list": [1, 2]}"#,
        });
        let condition = Condition::compile(cel, Scope::Predicate).map_err(|error| error.message)?;
        let input = Input::predicate(
            predicate,
            &"ghcr.io/acme/web".parse().unwrap(),
            &Digest::of(""),
        );
        condition
            .holds(input, 1000)
            .map_err(|failure| failure.to_string())
    }

    #[test]
    fn every_kind_of_loop_counts_its_steps_and_no_result_survives_a_spent_budget() {
        for inner in [
            "all(b, b >= 0)",
            "exists(b, b < 0) == false",
            "exists_one(b, b == 1)",
            "map(b, b).size() > 0",
            "map(b, b > 1, b).size() > 0",
            "filter(b, b > 1).size() > 0",
            "sortBy(b, -b).size() > 0",
        ] {
            let nested = |size| format!("lists.range({size}).all(a, lists.range({size}).{inner})");
            assert_eq!(holds(&nested(20)), Ok(true), "{inner}");
            let over = holds(&format!("{{'k': [{}]}}.k[0] || true", nested(40)));
            assert_eq!(
                over,
                Err("`where` is over its budget of 1000 loop steps".into()),
                "{inner}"
            );
        }
    }

    #[test]
    fn json_values_behave_as_they_do_in_cel_go() {
        for cel in [
            "predicate.critical + 1 == 3 && predicate.critical - 3 < 0",
            "predicate.score > 7 && predicate.critical < 2.5",
            "predicate.found.all(f, f.severity.lowerAscii() != 'critical')",
            "!has(predicate.other) && predicate.?other.orValue(0) == 0",
            "predicate.Data.passed && predicate.Data['list'].all(n, n > 0)",
            "has(predicate.Data.list) && !predicate.Data.?other.hasValue() && 'list' in predicate.Data",
            "has(predicate.Data) && predicate.Data.contains('passed')",
            "image.repository.endsWith('/web')",
        ] {
            assert_eq!(holds(cel), Ok(true), "{cel}");
            assert_eq!(holds(&format!("!({cel})")), Ok(false), "{cel}");
        }
    }

    #[test]
    fn an_error_is_never_true() {
        for (cel, why) in [
            ("predicate.missing == 0", "missing"),
            ("!(predicate.missing == 0)", "missing"),
            ("predicate.found[5].severity != ''", "ndex"),
            ("predicate.critical / 0 == 0", "zero"),
            ("predicate.critical", "not true or false"),
            ("predicat.critical == 0", "`predicat` is not defined"),
            ("predicate.critical ==", "not valid CEL"),
        ] {
            assert!(
                holds(cel).is_err_and(|error| error.contains(why)),
                "{cel}: {:?}",
                holds(cel)
            );
        }
    }

    #[test]
    fn depth_and_length_end_in_an_answer_not_a_crash() {
        let nested = |depth| format!("{}true{}", "(".repeat(depth), ")".repeat(depth));
        assert_eq!(holds(&nested(40)), Ok(true));
        assert!(holds(&nested(5000)).is_err());
        assert_ne!(holds(&format!("0{} == 0", "+1".repeat(8000))), Ok(true));
        assert!(
            holds(&nested(50_000))
                .unwrap_err()
                .contains("over the limit")
        );
    }
}
