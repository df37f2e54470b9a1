//! Feature sections: the optional descriptions of the machine and the events.

use debug_info::BuildId;
use linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_BUILD_ID_SIZE, PERF_RECORD_MISC_KERNEL, PERF_RECORD_MISC_USER,
};

use super::tracing_data;
use crate::FileNotes;
use crate::attr::{ATTR_SIZE, Attr};
use crate::cursor::{Cursor, Put};
use crate::metadata::{FileBuildId, Metadata};
use crate::record::{Record, kind, put_record};

pub(super) const TRACING_DATA: u32 = 1;
pub(super) const BUILD_IDS: u32 = 2;
const HOSTNAME: u32 = 3;
const OS_RELEASE: u32 = 4;
const VERSION: u32 = 5;
const ARCH: u32 = 6;
const CPUS: u32 = 7;
const COMMAND_LINE: u32 = 11;
const EVENT_NAMES: u32 = 12;
pub(super) const DIRECTORY: u32 = 24;
const CPU_PMU_CAPABILITIES: u32 = 28;

/// tcmd's own section, which perf passes over: this tag, then the vdso, which exists in no file that
/// `--symfs` could hold. A new layout gets a new tag.
const VDSO: u32 = 200;
const VDSO_TAG: &[u8] = b"tcmdvd01";

/// Also tcmd's own: [`FileNotes`].
const FILE_NOTES: u32 = 201;

const BUILD_ID_ROOM: usize = 20;
const STRING_ALIGNMENT: usize = 8;

/// Adds a section's facts to `metadata`; `None` if it is damaged. Unknown sections are fine.
pub(super) fn parse(feature: u32, mut body: Cursor<'_>, metadata: &mut Metadata) -> Option<()> {
    // perf leaves a section empty when it could not find the facts out.
    if body.rest().is_empty() {
        return Some(());
    }
    match feature {
        TRACING_DATA => metadata.tracepoints = Some(tracing_data::parse(body.rest())?),
        BUILD_IDS => {
            while !body.rest().is_empty() {
                metadata.build_ids.push(parse_build_id(&Record::parse(&mut body)?)?);
            }
        }
        HOSTNAME => metadata.hostname = Some(string(&mut body)?),
        OS_RELEASE => metadata.os_release = Some(string(&mut body)?),
        VERSION => metadata.recorder_version = Some(string(&mut body)?),
        ARCH => metadata.arch = Some(string(&mut body)?),
        CPUS => metadata.cpus = Some((body.u32()?, body.u32()?)),
        COMMAND_LINE => {
            metadata.command_line =
                (0..body.u32()?).map(|_| string(&mut body)).collect::<Option<_>>()?
        }
        EVENT_NAMES => parse_event_names(body, metadata)?,
        CPU_PMU_CAPABILITIES => {
            for _ in 0..body.u32()? {
                if let ("branches", count) = (string(&mut body)?.as_str(), string(&mut body)?) {
                    metadata.max_branches = count.parse().ok();
                }
            }
        }
        VDSO => metadata.vdso = body.rest().strip_prefix(VDSO_TAG).map(<[u8]>::to_vec),
        FILE_NOTES => metadata.files = FileNotes::parse(body)?,
        _ => metadata.details.parse(feature, body)?,
    }
    Some(())
}

pub(super) fn string(body: &mut Cursor<'_>) -> Option<String> {
    let size = body.u32()?;
    Some(body.part(size.into())?.c_string())
}

pub(super) fn parse_build_id(record: &Record<'_>) -> Option<FileBuildId> {
    let mut body = record.body.at(4)?;
    let id = body.bytes(24)?;
    let has_size = record.misc & PERF_RECORD_MISC_BUILD_ID_SIZE != 0;
    let size =
        if has_size { usize::from(id[BUILD_ID_ROOM]).min(BUILD_ID_ROOM) } else { BUILD_ID_ROOM };
    let kernel = record.cpu_mode() == PERF_RECORD_MISC_KERNEL;
    Some(FileBuildId { id: BuildId::new(&id[..size]), path: body.c_string(), kernel })
}

fn parse_event_names(mut body: Cursor<'_>, metadata: &mut Metadata) -> Option<()> {
    let (count, attr_size) = (body.u32()?, body.u32()?);
    for index in 0..count as usize {
        Attr::parse(&mut body.part(attr_size.into())?)?;
        let ids = body.u32()?;
        let name = string(&mut body)?;
        let first_id = body.words(ids.into())?.u64();
        let by_id = first_id
            .and_then(|id| metadata.events.iter().position(|event| event.ids.first() == Some(&id)));
        if let Some(event) = metadata.events.get_mut(by_id.unwrap_or(index)) {
            event.name = name;
        }
    }
    Some(())
}

/// The sections that describe `metadata`, by rising number.
pub(super) fn encode(metadata: &Metadata) -> Vec<(u32, Vec<u8>)> {
    let mut sections = Vec::new();
    let mut add = |feature, fill: &dyn Fn(&mut Vec<u8>)| {
        let mut body = Vec::new();
        fill(&mut body);
        if !body.is_empty() {
            sections.push((feature, body));
        }
    };
    add(TRACING_DATA, &|out| {
        metadata.tracepoints.iter().for_each(|data| tracing_data::encode(data, out))
    });
    add(BUILD_IDS, &|out| metadata.build_ids.iter().for_each(|entry| put_build_id(out, entry)));
    for (feature, text) in [
        (HOSTNAME, &metadata.hostname),
        (OS_RELEASE, &metadata.os_release),
        (VERSION, &metadata.recorder_version),
        (ARCH, &metadata.arch),
    ] {
        add(feature, &|out| text.iter().for_each(|text| put_string(out, text)));
    }
    add(CPUS, &|out| {
        metadata
            .cpus
            .iter()
            .flat_map(|&(all, online)| [all, online])
            .for_each(|count| out.put_u32(count))
    });
    add(COMMAND_LINE, &|out| {
        out.put_u32(metadata.command_line.len() as u32);
        metadata.command_line.iter().for_each(|word| put_string(out, word));
    });
    add(EVENT_NAMES, &|out| put_event_names(out, metadata));
    add(VDSO, &|out| metadata.vdso.iter().for_each(|image| out.extend([VDSO_TAG, image].concat())));
    add(FILE_NOTES, &|out| metadata.files.encode(out));
    sections.extend(metadata.details.encode());
    sections.sort_by_key(|section| section.0);
    sections
}

pub(super) fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_u32((text.len() + 1).next_multiple_of(STRING_ALIGNMENT) as u32);
    out.put_padded(text.as_bytes(), STRING_ALIGNMENT);
}

pub(super) fn put_build_id(out: &mut Vec<u8>, entry: &FileBuildId) {
    let mode = if entry.kernel { PERF_RECORD_MISC_KERNEL } else { PERF_RECORD_MISC_USER };
    let id = entry.id.as_bytes();
    let size = id.len().min(BUILD_ID_ROOM);
    let mut field = [0; 24];
    field[..size].copy_from_slice(&id[..size]);
    field[BUILD_ID_ROOM] = size as u8;
    put_record(out, kind::BUILD_ID, mode | PERF_RECORD_MISC_BUILD_ID_SIZE, |out| {
        // The pid that stands for the host, as against a virtual machine.
        out.put_u32(u32::MAX);
        out.extend(field);
        out.put_padded(entry.path.as_bytes(), STRING_ALIGNMENT);
        // Brings the record to a multiple of eight bytes.
        out.put_u32(0);
    });
}

fn put_event_names(out: &mut Vec<u8>, metadata: &Metadata) {
    out.put_u32(metadata.events.len() as u32);
    out.put_u32(ATTR_SIZE as u32);
    for event in &metadata.events {
        out.extend(event.attr.encode());
        out.put_u32(event.ids.len() as u32);
        put_string(out, &event.name);
        event.ids.iter().for_each(|&id| out.put_u64(id));
    }
}
