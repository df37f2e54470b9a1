//! Tells Perfetto which kernel it looks at, which decides how it reads `prev_state`.
//!
//! Perfetto knows three layouts of that field (`task_state.cc`), and chooses by the release alone.

use trace_format::Metadata;

use super::message::Message;

/// `TracePacket.system_info`.
const SYSTEM_INFO: u32 = 45;
const UTSNAME: u32 = 1;
const SYSNAME: u32 = 1;
const RELEASE: u32 = 3;
const MACHINE: u32 = 4;

/// The bits that have the same meaning in every kernel.
const STABLE: u64 = 0x3f;

/// The values of the states that have moved.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct States {
    preempted: u64,
    idle: u64,
    parked: u64,
    dead: u64,
}

const SINCE_4_14: States = States { preempted: 0x100, idle: 0x80, parked: 0x40, dead: 0x10 };
const SINCE_4_8: States = States { preempted: 0x1000, idle: 0x402, parked: 0x200, dead: 0x40 };
const BEFORE_4_8: States = States { preempted: 0x800, ..SINCE_4_8 };

impl States {
    /// The layout in a trace. Only its print format tells: vendors backport, and importers convert.
    pub fn recorded(metadata: &Metadata) -> Self {
        let switch = metadata.formats().find("sched", "sched_switch");
        let has = |letter| switch.is_some_and(|switch| switch.print_format().contains(letter));
        match (has("\"x\""), has("\"P\"")) {
            (false, _) => SINCE_4_14,
            (true, true) => SINCE_4_8,
            // Before 3.9 no task is parked, and that bit marks preemption.
            (true, false) => Self { parked: u64::MAX, ..SINCE_4_8 },
        }
    }

    /// The value in the layout `wanted` that means what `state` means in this one.
    pub fn translate(self, state: u64, wanted: Self) -> u64 {
        match state {
            0 => 0,
            _ if state == self.idle => wanted.idle,
            _ if state == self.parked => wanted.parked,
            // The mark of preemption is the bit above all others, wherever that was.
            _ if state & 0xff == 0 => wanted.preempted,
            _ if state & STABLE == 0 && state == self.dead => wanted.dead,
            _ if wanted == SINCE_4_14 => state & STABLE,
            _ => state,
        }
    }
}

/// Writes the kernel's version, and gives the layout of states that Perfetto then expects.
pub fn describe(metadata: Option<&Metadata>, out: &mut Message) -> States {
    // `Linux HOST RELEASE MACHINE`
    let uname: Vec<_> = metadata.and_then(Metadata::uname).unwrap_or("").split(' ').collect();
    let stated = uname.get(2).and_then(|release| Some((*release, version_of(release)?)));
    let (release, version) = stated.unwrap_or(match metadata.map(States::recorded) {
        None | Some(SINCE_4_14) => ("4.14.0-assumed", (4, 14)),
        Some(_) => ("4.8.0-assumed", (4, 8)),
    });
    out.packet(|packet| {
        packet.nested(SYSTEM_INFO, |info| {
            info.nested(UTSNAME, |names| {
                names.text(SYSNAME, "Linux").text(RELEASE, release);
                if let [_, _, _, .., machine] = uname[..] {
                    names.text(MACHINE, machine);
                }
            });
        });
    });
    match version {
        _ if version >= (4, 14) => SINCE_4_14,
        _ if version >= (4, 8) => SINCE_4_8,
        _ => BEFORE_4_8,
    }
}

/// As Perfetto reads it: two numbers, each followed by a dot or the end.
fn version_of(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
