//! The call stacks that follow a trace's events, each kept once, by name.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_format::Event;

use crate::callers::named_user_stack;
use crate::causes::Name;
use crate::per_cpu::PerCpu;
use crate::root_cause::without_tracer;
use crate::{Observation, What};

/// A stack of a [`StackTable`]. The default is the empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stack {
    kernel: u32,
    user: u32,
}

impl Stack {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub(crate) fn without_kernel(self) -> Self {
        Self { kernel: 0, ..self }
    }

    /// A trace gives a stack in two halves.
    pub(crate) fn join(&mut self, half: Self) {
        *self = Self { kernel: self.kernel.max(half.kernel), user: self.user.max(half.user) };
    }
}

#[derive(Debug)]
pub struct StackTable {
    halves: Vec<Rc<[Name]>>,
    by_names: FxHashMap<Rc<[Name]>, u32>,
    by_addresses: FxHashMap<Vec<u64>, u32>,
}

impl Default for StackTable {
    fn default() -> Self {
        let empty: Rc<[Name]> = Rc::new([]);
        let by_names = FxHashMap::from_iter([(empty.clone(), 0)]);
        Self { halves: vec![empty], by_names, by_addresses: FxHashMap::default() }
    }
}

impl StackTable {
    /// The kernel's functions, innermost first.
    pub fn kernel(&self, stack: Stack) -> &[Name] {
        &self.halves[stack.kernel as usize]
    }

    /// The program's functions, innermost first.
    pub fn user(&self, stack: Stack) -> &[Name] {
        &self.halves[stack.user as usize]
    }

    /// The half of a stack that the event holds, if it holds one. All events are of one file.
    pub(crate) fn read(&mut self, seen: &Observation<'_>, event: Event<'_>) -> Option<Stack> {
        match seen.what {
            What::Stack(frames) => {
                let addresses = Vec::from_iter(frames.addresses());
                let addresses = without_tracer(event.metadata().symbols(), &addresses);
                Some(Stack { kernel: self.half(addresses, event), user: 0 })
            }
            What::Other => {
                Some(Stack { kernel: 0, user: self.half(&named_user_stack(event)?, event) })
            }
            _ => None,
        }
    }

    fn half(&mut self, addresses: &[u64], event: Event<'_>) -> u32 {
        if let Some(&known) = self.by_addresses.get(addresses) {
            return known;
        }
        let name = |&address: &u64| match event.metadata().symbols().lookup(address) {
            Some(symbol) => Name::from(symbol.name),
            None => format!("{address:#x}").into(),
        };
        let names = addresses.iter().map(name).collect();
        let number = *self.by_names.entry(names).or_insert_with_key(|names| {
            self.halves.push(names.clone());
            self.halves.len() as u32 - 1
        });
        self.by_addresses.insert(addresses.to_vec(), number);
        number
    }
}

/// What each CPU's next stack is for. A stack follows its event, with the same thread.
#[derive(Debug)]
pub(crate) struct Awaited<T>(PerCpu<Option<(i32, T)>>);

impl<T> Default for Awaited<T> {
    fn default() -> Self {
        Self(PerCpu::default())
    }
}

impl<T: Copy> Awaited<T> {
    /// Call it for every event that is no stack.
    pub(crate) fn set(&mut self, seen: &Observation<'_>, purpose: Option<T>) {
        *self.0.at(seen.cpu) = purpose.map(|purpose| (seen.pid, purpose));
    }

    pub(crate) fn get(&self, seen: &Observation<'_>) -> Option<T> {
        let (pid, purpose) = (*self.0.get(seen.cpu)?)?;
        (pid == seen.pid).then_some(purpose)
    }
}
