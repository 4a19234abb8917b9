//! Finds the lists and maps that an expression writes out in full.
//!
//! The `cel` crate builds those on every evaluation, and the list of current images is long.

use cel::common::ast::{EntryExpr, Expr};
use cel::parser::Expression;

/// Those among the operands of calls and macros, which is where a match condition has them.
pub(super) fn within(expression: &mut Expression) -> Vec<&mut Expression> {
    if is_literal_collection(expression) {
        return vec![expression];
    }
    let operands = match &mut expression.expr {
        Expr::Call(call) => call.args.iter_mut().collect(),
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        _ => Vec::new(),
    };
    operands.into_iter().flat_map(within).collect()
}

fn is_literal_collection(expression: &Expression) -> bool {
    let is_literal = |it: &Expression| matches!(it.expr, Expr::Literal(_));
    match &expression.expr {
        Expr::List(list) => list.elements.iter().all(is_literal),
        Expr::Map(map) => map.entries.iter().all(|entry| {
            matches!(&entry.expr, EntryExpr::MapEntry(it) if is_literal(&it.key) && is_literal(&it.value))
        }),
        _ => false,
    }
}
