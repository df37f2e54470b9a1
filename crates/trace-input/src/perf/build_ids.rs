//! Lists the build ids of a profile, of an ELF file or of the running kernel.

use std::path::Path;

use debug_info::{BuildId, ElfFile};
use trace_perf::Profile;

/// The id of the ELF file at `path`, which may have none; `None` for any other file.
pub fn of_elf(path: &Path) -> Option<Option<String>> {
    Some(ElfFile::open(path).ok()?.build_id().map(BuildId::to_string))
}

pub fn of_running_kernel() -> Option<String> {
    Some(BuildId::from_notes(&std::fs::read("/sys/kernel/notes").ok()?)?.to_string())
}

/// Each file's id, if the linker gave it one, and its path. All samples have been read.
pub fn of_profile(profile: &Profile, only_hit: bool) -> Vec<(Option<String>, String)> {
    let objects = profile.objects();
    let only_hit = only_hit || objects.iter().all(|object| object.build_id.is_none());
    let objects = objects.into_iter().filter_map(|object| {
        let id = object.build_id.filter(|id| !id.is_of_content()).map(|id| id.to_string());
        let is_listed = if only_hit { object.is_hit } else { id.is_some() };
        is_listed.then_some((id, object.path))
    });
    objects.collect()
}
