//! Two changes to a parsed expression: its loops count their steps, and `predicate.Data` is read
//! as JSON where the expression looks inside it.
//!
//! The names that are added start with `@`, so an expression cannot mention or shadow them.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, operators};

/// A variable that is true while the budget lasts, and an error afterwards.
pub(super) const STEP: &str = "@step";
/// A variable that holds the JSON in `predicate.Data`.
pub(super) const DATA: &str = "@data";

/// Returns whether the result uses [`DATA`].
pub(super) fn rewrite(node: &mut IdedExpr) -> bool {
    let mut uses_data = false;
    if let Some(container) = container_of(&mut node.expr).filter(|inner| is_data(inner)) {
        container.expr = Expr::Ident(DATA.into());
        uses_data = true;
    }
    for child in children(&mut node.expr) {
        uses_data |= rewrite(child);
    }
    if let Expr::Comprehension(comprehension) = &mut node.expr {
        count_steps(comprehension);
    }
    uses_data
}

/// The map or list that an expression looks inside. On a text, each of these would be an error.
fn container_of(expr: &mut Expr) -> Option<&mut IdedExpr> {
    match expr {
        Expr::Select(select) => Some(&mut select.operand),
        Expr::Comprehension(comprehension) => Some(&mut comprehension.iter_range),
        Expr::Call(call) => match call.func_name.as_str() {
            operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT => {
                call.args.first_mut()
            }
            operators::IN => call.args.last_mut(),
            _ => None,
        },
        _ => None,
    }
}

fn is_data(node: &IdedExpr) -> bool {
    let Expr::Select(select) = &node.expr else {
        return false;
    };
    let is_predicate = matches!(&select.operand.expr, Expr::Ident(name) if name == "predicate");
    is_predicate && select.field == "Data" && !select.test
}

fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Comprehension(comprehension) => {
            let ComprehensionExpr {
                iter_range,
                accu_init,
                loop_cond,
                loop_step,
                result,
                ..
            } = &mut **comprehension;
            vec![iter_range, accu_init, loop_cond, loop_step, result]
        }
        Expr::Map(map) => {
            let both = map.entries.iter_mut().map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            both.flatten().collect()
        }
        _ => Vec::new(),
    }
}

/// `all` and `exists` put off an error in their step, so they count in their condition. `map` and
/// `filter` run in linear time only while they keep the shape that the cel crate looks for.
fn count_steps(comprehension: &mut ComprehensionExpr) {
    let accumulator = variable(&comprehension.accu_var);
    let is_endless = matches!(comprehension.loop_cond.expr, Expr::Literal(_));
    let counted = match &mut comprehension.loop_step {
        _ if !is_endless => &mut comprehension.loop_cond,
        IdedExpr {
            expr: Expr::Call(call),
            ..
        } if call.func_name == operators::CONDITIONAL => &mut call.args[0],
        step => step,
    };
    let args = vec![variable(STEP), std::mem::take(counted), accumulator];
    counted.expr = Expr::Call(CallExpr {
        func_name: operators::CONDITIONAL.into(),
        target: None,
        args,
    });
}

fn variable(name: &str) -> IdedExpr {
    IdedExpr {
        id: 0,
        expr: Expr::Ident(name.into()),
    }
}
