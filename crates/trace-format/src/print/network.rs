//! Hardware, IP and socket addresses: `%pM`, `%pI4`, `%pI6` and `%pIS`.

use super::number;
use crate::format::{Abi, ByteOrder};

const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

pub(super) fn write_mac(
    bytes: &[u8],
    separated: bool,
    flags: &[u8],
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut mac: [u8; 6] = *bytes.first_chunk()?;
    if flags.starts_with(b"R") {
        mac.reverse();
    }
    let separator: &[u8] = match flags {
        _ if !separated => b"",
        [b'F', ..] => b"-",
        _ => b":",
    };
    number::hex_bytes(out, &mac, separator);
    Some(())
}

/// `contiguous` is the lower-case form: leading zeros for IPv4, no colons for IPv6.
pub(super) fn write_ip(
    bytes: &[u8],
    contiguous: bool,
    flags: &[u8],
    abi: Abi,
    out: &mut Vec<u8>,
) -> Option<()> {
    match flags {
        [b'4', flags @ ..] => write_ipv4(*bytes.first_chunk()?, contiguous, flags, abi, out),
        [b'6', flags @ ..] => {
            write_ipv6(bytes.first_chunk()?, contiguous, flags.starts_with(b"c"), out)
        }
        [b'S', flags @ ..] => write_socket(bytes, contiguous, flags, abi, out)?,
        _ => return None,
    }
    Some(())
}

fn write_ipv4(mut address: [u8; 4], contiguous: bool, flags: &[u8], abi: Abi, out: &mut Vec<u8>) {
    if flags.contains(&b'l') || flags.contains(&b'h') && abi.byte_order == ByteOrder::Little {
        address.reverse();
    }
    write_dotted(&address, if contiguous { 3 } else { 1 }, out);
}

fn write_dotted(address: &[u8], digits: usize, out: &mut Vec<u8>) {
    for &byte in address {
        number::decimal_padded(out, byte.into(), digits, b'0');
        out.push(b'.');
    }
    out.pop();
}

fn write_ipv6(address: &[u8; 16], contiguous: bool, compressed: bool, out: &mut Vec<u8>) {
    if contiguous {
        return number::hex_bytes(out, address, b"");
    }
    let groups: [u64; 8] =
        std::array::from_fn(|at| u64::from(address[2 * at]) << 8 | u64::from(address[2 * at + 1]));
    if !compressed {
        return write_groups(&groups, 4, out);
    }
    let is_mapped = groups[..6] == [0, 0, 0, 0, 0, 0xffff];
    let is_isatap = groups[4] | 0x200 == 0x200 && groups[5] == 0x5efe;
    let groups = &groups[..if is_mapped || is_isatap { 6 } else { 8 }];
    let zeros_at = |at: usize| groups[at..].iter().take_while(|&&group| group == 0).count();
    // Reversed, so that the first of equal runs wins.
    match (0..groups.len()).rev().max_by_key(|&at| zeros_at(at)).filter(|&at| zeros_at(at) > 1) {
        Some(at) => {
            write_groups(&groups[..at], 1, out);
            out.extend_from_slice(b"::");
            write_groups(&groups[at + zeros_at(at)..], 1, out);
        }
        None => write_groups(groups, 1, out),
    }
    if groups.len() == 6 {
        out.push(b':');
        write_dotted(&address[12..], 1, out);
    }
}

fn write_groups(groups: &[u64], digits: usize, out: &mut Vec<u8>) {
    for (index, &group) in groups.iter().enumerate() {
        if index > 0 {
            out.push(b':');
        }
        number::hex_padded(out, group, digits, b'0');
    }
}

fn write_socket(
    bytes: &[u8],
    contiguous: bool,
    flags: &[u8],
    abi: Abi,
    out: &mut Vec<u8>,
) -> Option<()> {
    let network = Abi { byte_order: ByteOrder::Big, ..abi };
    let suffix = |out: &mut Vec<u8>, flag, mark, value: Option<u32>| {
        if flags.contains(&flag) {
            out.push(mark);
            number::decimal(out, value?.into());
        }
        Some(())
    };
    let port = network.u16_at(bytes, 2).map(u32::from);
    match abi.u16_at(bytes, 0)? {
        AF_INET => {
            write_ipv4(*bytes.get(4..)?.first_chunk()?, contiguous, flags, abi, out);
            suffix(out, b'p', b':', port)
        }
        AF_INET6 => {
            let bracketed = flags.iter().any(|flag| b"pfs".contains(flag));
            out.extend(bracketed.then_some(b'['));
            write_ipv6(bytes.get(8..)?.first_chunk()?, contiguous, flags.contains(&b'c'), out);
            out.extend(bracketed.then_some(b']'));
            suffix(out, b'p', b':', port)?;
            suffix(out, b'f', b'/', network.u32_at(bytes, 4).map(|flow| flow & 0x0fff_ffff))?;
            suffix(out, b's', b'%', abi.u32_at(bytes, 24))
        }
        _ => {
            out.extend_from_slice(b"(einval)");
            Some(())
        }
    }
}
