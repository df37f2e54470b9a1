//! What is needed to make sense of a trace's events.

use std::fmt;
use std::sync::OnceLock;

use kernel_tables::Machine;
use rustc_hash::FxHashMap;

use crate::blktrace::add_blktrace_format;
use crate::clock::TimeOptions;
use crate::damage::DamageLog;
use crate::format::{Abi, ByteOrder, EventFormat, EventFormats, PrintkTable, SymbolTable};
use crate::option::id;
use crate::page::PageLayout;
use crate::table::{Stored, Table, TableSet};
use crate::user_functions::UserFunctions;
use crate::{Description, Extras, FileOption};

/// A [`Description`] as a file holds it, with its tables unread.
#[derive(Debug, Clone)]
pub(crate) struct Facts {
    pub long_size: u8,
    pub page_size: u32,
    pub cpu_count: u32,
    pub tables: TableSet,
    pub options: Vec<FileOption>,
    pub extras: Extras,
    /// The pages mark any start that a flight recorder gave up. tcmd 0.1.0 did not mark them.
    pub trimming_is_marked: bool,
    /// Sections that newer writers add, such as BTF, each with the id of its option.
    pub attachments: Vec<(u16, Stored)>,
}

impl Facts {
    pub fn of(description: &Description) -> Self {
        let mut tables = TableSet::without_symbols(description);
        tables.set_text(Table::Symbols, &description.kallsyms);
        Self::with_tables(description, tables)
    }

    pub fn with_tables(description: &Description, tables: TableSet) -> Self {
        let mut facts = Self {
            long_size: description.long_size,
            page_size: description.page_size,
            cpu_count: description.cpu_count,
            tables,
            options: description.options.clone(),
            extras: description.extras.clone(),
            trimming_is_marked: false,
            attachments: Vec::new(),
        };
        facts.set_btf(description.btf.clone());
        facts
    }

    pub fn btf(&self) -> Option<&Stored> {
        self.attachments.iter().find(|(id, _)| *id == id::BTF).map(|(_, stored)| stored)
    }

    pub fn set_btf(&mut self, btf: Vec<u8>) {
        self.attachments.retain(|(id, _)| *id != id::BTF);
        self.attachments.extend((!btf.is_empty()).then(|| (id::BTF, Stored::in_memory(btf))));
    }

    /// The size of all tables and attachments, decompressed.
    pub fn stored_plain_size(&self) -> u64 {
        let attached: u64 = self.attachments.iter().map(|(_, stored)| stored.plain_size).sum();
        self.tables.plain_size() + attached
    }

    pub fn layout(&self) -> PageLayout {
        PageLayout::described(&self.tables.headers().0, self.tables.order, self.long_size)
    }

    /// The size of the top buffer's sub-buffers, where no index gives it. Some recorders state
    /// the machine's page size although the sub-buffers were larger.
    pub fn sub_buffer_size(&self) -> u32 {
        let described = crate::format::PageHeader::parse(&self.tables.headers().0)
            .ok()
            .and_then(|header| header.data_offset.checked_add(header.data_size))
            .and_then(|size| u32::try_from(size).ok())
            .filter(|&size| crate::page::is_page_size(size));
        self.page_size.max(described.unwrap_or(0))
    }
}

/// A trace's event formats, symbols, task names and options. Each table is decompressed and
/// parsed when it is first used.
pub struct Metadata {
    pub(crate) facts: Facts,
    pub(crate) layout: PageLayout,
    pub(crate) time: TimeOptions,
    damage: DamageLog,
    formats: OnceLock<EventFormats>,
    symbols: SymbolTable,
    printk: OnceLock<PrintkTable>,
    btf: OnceLock<Option<Vec<u8>>>,
    tasks: OnceLock<FxHashMap<i32, String>>,
    user_functions: OnceLock<Option<UserFunctions>>,
}

impl Metadata {
    /// The metadata of events that are not in a file.
    pub fn new(description: &Description) -> Self {
        Self::from_facts(Facts::of(description), DamageLog::default())
    }

    pub(crate) fn from_facts(facts: Facts, damage: DamageLog) -> Self {
        let (time, whole) = TimeOptions::parse(&facts.options, facts.tables.order);
        if !whole {
            damage.note("a time option is broken, so timestamps may be offset");
        }
        let tables = facts.tables.clone();
        Self {
            layout: facts.layout(),
            time,
            damage,
            formats: OnceLock::new(),
            symbols: SymbolTable::reloadable(move || tables.text(Table::Symbols)),
            printk: OnceLock::new(),
            btf: OnceLock::new(),
            tasks: OnceLock::new(),
            user_functions: OnceLock::new(),
            facts,
        }
    }

    /// The traced kernel's byte order and word size.
    #[inline]
    pub fn abi(&self) -> Abi {
        self.layout.abi()
    }

    /// The format of each kind of event.
    #[inline]
    pub fn formats(&self) -> &EventFormats {
        self.formats.get_or_init(|| self.parse_formats())
    }

    fn parse_formats(&self) -> EventFormats {
        let mut formats = EventFormats::new();
        self.facts.tables.each_format(|system, text| {
            match EventFormat::parse(system, text, self.abi()) {
                Ok(format) => formats.insert(format),
                // An event that went away while it was being saved.
                Err(_) if text.is_empty() => {}
                Err(error) => {
                    self.damage.note(format!("a format of {system:?} is broken: {error}"))
                }
            }
        });
        add_blktrace_format(&mut formats, self.abi());
        formats.apply_probe_notes(&self.facts.extras.probes);
        formats
    }

    /// The kernel's symbols.
    #[inline]
    pub fn symbols(&self) -> &SymbolTable {
        &self.symbols
    }

    /// The strings that events refer to by address.
    #[inline]
    pub fn printk(&self) -> &PrintkTable {
        self.printk.get_or_init(|| {
            PrintkTable::of_kernel(self.facts.tables.text(Table::Printk), self.kernel_release())
        })
    }

    /// What printing an event needs.
    #[inline]
    pub fn tables(&self) -> crate::print::Tables<'_> {
        crate::print::Tables::new(self.symbols(), self.printk())
    }

    /// The first two numbers of the release in `Linux HOST 6.12.1 ARCH`.
    #[doc(hidden)]
    pub fn kernel_release(&self) -> Option<(u32, u32)> {
        let release = self.uname()?.split_whitespace().nth(2)?;
        let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// The traced kernel's processor.
    #[doc(hidden)]
    pub fn machine(&self) -> Option<Machine> {
        Machine::named(self.uname()?.split_whitespace().last()?)
    }

    fn task_table(&self) -> &FxHashMap<i32, String> {
        self.tasks.get_or_init(|| {
            let text = self.facts.tables.text(Table::Tasks);
            task_lines(&text)
                .map(|(pid, name)| (pid, String::from_utf8_lossy(name).into()))
                .collect()
        })
    }

    /// The name that the file has for a task; pid 0 is `<idle>`.
    pub fn task_name(&self, pid: i32) -> Option<&str> {
        if pid == 0 { Some("<idle>") } else { self.task_table().get(&pid).map(String::as_str) }
    }

    /// Every pid that the file names, in no order.
    pub fn tasks(&self) -> impl Iterator<Item = (i32, &str)> {
        self.task_table().iter().map(|(pid, name)| (*pid, name.as_str()))
    }

    /// One more than the highest CPU number.
    pub fn cpu_count(&self) -> u32 {
        self.facts.cpu_count
    }

    /// The traced system's name, host, release and machine.
    pub fn uname(&self) -> Option<&str> {
        self.options().iter().find_map(|option| match option {
            FileOption::Uname(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The version of the program that recorded.
    pub fn recorder_version(&self) -> Option<&str> {
        self.options().iter().find_map(|option| match option {
            FileOption::Version(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The file's options in its own order, without those that only locate its parts.
    pub fn options(&self) -> &[FileOption] {
        &self.facts.options
    }

    /// The names in the user stacks, if the recorder found them.
    #[doc(hidden)]
    pub fn user_functions(&self) -> Option<&UserFunctions> {
        let note = || self.extras().notes.get(UserFunctions::NOTE);
        self.user_functions.get_or_init(|| Some(UserFunctions::from_note(note()?))).as_ref()
    }

    /// tcmd's own section; empty if the file has none.
    pub fn extras(&self) -> &Extras {
        &self.facts.extras
    }

    /// The kernel's type information, which tcmd and trace-cmd 3.4 save for function arguments.
    pub fn btf(&self) -> Option<&[u8]> {
        let load = || {
            self.facts.btf()?.load().or_else(|| {
                self.damage.note("the BTF section is broken");
                None
            })
        };
        self.btf.get_or_init(load).as_deref()
    }

    /// The time to show for a timestamp in one of `cpu`'s pages.
    #[doc(hidden)]
    pub fn corrected_time(&self, cpu: u32, raw: u64) -> u64 {
        self.time.of_cpu(cpu).correct(raw)
    }

    /// The layout of the trace's pages.
    pub fn page_layout(&self) -> PageLayout {
        self.layout
    }

    /// Every table as text. This reads them all.
    pub fn description(&self) -> Description {
        let Facts { long_size, page_size, cpu_count, tables, options, extras, .. } =
            self.facts.clone();
        let (header_page, header_event) = tables.headers();
        Description {
            big_endian: tables.order == ByteOrder::Big,
            long_size,
            page_size,
            cpu_count,
            header_page,
            header_event,
            systems: tables.systems(),
            kallsyms: tables.text(Table::Symbols),
            printk_formats: tables.text(Table::Printk),
            cmdlines: tables.text(Table::Tasks),
            btf: self.btf().unwrap_or_default().to_vec(),
            options,
            extras,
        }
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Metadata").field("abi", &self.abi()).finish_non_exhaustive()
    }
}

/// The pid and name on each line of `saved_cmdlines`. A name may hold spaces.
pub(crate) fn task_lines(text: &[u8]) -> impl Iterator<Item = (i32, &[u8])> {
    text.split(|&byte| byte == b'\n').filter_map(|line| {
        let (pid, name) = line.split_at(memchr::memchr(b' ', line)?);
        Some((str::from_utf8(pid).ok()?.parse().ok()?, &name[1..]))
    })
}
