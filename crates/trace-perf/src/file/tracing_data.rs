//! The section that holds the formats of recorded tracepoints.

use std::collections::BTreeMap;

use crate::cursor::{Cursor, NATIVE_BIG_ENDIAN, Put};
use crate::host;
use crate::metadata::Tracepoints;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";
/// The system whose formats come first, and without a name.
const FTRACE: &str = "ftrace";

pub(super) fn parse(bytes: &[u8]) -> Option<Tracepoints> {
    let mut start = Cursor::new(bytes.strip_prefix(MAGIC)?, false);
    let _version = start.c_string();
    let big_endian = start.u8()? != 0;
    // The recorder's `long` and the page size: neither says anything about a payload.
    start.bytes(5)?;
    let mut body = Cursor::new(start.rest(), big_endian);
    let mut named_text = || {
        body.c_string();
        text(&mut body)
    };
    let (header_page, header_event) = (named_text()?, named_text()?);
    let mut formats = Vec::new();
    parse_system(&mut body, FTRACE, &mut formats)?;
    for _ in 0..body.u32()? {
        let system = body.c_string();
        parse_system(&mut body, &system, &mut formats)?;
    }
    let mut short_text = || body.u32().and_then(|size| body.bytes(size.into()));
    let (_kallsyms, printk_formats) = (short_text()?, short_text()?.to_vec());
    Some(Tracepoints { header_page, header_event, formats, printk_formats })
}

fn parse_system(
    body: &mut Cursor<'_>,
    system: &str,
    formats: &mut Vec<(String, Vec<u8>)>,
) -> Option<()> {
    // A system is a folder's name.
    if system.len() > 255 {
        return None;
    }
    for _ in 0..body.u32()? {
        formats.push((system.to_owned(), text(body)?));
    }
    Some(())
}

fn text(body: &mut Cursor<'_>) -> Option<Vec<u8>> {
    let size = body.u64()?;
    Some(body.bytes(size)?.to_vec())
}

pub(super) fn encode(tracepoints: &Tracepoints, out: &mut Vec<u8>) {
    out.extend(MAGIC);
    out.extend(b"0.6\0");
    out.extend([u8::from(NATIVE_BIG_ENDIAN), size_of::<usize>() as u8]);
    out.put_u32(host::page_size() as u32);
    for (name, text) in
        [("header_page", &tracepoints.header_page), ("header_event", &tracepoints.header_event)]
    {
        out.put_padded(name.as_bytes(), 1);
        put_text(out, text);
    }
    let mut systems = BTreeMap::<&str, Vec<&[u8]>>::new();
    for (system, format) in &tracepoints.formats {
        systems.entry(system).or_default().push(format);
    }
    put_system(out, &systems.remove(FTRACE).unwrap_or_default());
    out.put_u32(systems.len() as u32);
    for (system, formats) in systems {
        out.put_padded(system.as_bytes(), 1);
        put_system(out, &formats);
    }
    let (no_kallsyms, no_task_names) = (0, 0);
    out.put_u32(no_kallsyms);
    out.put_u32(tracepoints.printk_formats.len() as u32);
    out.extend(&tracepoints.printk_formats);
    out.put_u64(no_task_names);
}

fn put_system(out: &mut Vec<u8>, formats: &[&[u8]]) {
    out.put_u32(formats.len() as u32);
    formats.iter().for_each(|format| put_text(out, format));
}

fn put_text(out: &mut Vec<u8>, text: &[u8]) {
    out.put_u64(text.len() as u64);
    out.extend(text);
}
