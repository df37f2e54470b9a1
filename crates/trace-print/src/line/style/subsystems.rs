//! The small styles for memory, timer, TLB and KVM events.

use memchr::memmem;
use trace_format::format::EventFormat;

use super::{Subject, Writer, decimal, fields, hex, text, writer};

pub(super) const ALLOCATIONS: &[&str] = &[
    "kfree",
    "kmalloc",
    "kmalloc_node",
    "kmem_cache_alloc",
    "kmem_cache_alloc_node",
    "kmem_cache_free",
];

/// The caller, ahead of the event's own text.
pub(super) fn allocation(format: &EventFormat) -> Option<Writer> {
    let [site] = fields(format, ["call_site"])?;
    writer(move |subject, out| {
        let site = site.u64(subject.data)?;
        let caller = subject.symbols().lookup(site)?;
        out.push(b'(');
        text(out, caller.name);
        hex(out, "+0x", site.wrapping_sub(caller.address));
        text(out, ") ");
        subject.write_plain(out);
        Some(())
    })
}

pub(super) fn hrtimer_start(format: &EventFormat) -> Option<Writer> {
    // The style dates from before the timer's mode was recorded, and would hide it.
    if format.field("mode").is_some() {
        return None;
    }
    let [timer, function, hard, soft] =
        fields(format, ["hrtimer", "function", "expires", "softexpires"])?;
    writer(move |subject, out| {
        hex(out, "hrtimer=0x", timer.u64(subject.data)?);
        write_callback(subject, function.u64(subject.data)?, out);
        decimal(out, " expires=", hard.u64(subject.data)?);
        decimal(out, " softexpires=", soft.u64(subject.data)?);
        Some(())
    })
}

pub(super) fn hrtimer_expiry(format: &EventFormat) -> Option<Writer> {
    let [timer, now, function] = fields(format, ["hrtimer", "now", "function"])?;
    writer(move |subject, out| {
        hex(out, "hrtimer=0x", timer.u64(subject.data)?);
        decimal(out, " now=", now.u64(subject.data)?);
        write_callback(subject, function.u64(subject.data)?, out);
        Some(())
    })
}

fn write_callback(subject: &Subject<'_>, address: u64, out: &mut Vec<u8>) {
    text(out, " function=");
    match subject.symbols().lookup(address) {
        Some(symbol) => {
            text(out, symbol.name);
            // The lowest bit of a pointer to Thumb code is no offset.
            hex(out, "/0x", address.wrapping_sub(symbol.address) & !1);
        }
        None => {
            text(out, "0x");
            trace_format::print::number::hex_padded(out, address, 8, b'0');
        }
    }
}

/// The kernel's text, which knows every reason, with `=` for `:`.
pub(super) fn tlb_flush() -> Option<Writer> {
    writer(|subject, out| {
        let start = out.len();
        subject.write_plain(out);
        out[start..].iter_mut().filter(|byte| **byte == b':').for_each(|byte| *byte = b'=');
        Some(())
    })
}

pub(super) fn kvm_entry(format: &EventFormat) -> Option<Writer> {
    let [cpu] = fields(format, ["vcpu_id"])?;
    let address = format.field("rip").cloned();
    writer(move |subject, out| {
        decimal(out, " vcpu ", cpu.u64(subject.data)?);
        if let Some(address) = &address {
            hex(out, " rip 0x", address.u64(subject.data)?);
        }
        Some(())
    })
}

/// The reason's name is the kernel's own, since each processor generation adds some.
pub(super) fn kvm_exit(format: &EventFormat) -> Option<Writer> {
    let [address, first, second] = fields(format, ["guest_rip", "info1", "info2"])?;
    writer(move |subject, out| {
        let start = out.len();
        subject.write_plain(out);
        let reason = start + memmem::find(&out[start..], b"reason ")?;
        let end = reason + memmem::find(&out[reason..], b" rip ")?;
        out.truncate(end);
        out.drain(start..reason);
        hex(out, " rip 0x", address.u64(subject.data)?);
        hex(out, " info ", first.u64(subject.data)?);
        hex(out, " ", second.u64(subject.data)?);
        Some(())
    })
}
