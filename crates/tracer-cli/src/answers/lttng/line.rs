//! One event as babeltrace2 prints it:
//! `[12.5] host provider:event: { cpu_id = 1 }, { vtid = 7 }, { size = 0x10 }`.

use trace_analysis::endpoints::KeyPart;
use trace_analysis::{Departure, TaskRef, What};

use crate::units::parse_nanos;

/// LTTng records priorities less this.
const PRIORITY_OFFSET: i64 = 100;

pub struct Line<'a> {
    pub ts: u64,
    pub event: &'a str,
    /// Names and values; a string comes without its quotes.
    fields: Vec<(&'a str, &'a str)>,
    /// The fields before this are the context's.
    payload: usize,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (time, rest) = text.trim_end().strip_prefix('[')?.split_once("] ")?;
        let (head, groups) = rest.split_at(rest.find(" {").unwrap_or(rest.len()));
        let event = head.strip_suffix(':')?.rsplit(' ').next()?;
        let mut line = Self { ts: parse_nanos(time).ok()?, event, fields: Vec::new(), payload: 0 };
        line.split_fields(groups);
        Some(line)
    }

    fn split_fields(&mut self, groups: &'a str) {
        let (mut depth, mut start, mut quoted, mut escaped) = (0usize, 0, false, false);
        for (index, byte) in groups.bytes().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' if quoted => escaped = true,
                b'"' => quoted = !quoted,
                _ if quoted => {}
                b'{' if depth == 0 => {
                    (depth, start, self.payload) = (1, index + 1, self.fields.len())
                }
                b',' | b'}' if depth == 1 => {
                    let field = groups[start..index].trim().split_once(" = ");
                    self.fields.extend(field.map(|(name, value)| (name, unquoted(value))));
                    (start, depth) = (index + 1, usize::from(byte == b','));
                }
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    pub fn context(&self, name: &str) -> Option<&'a str> {
        find(&self.fields[..self.payload], name)
    }

    pub fn context_number(&self, name: &str) -> Option<i64> {
        number(self.context(name)?)
    }

    fn field(&self, name: &str) -> Option<&'a str> {
        find(&self.fields[self.payload..], name)
    }

    pub fn key_part(&self, name: &str) -> Option<KeyPart<'a>> {
        let value = self.field(name).or_else(|| self.context(name))?;
        Some(
            number(value)
                .map_or(KeyPart::Text(value.as_bytes()), |n| KeyPart::Number(n.cast_unsigned())),
        )
    }

    /// What one of the kernel's events means.
    pub fn meaning(&self) -> Option<What<'a>> {
        let value = |name: &str| number(self.field(name)?);
        Some(match self.event {
            "sched_switch" => What::Switch {
                previous: self.task("prev_")?,
                departure: Departure::from_state(value("prev_state")?.cast_unsigned()),
                next: self.task("next_")?,
            },
            "sched_waking" => What::Wakeup { task: self.task("")?, queue: None },
            "sched_wakeup" | "sched_wakeup_new" => What::Wakeup {
                task: self.task("")?,
                queue: value("target_cpu").map(|cpu| cpu as u32),
            },
            "sched_migrate_task" => {
                What::Migration { pid: value("tid")? as i32, to: value("dest_cpu")? as u32 }
            }
            "sched_process_fork" => What::Fork(value("child_tid")? as i32),
            "irq_handler_entry" => {
                What::InterruptEntry { soft: false, name: self.field("name")?.as_bytes() }
            }
            "irq_softirq_entry" => What::InterruptEntry { soft: true, name: b"softirq" },
            "irq_handler_exit" => What::InterruptExit { soft: false },
            "irq_softirq_exit" => What::InterruptExit { soft: true },
            name if name.starts_with("syscall_exit_") => What::SyscallExit,
            name => What::SyscallEntry(name.strip_prefix("syscall_entry_")?),
        })
    }

    fn task(&self, prefix: &str) -> Option<TaskRef<'a>> {
        let field = |name| self.field(&format!("{prefix}{name}"));
        Some(TaskRef {
            pid: number(field("tid")?)? as i32,
            priority: number(field("prio")?)?.saturating_add(PRIORITY_OFFSET) as i32,
            comm: field("comm")?.as_bytes(),
        })
    }
}

fn find<'a>(fields: &[(&str, &'a str)], name: &str) -> Option<&'a str> {
    fields.iter().find(|(other, _)| *other == name).map(|(_, value)| *value)
}

fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

/// `-3`, `0x1F`, or an enumeration's `( "NAME" : container = 1 )`.
fn number(value: &str) -> Option<i64> {
    let digits = value
        .rsplit_once("container = ")
        .map_or(value, |(_, rest)| rest.trim_end_matches([' ', ')']));
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(u64::cast_signed),
        None => digits.parse::<i128>().ok().map(|wide| wide as i64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_arrays_do_not_confuse_the_fields() {
        let text = r#"[12.000000005] (none) app:go: { cpu_id = 1 }, { vtid = 7, procname = "a\", }{ b" }, { list = [ [0] = 1, [1] = 2 ], vtid = 9, id = 0x1F }"#;
        let line = Line::parse(text).unwrap();
        assert_eq!((line.ts, line.event), (12_000_000_005, "app:go"));
        assert_eq!(line.context_number("vtid"), Some(7));
        assert_eq!(line.context("procname"), Some(r#"a\", }{ b"#));
        assert!(matches!(line.key_part("id"), Some(KeyPart::Number(31))));
    }

    #[test]
    fn a_kernel_switch_gives_tasks_and_priorities() {
        let text = r#"[1.0] board sched_switch: { cpu_id = 0 }, { prev_comm = "a", prev_tid = 5, prev_prio = 20, prev_state = ( "TASK_INTERRUPTIBLE" : container = 1 ), next_comm = "hog", next_tid = 6, next_prio = -51 }"#;
        let Some(What::Switch { previous, departure, next }) = Line::parse(text).unwrap().meaning()
        else {
            panic!("not a switch");
        };
        assert_eq!((previous.pid, previous.priority, departure), (5, 120, Departure::Sleeping));
        assert_eq!((next.comm, next.priority), (&b"hog"[..], 49));
    }
}
