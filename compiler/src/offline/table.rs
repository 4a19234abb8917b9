//! A constant map, or a part of a request, that CEL can pass around without copying it.
//!
//! The `cel` crate copies a value to put it in a list, and again to name it in a macro. Each lookup
//! does both to a table, so an image would cost more with every approval.

use std::any::Any;
use std::sync::Arc;

use cel::common::traits::{Container, Indexer};
use cel::common::types::{CelMap, Type};
use cel::common::value::Val;

/// It can only be looked into and compared with another, which is all that our CEL does with a table.
#[derive(Debug, Clone)]
pub(super) struct Table(Arc<CelMap<'static>>);

impl From<CelMap<'static>> for Table {
    fn from(map: CelMap<'static>) -> Self {
        Self(Arc::new(map))
    }
}

impl Val for Table {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        self.0.as_indexer()
    }

    fn equals(&self, other: &dyn Val) -> bool {
        let other = other.as_any().and_then(<dyn Any>::downcast_ref::<Self>);
        other.is_some_and(|other| self.0.equals(&*other.0))
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}
