//! The few names that events repeat.

use std::num::NonZeroU32;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::causes::Name;

/// Stands for a name in a quarter of its size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NameKey(NonZeroU32);

#[derive(Debug, Default)]
pub(crate) struct Names {
    keys: FxHashMap<Box<[u8]>, NameKey>,
    names: Vec<Name>,
}

impl Names {
    pub(crate) fn key(&mut self, bytes: &[u8]) -> NameKey {
        if let Some(&key) = self.keys.get(bytes) {
            return key;
        }
        let key = NameKey(NonZeroU32::MIN.saturating_add(self.names.len() as u32));
        self.names.push(String::from_utf8_lossy(bytes).into());
        self.keys.insert(bytes.into(), key);
        key
    }

    #[inline]
    pub(crate) fn name(&self, NameKey(key): NameKey) -> Name {
        Rc::clone(&self.names[key.get() as usize - 1])
    }

    pub(crate) fn of(&mut self, bytes: &[u8]) -> Name {
        let key = self.key(bytes);
        self.name(key)
    }
}
