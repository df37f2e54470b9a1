//! Records that only other hardware, kernels or recorders write, built as `perf_event.h` lays them out.

mod annotation;

use std::process::{Command, Output};

use test_corpus::{corpus, fixture, has_program};

const IP: u64 = 1;
const TID: u64 = 2;
const TIME: u64 = 4;
const READ: u64 = 1 << 4;
const CALLCHAIN: u64 = 1 << 5;
const ID: u64 = 1 << 6;
const BRANCH_STACK: u64 = 1 << 11;
const WEIGHT: u64 = 1 << 14;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const USER: u64 = -512i64 as u64;
const KERNEL: u64 = -128i64 as u64;
const USER_DEFERRED: u64 = -640i64 as u64;
const TASK: u64 = 7 << 32 | 7;

/// A file in the layout for pipes, as 64-bit words.
struct File(Vec<u64>);

impl File {
    fn new() -> Self {
        Self(vec![u64::from_le_bytes(*b"PERFILE2"), 16])
    }

    fn record(mut self, kind: u64, body: &[u64]) -> Self {
        const IN_USER_SPACE: u64 = 2 << 32;
        self.0.push(kind | IN_USER_SPACE | (8 + 8 * body.len() as u64) << 48);
        self.0.extend(body);
        self
    }

    /// An event of that type and number, with its `sample_type`, `read_format`, flags and
    /// `branch_sample_type`.
    fn event(
        self,
        (kind, config): (u64, u64),
        [fields, read, flags, branches]: [u64; 4],
        id: u64,
    ) -> Self {
        self.record(
            64,
            &[kind | 112 << 32, config, 1, fields, read, flags, 0, 0, 0, branches, 0, 0, 0, 0, id],
        )
    }

    fn sample(self, body: &[u64]) -> Self {
        self.record(9, body)
    }

    fn run(&self, program: &str, words: &str) -> Output {
        run_on(&Vec::from_iter(self.0.iter().flat_map(|word| word.to_le_bytes())), program, words)
    }

    fn script(&self, fields: &str) -> Output {
        self.run(TCMD, &format!("perf script -F {fields}"))
    }
}

const TCMD: &str = env!("CARGO_BIN_EXE_tcmd");

fn run_on(bytes: &[u8], program: &str, words: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut command = Command::new(program);
    command.args(words.split(' ')).args(["-i", "-"]).stdin(file.reopen().unwrap()).output().unwrap()
}

fn words(output: &Output) -> String {
    assert!(output.status.success(), "{output:?}");
    Vec::from_iter(String::from_utf8_lossy(&output.stdout).split_whitespace()).join(" ")
}

fn warnings(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[test]
fn a_leaders_sample_counts_for_each_member_of_its_group() {
    let layout = [IP | TID | READ | ID, 4 | 8, 0, 0];
    let file = File::new().event((0, 0), layout, 11).event((0, 1), layout, 12);
    let file = file
        .sample(&[0x10, TASK, 11, 2, 1000, 11, 30, 12])
        .sample(&[0x20, TASK, 11, 2, 1700, 11, 30, 12])
        .sample(&[0x30, TASK, 11, 2, 1750, 11, 39, 12]);
    let expected =
        "1000 cycles: 10 30 instructions: 10 700 cycles: 20 50 cycles: 30 9 instructions: 30";
    assert_eq!(words(&file.script("period,event,ip")), expected);
}

#[test]
fn threads_that_inherit_a_counter_count_apart() {
    const INHERIT: u64 = 2;
    let file = File::new().event((0, 0), [IP | TID | READ, 1 | 4, INHERIT, 0], 11);
    let reads = [(7, 100), (8, 500), (7, 130)];
    let file = reads
        .iter()
        .fold(file, |file, &(tid, value)| file.sample(&[1, tid << 32 | 7, value, 99, 11]));
    assert_eq!(words(&file.script("tid,period")), "7 100 8 500 7 30");
}

/// The sums are perf's.
#[test]
fn simpleperfs_files_are_read_whole() {
    let report = |name: &str| {
        let bytes =
            std::fs::read(corpus(&format!("public/perf/simpleperf-{name}.perf.data"))?).unwrap();
        Some(words(&run_on(&bytes, TCMD, "perf report -g none")))
    };
    let (Some(leader), Some(tracepoint)) = (report("leader"), report("tracepoint")) else { return };
    for (event, sum) in [("cycles", 2_034_455), ("instructions", 2_048_526)] {
        assert!(
            leader.contains(&format!("12 of event '{event}' # Event count (approx.): {sum} ")),
            "{leader}"
        );
    }
    let counts = tracepoint
        .split("# Samples: ")
        .skip(1)
        .map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(counts.sum::<u64>(), 45);
    assert!(tracepoint.contains("'sched:sched_switch'"), "{tracepoint}");
}

fn with_branch_records(calls: &[u64]) -> File {
    const CALL_STACK: u64 = 1 << 11;
    let file =
        File::new().event((0, 0), [IP | TID | CALLCHAIN | BRANCH_STACK, 0, 0, CALL_STACK | 1], 1);
    let mut sample = vec![0x1000, TASK, 3, USER, 0x1000, 0, calls.len() as u64];
    sample.extend(calls.iter().flat_map(|&call| [call, 0x1000, 0]));
    file.sample(&sample)
}

#[test]
fn branch_records_give_the_callers() {
    let file = with_branch_records(&[0x2000, 0x3000]);
    assert_eq!(words(&file.script("ip")), "1000 2000 3000");
    if has_program("perf") {
        assert_eq!(words(&file.run("perf", "script -F ip,sym")), words(&file.script("ip,sym")));
    }
}

#[test]
fn full_branch_records_and_a_chain_at_the_kernels_limit_are_cut_short() {
    let chain = [vec![0x1000, TASK, 128, USER], vec![0x1000; 127]].concat();
    let deep = File::new().event((0, 0), [IP | TID | CALLCHAIN, 0, 0, 0], 1).sample(&chain);
    for file in [with_branch_records(&[0x2000; 32]), deep] {
        assert!(warnings(&file.script("ip")).contains("1 of 1 stacks were cut short"));
    }
}

#[test]
fn a_deferred_user_stack_joins_each_sample_that_waits_for_it() {
    let waiting = |file: File, time, cookie| {
        file.sample(&[0xa0, TASK, time, 4, KERNEL, 0xa0, USER_DEFERRED, cookie]).record(68, &[])
    };
    let file = File::new().event((0, 0), [IP | TID | TIME | CALLCHAIN, 0, SAMPLE_ID_ALL, 0], 1);
    let file = (1..4).fold(file, |file, time| waiting(file, time, 55));
    let file = waiting(file.record(22, &[55, 2, 0x10, 0x20, TASK, 5]), 6, 56);
    let output = file.script("ip,sym");
    let joined = "a0 [unknown] 10 [unknown] 20 [unknown] ".repeat(3);
    assert_eq!(words(&output), joined + "a0 [unknown] 0 [truncated]");
    assert!(warnings(&output).contains("1 of 4 stacks were cut short"));
}

#[test]
fn what_is_not_decoded_is_named() {
    const WRITE_BACKWARD: u64 = 1 << 27;
    let file = File::new().event((0, 0), [IP | WEIGHT | 1 << 40, 0, WRITE_BACKWARD, 0], 1);
    let output =
        file.sample(&[0x10, 5, 0]).record(16, &[]).record(60, &[]).record(12, &[TASK]).script("ip");
    assert_eq!(words(&output), "10");
    for name in [
        "weights",
        "fields 0x10000000000",
        "namespaces",
        "type 60",
        "hardware trace",
        "--overwrite",
    ] {
        assert!(warnings(&output).contains(name), "{name}: {output:?}");
    }
}

#[test]
fn an_old_pipe_names_its_probe() {
    let name = [*b"probe:ma", *b"in\0\0\0\0\0\0"].map(u64::from_le_bytes);
    let file = File::new().event((2, 1329), [IP, 0, 0, 0], 1).record(65, &[1329, name[0], name[1]]);
    assert_eq!(words(&file.sample(&[0x10]).script("event")), "probe:main:");
}

#[test]
fn a_probe_without_a_name_takes_that_of_its_format() {
    let Some(path) = corpus("public/perf/kdab-probe.perf.data") else { return };
    let mut bytes = std::fs::read(path).unwrap();
    // Of the header's features only the first stays, which is the formats.
    bytes[72..104].fill(0);
    bytes[72] = 2;
    assert_eq!(words(&run_on(&bytes, TCMD, "perf script -F event")), "probe_untitled1:main:");
}

#[test]
fn losses_in_the_hardware_add_to_the_buffers_and_restated_ones_do_not() {
    let file = File::new().event((0, 0), [IP | TIME, 0, SAMPLE_ID_ALL, 0], 1).sample(&[0x10, 1]);
    let file = file.record(2, &[1, 5, 2]).record(13, &[3, 3]).record(13, &[5, 0]);
    assert!(warnings(&file.script("ip")).contains("8 samples were lost"));
}

/// The fixture's addresses take 39 bits, so such a kernel would sign the bits from 39 up.
#[test]
fn signatures_in_the_bits_above_a_small_address_space_are_taken_off() {
    let mut bytes = std::fs::read(fixture("arm64-stack/perf.data")).unwrap();
    let is_signed =
        |word: &&mut [u8]| word[2..6] == [0x40, 0, 0, 0] && word[6] != 0 && word[7] == 0;
    let signed = bytes[0x1c0..]
        .chunks_mut(8)
        .filter(is_signed)
        .map(|word| word[4..6].copy_from_slice(&[0x80, 0xa5]));
    assert!(signed.count() >= 2);
    let flags = format!("flame --folded --no-inline --symfs {}", fixture("arm64-stack").display());
    assert_eq!(
        words(&run_on(&bytes, TCMD, &flags)),
        ":1;_start;run;with_locals;with_alloca;leaf 1"
    );
}

#[test]
fn annotate_names_jumps_from_a_separate_debug_file() {
    if !["cc", "objcopy", "objdump", "nm"].into_iter().all(has_program) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let build = "echo 'int work(int n) { int s = 0; while (n--) s += n; return s; } int main() { return work(9); }' >p.c
        cc -g -o p p.c && nm p | grep ' work' && objcopy --only-keep-debug p p.debug
        objcopy --strip-all --add-gnu-debuglink=p.debug p";
    let listed =
        words(&Command::new("sh").args(["-ec", build]).current_dir(&folder).output().unwrap());
    let work = u64::from_str_radix(listed.split(' ').next().unwrap(), 16).unwrap();
    let file = File::new().event((1, 0), [IP | TID, 0, 0, 0], 1);
    let file = file
        .record(1, &[TASK, 0, 1 << 20, 0, u64::from_le_bytes(*b"/p\0\0\0\0\0\0")])
        .sample(&[work, TASK]);
    let listing =
        words(&file.run(TCMD, &format!("perf annotate --symfs {}", folder.path().display())));
    assert!(listing.contains("<work+0x") && !listing.contains("@plt+"), "{listing}");
}

#[test]
fn an_arm64_leaf_without_a_frame_is_said_to_lack_its_caller() {
    let file = File::new().event((1, 0), [IP | TID | CALLCHAIN, 0, 0, 0], 1);
    let file = file.record(1, &[TASK, 0x40_0000, 0x1000, 0, u64::from_le_bytes(*b"/stack\0\0")]);
    // In `leaf`, and at a return address in `with_alloca`.
    let file =
        [0x40_01c4, 0x40_0220].iter().fold(file, |file, &ip| file.sample(&[ip, TASK, 2, USER, ip]));
    let output =
        file.run(TCMD, &format!("perf script --symfs {}", fixture("arm64-stack").display()));
    assert!(
        warnings(&output).contains("1 of 2 stacks start in a function without a frame"),
        "{output:?}"
    );
}

#[test]
fn a_machine_whose_stacks_cannot_be_unwound_is_named() {
    const COPIED_STACK: u64 = 3 << 12;
    let arch = [*b"\x0c\0\0\0risc", *b"v64\0\0\0\0\0"].map(u64::from_le_bytes);
    let file = File::new()
        .event((1, 0), [IP | COPIED_STACK, 0, 0, 0], 1)
        .record(80, &[6, arch[0], arch[1]]);
    assert!(
        warnings(&file.sample(&[0x10, 2, 0]).script("ip"))
            .contains("cannot unwind copied stacks of riscv64")
    );
}

#[test]
fn a_bpf_program_at_the_address_of_an_earlier_one_has_its_own_name() {
    let hit = |file: File, name: u8| {
        file.record(17, &[0xa0, 1 << 32 | 16, name.into()]).sample(&[0xa4, 2, KERNEL, 0xa4])
    };
    let file = File::new().event((1, 0), [IP | CALLCHAIN, 0, 0, 0], 1);
    assert_eq!(words(&hit(hit(file, b'x'), b'y').script("ip,sym")), "a4 x a4 y");
}

#[test]
fn a_record_that_simpleperf_split_is_joined() {
    const SPLIT: u64 = 32772;
    let mut file = File::new().event((1, 0), [IP, 0, 0, 0], 1);
    // Its table of kernel symbols, in two pieces.
    file.0.extend([SPLIT | 16 << 48, 32769 | 16 << 48, SPLIT | 16 << 48, 0, (SPLIT + 1) | 8 << 48]);
    let output = file.sample(&[0x10]).script("ip");
    assert!(
        words(&output) == "10" && warnings(&output).contains("simpleperf's symbol tables"),
        "{output:?}"
    );
}

#[test]
fn a_missing_dwo_file_is_named() {
    if !["cc", "nm"].into_iter().all(has_program) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let build = "echo 'int main() { return 0; }' >p.c; cc -g -gsplit-dwarf -c p.c; cc -o p p.o; rm p.dwo; nm p | grep ' main$'";
    let listed =
        words(&Command::new("sh").args(["-ec", build]).current_dir(&folder).output().unwrap());
    let main = u64::from_str_radix(listed.split(' ').next().unwrap(), 16).unwrap();
    let file = File::new().event((1, 0), [IP | TID | CALLCHAIN, 0, 0, 0], 1);
    let file = file.record(1, &[TASK, 0, 1 << 20, 0, u64::from_le_bytes(*b"/p\0\0\0\0\0\0")]);
    let output = file
        .sample(&[main, TASK, 2, USER, main])
        .run(TCMD, &format!("perf script --symfs {}", folder.path().display()));
    assert!(warnings(&output).contains("p.dwo was not found"), "{output:?}");
}
