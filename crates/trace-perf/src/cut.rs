//! Why a stack lacks its outer callers.

/// It displays as the cause and its remedy, to follow a count of stacks.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, thiserror::Error)]
#[allow(missing_docs, reason = "each message says it")]
pub enum Cut {
    #[error("deeper than the {} bytes that were copied; {}", .0, larger_copy(*.0))]
    CopyTooSmall(u32),
    #[error("the kernel could not copy all of the stack, as when a page of it is not in memory")]
    StackUnreadable,
    #[error("at the kernel's limit of {0} frames; raise kernel.perf_event_max_stack")]
    KernelLimit(usize),
    #[error("deeper than the processor's branch records; record with --call-graph dwarf")]
    BranchRecordsFull,
    #[error("the user part was deferred and never came; record without `defer`")]
    DeferredLost,
    #[error("through {0}, whose recorded build is not at hand; give it with --symfs")]
    MissingFile(String),
    #[error(
        "through code of {0} that has no unwind information; install its debug file, or build it with -fasynchronous-unwind-tables"
    )]
    NoUnwindInformation(String),
    #[error("the unwind information of {0} led to no caller, as on a coroutine's own stack")]
    NoCaller(String),
    #[error(
        "through generated code, at a point where its frame cannot be told; --call-graph fp follows frame pointers on trust"
    )]
    GeneratedCode,
    #[error("Go's runtime had left the goroutine's stack; record with --call-graph fp")]
    OtherStack,
    #[error("in code that no recorded mapping covers, as during exec or after lost records")]
    Unmapped,
    #[error("the sampled registers cannot be unwound; record with --call-graph fp")]
    NoUnwinder,
}

fn larger_copy(size: u32) -> String {
    const LARGEST: u32 = 65528;
    if size >= LARGEST {
        return "no larger copy is possible, but --call-graph fp needs none".to_owned();
    }
    format!("record with --call-graph dwarf,{}", (4 * size).clamp(8192, LARGEST))
}
