//! The block address and length in a SCSI command.

use super::Call;

const WRITE_SAME_10: u8 = 0x41;
const WRITE_SAME_16: u8 = 0x93;
const UNMAP: u8 = 0x42;
const SERVICE_ACTION_IN_16: u8 = 0x9e;

pub(super) fn command(call: &Call<'_>, out: &mut Vec<u8>) -> Option<()> {
    let big_endian = |at: usize, length: usize| {
        Some(
            call.bytes
                .get(at..at + length)?
                .iter()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    };
    let [opcode, flags] = *call.bytes.first_chunk()?;
    // READ, WRITE and VERIFY, in the groups of 10, 12 and 16 bytes.
    let (block, count) = match opcode {
        0x28 | 0x2a | 0x2f | WRITE_SAME_10 => (big_endian(2, 4)?, big_endian(7, 2)?),
        0xa8 | 0xaa | 0xaf => (big_endian(2, 4)?, big_endian(6, 4)?),
        0x88 | 0x8a | 0x8f | WRITE_SAME_16 => (big_endian(2, 8)?, big_endian(10, 4)?),
        _ => return other_command(opcode, flags, big_endian, out),
    };
    put!(out, "lba=", block, " txlen=", count, " protect=", u64::from(flags >> 5));
    if matches!(opcode, WRITE_SAME_10 | WRITE_SAME_16) {
        put!(out, " unmap=", u64::from(flags >> 3 & 1));
    }
    Some(())
}

fn other_command(
    opcode: u8,
    flags: u8,
    big_endian: impl Fn(usize, usize) -> Option<u64>,
    out: &mut Vec<u8>,
) -> Option<()> {
    match (opcode, flags & 0x1f) {
        // READ and WRITE of 6 bytes, where a length of 0 means 256.
        (0x08 | 0x0a, _) => put!(
            out,
            "lba=",
            big_endian(1, 3)? & 0x1f_ffff,
            " txlen=",
            (big_endian(4, 1)? + 255) % 256 + 1
        ),
        (UNMAP, _) => put!(out, "regions=", big_endian(7, 2)?.checked_sub(8)? / 16),
        (SERVICE_ACTION_IN_16, action @ (0x10 | 0x12)) => {
            let name = if action == 0x10 { "READ_CAPACITY_16" } else { "GET_LBA_STATUS" };
            put!(out, name, " lba=", big_endian(2, 8)?, " alloc_len=", big_endian(10, 4)?);
        }
        (SERVICE_ACTION_IN_16, _) => put!(out, "UNKNOWN"),
        // Variable-length, zone, atomic and maintenance commands, of which the kernel says more.
        (0x7f | 0x94 | 0x95 | 0x9c | 0xa3 | 0xa4, _) => return None,
        _ => put!(out, "-"),
    }
    Some(())
}
