//! The blk tracer's event, for which the kernel publishes no format.

use crate::format::{Abi, EventFormat, EventFormats};

/// `struct blk_io_trace`, whose first eight bytes the kernel overlays with the common fields.
const FIELDS: &str = "\
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:u64 time;\toffset:8;\tsize:8;\tsigned:0;
\tfield:u64 sector;\toffset:16;\tsize:8;\tsigned:0;
\tfield:u32 bytes;\toffset:24;\tsize:4;\tsigned:0;
\tfield:u32 action;\toffset:28;\tsize:4;\tsigned:0;
\tfield:int pid;\toffset:32;\tsize:4;\tsigned:1;
\tfield:u32 device;\toffset:36;\tsize:4;\tsigned:0;
\tfield:u32 cpu;\toffset:40;\tsize:4;\tsigned:0;
\tfield:u16 error;\toffset:44;\tsize:2;\tsigned:0;
\tfield:u16 pdu_len;\toffset:46;\tsize:2;\tsigned:0;
\tfield:u8 data[];\toffset:48;\tsize:0;\tsigned:0;

print fmt: \"device=%x action=%x sector=%llu bytes=%u\", \
REC->device, REC->action, REC->sector, REC->bytes
";

/// In the kernel's list of trace types, the blk tracer's follows `user_stack`.
pub(crate) fn add_blktrace_format(formats: &mut EventFormats, abi: Abi) {
    let after_user_stack =
        formats.find("ftrace", "user_stack").and_then(|stack| stack.id().checked_add(1));
    let Some(id) = after_user_stack.filter(|&id| formats.by_id(id).is_none()) else { return };
    let text = format!("name: blktrace\nID: {id}\nformat:\n{FIELDS}");
    if let Ok(format) = EventFormat::parse("ftrace", text.as_bytes(), abi) {
        formats.insert(format);
    }
}
