//! Works out what an expression in CEL or JMESPath means.
//!
//! It is run, but on a stand-in for the Pod: where it asks about an image, the answer is a formula.
//! So any way to write a check gives the same result, and nothing is matched as text.

pub(crate) mod cel;
pub(crate) mod data;
pub(crate) mod jmespath;
pub(crate) mod operations;
mod reference;
mod regexes;
pub(crate) mod request;
pub(crate) mod text;
pub(crate) mod truth;
pub(crate) mod value;

use std::cell::Cell;
use std::rc::Rc;

use self::value::Value;
use crate::formula::Read;

const MAX_DEPTH: usize = 64;
/// The most work that the expressions of one rule may take, as the sum of their values' sizes.
const MAX_WORK: usize = 2_000_000;
const MAX_SIZE: usize = 200_000;

/// The names that an expression can use. One that cannot be read matters only if it is used.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    values: Vec<(String, Rc<Read<Value>>)>,
    depth: Rc<Cell<usize>>,
    work: Rc<Cell<usize>>,
}

impl Variables {
    pub(crate) fn set(&mut self, name: &str, value: Read<Value>) {
        self.values.push((name.into(), Rc::new(value)));
    }

    pub(crate) fn with(&self, name: &str, value: Value) -> Self {
        let mut extended = self.clone();
        extended.set(name, Ok(value));
        extended
    }

    fn find(&self, name: &str) -> Option<Read<Value>> {
        let found = self.values.iter().rev().find(|(known, _)| known == name);
        found.map(|(_, value)| Read::clone(value))
    }

    fn get(&self, name: &str) -> Read<Value> {
        let unknown = || format!("`{name}` is known only in the cluster");
        self.find(name).ok_or_else(unknown)?
    }

    /// Runs one step of an expression, within the limits on nesting and work.
    fn step(&self, evaluate: impl FnOnce() -> Read<Value>) -> Read<Value> {
        let too_large = || "the expression is too large, or nested too deeply".to_owned();
        if self.depth.get() >= MAX_DEPTH || self.work.get() > MAX_WORK {
            return Err(too_large());
        }
        self.depth.update(|depth| depth + 1);
        let value = evaluate();
        self.depth.update(|depth| depth - 1);
        let size = value.as_ref().map_or(0, Value::size);
        self.work.update(|work| work + size);
        if size > MAX_SIZE {
            Err(too_large())
        } else {
            value
        }
    }
}
