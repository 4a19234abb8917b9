//! Prints a CEL tree for people to read. This is the only place where text is quoted.

use std::fmt::Write;

use super::{Expr, Line, Op, VARIABLES};

const WIDTH: usize = 100;

/// How tightly an expression binds. A looser one gets parentheses inside a tighter one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Cases,
    Or,
    And,
    Relation,
    Sum,
    Product,
    Not,
    Member,
}

impl Op {
    fn describe(self) -> (&'static str, Binding, Binding) {
        // The symbol, how it binds, and how its operands must. `a || b && c` is left to nobody's
        // memory of precedence.
        match self {
            Self::Or => ("||", Binding::Or, Binding::Relation),
            Self::And => ("&&", Binding::And, Binding::Relation),
            Self::Eq => ("==", Binding::Relation, Binding::Sum),
            Self::Ne => ("!=", Binding::Relation, Binding::Sum),
            Self::Lt => ("<", Binding::Relation, Binding::Sum),
            Self::Le => ("<=", Binding::Relation, Binding::Sum),
            Self::In => ("in", Binding::Relation, Binding::Sum),
            Self::Add => ("+", Binding::Sum, Binding::Product),
            Self::Sub => ("-", Binding::Sum, Binding::Product),
            Self::Rem => ("%", Binding::Product, Binding::Not),
        }
    }
}

impl Expr {
    /// ASCII only, so its length is its size in code points.
    pub(crate) fn print(&self) -> String {
        let mut printer = Printer::default();
        printer.expr(self, Binding::Cases);
        printer.out
    }

    /// As a value of [`Self::Rows`] is printed: with no space to spare.
    pub(crate) fn as_row(&self) -> String {
        let mut printer = Printer::flat();
        printer.row(self);
        printer.out
    }

    fn binding(&self) -> Binding {
        match self {
            Self::Cases(..) => Binding::Cases,
            Self::Chain(op, _) => op.describe().1,
            Self::Not(_) => Binding::Not,
            _ => Binding::Member,
        }
    }

    fn on_one_line(&self) -> String {
        let mut printer = Printer::flat();
        printer.layout(self);
        printer.out
    }
}

#[derive(Default)]
struct Printer {
    out: String,
    indent: usize,
    /// Whether optional line breaks are left out.
    flat: bool,
}

impl Printer {
    fn flat() -> Self {
        Self {
            flat: true,
            ..Self::default()
        }
    }

    fn expr(&mut self, expr: &Expr, at_least: Binding) {
        if expr.binding() < at_least {
            self.out.push('(');
            self.indented(|it| it.expr(expr, Binding::Cases));
            return self.out.push(')');
        }
        if !self.flat && !matches!(expr, Expr::Rows(_) | Expr::Keys(_)) {
            let line = expr.on_one_line();
            if self.fits(&line) {
                return self.out.push_str(&line);
            }
        }
        self.layout(expr);
    }

    fn layout(&mut self, expr: &Expr) {
        match expr {
            Expr::Bool(value) => self.out.push_str(&value.to_string()),
            Expr::Int(value) => self.out.push_str(&value.to_string()),
            Expr::Text(text) => self.quote(text),
            Expr::Lines(lines) => self.lines(lines),
            Expr::Name(name) => self.out.push_str(name),
            Expr::Field(target, field) => {
                self.expr(target, Binding::Member);
                self.push([".", field]);
            }
            Expr::Index(target, index) => {
                self.expr(target, Binding::Member);
                self.out.push('[');
                self.expr(index, Binding::Cases);
                self.out.push(']');
            }
            Expr::Call(target, method, arguments) => {
                self.call(target.as_deref(), method, arguments)
            }
            Expr::Not(inner) => {
                self.out.push('!');
                self.expr(inner, Binding::Member);
            }
            Expr::Chain(op, operands) => self.chain(*op, operands),
            Expr::Cases(cases, otherwise) => self.cases(cases, otherwise),
            Expr::List(items) => {
                self.block("[", items, "]", |it, item| it.expr(item, Binding::Cases))
            }
            Expr::Map(entries) => self.block("{", entries, "}", |it, (key, value)| {
                it.quote(key);
                it.value(value);
            }),
            Expr::Struct(name, fields) => {
                self.out.push_str(name);
                self.block("{", fields, "}", |it, (field, value)| {
                    it.out.push_str(field);
                    it.value(value);
                });
            }
            Expr::Rows(lines) => self.rows("{", lines, "}", Self::entry),
            Expr::Keys(lines) => self.rows("[", lines, "]", |printer, key, _| printer.quote(key)),
        }
    }

    fn call(&mut self, target: Option<&Expr>, method: &str, arguments: &[Expr]) {
        let Some(target) = target else {
            return self.arguments(method, arguments);
        };
        self.expr(target, Binding::Member);
        let step = |it: &mut Self| {
            it.out.push('.');
            it.arguments(method, arguments);
        };
        // A pipeline that takes several lines gets a line for each step.
        if self.flat || !matches!(target, Expr::Call(Some(_), ..) | Expr::Chain(..)) {
            return step(self);
        }
        self.indented(|it| {
            it.line_break("");
            step(it);
        });
    }

    fn arguments(&mut self, method: &str, arguments: &[Expr]) {
        self.push([method, "("]);
        for (position, argument) in arguments.iter().enumerate() {
            self.out.push_str(if position > 0 { ", " } else { "" });
            let opens_a_block = matches!(argument, Expr::Map(_) | Expr::Struct(..));
            if self.flat || opens_a_block || self.fits(&argument.on_one_line()) {
                self.expr(argument, Binding::Cases);
            } else {
                self.indented(|it| {
                    it.line_break("");
                    it.expr(argument, Binding::Cases);
                });
            }
        }
        self.out.push(')');
    }

    fn chain(&mut self, op: Op, operands: &[Expr]) {
        let (symbol, binding, inner) = op.describe();
        for (position, operand) in operands.iter().enumerate() {
            if position > 0 {
                let stays = match binding {
                    Binding::Or | Binding::And => false,
                    Binding::Sum => {
                        !self.flat && self.fits(&format!(" + {}", operand.on_one_line()))
                    }
                    _ => true,
                };
                if stays {
                    self.out.push(' ')
                } else {
                    self.line_break(" ")
                }
                self.push([symbol, " "]);
            }
            self.expr(operand, inner);
        }
    }

    fn cases(&mut self, cases: &[(Expr, Expr)], otherwise: &Expr) {
        for (condition, value) in cases {
            self.indented(|it| {
                it.expr(condition, Binding::Or);
                let stays = !it.flat && it.fits(&format!(" ? ({})", value.on_one_line()));
                if stays {
                    it.out.push(' ')
                } else {
                    it.line_break(" ")
                }
                it.out.push_str("? ");
                it.indented(|it| it.expr(value, Binding::Or));
            });
            self.line_break(" ");
            self.out.push_str(": ");
        }
        self.indented(|it| it.expr(otherwise, Binding::Or));
    }

    fn block<T>(&mut self, open: &str, items: &[T], close: &str, item: impl Fn(&mut Self, &T)) {
        self.out.push_str(open);
        self.indented(|it| {
            for (position, each) in items.iter().enumerate() {
                it.out.push_str(if position > 0 { "," } else { "" });
                it.line_break(if position > 0 { " " } else { "" });
                item(it, each);
            }
        });
        self.line_break("");
        self.out.push_str(close);
    }

    fn value(&mut self, value: &Expr) {
        self.out.push_str(": ");
        let hangs = matches!(value, Expr::Cases(..) | Expr::Chain(..));
        if hangs && !self.flat && !self.fits(&value.on_one_line()) {
            return self.indented(|it| {
                it.line_break("");
                it.expr(value, Binding::Cases);
            });
        }
        self.expr(value, Binding::Cases);
    }

    /// Every row ends in a comma, so that adding one changes no other line.
    fn rows(&mut self, open: &str, lines: &[Line], close: &str, entry: fn(&mut Self, &str, &Expr)) {
        self.push([open, "\n"]);
        for line in lines {
            match line {
                Line::Entry(key, value) => {
                    entry(self, key, value);
                    self.out.push(',');
                }
                Line::Comment(text) => {
                    self.out.push_str("// ");
                    self.escape(text);
                }
            }
            self.out.push('\n');
        }
        self.out.push_str(close);
    }

    fn entry(&mut self, key: &str, value: &Expr) {
        self.quote(key);
        self.out.push(':');
        self.row(value);
    }

    fn row(&mut self, value: &Expr) {
        match value {
            Expr::List(items) => self.packed("[", items, "]", Self::row),
            Expr::Map(entries) => self.packed("{", entries, "}", |printer, (key, value)| {
                printer.entry(key, value)
            }),
            other => self.layout(other),
        }
    }

    fn packed<T>(&mut self, open: &str, items: &[T], close: &str, item: impl Fn(&mut Self, &T)) {
        self.out.push_str(open);
        for (position, each) in items.iter().enumerate() {
            self.out.push_str(if position > 0 { "," } else { "" });
            item(self, each);
        }
        self.out.push_str(close);
    }

    fn quote(&mut self, text: &str) {
        self.out.push('\'');
        self.escape(text);
        self.out.push('\'');
    }

    fn lines(&mut self, lines: &[String]) {
        self.out.push_str("'''\n");
        for line in lines {
            self.escape(line);
            self.out.push('\n');
        }
        self.out.push_str("'''");
    }

    fn escape(&mut self, text: &str) {
        // A stored gate is searched for that word, so no text may spell it.
        let hides_parentheses = text.contains(VARIABLES);
        for c in text.chars() {
            // Writing to a string cannot fail.
            let _ = match c {
                '\'' | '\\' => write!(self.out, "\\{c}"),
                '(' if hides_parentheses => self.out.write_str(r"\u0028"),
                ' '..='~' => self.out.write_char(c),
                '\0'..='\u{ffff}' => write!(self.out, "\\u{:04x}", u32::from(c)),
                _ => write!(self.out, "\\U{:08x}", u32::from(c)),
            };
        }
    }

    fn push<const N: usize>(&mut self, parts: [&str; N]) {
        self.out.extend(parts);
    }

    fn fits(&self, text: &str) -> bool {
        let column = self.out.len() - self.out.rfind('\n').map_or(0, |end| end + 1);
        column + text.len() <= WIDTH && !text.contains('\n')
    }

    fn line_break(&mut self, when_flat: &str) {
        if self.flat {
            return self.out.push_str(when_flat);
        }
        self.out.truncate(self.out.trim_end_matches(' ').len());
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n("  ", self.indent));
    }

    fn indented(&mut self, print: impl FnOnce(&mut Self)) {
        self.indent += 1;
        print(self);
        self.indent -= 1;
    }
}

#[cfg(test)]
mod tests {
    use crate::cel::{Expr, name};

    #[test]
    fn parentheses_keep_the_shape_of_the_tree() {
        let [a, b, c] = ["a", "b", "c"].map(name);
        for (tree, text) in [
            (a.or(&b).and(&c), "(a || b) && c"),
            (!a.below(&b), "!(a < b)"),
            (!a.and(!b.clone()), "!a || b"),
            (!(!a.clone()).or(&b), "a && !b"),
            (a.minus(b.minus(&c)), "a - (b - c)"),
            ((a.clone() + &b).at(0), "(a + b)[0]"),
            (
                a.then(b.then(1, 2), c.then(3, 4)),
                "a ? (b ? 1 : 2) : c ? 3 : 4",
            ),
            (a.then(1, 2) + &b, "(a ? 1 : 2) + b"),
        ] {
            assert_eq!(tree.print(), text);
        }
    }

    #[test]
    fn text_is_printed_as_one_ascii_literal() {
        let printed = Expr::from("a' || '\\\n\u{2028}é😀").print();
        assert_eq!(
            Expr::from("dyn(variables).a").print(),
            r"'dyn\u0028variables).a'"
        );
        assert_eq!(printed, r"'a\' || \'\\\u000a\u2028\u00e9\U0001f600'");
    }
}
