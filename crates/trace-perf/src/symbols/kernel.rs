//! Names for addresses in the kernel, which each boot may load at another place (KASLR).

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use debug_info::module_name;

use super::jit::GeneratedCode;
use super::{Code, Finder, Object};
use crate::error::Warning;
use crate::metadata::{KERNEL, Metadata};
use crate::record::Mmap;
use crate::sample::{Site, UNKNOWN};
use crate::tasks::{AddressSpace, Mapping};

/// No function is this long: an address so far behind a symbol lies in none.
const LONGEST_FUNCTION: u64 = 1 << 20;

/// A list of the kernel's symbols, such as `/proc/kallsyms` or `System.map`.
pub trait KernelSymbols {
    /// The last symbol at or before `address`.
    fn at(&self, address: u64) -> Option<KernelSymbol<'_>>;
    /// The address of the symbol of that name.
    fn address_of(&self, name: &str) -> Option<u64>;
}

/// An entry of [`KernelSymbols`].
#[derive(Clone, Copy, Debug)]
pub struct KernelSymbol<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its module, without brackets.
    pub module: Option<&'a str>,
    /// Its first address.
    pub address: u64,
}

/// A symbol whose address at the time of the recording is known.
struct Anchor {
    name: String,
    address: u64,
    /// The bytes from there to the end of the text, where the recorder is known to be exact.
    text_size: Option<u64>,
}

pub(super) struct Kernel {
    image: Rc<Object>,
    list: Option<Box<dyn KernelSymbols>>,
    anchor: Option<Anchor>,
    space: AddressSpace,
    generated: GeneratedCode,
    /// Recorded address minus the address in vmlinux, and in the list.
    image_slide: OnceCell<u64>,
    list_slide: OnceCell<Option<u64>>,
}

impl Kernel {
    pub(super) fn new(
        metadata: &Metadata,
        vmlinux: Option<PathBuf>,
        list: Option<Box<dyn KernelSymbols>>,
        finder: &Finder,
    ) -> Self {
        let build_id = metadata.kernel_build_id().cloned();
        let is_given = vmlinux.is_some();
        let mut guesses = Vec::from_iter(vmlinux);
        if let (false, Some(_), Some(release)) = (is_given, &build_id, &metadata.os_release) {
            let usual = [
                format!("/usr/lib/debug/boot/vmlinux-{release}"),
                format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
                format!("/boot/vmlinux-{release}"),
            ];
            guesses.extend(usual.iter().map(|path| finder.search.locate(Path::new(path))));
        }
        let image = Rc::new(Object::new(0, KERNEL, build_id).with_guesses(guesses));
        if is_given {
            // Checked at once, so that the wrong file is reported even if no sample needs it.
            image.code(finder);
        }
        let (space, generated, image_slide, list_slide) = Default::default();
        Self { image, list, anchor: None, space, generated, image_slide, list_slide }
    }

    pub(super) fn image(&self) -> Rc<Object> {
        self.image.clone()
    }

    /// False if the record is not about the kernel's image.
    pub(super) fn place_image(&mut self, mmap: &Mmap, metadata: &Metadata) -> bool {
        let Some(name) = mmap.path.strip_prefix(KERNEL) else { return false };
        let end = if mmap.length == 0 { u64::MAX } else { mmap.start.saturating_add(mmap.length) };
        self.space.insert(Mapping {
            start: mmap.start,
            end,
            file_offset: mmap.start,
            object: self.image(),
        });
        if mmap.file_offset != 0 {
            let text_size = states_text_size(metadata).then_some(mmap.length);
            self.anchor =
                Some(Anchor { name: name.to_owned(), address: mmap.file_offset, text_size });
            (self.image_slide, self.list_slide) = Default::default();
        }
        true
    }

    pub(super) fn place_module(&mut self, mapping: Mapping) {
        self.space.insert(mapping);
    }

    pub(super) fn add_generated(&mut self, start: u64, length: u32, name: String) {
        self.generated.insert(start, length.into(), name.into());
    }

    pub(super) fn site(&self, address: u64, finder: &Finder) -> Site {
        let mut site =
            Site { object: UNKNOWN.into(), kernel: true, offset: address, ..Site::default() };
        let mapping = self.space.find(address);
        if let Some(found) = self.generated.find(address) {
            site.object = found.0.clone();
            site.name(Some(found));
        } else if let Some(module) = mapping.filter(|mapping| mapping.object.number != 0) {
            self.describe_module(module, finder, &mut site);
        } else {
            self.image.is_hit.set(true);
            self.describe_image(finder, &mut site);
            if &*site.object == UNKNOWN && (mapping.is_some() || site.symbol.is_some()) {
                site.object = self.image.path.clone();
            }
        }
        site
    }

    fn describe_image(&self, finder: &Finder, site: &mut Site) {
        let code = self.image.code(finder);
        if let Some(code) = code {
            let address = site.offset.wrapping_sub(self.image_slide(code));
            let mut sections = code.binary.elf().sections().iter();
            if sections.any(|section| {
                section.executable && address.wrapping_sub(section.address) < section.size
            }) {
                self.image.describe(code, address, finder, site);
            }
        }
        if site.symbol.is_none()
            && let Some((symbol, offset)) = self.listed(site.offset, finder)
        {
            site.name(Some((finder.shown(symbol.name), offset)));
            if let Some(module) = symbol.module {
                site.object = format!("[{module}]").into();
            }
        }
        if code.is_none()
            && self
                .list
                .as_ref()
                .is_none_or(|list| site.symbol.is_none() && list.address_of("_stext").is_none())
        {
            finder.warn(Warning::NoKernelSymbols);
        }
    }

    fn describe_module(&self, module: &Mapping, finder: &Finder, site: &mut Site) {
        let object = &module.object;
        object.is_hit.set(true);
        let name = module_name(&object.path);
        site.object = if object.build_id.is_some() {
            object.path.clone()
        } else {
            format!("[{name}]").into()
        };
        if let Some((symbol, offset)) =
            self.listed(site.offset, finder).filter(|(symbol, _)| symbol.module == Some(&name))
        {
            return site.name(Some((finder.shown(symbol.name), offset)));
        }
        // The kernel puts `.text` at a module's start; where the other sections went is not recorded.
        let offset = module.offset_of(site.offset);
        if let Some(code) = object.code(finder)
            && let Some(text) = code.binary.elf().section(".text").filter(|text| offset < text.size)
        {
            object.describe(code, text.address.wrapping_add(offset), finder, site);
        }
    }

    fn listed(&self, address: u64, finder: &Finder) -> Option<(KernelSymbol<'_>, u64)> {
        let list = self.list.as_deref()?;
        let slide = self.list_slide(finder)?;
        let address = address.wrapping_sub(slide);
        // Modules do not move with the image, so the list of another boot says nothing about them.
        let symbol = list.at(address).filter(|symbol| slide == 0 || symbol.module.is_none())?;
        let offset = address.checked_sub(symbol.address)?;
        (offset < LONGEST_FUNCTION).then_some((symbol, offset))
    }

    /// `None` if there is no list, or it cannot be this kernel's.
    pub(super) fn list_slide(&self, finder: &Finder) -> Option<u64> {
        *self.list_slide.get_or_init(|| self.measure_list(self.list.as_deref()?, finder))
    }

    fn image_slide(&self, code: &Code) -> u64 {
        *self.image_slide.get_or_init(|| {
            let slide = |anchor: &Anchor| {
                Some(
                    anchor
                        .address
                        .wrapping_sub(code.binary.symbols().named(&anchor.name).next()?.address),
                )
            };
            self.anchor.as_ref().and_then(slide).unwrap_or(0)
        })
    }

    /// The list's slide. A list has no build id, so its addresses have to vouch for it.
    fn measure_list(&self, list: &dyn KernelSymbols, finder: &Finder) -> Option<u64> {
        const SMALLEST_PAGE: u64 = 4096;
        let Some(anchor) = &self.anchor else { return Some(0) };
        let Some(start) = list.address_of(&anchor.name) else {
            if list.at(anchor.address).is_some() {
                finder.warn(Warning::UnanchoredKallsyms(anchor.name.clone()));
            }
            return Some(0);
        };
        let slide = anchor.address.wrapping_sub(start);
        if (start >> 32 == 0) != (anchor.address >> 32 == 0) || !slide.is_multiple_of(SMALLEST_PAGE)
        {
            let Anchor { name, address, .. } = anchor;
            finder.warn(Warning::Rejected(format!(
                "the kernel symbol list is of another build: no boot moves its {name} from {start:#x} to {address:#x}"
            )));
            return None;
        }
        let size_to = |end| list.address_of(end).map(|end| end.wrapping_sub(start));
        if let (Some(recorded), Some(listed)) = (anchor.text_size, size_to("_etext"))
            && listed != recorded
            && size_to("_edata") != Some(recorded)
        {
            finder.warn(Warning::OtherKallsyms { listed, recorded });
        }
        Some(slide)
    }
}

/// perf before 5.8 stretches the kernel's mapping up to whatever follows it.
fn states_text_size(metadata: &Metadata) -> bool {
    let version = metadata.recorder_version.as_deref().unwrap_or_default();
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    version.starts_with("tcmd") || numbers.as_slice() >= [5, 8].as_slice()
}
