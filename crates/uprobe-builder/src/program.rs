//! A file with its DWARF, and what one operation has learnt of it so far.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use debug_info::dwarf::{CallFrames, Index};
use rustc_hash::FxHashMap;

use crate::body::Body;
use crate::function::Function;
use crate::image::Image;
use crate::{Error, Options, Result};

pub(crate) struct Program<'a> {
    pub image: &'a Image,
    pub index: &'a Index<'a>,
    pub options: &'a Options,
    frames: OnceCell<Option<CallFrames<'a>>>,
    bodies: RefCell<FxHashMap<(usize, usize), Rc<Body<'a>>>>,
}

impl<'a> Program<'a> {
    /// Runs `operation`. Damage to the DWARF that it read overrules its result.
    pub fn with<T>(
        image: &Image,
        options: &Options,
        operation: impl FnOnce(&Program<'_>) -> Result<T>,
    ) -> Result<T> {
        let index = Index::new(&image.binary)?;
        let result = operation(&Program {
            image,
            index: &index,
            options,
            frames: OnceCell::new(),
            bodies: RefCell::default(),
        });
        match index.damage() {
            Some(damage) => Err(Error::DamagedDwarf {
                path: image.binary.debug_elf().path().to_owned(),
                reason: damage.to_string(),
            }),
            None => result,
        }
    }

    pub fn frames(&self) -> Option<&CallFrames<'a>> {
        self.frames
            .get_or_init(|| self.image.arch().map(|_| CallFrames::load(&self.image.binary)))
            .as_ref()
    }

    /// The machine code that `function` is, or is inlined into.
    pub fn body(&self, function: &Function<'a>) -> Rc<Body<'a>> {
        let host = function.host();
        self.bodies
            .borrow_mut()
            .entry(host.die.id())
            .or_insert_with(|| Rc::new(Body::new(self.image, host)))
            .clone()
    }

    pub fn name(&self) -> String {
        self.image.binary.elf().path().display().to_string()
    }

    /// Why some code has no debug information, and how to get it.
    pub fn missing_dwarf_advice(&self) -> String {
        let binary = &self.image.binary;
        match binary.rejected_debug_files() {
            _ if let Some(advice) = self.missing_split_advice() => advice,
            _ if binary.debug_elf().has_dwarf() => {
                "no debug information covers it; rebuild its source with -g".to_owned()
            }
            [] => format!(
                "{} has no debug information; rebuild it with -g, or point --symfs at its debug file",
                self.name()
            ),
            [other, ..] => format!(
                "the debug file {} is from another build; get the one made with {}",
                other.display(),
                self.name()
            ),
        }
    }

    /// Names the `.dwo` files that this operation has looked for in vain.
    pub fn missing_split_advice(&self) -> Option<String> {
        let missing = self.index.missing_split_files();
        (!missing.is_empty()).then(|| {
            format!(
                "debug information is missing or from another build: {}\n  put the .dwo files, or their .dwp, beside {}",
                crate::error::some_of(missing.iter().map(|path| path.display())),
                self.name()
            )
        })
    }

    pub fn needs_dwarf(&self, place: impl std::fmt::Display) -> Error {
        Error::place(place, self.missing_dwarf_advice())
    }
}
