//! Packs the files that name a profile's addresses, in the layout of a build-id cache.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use bzip2::Compression;
use debug_info::BuildId;
use debug_info::cache::{BuildIdCache, Entry, Part};
use tar::{Builder, EntryType, Header};
use trace_format::format::SymbolTable;
use trace_perf::{Profile, RecordedObject};

/// What went into an archive.
#[derive(Debug, Default)]
pub struct Packed {
    pub builds: usize,
    /// The sampled files that no id could find again.
    pub without_id: Vec<String>,
}

/// Writes a `.tar.bz2` of what the samples of `profile`, all of which have been read, lead into.
///
/// The kernel's own file is left out unless `with_vmlinux`: its symbols are far smaller.
pub fn pack(
    profile: &Profile,
    kallsyms: Option<&SymbolTable>,
    with_vmlinux: bool,
    out: impl Write,
) -> io::Result<Packed> {
    let mut archive = Builder::new(bzip2::write::BzEncoder::new(out, Compression::fast()));
    let (mut packed, mut seen) = (Packed::default(), HashSet::new());
    for object in profile.objects().iter().filter(|object| object.is_hit) {
        let mut parts = Vec::new();
        if let Some(binary) =
            profile.binary_of(object).filter(|_| with_vmlinux || !object.is_kernel_image)
        {
            let (code, debug) = (binary.elf(), binary.debug_elf());
            parts.push((if is_vdso(object) { Part::Vdso } else { Part::Code }, code.bytes()));
            parts.extend((debug.path() != code.path()).then(|| (Part::Debug, debug.bytes())));
        }
        let list = kallsyms.filter(|list| object.is_kernel_image && !list.is_empty());
        parts.extend(list.map(|list| (Part::Kallsyms, list.text())));
        match &object.build_id {
            _ if parts.is_empty() => {}
            None => packed.without_id.push(object.path.clone()),
            Some(id) if seen.insert(id.clone()) => {
                add_build(&mut archive, &object.path, id, &parts)?;
                packed.builds += 1;
            }
            Some(_) => {}
        }
    }
    archive.into_inner()?.finish()?.flush()?;
    Ok(packed)
}

fn is_vdso(object: &RecordedObject) -> bool {
    object.path.starts_with("[vdso")
}

fn add_build(
    archive: &mut Builder<impl Write>,
    name: &str,
    id: &BuildId,
    parts: &[(Part, &[u8])],
) -> io::Result<()> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let header = |kind, mode, size: usize| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(size as u64);
        header.set_mtime(now.as_secs());
        header.set_uid(0);
        header.set_gid(0);
        header
    };
    let entry = Entry::new(name, id);
    for &(part, bytes) in parts {
        let mode = if part == Part::Kallsyms { 0o600 } else { 0o644 };
        let path = entry.folder.join(part.file_name());
        archive.append_data(&mut header(EntryType::Regular, mode, bytes.len()), path, bytes)?;
    }
    archive.append_link(&mut header(EntryType::Symlink, 0o777, 0), &entry.link, entry.link_target())
}

/// Unpacks an archive of perf's or tcmd's into the user's cache. Gives that, and the number of builds.
pub fn unpack(archive: impl Read) -> io::Result<(BuildIdCache, usize)> {
    let cache = BuildIdCache::of_user()
        .ok_or_else(|| io::Error::other("there is no home folder; set PERF_BUILDID_DIR"))?;
    let mut builds = 0;
    for entry in tar::Archive::new(bzip2::read::MultiBzDecoder::new(archive)).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let is_link = path.starts_with(".build-id") && entry.header().entry_type().is_symlink();
        if !is_link && !is_of_a_build(&path) {
            let reason = format!("it holds {}, which belongs to no build id", path.display());
            return Err(io::Error::other(reason));
        }
        fs::create_dir_all(cache.folder())?;
        // This writes nothing outside the folder, whatever the paths and links are.
        entry.unpack_in(cache.folder())?;
        builds += usize::from(is_link);
    }
    Ok((cache, builds))
}

fn is_of_a_build(path: &Path) -> bool {
    let is_id = |name: &[u8]| name.len() >= 4 && name.iter().all(u8::is_ascii_hexdigit);
    path.iter().rev().take(2).any(|name| is_id(name.as_encoded_bytes()))
}
