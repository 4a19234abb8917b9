//! Works a value out once, however many threads ask for it at the same time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use crate::repository::lock;

pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub(crate) fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        let slot = Arc::clone(lock(&self.0).entry(key).or_default());
        slot.get_or_init(make).clone()
    }

    pub(crate) fn set(&self, key: K, value: V) {
        lock(&self.0).insert(key, Arc::new(value.into()));
    }

    pub(crate) fn forget_if(&mut self, is_stale: impl Fn(&V) -> bool) {
        lock(&self.0).retain(|_, slot| !slot.get().is_some_and(&is_stale));
    }
}
