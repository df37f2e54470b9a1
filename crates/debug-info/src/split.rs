//! Split DWARF: the units that `-gsplit-dwarf` leaves in `.dwo` files, or `dwp` packs into one.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gimli::{Dwarf, DwarfPackageSections, DwarfSections, DwoId, RunTimeEndian, SectionId};

use crate::dwarf::Stored;
use crate::{DebugSearch, DwarfReader, ElfFile};

/// The files in which the split units of one binary may be. Each is opened on first use.
pub(crate) struct SplitFiles {
    /// The binary, then its debug file.
    owners: [PathBuf; 2],
    search: DebugSearch,
    package: OnceLock<Option<DwarfPackageSections<Stored>>>,
    objects: OnceLock<HashMap<DwoId, Object>>,
}

/// The `.dwo` file of one unit.
struct Object {
    /// Where the compiler wrote it.
    path: PathBuf,
    sections: OnceLock<Option<(DwarfSections<Stored>, Stored)>>,
}

/// The sections that hold one split unit.
pub struct SplitUnit<'a> {
    /// The sections, completed by the binary's own.
    pub dwarf: Dwarf<DwarfReader<'a>>,
    /// The section with its location lists, unless it shares that with other units.
    pub locations: Option<DwarfReader<'a>>,
}

impl SplitFiles {
    pub fn new(owners: [&Path; 2], search: &DebugSearch) -> Self {
        Self {
            owners: owners.map(Path::to_owned),
            search: search.clone(),
            package: OnceLock::new(),
            objects: OnceLock::new(),
        }
    }

    pub fn unit<'a>(
        &'a self,
        parent: &Dwarf<DwarfReader<'a>>,
        id: DwoId,
        endian: RunTimeEndian,
    ) -> Option<SplitUnit<'a>> {
        let (read, empty) =
            (|stored: &'a Stored| stored.reader(endian), DwarfReader::new(&[], endian));
        let packed = || self.package()?.borrow(read, empty).ok()?.find_cu(id, parent).ok()?;
        let mut unit = match packed() {
            Some(dwarf) => SplitUnit { dwarf, locations: None },
            None => {
                let object = self.objects.get_or_init(|| list_objects(parent)).get(&id)?;
                let open = || self.open(&object.path, id, endian);
                let (sections, locations) = object.sections.get_or_init(open).as_ref()?;
                let mut dwarf = sections.borrow(read);
                dwarf.make_dwo(parent);
                SplitUnit { dwarf, locations: Some(read(locations)) }
            }
        };
        // The line table stays in the binary, and so do its names.
        unit.dwarf.debug_line_str = parent.debug_line_str;
        Some(unit)
    }

    /// The `.dwo` files that were needed so far, and are missing or of another build.
    pub fn missing(&self) -> Vec<&Path> {
        let objects = self.objects.get().into_iter().flat_map(HashMap::values);
        let missing = objects.filter(|object| matches!(object.sections.get(), Some(None)));
        let mut paths: Vec<_> = missing.map(|object| object.path.as_path()).collect();
        paths.sort();
        paths
    }

    fn package(&self) -> Option<&DwarfPackageSections<Stored>> {
        let open = |owner: &PathBuf| {
            let elf = ElfFile::open(owner.with_added_extension("dwp")).ok()?;
            DwarfPackageSections::load(|id| load(&elf, id)).ok()
        };
        self.package.get_or_init(|| self.owners.iter().find_map(open)).as_ref()
    }

    /// The first file that holds the unit `id`: where it was written, or beside the binary.
    fn open(
        &self,
        written: &Path,
        id: DwoId,
        endian: RunTimeEndian,
    ) -> Option<(DwarfSections<Stored>, Stored)> {
        let name = written.file_name()?;
        let beside = self.owners.iter().map(|owner| owner.with_file_name(name));
        [self.search.locate(written), written.to_owned()].into_iter().chain(beside).find_map(
            |path| {
                let elf = ElfFile::open(path).ok()?;
                let sections = DwarfSections::load(|id| load(&elf, id)).ok()?;
                let version = version_of(&sections.borrow(|stored| stored.reader(endian)), id)?;
                let lists =
                    if version >= 5 { SectionId::DebugLocLists } else { SectionId::DebugLoc };
                Some((sections, load(&elf, lists).ok()?))
            },
        )
    }
}

/// The DWARF version of the unit `id`. A file of another build has no such unit.
fn version_of(dwarf: &Dwarf<DwarfReader<'_>>, id: DwoId) -> Option<u16> {
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        if dwarf.unit(header).is_ok_and(|unit| unit.dwo_id == Some(id)) {
            return Some(header.version());
        }
    }
    None
}

fn load(elf: &ElfFile, id: SectionId) -> gimli::Result<Stored> {
    id.dwo_name()
        .map_or(Ok(Stored::default()), |name| Stored::named(elf, name).or(Err(gimli::Error::Io)))
}

fn list_objects(dwarf: &Dwarf<DwarfReader<'_>>) -> HashMap<DwoId, Object> {
    let path = |text: DwarfReader<'_>| PathBuf::from(OsStr::from_bytes(text.slice()));
    let describe = |header| {
        let unit = dwarf.unit(header).ok()?;
        let name = dwarf.attr_string(&unit, unit.dwo_name().ok()??).ok()?;
        let path = unit.comp_dir.map(path).unwrap_or_default().join(path(name));
        Some((unit.dwo_id?, Object { path, sections: OnceLock::new() }))
    };
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).filter_map(describe).collect()
}
