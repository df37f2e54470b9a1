//! From the text after an event's columns to a typed event.

use rustc_hash::FxHashMap;

use super::known::{self, UNNAMED};
use super::named::Named;
use super::pairs::Pairs;
use super::place;
use super::scan::{Scanner, first_line, is_name_byte, is_symbol_byte, split_once};
use crate::import::{EventHead, EventType, FieldType, FieldValue, ImportError, Writer};

/// A text of noise could otherwise name a new event on every line.
const MOST_NAMES: usize = 8192;
const LONGEST_NAME: usize = 128;
const DEEPEST_STACK: usize = 1024;

/// What became of an event's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    /// It was read. Its type has only one line, so any further lines were left out.
    FirstLine,
    /// It was read with all its lines, though nothing shows that they are its own.
    FreeText,
    /// It was read with all its lines.
    Whole,
    Unreadable,
}

type Written = Result<Outcome, ImportError>;

#[derive(Default)]
pub(super) struct Bodies {
    /// Whether the task column cuts names short, so that the events' own are better.
    pub has_cut_names: bool,
    /// Whether a name alone is a call, as under `noprint-parent`, and not the start of a cut line.
    pub has_bare_calls: bool,
    named: FxHashMap<Box<[u8]>, Named>,
    unnamed: Vec<Named>,
    function_type: Option<EventType>,
    print_type: Option<EventType>,
    name: Vec<u8>,
    frames: Vec<u64>,
}

impl Bodies {
    /// Writes the event of `text`, which may have several lines.
    pub fn write(&mut self, head: &EventHead, text: &[u8], writer: &mut Writer) -> Written {
        let mut rest = Scanner(text);
        let name = rest.take_while(is_symbol_byte);
        // Most of the function tracer's lines are two bare names.
        if let Some(parent) = rest.0.strip_prefix(b" <-")
            && !name.is_empty()
            && !parent.is_empty()
            && parent.iter().all(|&byte| is_symbol_byte(byte))
        {
            let values = [name, parent].map(|name| place::of_name(name, writer).into());
            return self.function(head, &values, writer);
        }
        // But for the events of 9p, what starts with a digit is an address or a sample.
        if !rest.eat(b":")
            || name.is_empty()
            || name[0].is_ascii_digit() && !name.starts_with(b"9p_")
        {
            return self.without_name(head, text, writer);
        }
        rest.blanks();
        match name {
            b"tracing_mark_write" => self.marker(head, text, writer),
            b"print" | b"bprint" | b"bputs" => self.marker(head, rest.0, writer),
            b"function" | b"func_repeats" => self.call(head, first_line(rest.0), true, writer),
            b"kernel_stack" => self.stack(head, rest.0, false, writer),
            b"user_stack" => self.stack(head, rest.0, true, writer),
            // Only a function that calls `trace_printk` can have a suffix.
            _ if name.contains(&b'.') => self.marker(head, text, writer),
            _ => self.named(head, name, rest.0, writer),
        }
    }

    /// Writes what function_graph shows in `/* */`, where a marker has no name before it.
    pub fn comment(&mut self, head: &EventHead, text: &[u8], writer: &mut Writer) -> Written {
        let mut rest = Scanner(text);
        let name = rest.take_while(is_name_byte);
        let is_event = if rest.eat(b": ") {
            let is_known = || !known::look_up(&String::from_utf8_lossy(name)).1.is_empty();
            name.contains(&b'_') && rest.0.contains(&b'=')
                || rest.0.starts_with(b"(")
                || self.named.contains_key(name)
                || is_known()
        } else {
            name.starts_with(b"sys_") && (rest.eat(b"(") || rest.eat(b" -> "))
        };
        match if is_event { self.write(head, text, writer)? } else { Outcome::Unreadable } {
            Outcome::Unreadable => self.print(head, 0, text, writer),
            outcome => Ok(outcome),
        }
    }

    fn without_name(&mut self, head: &EventHead, text: &[u8], writer: &mut Writer) -> Written {
        let line = first_line(text);
        match line {
            b"<stack trace>" => return self.stack(head, text, false, writer),
            b"<user stack trace>" => return self.stack(head, text, true, writer),
            _ => {}
        }
        if let Some(call) = line.strip_prefix(b"sys_") {
            let mut rest = Scanner(call);
            let name = rest.take_while(is_name_byte);
            let is_entry = rest.0.starts_with(b"(") && line.ends_with(b")");
            if is_entry || rest.0.starts_with(b" -> ") {
                let mut full_name = std::mem::take(&mut self.name);
                full_name.clear();
                full_name.extend_from_slice(if is_entry {
                    &b"sys_enter_"[..]
                } else {
                    b"sys_exit_"
                });
                full_name.extend_from_slice(name);
                let outcome = self.named(head, &full_name, line, writer);
                self.name = full_name;
                return outcome
                    .map(|it| if it == Outcome::Unreadable { it } else { Outcome::FirstLine });
            }
        }
        if self.call(head, line, self.has_bare_calls, writer)? != Outcome::Unreadable {
            return Ok(Outcome::FirstLine);
        }
        if self.unnamed.is_empty() {
            let named = |&(name, pattern)| Named::new(name, "ftrace", &[pattern]);
            self.unnamed = UNNAMED.iter().map(named).collect();
        }
        for event in &mut self.unnamed {
            if event.write_by_pattern(head, line, false, writer)? {
                return Ok(Outcome::FirstLine);
            }
        }
        self.marker(head, text, writer)
    }

    fn named(
        &mut self,
        head: &EventHead,
        name: &[u8],
        text: &[u8],
        writer: &mut Writer,
    ) -> Written {
        let is_full = self.named.len() >= MOST_NAMES;
        let event = match self.named.get_mut(name) {
            Some(event) => event,
            None if is_full || name.len() > LONGEST_NAME => return Ok(Outcome::Unreadable),
            None => {
                let text = String::from_utf8_lossy(name);
                let (system, patterns) = known::look_up(&text);
                self.named.entry(name.into()).or_insert(Named::new(&text, system, patterns))
            }
        };
        if event.write_by_pattern(head, first_line(text), self.has_cut_names, writer)? {
            Ok(Outcome::FirstLine)
        } else if event.is_essential {
            Ok(Outcome::Unreadable)
        } else {
            event.write_by_names(head, text, writer).map(|()| Outcome::FreeText)
        }
    }

    /// `tracing_mark_write: TEXT`
    fn marker(&mut self, head: &EventHead, text: &[u8], writer: &mut Writer) -> Written {
        match split_once(text, b":") {
            Some((function, message)) if place::is_place(function) => {
                let address = place::address(function, writer);
                self.print(head, address, message.strip_prefix(b" ").unwrap_or(message), writer)
            }
            _ => Ok(Outcome::Unreadable),
        }
    }

    pub fn print(
        &mut self,
        head: &EventHead,
        address: u64,
        message: &[u8],
        writer: &mut Writer,
    ) -> Written {
        let event_type = *self.print_type.get_or_insert_with(|| {
            let fields = [("ip", FieldType::Address), ("buf", FieldType::TrailingText)];
            writer.declare(
                "ftrace",
                "print",
                &fields,
                Some(r#""%ps: %s", (void *)REC->ip, REC->buf"#),
            )
        });
        // The kernel ends each marker with a newline.
        self.name.clear();
        self.name.extend_from_slice(message);
        self.name.push(b'\n');
        writer.event(head, event_type, &[address.into(), FieldValue::Text(&self.name)])?;
        Ok(Outcome::FreeText)
    }

    /// The kernel's `callee <-caller`, or a report's `callee <-- caller`.
    fn call(
        &mut self,
        head: &EventHead,
        line: &[u8],
        may_be_bare: bool,
        writer: &mut Writer,
    ) -> Written {
        let is_repeats =
            |text: &[u8]| text.starts_with(b"repeats: ") || text.starts_with(b"count: ");
        let (call, repeats) = match split_once(line, b" (") {
            Some((call, rest)) if is_repeats(rest) => {
                (call, split_once(rest, b": ").map(|it| it.1))
            }
            _ => (line, None),
        };
        let (function, parent) = match split_once(call, b" <-") {
            Some((function, parent)) => (function, parent.strip_prefix(b"- ").unwrap_or(parent)),
            None if may_be_bare => (call, &b"0"[..]),
            None => return Ok(Outcome::Unreadable),
        };
        // Since Linux 6.15 the arguments may follow.
        let function = Scanner(function).take_while(|byte| byte != b'(');
        if !place::is_place(function) || !place::is_place(parent) {
            return Ok(Outcome::Unreadable);
        }
        let values = [function, parent].map(|text| FieldValue::from(place::address(text, writer)));
        if let Some(count) = repeats.and_then(|text| Scanner(text).decimal()) {
            let mut pairs = Pairs::new(line);
            pairs.push(b"ip", FieldType::Address, values[0]);
            pairs.push(b"parent_ip", FieldType::Address, values[1]);
            pairs.push(b"count", FieldType::U32, count.into());
            let new = || Named::new("func_repeats", "ftrace", &[]);
            let event = self.named.entry(b"func_repeats"[..].into()).or_insert_with(new);
            return event
                .write_pairs(head, "ftrace", &mut pairs, writer)
                .map(|()| Outcome::FirstLine);
        }
        self.function(head, &values, writer)
    }

    fn function(
        &mut self,
        head: &EventHead,
        values: &[FieldValue<'_>],
        writer: &mut Writer,
    ) -> Written {
        let event_type = *self.function_type.get_or_insert_with(|| {
            let fields = [("ip", FieldType::Address), ("parent_ip", FieldType::Address)];
            let print = r#"" %ps <-- %ps", (void *)REC->ip, (void *)REC->parent_ip"#;
            writer.declare("ftrace", "function", &fields, Some(print))
        });
        writer.event(head, event_type, values).map(|()| Outcome::FirstLine)
    }

    fn stack(
        &mut self,
        head: &EventHead,
        text: &[u8],
        is_user: bool,
        writer: &mut Writer,
    ) -> Written {
        let frames = text.split(|&byte| byte == b'\n').filter_map(frame_in).take(DEEPEST_STACK);
        self.frames.clear();
        self.frames
            .extend(frames.map(|frame| place::frame(frame, writer)).filter(|&frame| frame != 0));
        if is_user {
            writer.user_stack(head, &self.frames)?;
        } else {
            writer.kernel_stack(head, &self.frames)?;
        }
        Ok(Outcome::Whole)
    }
}

/// Whether the lines that follow this text are the frames of a stack.
pub(super) fn starts_stack(text: &[u8]) -> bool {
    let starts = [&b"<stack trace"[..], b"<user stack trace", b"kernel_stack:", b"user_stack:"];
    starts.iter().any(|start| text.starts_with(start))
}

/// The frame of a line such as ` => vfs_read`.
pub(super) fn frame_in(line: &[u8]) -> Option<&[u8]> {
    line.trim_ascii_start().strip_prefix(b"=> ")
}
