//! CEL's `all`, `exists`, `map` and `filter`. The parser has already turned each into a fold, so they
//! are told apart by the fold's step.

use cel::common::ast::{ComprehensionExpr, Expr, operators};
use cel::parser::Expression;

use super::Cel;
use crate::formula::Read;

use crate::expression::data::Data;
use crate::expression::value::Value;

enum Loop<'e> {
    All(&'e Expression),
    Exists(&'e Expression),
    /// Its filter, if it has one, and what each item becomes.
    Map(Option<&'e Expression>, &'e Expression),
}

impl<'e> Loop<'e> {
    fn of(step: &'e Expression) -> Option<Self> {
        let Expr::Call(call) = &step.expr else {
            return None;
        };
        match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::LOGICAL_AND, [_, condition]) => Some(Self::All(condition)),
            (operators::LOGICAL_OR, [_, condition]) => Some(Self::Exists(condition)),
            (operators::ADD, [_, added]) => match &added.expr {
                Expr::List(added) => Some(Self::Map(None, added.elements.first()?)),
                _ => None,
            },
            (operators::CONDITIONAL, [filter, step, _]) => match Self::of(step)? {
                Self::Map(_, item) => Some(Self::Map(Some(filter), item)),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Cel<'_> {
    pub(super) fn comprehension(&self, fold: &ComprehensionExpr) -> Read<Value> {
        let kind = Loop::of(&fold.loop_step).ok_or("it counts the items of a list")?;
        let run = |body, item| self.with(&fold.iter_var, item).evaluate(body);
        let list = self.evaluate(&fold.iter_range)?;
        if let Value::Data(data) = &list {
            return self.over_data(data, &fold.iter_var, &kind);
        }
        match kind {
            Loop::All(body) => Ok(list.all(&mut |item| run(body, item)?.truth())?.into()),
            Loop::Exists(body) => Ok(list.any(&mut |item| run(body, item)?.truth())?.into()),
            Loop::Map(filter, body) => list.project(&mut |item| {
                let mapped = run(body, item.clone())?;
                // A missing item would drop out of the list, where CEL would end in an error.
                if mapped.is_there() != true.into() {
                    return Err("it maps a list to a field that can be absent".into());
                }
                let Some(filter) = filter else {
                    return Ok(mapped);
                };
                Ok(mapped.only_if(!run(filter, item)?.truth()?.fails))
            }),
        }
    }

    /// A loop over a list in a document stays a loop, in the CEL that is run at approval.
    fn over_data(&self, list: &Data, variable: &str, kind: &Loop<'_>) -> Read<Value> {
        // The suffix keeps it from hiding `config` or `predicate`.
        let name = format!("{variable}_");
        let inner = self.with(variable, Value::Data(list.derived(name.clone())));
        let condition = |body| inner.evaluate(body)?.truth()?.holds.to_cel();
        let (function, body) = match kind {
            Loop::All(body) => ("all", condition(body)?),
            Loop::Exists(body) => ("exists", condition(body)?),
            Loop::Map(Some(filter), item) if super::is_name(item, variable) => {
                ("filter", condition(filter)?)
            }
            Loop::Map(..) => return Err("it maps a list inside a document".into()),
        };
        let cel = format!("{}.{function}({name}, {body})", list.cel);
        Ok(Value::Data(list.derived(cel)))
    }
}
