//! Evaluates printed CEL on the `cel` crate, with Kubernetes' meaning for each function we emit.
//!
//! The crate's standard library is left out. Its `matches` compiles the regex on every call, and a
//! function that is not defined here is an error instead of a silent difference.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use cel::common::ast::Expr;
use cel::common::types::{
    CelBool, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, INT_TYPE, LIST_TYPE,
    STRING_TYPE, Type,
};
use cel::common::value::{CowVal, FromVal, Val};
use cel::parser::{Expression, PrattParser};
use cel::{Context, DeclarationError, Env, ExecutionError, StructType};
use regex::Regex;
use serde_json::Value as Json;

use super::literals;
use super::simplify::simplify;
use super::table::Table;
use crate::cel::Named;

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

#[derive(Clone)]
pub(super) struct Program(Arc<Expression>);

impl Program {
    pub(super) fn parse(cel: &str) -> Result<Self, String> {
        parse(cel).map(Self::from)
    }
}

impl From<Expression> for Program {
    fn from(expression: Expression) -> Self {
        Self(Arc::new(expression))
    }
}

fn parse(cel: &str) -> Result<Expression, String> {
    let parsed = PrattParser::new().parse(cel);
    let mut expression = parsed.map_err(|error| error.to_string())?;
    simplify(&mut expression);
    Ok(expression)
}

/// The programs that have been parsed, by their text. Shards have most of theirs in common.
#[derive(Default)]
pub(super) struct Programs(HashMap<String, Program>);

impl Programs {
    pub(super) fn parse(&mut self, cel: &str) -> Result<Program, String> {
        if let Some(known) = self.0.get(cel) {
            return Ok(known.clone());
        }
        let program = Program::parse(cel)?;
        self.0.insert(cel.into(), program.clone());
        Ok(program)
    }
}

/// Names and their values. An inner scope also sees the outer one's.
pub(super) struct Scope<'a>(Context<'a, 'static>);

impl Scope<'static> {
    pub(super) fn new() -> Result<Self, String> {
        static FUNCTIONS: LazyLock<Result<Arc<Env>, String>> = LazyLock::new(|| {
            environment()
                .map(Arc::new)
                .map_err(|error| error.to_string())
        });
        Ok(Self(Context::with_env(FUNCTIONS.clone()?)))
    }

    /// Gives a name the value of a program, for every request to read.
    pub(super) fn define_constant(&mut self, name: &str, program: &Program) -> Result<(), String> {
        let value = self.run(program)?;
        let value = match value.downcast_ref::<CelMap>() {
            Some(map) => Box::new(Table::from(map.clone())),
            None => value.into_owned(),
        };
        self.0.add_variable_as_val(name, value);
        Ok(())
    }

    /// Parses a match condition, and makes a constant of each list and map that it writes out.
    pub(super) fn condition(&mut self, condition: &Named) -> Result<Program, String> {
        let mut expression = parse(&condition.cel)?;
        for literal in literals::within(&mut expression) {
            let name = format!("@{}{}", condition.name, literal.id);
            self.define_constant(&name, &std::mem::take(literal).into())?;
            literal.expr = Expr::Ident(name);
        }
        Ok(expression.into())
    }
}

impl Scope<'_> {
    pub(super) fn inner(&self) -> Scope<'_> {
        Scope(self.0.new_inner_scope())
    }

    pub(super) fn set(&mut self, name: &str, value: &Json) {
        self.0.add_variable_as_val(name, from_json(value));
    }

    /// Gives a name the value of a program. If that fails, the name stays undefined.
    pub(super) fn define(&mut self, name: &str, program: &Program) {
        let value = cel::Value::resolve_val(&program.0, &self.0).map(CowVal::into_owned);
        if let Ok(value) = value {
            self.0.add_variable_as_val(name, value);
        }
    }

    pub(super) fn evaluate(&self, program: &Program) -> Result<Json, String> {
        Ok(to_json(&*self.run(program)?))
    }

    fn run<'e>(&'e self, program: &'e Program) -> Result<CowVal<'e, 'static>, String> {
        cel::Value::resolve_val(&program.0, &self.0).map_err(|error| error.to_string())
    }
}

/// The value of an expression that reads no variable.
pub(crate) fn constant(cel: &str) -> Result<Json, String> {
    Scope::new()?.evaluate(&Program::parse(cel)?)
}

/// A null field is left out, as the API server drops it before admission.
fn from_json(json: &Json) -> Box<dyn Val> {
    match json {
        Json::Null => Box::new(CelNull),
        Json::Bool(value) => Box::new(CelBool::from(*value)),
        Json::Number(number) => match number.as_i64() {
            Some(whole) => Box::new(CelInt::from(whole)),
            None => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Json::String(text) => Box::new(CelString::from(text.clone())),
        Json::Array(items) => Box::new(CelList::from(
            items.iter().map(from_json).collect::<Vec<_>>(),
        )),
        Json::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            let fields = present.map(|(key, value)| (key.clone().into(), from_json(value)));
            Box::new(Table::from(CelMap::from(fields.collect::<HashMap<_, _>>())))
        }
    }
}

/// Our expressions give only booleans, strings, and lists and maps of them.
fn to_json(value: &dyn Val) -> Json {
    if let Some(flag) = value.downcast_ref::<CelBool>() {
        (*flag.inner()).into()
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().into()
    } else if let Some(items) = value.downcast_ref::<CelList>() {
        items.iter().map(|item| to_json(&**item)).collect()
    } else if let Some(fields) = value.downcast_ref::<CelMap>() {
        let each = fields.iter().filter_map(|(key, value)| {
            Some((to_json(key.inner()).as_str()?.to_owned(), to_json(&**value)))
        });
        each.collect()
    } else {
        Json::Null
    }
}

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::default();
    env.add_extension(cel::extensions::strings)?;
    env.add_type(JsonPatch(Type::new_struct("JSONPatch".to_owned())))?;

    env.add_overload("int", "int", vec![INT_TYPE], |mut args| Ok(args.remove(0)))?;
    env.add_overload("string", "string_text", vec![STRING_TYPE], |mut args| {
        Ok(args.remove(0))
    })?;
    env.add_overload("string", "string_int", vec![INT_TYPE], |args| {
        Ok(CowVal::owned(CelString::from(
            get::<CelInt>(&args[0])?.inner().to_string(),
        )))
    })?;
    env.add_overload("size", "size_text", vec![STRING_TYPE], |args| {
        int(get::<CelString>(&args[0])?.chars().count() as i64)
    })?;
    env.add_overload("size", "size_list", vec![LIST_TYPE], |args| {
        int(get::<CelList>(&args[0])?.len() as i64)
    })?;

    let mut on_text =
        |name, op| env.add_member_overload(name, name, STRING_TYPE, vec![STRING_TYPE], op);
    on_text("contains", |args| {
        test(&args, |text, part| Ok(text.contains(part)))
    })?;
    on_text("startsWith", |args| {
        test(&args, |text, start| Ok(text.starts_with(start)))
    })?;
    on_text("matches", |args| {
        test(&args, |text, regex| {
            with_regex(regex, |it| it.is_match(text))
        })
    })?;
    on_text("find", |args| {
        let (text, regex) = (get::<CelString>(&args[0])?, get::<CelString>(&args[1])?);
        let found = with_regex(regex, |it| {
            it.find(text).map_or("", |found| found.as_str()).to_owned()
        })?;
        Ok(CowVal::owned(CelString::from(found)))
    })?;

    env.add_member_overload(
        "indexOf",
        "list_index_of",
        LIST_TYPE,
        vec![STRING_TYPE],
        |args| {
            let position = get::<CelList>(&args[0])?
                .iter()
                .position(|item| item.equals(&*args[1]));
            int(position.map_or(-1, |position| position as i64))
        },
    )?;
    env.add_member_overload("sum", "list_sum", LIST_TYPE, vec![], |args| {
        let items = get::<CelList>(&args[0])?.iter();
        int(items
            .filter_map(|item| item.downcast_ref::<CelInt>())
            .map(CelInt::inner)
            .sum())
    })?;
    Ok(env)
}

fn get<'a, 'v, T: FromVal<'a, 'v>>(value: &'a CowVal<'_, 'v>) -> Result<&'a T, ExecutionError> {
    value
        .downcast_ref()
        .ok_or_else(|| ExecutionError::InternalError("an overload got the wrong type".into()))
}

fn int<'b, 'v>(value: i64) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

fn test<'b, 'v>(
    args: &[CowVal<'b, 'v>],
    test: impl FnOnce(&str, &str) -> Result<bool, ExecutionError>,
) -> Outcome<'b, 'v> {
    let holds = test(get::<CelString>(&args[0])?, get::<CelString>(&args[1])?)?;
    Ok(CowVal::owned(CelBool::from(holds)))
}

/// Every regex comes from a policy, so the cache is no larger than the policies are.
fn with_regex<T>(pattern: &str, run: impl FnOnce(&Regex) -> T) -> Result<T, ExecutionError> {
    thread_local!(static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if let Some(regex) = compiled.get(pattern) {
            return Ok(run(regex));
        }
        let regex =
            Regex::new(pattern).map_err(|why| ExecutionError::function_error("matches", why))?;
        Ok(run(compiled.entry(pattern.into()).or_insert(regex)))
    })
}

/// `JSONPatch{…}`, as a map of its fields.
struct JsonPatch(Type);

impl StructType for JsonPatch {
    fn get_type(&self) -> &Type {
        &self.0
    }

    fn new_value<'v>(
        &self,
        fields: BTreeMap<String, CowVal<'_, 'v>>,
    ) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        let fields = fields
            .into_iter()
            .map(|(key, value)| (key.into(), value.into_owned()));
        Ok(Box::new(CelMap::from(fields.collect::<HashMap<_, _>>())))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::cel::Expr;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_evaluates_to_itself(text in r#"(\PC|['"\\\n\r\t\x00\u{85}\u{2028}])*"#) {
            let program = Program::parse(&Expr::from(&text).print()).unwrap();
            prop_assert_eq!(Scope::new().unwrap().evaluate(&program), Ok(text.into()));
        }
    }
}
