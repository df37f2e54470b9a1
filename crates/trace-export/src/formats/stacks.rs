//! Call stacks with their weights, gathered once for the profile viewers' formats.

mod folded;
mod samples;

use std::hash::Hash;
use std::io::{self, Write};
use std::rc::Rc;

use flate2::Compression;
use flate2::write::GzEncoder;
use rustc_hash::FxHashMap;

use super::{firefox, pprof};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Viewer {
    Pprof,
    Firefox { is_gzipped: bool },
}

/// Gives each distinct value an index, in the order of their first coming.
pub(super) struct Interner<T> {
    indices: FxHashMap<T, usize>,
    pub values: Vec<T>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { indices: FxHashMap::default(), values: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Interner<T> {
    pub fn index_of(&mut self, value: T) -> usize {
        *self.indices.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

/// What a weight counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Measure {
    pub name: String,
    pub is_time: bool,
    pub is_tracepoint: bool,
    pub has_stacks: bool,
}

/// A program, a library, the kernel or a module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Object {
    pub path: Rc<str>,
    pub build_id: Vec<u8>,
    pub is_kernel: bool,
}

impl Object {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn build_id_text(&self) -> String {
        self.build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// One instruction of a stack.
#[derive(Default)]
pub(super) struct Place {
    pub object: Option<usize>,
    /// In the first task that ran it.
    pub address: u64,
    /// In the object's file; for the kernel, the address.
    pub offset: u64,
    /// The function, then those inlined into it. It is empty for code without a name.
    pub levels: Vec<Level>,
}

#[derive(Default)]
pub(super) struct Level {
    pub function: Rc<str>,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Task {
    pub pid: i32,
    pub tid: i32,
    pub comm: Rc<str>,
}

/// One sample, or the sum of those that differ only in their time.
pub(super) struct Row {
    pub measure: usize,
    pub task: Option<usize>,
    pub stack: usize,
    pub time_ns: Option<u64>,
    /// 0 if the input does not tell.
    pub samples: u64,
    pub weight: u64,
    /// A tracepoint's fields.
    pub text: Option<Box<str>>,
}

#[derive(Default)]
pub struct Stacks {
    pub(super) measures: Interner<Measure>,
    pub(super) objects: Interner<Object>,
    pub(super) places: Vec<Place>,
    /// A stack is its caller's, which comes earlier, and a place.
    pub(super) tree: Interner<(Option<usize>, usize)>,
    pub(super) tasks: Interner<Task>,
    pub(super) rows: Vec<Row>,
    /// The times of the first and the last sample.
    pub(super) span_ns: Option<(u64, u64)>,
    /// When samples were lost, and how many if that is known.
    pub(super) losses: Vec<(u64, Option<u64>)>,
    /// Labelled facts about the recording.
    pub(super) facts: Vec<(&'static str, String)>,
}

impl Stacks {
    pub fn samples(&self) -> u64 {
        self.rows.iter().map(|row| row.samples).sum()
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Stores a warning in the export, for whoever gets it without the terminal's text.
    pub fn add_warning(&mut self, text: &str) {
        self.facts.push(("Warning", text.lines().next().unwrap_or_default().to_owned()));
    }

    pub fn write(&self, viewer: Viewer, out: &mut impl Write) -> io::Result<()> {
        let write = |out: &mut dyn Write| {
            let mut out = io::BufWriter::new(out);
            match viewer {
                Viewer::Pprof => pprof::write(self, &mut out),
                Viewer::Firefox { .. } => firefox::write(self, &mut out),
            }?;
            out.flush()
        };
        if viewer == (Viewer::Firefox { is_gzipped: false }) {
            return write(out);
        }
        let mut packer = GzEncoder::new(out, Compression::default());
        write(&mut packer)?;
        packer.finish().map(drop)
    }

    /// The places of a stack, innermost first.
    pub(super) fn places_of(&self, stack: usize) -> impl Iterator<Item = usize> {
        let stacks = std::iter::successors(Some(stack), |&stack| self.tree.values[stack].0);
        stacks.map(|stack| self.tree.values[stack].1)
    }

    /// The stack of these places, root first; `None` if there are none.
    fn stack_of(&mut self, places: impl IntoIterator<Item = usize>) -> Option<usize> {
        places.into_iter().fold(None, |caller, place| Some(self.tree.index_of((caller, place))))
    }
}
