//! Opens an event everywhere that it is wanted, settling for what the kernel and the user's rights allow.

use std::io;

use libc::{
    E2BIG, EACCES, EBUSY, EINVAL, EMFILE, ENODEV, ENOENT, ENOSPC, ENOSYS, ENXIO, EOPNOTSUPP, EPERM,
    ESRCH,
};
use linux_perf_event_reader::constants::PERF_TYPE_SOFTWARE;
use linux_perf_event_reader::{AttrFlags, SampleFormat};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::spec::{EventSpec, PRECISION_SHIFT};
use super::sys::Descriptor;
use crate::attr::{access, read_format};
use crate::error::{Error, Result};
use crate::host;

/// A way in which what runs differs from what was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Adjustment {
    /// `cpu-clock` stands in for `cycles`.
    #[error(
        "this machine has no hardware counter for cycles: sampling the CPU clock (cpu-clock) instead"
    )]
    CpuClock,
    /// The kernel is left out.
    #[error(
        "only user code is measured, since perf_event_paranoid is {0}\n  to include the kernel, run as root or `sysctl kernel.perf_event_paranoid=1`"
    )]
    UserOnly(i64),
    /// The frequency is lowered to this.
    #[error("sampling at {0} Hz, the most that kernel.perf_event_max_sample_rate allows")]
    Frequency(u64),
    /// Where the kernel is loaded cannot be recorded.
    #[error(
        "the kernel hides its addresses, so its functions may get no names\n  run as root or `sysctl kernel.kptr_restrict=0`"
    )]
    HiddenKernel,
    /// Frame pointers are followed, since this machine's code cannot be unwound.
    #[error(
        "tcmd cannot unwind this machine's code, so stacks follow frame pointers\n  callers are missing or false unless all code is built with -fno-omit-frame-pointer"
    )]
    FramePointers,
    /// Threads and children that start later are left out.
    #[error(
        "this kernel cannot read counts in the samples of new threads and children, so they are left out\n  use -a, or leave out the modifier S"
    )]
    NoInherit,
}

/// A thread and a CPU; `None` stands for all.
pub(super) type Spot = (Option<u32>, Option<u32>);

/// An event's descriptors.
pub(super) type Opened = Vec<(Spot, Descriptor)>;

/// Opens `event` at each spot, and changes it to what was opened. Threads that have ended are left
/// out. A member of a group is opened wherever its `leader` is.
pub(super) fn open_all(
    event: &mut EventSpec,
    spots: &[Spot],
    leader: Option<&Opened>,
    adjustments: &mut Vec<Adjustment>,
) -> Result<Opened> {
    raise_descriptor_limit();
    if let Some(variable) = &event.variable {
        let reason =
            format!("the address of {} is not known here; give a number", variable.expression);
        return Err(Error::BadEvent { event: event.name.clone(), reason });
    }
    let cgroup =
        event.cgroup.as_ref().map(|name| super::cgroup::open(name, &event.name)).transpose()?;
    let mut places: Vec<_> = match leader {
        Some(leader) => leader.iter().map(|(spot, descriptor)| (*spot, Some(descriptor))).collect(),
        None => spots.iter().map(|spot| (*spot, None)).collect(),
    };
    places.retain(|((_, cpu), _)| event.covers(*cpu));
    if leader.is_some() {
        // A member counts whenever its leader does, and only the leader may be pinned.
        event.attr.flags -= AttrFlags::DISABLED | AttrFlags::ENABLE_ON_EXEC | AttrFlags::PINNED;
    }
    let mut opened = Vec::new();
    for ((thread, cpu), leader) in places {
        loop {
            // Recent kernels take a call chain as a request for their own addresses.
            let hides_kernel = event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
                && event.attr.samples(SampleFormat::CALLCHAIN);
            event.attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, hides_kernel);
            match Descriptor::open(&event.attr, (thread, cpu), leader, cgroup.as_ref()) {
                Ok(descriptor) => opened.push(((thread, cpu), descriptor)),
                Err(error) if error.raw_os_error() == Some(ESRCH) => {}
                Err(error) if opened.is_empty() && settle(event, &error, adjustments) => continue,
                Err(error) => return Err(explain(event, error, thread.is_none())),
            }
            break;
        }
    }
    if opened.is_empty() {
        let thread = spots.iter().find(|(_, cpu)| event.covers(*cpu)).and_then(|spot| spot.0);
        return Err(thread.map_or_else(|| Error::Unsupported(event.name.clone()), Error::NoProcess));
    }
    if let Some(filter) = &event.filter {
        opened.iter().try_for_each(|(_, descriptor)| descriptor.set_filter(filter)).map_err(
            |cause| Error::Refused {
                event: event.name.clone(),
                cause,
                remedy: format!(
                    "the kernel refuses the filter '{filter}': check it against the event's fields"
                ),
            },
        )?;
    }
    Ok(opened)
}

/// Every event takes a descriptor for each thread on each CPU.
fn raise_descriptor_limit() {
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
    }
}

/// Asks for less after a refusal. False if there is nothing left to give up.
fn settle(event: &mut EventSpec, error: &io::Error, adjustments: &mut Vec<Adjustment>) -> bool {
    let code = error.raw_os_error().unwrap_or(0);
    let precision = event.attr.flags & AttrFlags::PRECISE_IP_BITMASK;
    let adjustment = match code {
        EINVAL | EOPNOTSUPP if event.any_precision && !precision.is_empty() => {
            event.attr.flags =
                AttrFlags::from_bits_retain(event.attr.flags.bits() - (1 << PRECISION_SHIFT));
            return true;
        }
        // Linux 6.12 is the first to allow both.
        EINVAL
            if event.attr.samples(SampleFormat::READ)
                && event.attr.flags.contains(AttrFlags::INHERIT) =>
        {
            event.attr.flags -= AttrFlags::INHERIT;
            Adjustment::NoInherit
        }
        EINVAL | E2BIG => return drop_newest_feature(event),
        ENOENT | ENODEV | ENXIO | EOPNOTSUPP if event.is_cycles() && event.attr.rate != 0 => {
            event.attr.kind = PERF_TYPE_SOFTWARE;
            event.attr.flags -= precision;
            let user_only = event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
            event.name = if user_only { "cpu-clock:u" } else { "cpu-clock" }.to_owned();
            Adjustment::CpuClock
        }
        EACCES | EPERM
            if !event.has_privilege_levels && !event.is_tracepoint() && paranoia() > 1 =>
        {
            event.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
            event.has_privilege_levels = true;
            event.name += if event.name.contains([':', '/']) { "u" } else { ":u" };
            Adjustment::UserOnly(paranoia())
        }
        _ => return false,
    };
    if !adjustments.contains(&adjustment) {
        adjustments.push(adjustment);
    }
    true
}

/// An old kernel does not say which bit it does not know.
fn drop_newest_feature(event: &mut EventSpec) -> bool {
    let attr = &mut event.attr;
    let flag = |flag| attr.flags.contains(flag).then_some(flag);
    if attr.read_format & read_format::LOST != 0 {
        attr.read_format &= !read_format::LOST;
    } else if let Some(newest) = flag(AttrFlags::REMOVE_ON_EXEC)
        .or(flag(AttrFlags::BUILD_ID))
        .or(flag(AttrFlags::KSYMBOL))
        .or(flag(AttrFlags::EXCLUDE_GUEST))
    {
        attr.flags -= newest;
    } else if attr.max_stack != 0 {
        attr.max_stack = 0;
    } else {
        return false;
    }
    true
}

fn paranoia() -> i64 {
    host::setting("perf_event_paranoid").unwrap_or(0)
}

fn explain(event: &EventSpec, cause: io::Error, by_cpu: bool) -> Error {
    let remedy = match cause.raw_os_error().unwrap_or(0) {
        ENOENT if event.cgroup.is_some() && (event.is_tracepoint() || event.attr.kind == PERF_TYPE_SOFTWARE) => {
            "the control group has no perf_event controller: it gets one once any controller is enabled in the root's cgroup.subtree_control".to_owned()
        }
        ENOSPC if event.attr.is_breakpoint() => {
            "the processor's debug registers are all in use: watch fewer words".to_owned()
        }
        EINVAL if event.attr.is_breakpoint() && event.attr.breakpoint_type == access::READ => {
            "this processor may not watch reads alone: use rw".to_owned()
        }
        EINVAL if event.attr.is_breakpoint() => {
            "the length must be 1, 2, 4 or 8, and the address a multiple of it".to_owned()
        }
        EINVAL | libc::EBADF if event.cgroup.is_some() => {
            "a control group needs -a or -C, and a kernel with CONFIG_CGROUP_PERF".to_owned()
        }
        EINVAL if event.attr.flags.contains(AttrFlags::USE_CLOCKID) => {
            "hardware events take only the clocks monotonic and monotonic_raw".to_owned()
        }
        EINVAL | ENOSPC if event.grouping.is_member => {
            "the group does not fit the counters, or mixes monitoring units: split it".to_owned()
        }
        ENOENT | ENODEV | ENXIO | EOPNOTSUPP => return Error::Unsupported(event.name.clone()),
        EACCES | EPERM => permission_remedy(event, by_cpu),
        ENOSYS => "this kernel was built without CONFIG_PERF_EVENTS".to_owned(),
        EMFILE => {
            "each event takes a descriptor for every thread and CPU: raise `ulimit -n`, or use -a"
                .to_owned()
        }
        EBUSY => "another program holds the counters: end it".to_owned(),
        _ => "the kernel does not take the event with these settings: try -a, or no modifiers"
            .to_owned(),
    };
    Error::Refused { event: event.name.clone(), cause, remedy }
}

fn permission_remedy(event: &EventSpec, by_cpu: bool) -> String {
    let needed = match () {
        () if event.is_tracepoint() => -1,
        () if by_cpu => 0,
        () if !event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) => 1,
        () => 2,
    };
    let level = paranoia();
    if nix::unistd::geteuid().is_root() {
        "root is refused too: a container, kernel lockdown or a security module forbids it"
            .to_owned()
    } else if level > needed {
        format!(
            "perf_event_paranoid is {level}: run as root, or `sysctl kernel.perf_event_paranoid={needed}`"
        )
    } else {
        "the process belongs to another user, or a security policy forbids it: run as root"
            .to_owned()
    }
}
