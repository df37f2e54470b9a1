//! CSV cells, quoted as RFC 4180 says.

use super::safe;

pub const HEADER: &[u8] = b"ts,cpu,pid,comm,system,event,fields,text,instance,file\n";

/// Appends a comma and `text`, which is already safe for a terminal.
pub fn cell(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b',');
    let quoted = memchr::memchr3(b',', b'"', b'\n', text).is_some();
    if quoted {
        out.push(b'"');
    }
    // A spreadsheet would run such a cell as a formula.
    if matches!(text.trim_ascii_start().first(), Some(b'=' | b'+' | b'-' | b'@')) {
        out.push(b'\'');
    }
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        if piece.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    if quoted {
        out.push(b'"');
    }
}

/// Appends a comma and a name as the trace has it.
pub fn name_cell(out: &mut Vec<u8>, name: &[u8]) {
    if name.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        return cell(out, name);
    }
    let mut text = Vec::new();
    safe::name(&mut text, name);
    cell(out, &text);
}
