//! Runs CEL on a stand-in for the Pod.

mod calls;
mod documents;
mod loops;

use cel::common::ast::{Expr, LiteralValue, SelectExpr};
use cel::parser::{Expression, PrattParser};

use super::truth::Truth;
use super::value::Value;
use super::{Variables, request};
use crate::formula::{Read, each};
use crate::input::{Field, Input};

const MAX_NODES: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Cel<'a> {
    variables: Variables,
    input: &'a Input,
}

impl<'a> Cel<'a> {
    /// With the variables that every admission policy has.
    pub(crate) fn new(input: &'a Input) -> Self {
        let mut variables = Variables::default();
        variables.set("object", Ok(request::object()));
        variables.set("request", Ok(request::request()));
        variables.set("namespaceObject", Ok(request::namespace_object()));
        Self { variables, input }
    }

    pub(crate) fn set(&mut self, name: &str, value: Read<Value>) {
        self.variables.set(name, value);
    }

    /// Adds a policy's `variables`, each of which may use those before it.
    pub(crate) fn declare(&mut self, variables: Field<'_>) {
        for variable in variables.items() {
            let value = self.value(variable.get("expression").text());
            self.set(&format!("variables.{}", variable.get("name").text()), value);
        }
    }

    pub(crate) fn value(&self, source: &str) -> Read<Value> {
        let parser = PrattParser::new()
            .enable_optional_syntax(true)
            .max_expression_node_count(MAX_NODES);
        let parsed = parser
            .parse(source)
            .map_err(|_| "it is not valid CEL, or is too long")?;
        self.evaluate(&parsed)
    }

    /// Whether all the `expression`s of a list hold, as `matchConditions` must.
    pub(crate) fn all(&self, list: Field<'_>) -> Read<Truth> {
        let holds = |item: Field<'_>| self.value(item.get("expression").text())?.truth();
        each(list.items(), holds).map(Truth::all)
    }

    fn with(&self, name: &str, value: Value) -> Self {
        Self {
            variables: self.variables.with(name, value),
            input: self.input,
        }
    }

    fn evaluate(&self, expression: &Expression) -> Read<Value> {
        self.variables.step(|| match &expression.expr {
            Expr::Literal(literal) => constant(literal),
            Expr::Ident(name) => self.variables.get(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(comprehension) => self.comprehension(comprehension),
            Expr::List(list) if list.optional_indices.is_empty() => {
                each(&list.elements, |item| self.evaluate(item)).map(Value::List)
            }
            Expr::Map(map) => self.map(&map.entries),
            _ => Err("it builds an object".into()),
        })
    }

    fn select(&self, select: &SelectExpr) -> Read<Value> {
        if !select.test && is_name(&select.operand, "variables") {
            return self.variables.get(&format!("variables.{}", select.field));
        }
        let parent = self.evaluate(&select.operand)?;
        if !select.test {
            return parent.field(&select.field);
        }
        parent.map(&mut |parent| match parent {
            Value::Data(data) => Ok(Value::Data(
                data.derived(format!("has({}.{})", data.cel, select.field)),
            )),
            _ => Ok(parent.field(&select.field)?.is_there().into()),
        })
    }

    fn map(&self, entries: &[cel::common::ast::IdedEntryExpr]) -> Read<Value> {
        let entries = each(entries, |entry| match &entry.expr {
            cel::common::ast::EntryExpr::MapEntry(entry) if !entry.optional => Ok((
                self.evaluate(&entry.key)?.text()?.into(),
                self.evaluate(&entry.value)?,
            )),
            _ => Err("it builds an object".into()),
        });
        entries.map(Value::Map)
    }
}

fn is_name(expression: &Expression, name: &str) -> bool {
    matches!(&expression.expr, Expr::Ident(found) if found == name)
}

fn constant(literal: &LiteralValue) -> Read<Value> {
    const UNUSUAL: &str = "it has a constant of an unusual type";
    Ok(match literal {
        LiteralValue::Boolean(flag) => (*flag.inner()).into(),
        LiteralValue::Int(number) => Value::Number((*number.inner()).into()),
        LiteralValue::UInt(number) => Value::Number((*number.inner()).into()),
        LiteralValue::Double(number) => {
            Value::Number(serde_json::Number::from_f64(*number.inner()).ok_or(UNUSUAL)?)
        }
        LiteralValue::String(text) => Value::Text(text.inner().into()),
        LiteralValue::Null => Value::Null,
        LiteralValue::Bytes(_) => return Err(UNUSUAL.into()),
    })
}
