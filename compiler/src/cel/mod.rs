//! The part of CEL that we emit, as a tree. Only its printer turns text into CEL.
//!
//! It keeps to what Kubernetes 1.30 and the offline evaluator both have and agree on.

mod print;
mod variables;

use std::ops::{Add, Not};

pub(crate) use variables::{Named, VARIABLES, Variables, variable};

/// Code points in one expression.
pub(crate) const MAX_EXPRESSION: usize = 100_000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Expr {
    Bool(bool),
    Int(i64),
    Text(String),
    /// Text that is printed over several lines, each of which has a line end before and after it.
    Lines(Vec<String>),
    /// An identifier of ours. User text is always [`Expr::Text`].
    Name(String),
    Field(Box<Expr>, &'static str),
    Index(Box<Expr>, Box<Expr>),
    /// A function, or a method or macro when it has a target.
    Call(Option<Box<Expr>>, &'static str, Vec<Expr>),
    Not(Box<Expr>),
    /// Two or more operands, grouped from the left.
    Chain(Op, Vec<Expr>),
    /// The value beside the first condition that holds, or else the last value.
    Cases(Vec<(Expr, Expr)>, Box<Expr>),
    List(Vec<Expr>),
    Map(Vec<(String, Expr)>),
    /// A map that is printed one entry a line, with no byte to spare.
    Rows(Vec<Line>),
    /// The keys of such a map, as a list that is printed in the same way.
    Keys(Vec<Line>),
    Struct(&'static str, Vec<(&'static str, Expr)>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Line {
    Entry(String, Expr),
    Comment(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Op {
    Or,
    And,
    Eq,
    Ne,
    Lt,
    Le,
    In,
    Add,
    Sub,
    Rem,
}

pub(crate) fn name(identifier: &str) -> Expr {
    Expr::Name(identifier.into())
}

pub(crate) fn list<T: Into<Expr>>(items: impl IntoIterator<Item = T>) -> Expr {
    Expr::List(items.into_iter().map(Into::into).collect())
}

pub(crate) const EMPTY: Expr = Expr::List(Vec::new());

/// Kubernetes demands that its values all have one type.
pub(crate) fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Expr)>) -> Expr {
    let entries = fields.into_iter().map(|(key, value)| (key.into(), value));
    Expr::Map(entries.collect())
}

/// A record of strings, of which the type checker may know some only as `dyn`.
pub(crate) fn texts(fields: impl IntoIterator<Item = (&'static str, Expr)>) -> Expr {
    converted("string", fields)
}

/// A record whose values have several types.
pub(crate) fn dynamic(fields: impl IntoIterator<Item = (&'static str, Expr)>) -> Expr {
    converted("dyn", fields)
}

fn converted(to: &'static str, fields: impl IntoIterator<Item = (&'static str, Expr)>) -> Expr {
    let fields = fields.into_iter();
    record(fields.map(|(key, value)| (key, function(to, value))))
}

pub(crate) fn function(function: &'static str, argument: impl Into<Expr>) -> Expr {
    match (function, argument.into()) {
        ("string", text @ (Expr::Text(_) | Expr::Lines(_) | Expr::Call(None, "string", _))) => text,
        (_, argument) => Expr::Call(None, function, vec![argument]),
    }
}

pub(crate) fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
    conditions
        .into_iter()
        .fold(Expr::Bool(true), |all, next| all.and(next))
}

/// Leaves out the cases that cannot hold, so that a policy shows only the features that it uses.
pub(crate) fn cases(
    cases: impl IntoIterator<Item = (Expr, Expr)>,
    otherwise: impl Into<Expr>,
) -> Expr {
    let (mut kept, mut otherwise) = (Vec::new(), otherwise.into());
    for (condition, value) in cases {
        match condition {
            Expr::Bool(false) => {}
            Expr::Bool(true) => {
                otherwise = value;
                break;
            }
            condition => kept.push((condition, value)),
        }
    }
    if let Expr::Cases(more, last) = otherwise {
        kept.extend(more);
        otherwise = *last;
    }
    if kept.is_empty() {
        otherwise
    } else {
        Expr::Cases(kept, Box::new(otherwise))
    }
}

impl Expr {
    pub(crate) fn field(&self, field: &'static str) -> Self {
        Self::Field(Box::new(self.clone()), field)
    }

    /// Follows fields that are joined by dots.
    pub(crate) fn path(&self, path: &'static str) -> Self {
        path.split('.')
            .fold(self.clone(), |expr, field| expr.field(field))
    }

    pub(crate) fn has(&self, field: &'static str) -> Self {
        function("has", self.field(field))
    }

    pub(crate) fn at(&self, index: impl Into<Self>) -> Self {
        Self::Index(Box::new(self.clone()), Box::new(index.into()))
    }

    pub(crate) fn call<T: Into<Self>>(
        &self,
        method: &'static str,
        arguments: impl IntoIterator<Item = T>,
    ) -> Self {
        let arguments = arguments.into_iter().map(Into::into).collect();
        Self::Call(Some(Box::new(self.clone())), method, arguments)
    }

    pub(crate) fn matches(&self, regex: impl Into<Self>) -> Self {
        self.call("matches", [regex])
    }

    pub(crate) fn find(&self, regex: &str) -> Self {
        self.call("find", [regex])
    }

    /// Whether this text has another in it. `contains` is charged by the product of their lengths.
    /// The text must not be empty: Kubernetes 1.30 raises an error then.
    pub(crate) fn includes(&self, part: impl Into<Self>) -> Self {
        function("string", self)
            .call("indexOf", [part])
            .is_not(Self::Int(-1))
    }

    pub(crate) fn split(&self, separator: &str) -> Self {
        self.call("split", [separator])
    }

    pub(crate) fn size(&self) -> Self {
        function("size", self)
    }

    fn each(&self, macro_name: &'static str, item: &str, body: impl FnOnce(&Self) -> Self) -> Self {
        let item = name(item);
        let body = body(&item);
        self.call(macro_name, [item, body])
    }

    pub(crate) fn map(&self, item: &str, body: impl FnOnce(&Self) -> Self) -> Self {
        self.each("map", item, body)
    }

    pub(crate) fn exists(&self, item: &str, body: impl FnOnce(&Self) -> Self) -> Self {
        self.each("exists", item, body)
    }

    pub(crate) fn all(&self, item: &str, body: impl FnOnce(&Self) -> Self) -> Self {
        self.each("all", item, body)
    }

    /// A test that reads this value by a name. Kubernetes has no `cel.bind`.
    pub(crate) fn bind(&self, name: &str, test: impl FnOnce(&Self) -> Self) -> Self {
        list([self]).all(name, test)
    }

    pub(crate) fn filter(&self, item: &str, body: impl FnOnce(&Self) -> Self) -> Self {
        match body(&name(item)) {
            Self::Bool(true) => self.clone(),
            condition => self.call("filter", [name(item), condition]),
        }
    }

    fn chain(&self, op: Op, other: impl Into<Self>) -> Self {
        let associative = matches!(op, Op::And | Op::Or | Op::Add);
        let operands = [self.clone(), other.into()]
            .into_iter()
            .flat_map(|operand| match operand {
                Self::Chain(inner, operands) if associative && inner == op => operands,
                operand => vec![operand],
            });
        Self::Chain(op, operands.collect())
    }

    fn logic(&self, op: Op, deciding: bool, other: Self) -> Self {
        match (self, &other) {
            (Self::Bool(value), _) | (_, Self::Bool(value)) if *value == deciding => {
                deciding.into()
            }
            (Self::Bool(_), _) => other,
            (_, Self::Bool(_)) => self.clone(),
            _ => self.chain(op, other),
        }
    }

    pub(crate) fn and(&self, other: impl Into<Self>) -> Self {
        self.logic(Op::And, false, other.into())
    }

    pub(crate) fn or(&self, other: impl Into<Self>) -> Self {
        self.logic(Op::Or, true, other.into())
    }

    pub(crate) fn is(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Eq, other)
    }

    pub(crate) fn is_not(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Ne, other)
    }

    pub(crate) fn is_in(&self, container: impl Into<Self>) -> Self {
        self.chain(Op::In, container)
    }

    pub(crate) fn below(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Lt, other)
    }

    pub(crate) fn at_most(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Le, other)
    }

    pub(crate) fn minus(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Sub, other)
    }

    pub(crate) fn modulo(&self, other: impl Into<Self>) -> Self {
        self.chain(Op::Rem, other)
    }

    pub(crate) fn then(&self, value: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        cases([(self.clone(), value.into())], otherwise)
    }

    /// The first item of a list of strings, or the empty string.
    pub(crate) fn first_text(&self) -> Self {
        (self.clone() + list([""])).at(0)
    }
}

impl<T: Into<Self>> Add<T> for Expr {
    type Output = Self;

    fn add(self, other: T) -> Self {
        self.chain(Op::Add, other)
    }
}

impl Not for Expr {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Bool(value) => Self::Bool(!value),
            Self::Not(inner) => *inner,
            Self::Chain(Op::Eq, operands) => Self::Chain(Op::Ne, operands),
            Self::Chain(Op::Ne, operands) => Self::Chain(Op::Eq, operands),
            // Spares the reader a double negative.
            Self::Chain(Op::And, operands) if matches!(operands.last(), Some(Self::Not(_))) => {
                operands
                    .into_iter()
                    .fold(false.into(), |any: Self, next| any.or(!next))
            }
            Self::Chain(Op::Or, operands) if matches!(operands.first(), Some(Self::Not(_))) => {
                all(operands.into_iter().map(Not::not))
            }
            other => Self::Not(Box::new(other)),
        }
    }
}

macro_rules! literals {
    ($($from:ty => |$value:ident| $expr:expr,)*) => {$(
        impl From<$from> for Expr {
            fn from($value: $from) -> Self {
                $expr
            }
        }
    )*};
}
literals! {
    bool => |value| Self::Bool(value),
    usize => |value| Self::Int(value as i64),
    &str => |value| Self::Text(value.into()),
    &String => |value| Self::Text(value.clone()),
    String => |value| Self::Text(value),
    &Expr => |value| value.clone(),
}
