//! Names and whole stacks wherever the code lives: in containers, in deleted files, in runtimes.
// programs: perf names

mod profiling;

use kernel_tests::{Guest, wait_until};
use profiling::{count, stacks};

const RECORD: &str = "tcmd perf record -q -e cpu-clock -F 499 -m 2048 --call-graph dwarf,32768";
const FOLD: &str = "tcmd flame --folded --samples --no-inline";
/// A cache that no other test has filled.
const OWN_CACHE: &str = "export PERF_BUILDID_DIR=$PWD/cache";

/// Runs `record` for ever more `$MS`, until 50 samples have a frame that holds `name`.
fn fold_enough(guest: &Guest, record: &str, name: &str) -> String {
    let mut milliseconds = 300;
    loop {
        guest.sh(&format!("{OWN_CACHE} MS={milliseconds}; set -e; {record}")).succeeds();
        let folded = guest.sh(&format!("{OWN_CACHE}; {FOLD}")).succeeds().stdout;
        let stacks = stacks(&folded);
        let named = stacks.iter().filter(|(stack, _)| stack.iter().any(|it| it.contains(name)));
        if named.map(|(_, count)| count).sum::<u64>() >= 50 {
            return folded;
        }
        milliseconds *= 3;
        assert!(milliseconds < 30_000, "too few samples in {name}:\n{folded}");
    }
}

#[track_caller]
fn assert_split_is_whole(folded: &str) {
    let called = ["heavy", "light"].map(|caller| count(folded, &["main", caller, "work"]));
    let is_cut =
        |(stack, _): &(Vec<&str>, u64)| stack[1] == "[truncated]" && stack.contains(&"work");
    assert!(called[0] + called[1] == count(folded, &["work"]) && called[0] > 0, "{folded}");
    assert!(!stacks(folded).iter().any(is_cut), "{folded}");
}

#[test]
#[ignore = "needs the guest"]
fn a_program_that_is_overwritten_afterwards_is_read_from_the_cache() {
    let guest = Guest::enter();
    let record = format!("cp $PROGRAMS/split p; {RECORD} ./p $MS; cat $PROGRAMS/names >p");
    assert_split_is_whole(&fold_enough(&guest, &record, "work"));
    let without = guest.sh(&format!("PERF_BUILDID_DIR=nowhere {FOLD}")).succeeds();
    let without = without.says("another build").says("whose recorded build is not at hand");
    assert_eq!(count(&without.stdout, &["work"]), 0);
}

#[test]
#[ignore = "needs the guest"]
fn stripped_go_without_a_build_id_is_named_after_its_chroot_is_gone() {
    let guest = Guest::enter();
    let record = format!(
        "mkdir jail; cp $PROGRAMS/symbols/stripped-go jail/app; {RECORD} chroot jail /app $MS; rm -r jail"
    );
    let folded = fold_enough(&guest, &record, "main.leaf");
    let start = ["app", "runtime.goexit", "runtime.main", "main.main", "main.outer"];
    let [direct, turned] = [&["main.leaf"][..], &["main.(*gear).turn", "main.leaf"]]
        .map(|end| count(&folded, &[&start[..], end].concat()));
    assert!(turned > 0 && direct + turned == count(&folded, &["main.leaf"]), "{folded}");
}

#[test]
#[ignore = "needs the guest"]
fn a_container_is_named_although_the_host_has_another_file_of_that_path() {
    let guest = Guest::enter();
    let inside = "mount -t tmpfs none app; cp $PROGRAMS/split app/p; app/p $MS";
    let record =
        format!("mkdir -p app; cp $PROGRAMS/names app/p; {RECORD} unshare -mpf bash -c '{inside}'");
    assert_split_is_whole(&fold_enough(&guest, &record, "work"));
}

#[test]
#[ignore = "needs the guest"]
fn a_running_container_is_named_without_a_cache_and_then_from_one() {
    let guest = Guest::enter();
    let inside = "mount -t tmpfs none app; cp $PROGRAMS/split app/p; exec app/p 600000";
    let busy = guest.spawn(&format!("mkdir app; exec unshare -m bash -c '{inside}'"));
    let comm = format!("/proc/{}/comm", busy.pid());
    wait_until("the program", || std::fs::read(&comm).is_ok_and(|name| name == b"p\n"));
    let record = format!("{RECORD} -p {} --duration ${{MS}}ms", busy.pid());
    assert_split_is_whole(&fold_enough(&guest, &format!("{record} -N; test ! -e cache"), "work"));
    fold_enough(&guest, &record, "work");
    drop(busy);
    assert_split_is_whole(&guest.sh(&format!("{OWN_CACHE}; {FOLD}")).succeeds().stdout);
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::*;

    /// In the program a function's name is its caller's and one more letter. Gives the samples
    /// with whole stacks, and those that were cut short.
    #[track_caller]
    fn check_nesting(folded: &str) -> (u64, u64) {
        let (mut whole, mut cut) = (0, 0);
        for (stack, count) in stacks(folded) {
            let letters = |name: &&str| {
                let rest = name.strip_prefix("JS:")?.split_once("js_")?.1;
                Some(rest.chars().take_while(char::is_ascii_lowercase).collect::<String>())
            };
            let mut own: Vec<_> = stack.iter().filter_map(letters).collect();
            own.dedup();
            let is_nested = |pair: &[String]| pair[1][..pair[1].len() - 1] == pair[0];
            assert!(own.windows(2).all(is_nested), "a false caller: {stack:?}");
            match own.first() {
                None => {}
                Some(_) if stack[1] == "[truncated]" => cut += count,
                Some(first) => {
                    assert!(first == "a" && stack[1] == "_start", "callers are missing: {stack:?}");
                    whole += count;
                }
            }
        }
        (whole, cut)
    }

    #[test]
    #[ignore = "needs the guest"]
    fn node_in_a_container_gives_whole_stacks() {
        let guest = Guest::enter();
        let node = "node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining";
        let inside = format!(
            "mount -t tmpfs none /tmp; cd /tmp; {node} $PROGRAMS/symbols/nested.js $((10 * MS))"
        );
        let record = format!("{RECORD} -N unshare -mpf bash -c '{inside}'");
        let folded = fold_enough(&guest, &record, "js_aa");
        let (whole, cut) = check_nesting(&folded);
        assert!(cut * 20 <= whole, "{whole} whole, {cut} cut:\n{folded}");
    }

    #[test]
    #[ignore = "needs the guest"]
    fn generated_code_is_followed_only_where_the_stack_shows_its_frame() {
        let guest = Guest::enter();
        let record = format!("{RECORD} $PROGRAMS/symbols/generated $MS; rm /tmp/perf-*.map");
        let folded = fold_enough(&guest, &record, "jit_leaf");
        for name in ["jit_leaf", "jit_framed", "py::trampoline"] {
            let whole = count(&folded, &["main", "enter", name]);
            assert!(
                whole > 0
                    && whole + count(&folded, &["[truncated]", name]) == count(&folded, &[name]),
                "{folded}"
            );
        }
        assert!(count(&folded, &["enter", "jit_framed", "callback"]) > 0, "{folded}");
        assert!(count(&folded, &["[truncated]", "jit_frameless", "callback"]) > 0, "{folded}");
        assert_eq!(count(&folded, &["main", "jit_frameless"]), 0, "{folded}");
    }

    #[test]
    #[ignore = "needs the guest"]
    fn perf_and_tcmd_read_each_others_cache_and_archive() {
        let guest = Guest::enter();
        let sampling = "-q -e cpu-clock:u -F 499 ./p 400";
        let script = |tool| format!("HOME=$PWD {tool} script -F ip,sym");
        for (recorder, reader) in [("tcmd perf", "perf"), ("perf", "tcmd perf")] {
            let record = format!(
                "rm -rf .debug; cp $PROGRAMS/split p; HOME=$PWD {recorder} record {sampling}; rm p"
            );
            guest.sh(&format!("{record}; {}", script(reader))).succeeds().prints(" work\n");
            for flags in ["", "-H"] {
                let [ours, theirs] = ["tcmd perf", "perf"]
                    .map(|tool| guest.sh(&format!("{tool} buildid-list {flags} | sort")).stdout);
                assert_eq!(ours, theirs, "{recorder} record, buildid-list {flags}");
            }
        }
        let pack = "HOME=$PWD tcmd perf archive; rm -r .debug; mkdir .debug; tar xf perf.data.tar.bz2 -C .debug";
        guest.sh(&format!("{pack}; {}", script("perf"))).succeeds().prints(" work\n");
        let unpack = "rm -r .debug; HOME=$PWD tcmd perf archive --unpack";
        guest.sh(&format!("{unpack} && {}", script("tcmd perf"))).succeeds().prints(" work\n");
    }

    #[test]
    #[ignore = "needs the guest"]
    fn a_user_stack_in_a_trace_is_named_after_its_program_is_gone() {
        let guest = Guest::enter();
        let record = "tcmd record -e sys_enter_getppid -O userstacktrace";
        let runs = "bash -c './p; ./p; sleep 0.3'";
        guest.sh(&format!("cp $PROGRAMS/symbols/markers p; {record} {runs} && rm p")).succeeds();
        let folded = guest.sh("tcmd flame --folded -i trace.dat").succeeds().stdout;
        let counts = ["by_five", "by_three"].map(|name| count(&folded, &["main", name, "ask"]));
        assert_eq!(counts, [10, 6], "{folded}");
        guest.sh("tcmd report").succeeds().prints("\n=> by_five (");
        guest.sh("tcmd report --format json").succeeds().prints(r#"["ask","by_three","main","#);
        guest.sh("tcmd hist").succeeds().prints("by_five");
    }
}
