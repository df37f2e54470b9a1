//! Names all that a file can hold and this crate does not decode, so that a warning can list it.

use std::borrow::Cow;

use linux_perf_event_reader::SampleFormat as Part;
use linux_perf_event_reader::constants::{PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT};

use crate::attr::Attr;
use crate::record::kind;

/// What becomes of a type of record.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Handling {
    /// It is followed in time order.
    Replayed,
    /// It describes the recording.
    Description,
    EndOfRound,
    /// It repeats what other records say, or matters only to what is not decoded.
    Redundant,
    HardwareTrace,
    Undecoded(Cow<'static, str>),
}

/// The numbers are those of `enum perf_event_type`, of perf's `enum perf_user_event_type`, and of
/// simpleperf's `enum user_record_type`.
pub(crate) fn handling_of(record_kind: u32) -> Handling {
    let name = match record_kind {
        kind::MMAP
        | kind::MMAP2
        | kind::COMM
        | kind::FORK
        | kind::EXIT
        | kind::SAMPLE
        | kind::LOST
        | kind::LOST_SAMPLES
        | kind::THROTTLE
        | kind::UNTHROTTLE
        | kind::SWITCH
        | kind::SWITCH_CPU_WIDE
        | kind::KSYMBOL
        | kind::THREAD_MAP
        | kind::STAT
        | kind::STAT_ROUND
        | kind::CALLCHAIN_DEFERRED => return Handling::Replayed,
        kind::ATTR
        | kind::EVENT_TYPE
        | kind::TRACING_DATA
        | kind::BUILD_ID
        | kind::EVENT_UPDATE
        | kind::FEATURE
        | kind::SIMPLEPERF_EVENT_ID
        | kind::SIMPLEPERF_TRACING_DATA => {
            return Handling::Description;
        }
        kind::FINISHED_ROUND => return Handling::EndOfRound,
        // BPF_EVENT, ID_INDEX, CPU_MAP, TIME_CONV, FINISHED_INIT, BPF_METADATA
        18 | 69 | 74 | 79 | 82 | 84 => return Handling::Redundant,
        // AUX, ITRACE_START, AUX_OUTPUT_HW_ID, AUXTRACE_INFO, AUXTRACE_ERROR
        11 | 12 | 21 | 70 | kind::AUXTRACE | 72 => return Handling::HardwareTrace,
        8 => "counts by thread",
        16 => "namespaces",
        19 => "cgroups",
        20 => "changes to the kernel's code",
        // STAT_CONFIG. Only scripts get the counts themselves.
        75 => "the counts of `perf stat record`",
        32769..=32771 => "simpleperf's symbol tables",
        32775 | 32776 | 32778 => "simpleperf's debugging records",
        other => return Handling::Undecoded(format!("records of type {other}").into()),
    };
    Handling::Undecoded(name.into())
}

const DECODED: Part = Part::IDENTIFIER
    .union(Part::IP)
    .union(Part::TID)
    .union(Part::TIME)
    .union(Part::ADDR)
    .union(Part::ID)
    .union(Part::STREAM_ID)
    .union(Part::CPU)
    .union(Part::PERIOD)
    .union(Part::CALLCHAIN)
    .union(Part::RAW)
    .union(Part::STACK_USER);

const FIELD_NAMES: &[(Part, &str)] = &[
    (Part::READ, "counter values"),
    (Part::BRANCH_STACK, "branch records"),
    (Part::REGS_USER.union(Part::REGS_INTR), "registers"),
    (Part::WEIGHT.union(Part::WEIGHT_STRUCT), "weights"),
    (Part::DATA_SRC, "data sources"),
    (Part::TRANSACTION, "transaction flags"),
    (Part::PHYS_ADDR, "physical addresses"),
    (Part::AUX, "hardware trace snapshots"),
    (Part::CGROUP, "cgroups"),
    (Part::DATA_PAGE_SIZE.union(Part::CODE_PAGE_SIZE), "page sizes"),
];

/// The fields of an event's samples that are not decoded. Raw data is judged sample by sample.
pub(crate) fn fields_of(attr: &Attr) -> Vec<Cow<'static, str>> {
    if attr.is_dummy() {
        return Vec::new();
    }
    let mut decoded = DECODED;
    decoded.set(Part::READ, attr.samples_counts());
    decoded.set(Part::BRANCH_STACK, attr.has_branch_call_stack());
    decoded.set(Part::REGS_USER, attr.samples(Part::STACK_USER | Part::CALLCHAIN));
    // perf adds these unasked to every copied stack and data address. Only hardware fills them.
    let is_software = attr.kind == PERF_TYPE_SOFTWARE
        || attr.kind == PERF_TYPE_TRACEPOINT
        || attr.is_breakpoint();
    decoded.set(Part::DATA_SRC, attr.samples(Part::STACK_USER) || is_software);
    let rest = attr.sample_type.bits() & !decoded.bits();
    let named = FIELD_NAMES.iter().filter(|(part, _)| rest & part.bits() != 0);
    let unknown = named.clone().fold(rest, |rest, (part, _)| rest & !part.bits());
    let unknown = (unknown != 0).then(|| format!("sample fields {unknown:#x}").into());
    named.map(|(_, name)| Cow::Borrowed(*name)).chain(unknown).collect()
}
