//! The columns of `-l`, with the letters of the kernel's `trace_print_lat_fmt`.

use trace_format::Event;
use trace_format::format::Field;
use trace_format::print::number;
use trace_input::filter::{HARD_IRQ, SOFT_IRQ};

const IRQS_OFF: u8 = 0x01;

/// The bits whose meaning differs between kernels. One that a kernel lacks is 0.
#[derive(Clone, Copy)]
struct Bits {
    irqs_unknown: u8,
    need_resched: u8,
    lazy_resched: u8,
    preempt_resched: u8,
    nmi: u8,
    bottom_halves_off: u8,
}

impl Bits {
    /// `has_lazy_count` marks the real-time patch as it was before 6.6.
    fn of(release: Option<(u32, u32)>, is_real_time: bool, has_lazy_count: bool) -> Self {
        let since = |first| release.is_none_or(|release| release >= first);
        let bit_since = |first, bit| if since(first) { bit } else { 0 };
        let mainline = Self {
            irqs_unknown: 0x02,
            need_resched: 0x04,
            lazy_resched: 0,
            preempt_resched: bit_since((3, 13), 0x20),
            nmi: bit_since((4, 6), 0x40),
            bottom_halves_off: bit_since((5, 17), 0x80),
        };
        let without_unknown = Self { irqs_unknown: 0, ..mainline };
        if has_lazy_count {
            // The patch took the first free bit, and another's once none was free.
            match (mainline.preempt_resched, mainline.nmi, mainline.bottom_halves_off) {
                (_, 0x40, 0) => Self { lazy_resched: 0x80, ..mainline },
                (0x20, 0, _) => Self { lazy_resched: 0x40, ..mainline },
                _ => Self { lazy_resched: 0x20, preempt_resched: 0, ..mainline },
            }
        } else if release >= Some((6, 13)) || (is_real_time && since((6, 12))) {
            Self { lazy_resched: 0x02, ..without_unknown }
        } else if is_real_time && since((6, 6)) {
            Self { need_resched: 0x02, lazy_resched: 0x04, ..without_unknown }
        } else {
            mainline
        }
    }
}

pub struct FlagColumns {
    bits: Bits,
    /// Before 3.13 there was one flag for rescheduling, and its letter was a capital.
    has_one_resched_flag: bool,
    lazy_count: Option<Field>,
    migrate_disable: Option<Field>,
    lock_depth: Option<Field>,
}

impl FlagColumns {
    pub fn new(event: Event<'_>) -> Self {
        let field = |name| event.format()?.field(name).cloned();
        let (release, uname) = (event.metadata().kernel_release(), event.metadata().uname());
        let full_release = uname.and_then(|uname| uname.split_whitespace().nth(2));
        let is_real_time = full_release.is_some_and(|release| release.contains("-rt"));
        let lazy_count = field("common_preempt_lazy_count");
        let migrate_disable = field("common_migrate_disable");
        // Only the patch for 5.10 and before has both fields.
        let likely_release = lazy_count.as_ref().and(migrate_disable.as_ref()).map(|_| (5, 10));
        Self {
            bits: Bits::of(release.or(likely_release), is_real_time, lazy_count.is_some()),
            has_one_resched_flag: release.is_some_and(|release| release < (3, 13)),
            lazy_count,
            migrate_disable,
            lock_depth: field("common_lock_depth"),
        }
    }

    pub fn write(&self, out: &mut Vec<u8>, event: Event<'_>) {
        let has = |flag| event.flags() & flag != 0;
        let Self { bits, lazy_count, .. } = self;
        out.push(match (has(IRQS_OFF), has(bits.bottom_halves_off)) {
            (true, true) => b'D',
            (true, false) => b'd',
            (false, true) => b'b',
            _ if has(bits.irqs_unknown) => b'X',
            _ => b'.',
        });
        let is_lazy = has(bits.lazy_resched);
        let lazy_here = is_lazy && lazy_count.is_none();
        out.push(match (has(bits.need_resched), has(bits.preempt_resched), lazy_here) {
            (true, ..) if self.has_one_resched_flag => b'N',
            (true, true, true) => b'B',
            (true, true, false) => b'N',
            (true, false, true) => b'b',
            (true, false, false) => b'n',
            (false, true, true) => b'L',
            (false, true, false) => b'p',
            (false, false, true) => b'l',
            (false, false, false) => b'.',
        });
        out.extend(lazy_count.as_ref().map(|_| if is_lazy { b'L' } else { b'.' }));
        out.push(match (has(bits.nmi), has(HARD_IRQ), has(SOFT_IRQ)) {
            (true, true, _) => b'Z',
            (true, false, _) => b'z',
            (false, true, true) => b'H',
            (false, true, false) => b'h',
            (false, false, true) => b's',
            (false, false, false) => b'.',
        });

        let digit = |count: u64| b".123456789abcdef"[count.min(15) as usize];
        let counter = |field: &Option<Field>| field.as_ref()?.u64(event.data());
        let counts = u64::from(event.preempt_count());
        out.push(digit(counts & 0xf));
        out.extend(counter(lazy_count).map(digit));
        out.push(digit(counter(&self.migrate_disable).unwrap_or(counts >> 4)));
        match self.lock_depth.as_ref().map(|depth| depth.i64(event.data())) {
            Some(Some(depth @ 0..)) => number::signed(out, depth),
            Some(_) => out.push(b'.'),
            None => {}
        }
    }
}
