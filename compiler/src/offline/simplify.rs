//! Rewrites a parsed expression to one with the same value, which the `cel` crate runs sooner.

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::parser::Expression;

/// The name under which each variable is defined, with a dot and its own name after this.
const VARIABLES: &str = "variables";

pub(super) fn simplify(expression: &mut Expression) {
    operands(expression).into_iter().for_each(simplify);
    expression.expr = match std::mem::take(&mut expression.expr) {
        // It is only for the API server's type checker.
        Expr::Call(mut call) if call.func_name == "dyn" && call.args.len() == 1 => {
            call.args.remove(0).expr
        }
        Expr::Select(select) if !select.test => match &select.operand.expr {
            // Each variable is a name of its own, so that reading one copies no other.
            Expr::Ident(name) if name == VARIABLES => {
                Expr::Ident(format!("{VARIABLES}.{}", select.field))
            }
            // For `a.b.c`, the crate would first look in every scope for `a.b.c` and for `a.b`.
            _ => {
                let key = Expression {
                    id: expression.id,
                    expr: Expr::Literal(LiteralValue::String(select.field.into())),
                };
                Expr::Call(CallExpr {
                    func_name: operators::INDEX.into(),
                    target: None,
                    args: vec![*select.operand, key],
                })
            }
        },
        other => other,
    };
}

fn operands(expression: &mut Expression) -> Vec<&mut Expression> {
    let entries = match &mut expression.expr {
        Expr::Call(call) => {
            let target = call.target.as_deref_mut();
            return target.into_iter().chain(&mut call.args).collect();
        }
        Expr::Comprehension(each) => return vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => return list.elements.iter_mut().collect(),
        Expr::Select(select) => return vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => return Vec::new(),
        Expr::Map(map) => &mut map.entries,
        Expr::Struct(fields) => &mut fields.entries,
    };
    let values = entries.iter_mut().map(|entry| match &mut entry.expr {
        EntryExpr::MapEntry(it) => &mut it.value,
        EntryExpr::StructField(it) => &mut it.value,
    });
    values.collect()
}
