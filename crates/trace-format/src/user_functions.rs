//! The names of the addresses in `user_stack` events, as the recorder found them.
//!
//! They are a note in tcmd's own section. Its lines are `f NAME`, a function, numbered from 0 on, and
//! `a TGID ADDRESS FUNCTION OFFSET FLAG` in hexadecimal, where a flag of 1 marks frameless code.

use std::collections::HashMap;
use std::fmt::Write;

use crate::Event;

/// Where an address lies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UserPlace {
    /// Its place in [`UserFunctions::names`].
    pub function: usize,
    /// The distance from the function's start.
    pub offset: u64,
    /// Whether the code keeps no frame pointer there, so that the kernel misses its caller.
    pub is_frameless: bool,
}

/// The functions, and each process's addresses in them.
#[derive(Debug, Default)]
pub struct UserFunctions {
    /// Each function's name.
    pub names: Vec<String>,
    /// By process, and by the address that [`code_address`] gives.
    pub places: HashMap<(u32, u64), UserPlace>,
}

/// One entry of a `user_stack` event.
#[derive(Debug, Clone, Copy)]
pub struct UserFrame {
    /// As the kernel gave it.
    pub address: u64,
    /// `None` outside any known code.
    pub place: Option<UserPlace>,
}

impl UserFrame {
    /// Stands for the callers that are missing behind frameless code.
    pub const GAP: &str = "[no frame pointer]";
}

/// An address inside the instruction that the `index`th entry of a stack stands for.
pub fn code_address(index: usize, address: u64) -> u64 {
    address.wrapping_sub((index > 0).into())
}

impl UserFunctions {
    /// The note's name.
    pub const NOTE: &str = "user_functions";

    /// The note's text.
    pub fn to_note(&self) -> String {
        let mut note = String::new();
        self.names.iter().for_each(|name| _ = writeln!(note, "f {}", name.replace('\n', " ")));
        let mut places = Vec::from_iter(&self.places);
        places.sort_unstable_by_key(|(key, _)| **key);
        for ((tgid, address), UserPlace { function, offset, is_frameless }) in places {
            let flag = u8::from(*is_frameless);
            let _ = writeln!(note, "a {tgid:x} {address:x} {function:x} {offset:x} {flag}");
        }
        note
    }

    pub(crate) fn from_note(note: &str) -> Self {
        let names: Vec<_> =
            note.lines().filter_map(|line| line.strip_prefix("f ")).map(str::to_owned).collect();
        let place = |line: &str| {
            let mut words = line.strip_prefix("a ")?.split(' ');
            let mut hex = || u64::from_str_radix(words.next()?, 16).ok();
            let key = (hex()?.try_into().ok()?, hex()?);
            let function = usize::try_from(hex()?).ok().filter(|&number| number < names.len())?;
            Some((key, UserPlace { function, offset: hex()?, is_frameless: hex()? == 1 }))
        };
        Self { places: note.lines().filter_map(place).collect(), names }
    }

    /// The frames of a `user_stack` event, innermost first, if its trace has such names.
    pub fn frames_of(event: Event<'_>) -> Option<impl Iterator<Item = UserFrame>> {
        let format = event.format().filter(|format| format.name() == "user_stack")?;
        let known = event.metadata().user_functions()?;
        let tgid = format.field("tgid")?.u64(event.data())? as u32;
        let addresses = format.field("caller")?.array(event.data())?.iter();
        Some(addresses.take_while(|&address| address != 0).enumerate().map(
            move |(index, address)| {
                let inside = code_address(index, address);
                let place = known.places.get(&(tgid, inside)).map(|place| UserPlace {
                    offset: place.offset.wrapping_add(address - inside),
                    ..*place
                });
                UserFrame { address, place }
            },
        ))
    }
}
