//! perf's commands and flags that tcmd lacks, so that each is refused by name.

use clap::error::{ContextKind, ErrorKind};

use crate::exit::UsageError;

const NEEDLESS: &str = "tcmd does not need it: leave it out";
const ONLY_PERF: &str = "only perf itself has it; tcmd and perf read each other's files";

/// Commands, and the nearest thing that tcmd has. A slash stands before a command's own.
const COMMANDS: &[(&str, &str)] = &[
    ("buildid-cache", "`tcmd perf record` fills the cache, and `tcmd perf archive` packs it"),
    ("c2c", "use `tcmd perf mem record`, then `tcmd perf report --sort typecln,tid`"),
    ("check", "`tcmd doctor` says what this machine can do"),
    ("config", "tcmd reads no perfconfig: give the flags"),
    ("daemon", "use `tcmd perf record --overwrite`, or `tcmd watch`"),
    ("data", "use `tcmd export -i perf.data`"),
    ("ftrace", "use `tcmd stream -p function_graph`, or `tcmd time FUNCTION`"),
    ("inject", "tcmd notes build ids and follows JIT code without it"),
    ("iostat", "name the unit's events in `tcmd perf stat -a -e`"),
    ("kallsyms", "use `tcmd probe -F NAME`"),
    ("kmem", "use `tcmd perf record -g -e 'kmem:*'`, then `tcmd perf report`"),
    ("kvm", "use `tcmd perf record -e 'kvm:*'`, or record in the guest with `tcmd --ssh GUEST`"),
    ("kwork", "use `tcmd record -e irq -e workqueue`, then `tcmd report --profile`"),
    ("lock", "use `tcmd locks`"),
    ("timechart", "use `tcmd perf sched record`, then `tcmd view -i perf.data`"),
    ("bench test", ONLY_PERF),
    ("mem/report", "use `tcmd perf report --sort type,typeoff`, or --sort daddr"),
    ("sched/map", "`tcmd view -i perf.data` draws who ran on each CPU"),
    ("sched/replay", ONLY_PERF),
    ("sched/script", "use `tcmd perf script`"),
];

/// The flags that perf takes before its command.
const OWN_FLAGS: &[(&str, &str)] = &[
    ("--buildid-dir", "set PERF_BUILDID_DIR"),
    ("-p --paginate", "pipe the text through less"),
    ("--list-cmds --list-opts", "`tcmd perf --help` lists the commands"),
    ("--exec-path --html-path --debug --debug-file --debugfs-dir", NEEDLESS),
];

/// The commands that a row is for, or `*`; its flags; the nearest thing that tcmd has.
/// A flag that a command does have never gets this far.
const FLAGS: &[(&str, &str, &str)] = &[
    (
        "record top report",
        "-b --branch-any -j --branch-filter --branch-stack --branch-history --total-cycles",
        "tcmd takes no branch records; -g gives call stacks",
    ),
    ("record", "-1 -2 -3 -4 -5 -6 -7 -8 -9", "a level of compression is written -z=LEVEL"),
    (
        "record",
        "-I --intr-regs --user-regs",
        "a probe records registers: --probe 'FUNCTION %REGISTER'",
    ),
    ("record", "-n --no-samples -s --stat --running-time", "`tcmd perf stat` counts events"),
    (
        "record",
        "-P --period -R --raw-samples -T --timestamp --timestamp-boundary --sample-identifier",
        "samples hold that wherever it is needed: leave it out",
    ),
    (
        "record",
        "-B --no-buildid --buildid-all --buildid-mmap",
        "every mapped file's build id is noted, at no cost; -N leaves the cache alone",
    ),
    (
        "record",
        "-S --snapshot --aux-sample --kcore",
        "tcmd takes no hardware traces; --overwrite keeps the latest samples",
    ),
    (
        "record",
        "--switch-output --switch-output-event --switch-max-files --max-size --timestamp-filename",
        "limit the file with --duration, -z or --overwrite, and name it with -o",
    ),
    (
        "record",
        "-W --weight --phys-data --data-page-size --code-page-size --transaction",
        "-d notes the data's address",
    ),
    (
        "record",
        "--all-cgroups --namespaces",
        "-G samples one control group; names are found in containers without it",
    ),
    ("record", "--per-thread", "-t samples single threads, and -i leaves out new ones"),
    (
        "record",
        "--kernel-callchains --user-callchains",
        "stacks hold both parts; the modifier :u leaves the kernel out",
    ),
    ("record", "--exclude-perf", "use --filter 'comm != \"tcmd\"'"),
    (
        "record",
        "--affinity --aio --threads --mmap-flush --no-buffering",
        "if samples are lost, use a larger -m",
    ),
    ("record", "--dry-run", "give `true` as the command, and -o /dev/null"),
    ("record", "--strict-freq", "a warning says when the frequency is lowered"),
    (
        "record stat",
        "--all-user --all-kernel",
        "give the event the modifier :u or :k, as in -e cycles:u",
    ),
    ("record stat", "--control", "-D and --duration say when `perf record` samples"),
    ("record top", "-r --realtime", "run tcmd under chrt"),
    (
        "record top trace",
        "-u --uid --filter-pids",
        "name the processes with -p, as in -p $(pgrep -d, -u USER)",
    ),
    (
        "report top",
        "-w --column-widths",
        "columns fit their cells; `perf report -t` prints them unaligned",
    ),
    (
        "report",
        "-D --dump-raw-trace --tasks --mmaps -T --threads",
        "use --stats, --sort tid, or `tcmd perf script --show-task-events --show-mmap-events`",
    ),
    ("report script", "-I --show-info", "--header shows what tcmd reads of the header"),
    ("report", "--mem-mode", "use --sort type,typeoff or --sort daddr"),
    ("report", "--symbol-filter", "use -S, or / on the screen"),
    ("report", "--show-cpu-utilization", "use --fields +overhead_sys,overhead_us"),
    ("report", "--socket-filter", "name the socket's CPUs with -C"),
    (
        "report",
        "--pretty --samples --ns --time-quantum",
        "use --time, or `tcmd perf script` for single samples",
    ),
    (
        "report top",
        "--group-sort-idx --show-ref-call-graph",
        "without --group each event has its own table",
    ),
    ("report top", "--ignore-callees", "use --parent REGEX"),
    ("report top", "--raw-trace", "use --sort trace"),
    (
        "report top",
        "-M --disassembler-style --asm-raw --source --objdump --percent-type --prefix --prefix-strip --sym-annotate",
        "use `tcmd perf annotate`",
    ),
    ("top", "-K --hide_kernel_symbols -U --hide_user_symbols", "use -e cycles:u or -e cycles:k"),
    ("top", "-f --count-filter", "use --percent-limit"),
    (
        "top",
        "-D --dump-symtab -G --cgroup -i --no-inherit --all-cgroups --namespaces --filter --overwrite --percentage --symbols",
        "use `tcmd perf record`, then `tcmd perf report`",
    ),
    ("stat", "-j --json-output", "use --format json"),
    (
        "stat",
        "-M --metrics -T --transaction --topdown --td-level --smi-cost --iostat --record-tpebs --metric-only --metric-no-group --metric-no-merge --metric-no-threshold",
        "tcmd has no vendor metrics: name their events with -e",
    ),
    (
        "stat",
        "--per-cache --per-cluster --per-core --per-die --per-node --per-socket --percore-show-thread --cputype",
        "-A counts for each CPU, and -C chooses among them",
    ),
    ("stat", "--timeout", "use --duration, as in --duration 500ms"),
    ("stat", "-D --delay", "use -I, and pass over the first intervals"),
    ("stat", "--for-each-cgroup", "repeat the event, and give -G a control group for each"),
    ("stat", "--append --log-fd --quiet", "the counts go to stdout: redirect it, or use -o"),
    ("stat", "--pre --post -S --sync", "run those commands before and after tcmd"),
    ("stat", "-n --null", "use -e task-clock"),
    (
        "stat",
        "--table --summary --no-csv-summary --interval-clear",
        "use -r for means, or -I with --format json",
    ),
    (
        "stat",
        "-B --big-num --no-big-num --scale --no-scale --no-merge --hybrid-merge",
        "counts are scaled, grouped and given for each kind of core; -x prints plain numbers",
    ),
    ("trace", "-i --input", "use `tcmd perf script -i FILE`"),
    ("trace", "-F --pf", "use `tcmd perf record -e page-faults -c 1 -d`"),
    ("trace", "--sched", "use `tcmd perf sched record`"),
    ("trace", "--errno-summary", "use --failure, or -s"),
    ("trace", "--max-events", "use --duration, or pipe the lines through head"),
    (
        "trace",
        "-D --delay -G --cgroup --filter --no-inherit --kernel-syscall-graph --min-stack",
        "use `tcmd perf record -e 'syscalls:*'`, then `tcmd perf script`",
    ),
    (
        "trace",
        "--comm --syscalls --no-syscalls --sort-events --tool_stats --print-sample --force-btf --libtraceevent_print",
        NEEDLESS,
    ),
    (
        "script",
        "-D --dump-raw-trace --dump-unsorted-raw-trace --show-round-events",
        "use `tcmd perf report --stats`, or --format json",
    ),
    (
        "script",
        "--dlfilter --dlarg --list-dlfilters --addr-range --stop-bt --per-event-dump",
        "use a script, with -s",
    ),
    (
        "script",
        "--call-trace --call-ret-trace --insn-trace --graph-function --xed --max-blocks",
        "tcmd decodes no hardware traces; use `tcmd record -p function_graph`",
    ),
    (
        "script",
        "-l --list",
        "Debian keeps perf's scripts in /usr/lib/perf-core/scripts/python; -s runs one",
    ),
    ("script", "-a --all-cpus", "record with `tcmd perf record -a` first"),
    ("script", "-L --Latency", "use `tcmd report -l -i perf.data`"),
    ("script", "--debug-mode --show-kernel-path", NEEDLESS),
    (
        "script",
        "--guest-code --guestkallsyms --guestmodules --guestmount --guestvmlinux",
        "record in the guest, with `tcmd --ssh GUEST`",
    ),
    (
        "script",
        "--show-bpf-events --show-cgroup-events --show-namespace-events --show-text-poke-events",
        "`tcmd perf report --stats` counts those records",
    ),
    ("annotate", "--tui --gtk", "press a on the screen of `tcmd perf report`"),
    (
        "annotate",
        "-n --show-nr-samples --show-total-period --percent-type --percent-limit --group",
        "tcmd prints the function's samples, and each instruction's share of them",
    ),
    ("annotate", "--prefix --prefix-strip", "name the folder of the sources with --source"),
    ("annotate", "--asm-raw", "objdump -d shows the instructions' bytes"),
    ("annotate", "-D --dump-raw-trace", "use `tcmd perf script`"),
    ("annotate", "--skip-missing", NEEDLESS),
    ("evlist", "-F --freq", "-v shows each event's rate"),
    ("evlist", "-g --group", "`tcmd perf report --header-only` shows the groups"),
    ("evlist", "--trace-fields", "`tcmd report --events -i perf.data` shows the formats"),
    ("report", "--no-call-graph", "use -g none"),
    ("list", "-j --json", "use --format json"),
    ("probe", "--target-ns", "use -x /proc/PID/root/PATH"),
    ("probe", "--cache --bootconfig", "-D prints a probe in the kernel's syntax"),
    (
        "*",
        "--switch-on --switch-off --show-on-off-events",
        "choose a stretch of a recording with --time",
    ),
    ("*", "--itrace --stitch-lbr", "tcmd decodes no hardware traces"),
    ("*", "--stdio-color", "text is coloured only on a terminal"),
    ("*", "--full-source-path -P --full-paths", "`tcmd perf script --format json` has whole paths"),
    ("*", "--debuginfod", "give the debug files with --symfs"),
    ("*", "-v --verbose -q --quiet", "tcmd prints each warning, and no more: leave it out"),
    (
        "*",
        "-f --force -m --modules --addr2line --demangle-kernel --ignore-vmlinux --skip-empty --disable-order --no-bpf-event --num-thread-synthesize --proc-map-timeout --synth --tail-synthesize --setup-filter",
        NEEDLESS,
    ),
];

/// The refusal for a command line of `tcmd perf` that has an unknown command or flag.
pub fn refusal(error: &clap::Error) -> Option<UsageError> {
    let usage = error.get(ContextKind::Usage)?.to_string();
    let path = Vec::from_iter(
        usage.split_whitespace().skip(2).take_while(|word| word.starts_with(char::is_lowercase)),
    );
    let (&"perf", path) = path.split_first()? else { return None };
    let has = |list: &str, name: &str| list.split(' ').any(|word| word == name);
    if error.kind() == ErrorKind::InvalidSubcommand {
        let name = error.get(ContextKind::InvalidSubcommand)?.to_string();
        let words = [path, &[name.as_str()]].concat();
        let instead = COMMANDS.iter().find(|(names, _)| has(names, &words.join("/")))?.1;
        let command = words.join(" ");
        return Some(UsageError::new(format!("tcmd has no `perf {command}`\n  {instead}")));
    }
    let flag = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let Some(command) = path.last() else {
        let instead = OWN_FLAGS.iter().find(|(flags, _)| has(flags, &flag))?.1;
        return Some(UsageError::new(format!("`tcmd perf` has no flag {flag}\n  {instead}")));
    };
    let row = FLAGS.iter().find(|(commands, flags, _)| {
        (*commands == "*" || has(commands, command)) && has(flags, &flag)
    });
    let path = path.join(" ");
    let instead = match (row, error.get(ContextKind::SuggestedArg)) {
        (Some(row), _) => row.2.to_owned(),
        (None, Some(similar)) => {
            format!("it has {similar}; `tcmd perf {path} --help` lists its flags")
        }
        (None, None) => format!("`tcmd perf {path} --help` lists those that it has"),
    };
    Some(UsageError::new(format!("`tcmd perf {path}` has no flag {flag}\n  {instead}")))
}
