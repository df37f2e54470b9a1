//! NVMe's disk names and I/O commands.

use super::Call;
use crate::format::until_nul;
use crate::print::number;

pub(super) fn disk_name(call: &Call<'_>, out: &mut Vec<u8>) -> Option<()> {
    let name = until_nul(call.bytes);
    if !name.is_empty() {
        put!(out, "disk=");
        out.extend_from_slice(name);
        put!(out, ", ");
    }
    Some(())
}

/// The bytes are the command's double words 10 to 15.
pub(super) fn io_command(call: &Call<'_>, out: &mut Vec<u8>) -> Option<()> {
    let little_endian = |at: usize, length: usize| {
        Some(
            call.bytes
                .get(at..at + length)?
                .iter()
                .rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    };
    match call.integers[0] {
        // Write, read, write zeroes and zone append.
        0x01 | 0x02 | 0x08 | 0x7d => {
            put!(out, "slba=", little_endian(0, 8)?, ", len=", little_endian(8, 2)?, ", ctrl=");
            number::prefixed_hex(out, little_endian(10, 2)?);
            put!(out, ", dsmgmt=", little_endian(12, 4)?, ", reftag=", little_endian(16, 4)?);
        }
        // Dataset management.
        0x09 => put!(out, "nr=", little_endian(0, 4)?, ", attributes=", little_endian(4, 4)?),
        _ => {
            put!(out, "cdw10=");
            number::hex_bytes(out, call.bytes.get(..24)?, b" ");
        }
    }
    Some(())
}
