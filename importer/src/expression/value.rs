//! What an expression stands for, when the Pod that it will see is not known yet.

use preclear_model::policy::{LabelRequirement, Operator};
use serde_json::{Number, Value as Json};

use super::data::Data;
use super::text::Subject;
use super::truth::Truth;
use crate::formula::{Atom, Formula, Lists, Owner, Read, Signatures, each};
use crate::input::Input;

const NOT_A_LIST: &str = "it loops over something other than containers or constants";

#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    /// An absent field. To use it is an error, unless a default takes its place.
    Missing,
    Null,
    Bool(Truth),
    Text(String),
    Number(Number),
    List(Vec<Value>),
    /// A map with just these entries.
    Map(Vec<(String, Value)>),
    /// An object that has other fields too, which a policy cannot see.
    Object(Vec<(&'static str, Value)>),
    /// The first value where the formula holds, and the second elsewhere.
    Choice(Formula, Box<Value>, Box<Value>),
    Subject(Subject),
    /// A subject, split at a character.
    Pieces(Subject, char),
    /// The number of such pieces, less one: the index of the last.
    LastIndex(Subject, char),
    /// The number of such pieces.
    PieceCount(Subject, char),
    Labels(Owner),
    /// A list with an item for each container.
    Each(Each),
    /// A map with an entry for each container, under its name.
    ByName(Each),
    /// The number of containers in these lists for which the formula holds.
    Count(Lists, Formula),
    /// The image, as Kyverno's CEL library parses it.
    Parsed,
    Data(Data),
    /// The time since the one in a document.
    Age(Data),
    /// The time so long before now, such as `24h`.
    Ago(String),
    /// How many of these signatures there are.
    Signatures(Signatures),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Each {
    pub lists: Lists,
    /// The containers that have an item.
    pub filter: Formula,
    pub item: Box<Value>,
}

impl<T: Into<Truth>> From<T> for Value {
    fn from(truth: T) -> Self {
        Self::Bool(truth.into())
    }
}

impl Value {
    pub(crate) const EMPTY: Self = Self::List(Vec::new());

    pub(crate) fn constant(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => (*flag).into(),
            Json::Number(number) => Self::Number(number.clone()),
            Json::String(text) => Self::Text(text.clone()),
            Json::Array(items) => Self::List(items.iter().map(Self::constant).collect()),
            Json::Object(entries) => {
                let entry = |(key, value): (&String, _)| (key.clone(), Self::constant(value));
                Self::Map(entries.iter().map(entry).collect())
            }
        }
    }

    /// An object that an expression reads. Never a Secret, since the value can end up printed.
    pub(crate) fn of_object(input: &Input, kind: &str, namespace: &str, name: &str) -> Read<Self> {
        if kind == "Secret" {
            return Err("it reads a Secret".into());
        }
        let missing = || format!("the input does not hold the {kind} `{name}` exactly once");
        let object = input.object(kind, namespace, name).ok_or_else(missing)?;
        Ok(Self::constant(&object.to_json()))
    }

    pub(crate) fn choice(condition: Formula, then: Self, otherwise: Self) -> Self {
        match (then, otherwise) {
            (then, otherwise) if condition == Formula::TRUE || then == otherwise => then,
            (_, otherwise) if condition == Formula::FALSE => otherwise,
            // Inside a branch, its condition is settled.
            (Self::Choice(inner, then, _), otherwise) if inner == condition => {
                Self::choice(condition, *then, otherwise)
            }
            // A list that is absent has no containers anyway.
            (Self::Each(each), Self::List(none))
                if none.is_empty() && condition == Atom::HasList(each.lists).into() =>
            {
                Self::Each(each)
            }
            (then, otherwise) => Self::Choice(condition, Box::new(then), Box::new(otherwise)),
        }
    }

    pub(crate) fn only_if(self, condition: Formula) -> Self {
        Self::choice(condition, self, Self::Missing)
    }

    /// Applies an operation to each value that this can be. A missing one stays missing.
    pub(crate) fn map(self, operation: &mut dyn FnMut(Self) -> Read<Self>) -> Read<Self> {
        match self {
            Self::Missing => Ok(self),
            Self::Choice(condition, then, otherwise) => {
                let then = then.map(operation)?;
                Ok(Self::choice(condition, then, otherwise.map(operation)?))
            }
            _ => operation(self),
        }
    }

    pub(crate) fn map_with(
        self,
        other: &Self,
        operation: &mut dyn FnMut(Self, Self) -> Read<Self>,
    ) -> Read<Self> {
        self.map(&mut |left| {
            other
                .clone()
                .map(&mut |right| operation(left.clone(), right))
        })
    }

    pub(crate) fn is_there(&self) -> Formula {
        match self {
            Self::Missing => Formula::FALSE,
            Self::Choice(condition, then, otherwise) => {
                condition.choose(then.is_there(), otherwise.is_there())
            }
            _ => Formula::TRUE,
        }
    }

    pub(crate) fn or(self, default: &Self) -> Self {
        match self {
            Self::Missing => default.clone(),
            Self::Choice(condition, then, otherwise) => {
                Self::choice(condition, then.or(default), otherwise.or(default))
            }
            _ => self,
        }
    }

    /// What it is wherever it is there.
    pub(crate) fn where_there(self) -> Self {
        match self {
            Self::Choice(_, then, otherwise) if *otherwise == Self::Missing => then.where_there(),
            _ => self,
        }
    }

    pub(crate) fn truth(self) -> Read<Truth> {
        match self {
            Self::Bool(truth) => Ok(truth),
            Self::Missing => Ok(Truth::ERROR),
            Self::Data(data) => Ok(data.truth()),
            Self::Choice(condition, then, otherwise) => {
                Ok(Truth::choice(&condition, then.truth()?, otherwise.truth()?))
            }
            _ => Err("something that is not true or false is used as a condition".into()),
        }
    }

    pub(crate) fn text(&self) -> Read<&str> {
        match self {
            Self::Text(text) => Ok(text),
            _ => Err("it needs text that is known only in the cluster".into()),
        }
    }

    pub(crate) fn field(self, name: &str) -> Read<Self> {
        let unknown = || format!("it reads `{name}`, which Preclear does not judge");
        self.map(&mut |value| match value {
            Self::Null => Ok(Self::Missing),
            Self::Map(entries) => Ok(entry(entries, name).unwrap_or(Self::Missing)),
            Self::Object(fields) => entry(fields, name).ok_or_else(unknown),
            Self::Labels(owner) => {
                let exists = LabelRequirement {
                    key: name.into(),
                    operator: Operator::Exists,
                    values: Vec::new(),
                };
                let label = Self::Subject(Subject::Label(owner, name.into()));
                Ok(label.only_if(Atom::Label(owner, exists).into()))
            }
            Self::Data(data) => Ok(Self::Data(data.field(name))),
            _ => Err(unknown()),
        })
    }

    /// Whether a condition holds for every item of a list.
    pub(crate) fn all(self, condition: &mut dyn FnMut(Self) -> Read<Truth>) -> Read<Truth> {
        let each_list = &mut |list| match list {
            Self::List(items) => {
                let outcomes = each(items, |item| {
                    let is_absent = Truth::from(!item.is_there());
                    Ok(Truth::any([is_absent, condition(item.where_there())?]))
                });
                Ok(Truth::all(outcomes?).into())
            }
            Self::Each(list) => {
                let Truth { holds, fails } = condition(*list.item)?;
                if holds.mentions(|atom| matches!(atom, Atom::SomeImage(..))) {
                    return Err("it compares one container with others".into());
                }
                Ok(Self::Bool(Truth {
                    holds: !Formula::some_image(list.lists, list.filter.clone().and(!holds)),
                    fails: Formula::some_image(list.lists, list.filter.and(fails)),
                }))
            }
            _ => Err(NOT_A_LIST.into()),
        };
        self.map(each_list)?.truth()
    }

    pub(crate) fn any(self, condition: &mut dyn FnMut(Self) -> Read<Truth>) -> Read<Truth> {
        Ok(!self.all(&mut |item| Ok(!condition(item)?))?)
    }

    /// Transforms each item of a list, and leaves out those that become missing.
    pub(crate) fn project(self, transform: &mut dyn FnMut(Self) -> Read<Self>) -> Read<Self> {
        self.map(&mut |list| match list {
            Self::List(items) => {
                let mut items = each(items, |item| item.map(transform))?;
                items.retain(|item| *item != Self::Missing);
                Ok(Self::List(items))
            }
            Self::Each(mut list) => {
                let item = transform(*list.item)?;
                list.filter = list.filter.and(item.is_there());
                list.item = Box::new(item.where_there());
                Ok(Self::Each(list))
            }
            _ => Err(NOT_A_LIST.into()),
        })
    }

    /// A measure of the work that it takes to copy.
    pub(crate) fn size(&self) -> usize {
        1 + match self {
            Self::Bool(truth) => truth.holds.size() + truth.fails.size(),
            Self::Text(text) | Self::Data(Data { cel: text, .. }) => text.len() / 8,
            Self::List(items) => items.iter().map(Self::size).sum(),
            Self::Map(entries) => entries.iter().map(|(_, value)| value.size()).sum(),
            Self::Choice(condition, then, otherwise) => {
                condition.size() + then.size() + otherwise.size()
            }
            Self::Each(each) => each.filter.size() + each.item.size(),
            Self::Count(_, filter) => filter.size(),
            _ => 0,
        }
    }
}

fn entry(entries: Vec<(impl AsRef<str>, Value)>, name: &str) -> Option<Value> {
    let found = entries.into_iter().find(|(key, _)| key.as_ref() == name);
    found.map(|(_, value)| value)
}
