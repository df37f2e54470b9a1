//! `tcmd sql`, beside DuckDB and SQLite on the exports.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use test_corpus::{fixture, python, repository};
use trace_format::synthetic::TraceBuilder;
use trace_format::{Compression, Encoding};

use crate::{awkward_trace, json_lines, run, tcmd};

/// Prints the rows of each query as one list, or `null` if the export lacks a table of it.
const PEER: &str = "
import duckdb, json, pathlib, sqlite3, sys
database = duckdb if pathlib.Path('out').is_dir() else sqlite3.connect('out')
for file in pathlib.Path().glob('out/*.parquet'):
    duckdb.read_parquet(str(file)).create_view(file.stem)
for query in sys.argv[1:]:
    try:
        rows = database.execute(query)
        names = [column[0] for column in rows.description]
        print(json.dumps([dict(zip(names, row)) for row in rows.fetchall()]))
    except duckdb.CatalogException:
        print('null')";

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn folder_with(trace: &[u8]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("trace.dat"), trace).unwrap();
    folder
}

pub fn fed(folder: &Path, args: &[&str], stdin: &[u8]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tcmd"));
    command.args(args).current_dir(folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Run { status: output.status.code().unwrap(), stdout, stderr }
}

fn sql(folder: &TempDir, query: &str) -> Run {
    fed(folder.path(), &["sql", "--format", "json", query], b"")
}

/// Asserts that each query gives the same rows on an export, and says whether it gave any.
fn compare(trace: &[u8], format: &str, queries: &[&str]) -> Option<Vec<bool>> {
    let (python, folder) = (python()?, folder_with(trace));
    let export = fed(folder.path(), &["export", "--format", format, "-o", "out"], b"");
    assert!(matches!(export.status, 0 | 3), "{}", export.stderr);
    let answers = json_lines(&run(python, folder.path(), &[&["-c", PEER], queries].concat()).0);
    let has_rows = |(query, wanted): (&&str, Value)| {
        let Value::Array(wanted) = wanted else { return false };
        let found = sql(&folder, query);
        assert!(matches!(found.status, 0 | 3), "{query}\n{}", found.stderr);
        assert_eq!(json_lines(&found.stdout), wanted, "{query}");
        !wanted.is_empty()
    };
    Some(queries.iter().zip(answers).map(has_rows).collect())
}

#[test]
fn the_manuals_queries_give_duckdbs_rows() {
    let manual = fs::read_to_string(repository().join("docs/sql.md")).unwrap();
    let blocks = manual.split("```sql\n").skip(1);
    let queries = Vec::from_iter(blocks.filter_map(|block| block.split("```").next()));
    let names = ["crc-with-hog.dat", "inversion.dat", "sched.perf.data.gz", "vdso-v1.perf.data"];
    let traces = names.map(|name| fs::read(fixture(&format!("x86_64-{name}"))).unwrap());
    let cut = traces[0][..traces[0].len() - 5000].to_vec();
    let mut had_rows = [false; 10];
    for trace in traces.into_iter().chain([cut]) {
        let Some(has_rows) = compare(&trace, "parquet", &queries) else { return };
        had_rows.iter_mut().zip(has_rows).for_each(|(had, has)| *had |= has);
    }
    assert_eq!((queries.len(), had_rows), (10, [true; 10]));
}

/// Three CPUs, many events of one time, and tasks that only the scheduler's events name.
fn crowded_trace(rounds: u32) -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    let fields = ["char prev_comm[16]", "int prev_pid", "char next_comm[16]", "int next_pid"];
    let switch = trace.event_type("sched", "sched_switch", &fields, r#""""#);
    let [_, tick] =
        ["unused", "test"].map(|system| trace.event_type(system, "tick", &["int n"], r#""""#));
    trace.task(1, "saved");
    for round in 0..rounds {
        let (cpu, moment) = (round % 3, round / 6);
        let (ts, pid) = (u64::from(moment) * 10, ((moment * 3 + cpu) % 7 + 1).cast_signed());
        trace.event(cpu, ts, pid, tick, &[round.cast_signed().into()]);
        if round % 5 == 4 {
            let (own, next) = (format!("task{pid}"), format!("task{}", pid + 1));
            let values = [own.as_str().into(), pid.into(), next.as_str().into(), (pid + 1).into()];
            trace.event(cpu, ts, pid, switch, &values).event(cpu, ts, pid + 1, tick, &[0.into()]);
        }
    }
    trace
}

#[test]
fn every_way_of_reading_gives_the_rows_of_a_plain_table() {
    let queries = [
        "SELECT * FROM tick",
        "SELECT * FROM sched_switch",
        "SELECT * FROM tick WHERE ts > 10 AND ts <= 50 AND cpu = 1",
        "SELECT * FROM tick WHERE ts BETWEEN 9.5 AND 30.5 AND cpu IN (0, 2) AND ts > -1",
        "SELECT * FROM tick WHERE cpu IN ('1', 7) AND ts < '40' AND cpu >= 1",
        "SELECT * FROM tick WHERE ts >= (SELECT max(ts) - 20 FROM tick)",
        "SELECT n FROM tick WHERE comm = 'TASK3' COLLATE NOCASE",
        "SELECT ts FROM tick ORDER BY ts DESC LIMIT 9 OFFSET 2",
        "SELECT comm, count(*) FROM tick GROUP BY comm",
        "SELECT cpu, pid, min(comm), count(*) FROM tick WHERE pid > 2 GROUP BY 2, 1 ORDER BY 2 DESC, 1",
        "SELECT DISTINCT comm FROM tick ORDER BY comm DESC",
        "SELECT pid, sum(n) FROM tick GROUP BY pid",
        "SELECT count(*), sum(n) FROM tick WHERE ts < 30 OR cpu = 1 OR ts > 200",
        "SELECT count(*), sum(n) FROM sched_switch s JOIN tick t ON t.pid = s.next_pid AND t.ts > s.ts",
        "SELECT count(*), sum(n) FROM sched_switch s LEFT JOIN tick t
         ON t.pid = s.next_pid AND t.ts < 99 OR t.ts = s.ts AND t.cpu = 1",
        "SELECT count(*), sum(n) FROM sched_switch s FULL JOIN tick t ON t.ts = s.ts AND t.n % 4 = 1",
        "SELECT t.pid, count(*) FROM sched_switch s RIGHT JOIN tick t ON t.pid = s.pid + 3 GROUP BY 1",
        "SELECT count(*) FROM tick a JOIN tick b USING (comm) WHERE a.ts < 50 AND b.ts > 100",
        "SELECT (SELECT max(ts) FROM tick t WHERE t.pid = s.pid AND t.ts < s.ts) AS earlier,
                (SELECT min(ts) FROM tick t WHERE t.ts > s.ts) AS later FROM sched_switch s",
        "SELECT t.comm, count(*) FROM threads t JOIN tick USING (pid) GROUP BY 1",
    ];
    let trace = crowded_trace(200).bytes(Encoding::default());
    let Some(has_rows) = compare(&trace, "sqlite", &queries) else { return };
    assert_eq!(has_rows, [true; 20]);
    compare(&awkward_trace(), "sqlite", &["SELECT * FROM \"table\"", "SELECT * FROM losses"]);
}

#[test]
fn counts_are_those_of_a_plain_table() {
    let queries = [
        "SELECT count(*) FROM tick",
        "SELECT count(*) FROM threads",
        "SELECT comm, count(*) FROM tick",
        "SELECT cpu, comm, count(*) FROM tick GROUP BY pid % 2",
        "SELECT count(*) FROM tick WHERE pid > 99",
        "SELECT count(*) FROM tick WHERE n % 3 = 0 AND ts > 20",
        "SELECT pid, comm, count(1) FROM tick WHERE cpu != 1 AND ts < 200 GROUP BY 1, 2",
        "SELECT cpu, count(*) / 2 AS half FROM tick GROUP BY cpu ORDER BY count(*) DESC, 1 LIMIT 2",
        "SELECT pid % 2 AS odd, count(*) FROM tick GROUP BY odd HAVING count(*) > 3",
        "SELECT DISTINCT count(*) FROM tick GROUP BY cpu, pid ORDER BY 1",
        "SELECT count(*) FROM tick, sched_switch",
        "SELECT count(*) FROM tick a, tick b WHERE a.pid = b.pid",
        "SELECT t.pid, count(*) FROM threads t, tick WHERE tick.cpu = 1 GROUP BY 1",
        "SELECT t.pid, count(*) FROM threads t, tick WHERE tick.pid = t.pid GROUP BY 1",
        "SELECT count(*) FROM tick UNION ALL SELECT pid FROM sched_switch",
        "SELECT count(*) FROM tick UNION ALL SELECT count(*) FROM threads",
    ];
    let trace = crowded_trace(200).bytes(Encoding::default());
    let Some(has_rows) = compare(&trace, "sqlite", &queries) else { return };
    assert_eq!(has_rows, [true; 16]);
    let unquoted = sql(&folder_with(&trace), "SELECT count(*) FROM tick WHERE pid = $PID");
    assert_eq!((unquoted.status, &*unquoted.stdout), (2, ""), "{}", unquoted.stderr);
    assert!(unquoted.stderr.contains("$PID has no value"), "{}", unquoted.stderr);
}

/// With a scan for each row, this would read ten billion events.
#[test]
fn a_large_join_ends() {
    let folder = folder_with(&crowded_trace(100_000).bytes(Encoding::default()));
    let query = "SELECT count(*) AS pairs FROM tick a JOIN tick b ON b.n = a.n + 1 WHERE a.n > 0";
    assert_eq!(json_lines(&sql(&folder, query).stdout), [json!({"pairs": 99_998})]);
}

/// Reading on would make a subquery quadratic. Here a row that is too far off is an error.
#[test]
fn the_next_and_the_previous_row_are_found_without_reading_on() {
    let folder = folder_with(&crowded_trace(600).bytes(Encoding::default()));
    let near = "CASE WHEN abs(b.ts - a.ts) <= 10 THEN 1 ELSE json('row ' || b.ts) END";
    for (subquery, step) in [
        ("SELECT min(b.ts) FROM tick b WHERE b.ts > a.ts AND NEAR", 10),
        ("SELECT max(b.ts) FROM tick b WHERE b.ts < a.ts AND NEAR", -10),
        ("SELECT b.ts FROM tick b WHERE b.ts > a.ts AND NEAR ORDER BY b.ts LIMIT 1", 10),
    ] {
        let subquery = subquery.replace("NEAR", near);
        let query = format!("SELECT DISTINCT ({subquery}) - a.ts AS step FROM tick a");
        let run = sql(&folder, &format!("{query} WHERE a.ts BETWEEN 100 AND 900"));
        assert_eq!(json_lines(&run.stdout), [json!({"step": step})], "{query}: {}", run.stderr);
    }
}

#[test]
fn what_time_and_cpu_rule_out_is_not_read() {
    let mut trace = TraceBuilder::new();
    let tick = trace.event_type("test", "tick", &["int n"], r#""""#);
    for n in 0..40_000 {
        trace.event(n % 2, n.into(), 1, tick, &[n.cast_signed().into()]);
    }
    let mut bytes = trace.bytes(Encoding { compression: Compression::None, ..Encoding::default() });
    // Blank a page in the middle of CPU 1, which a reader reports as damage.
    let event = bytes.windows(8).position(|it| it == [1, 20_001].map(i32::to_le_bytes).concat());
    bytes[event.unwrap() / 4096 * 4096..][..4096].fill(0);
    let folder = folder_with(&bytes);
    let status = |test| sql(&folder, &format!("SELECT count(*) FROM tick WHERE {test}")).status;
    let tests = ["n > 0", "cpu = 1", "cpu = 0", "cpu IN (0, 5)", "ts < 1000", "ts > 38000 + 1000"];
    assert_eq!(tests.map(status), [3, 3, 0, 0, 0, 0]);
}

#[test]
fn a_query_touches_no_file() {
    let folder = folder_with(&awkward_trace());
    for query in [
        "ATTACH 'new.db' AS new",
        "ATTACH 'n' || 'ew.db' AS new",
        "ATTACH 'trace.dat' AS own",
        "VACUUM INTO 'new.db'",
        "PRAGMA temp_store_directory = '.'",
        "SELECT load_extension('./new')",
        "DELETE FROM \"table\"",
        "DROP TABLE losses",
    ] {
        let refused = sql(&folder, query);
        assert!(
            refused.status == 2 && refused.stderr.contains("\n  "),
            "{query}: {}",
            refused.stderr
        );
    }
    let own =
        sql(&folder, "CREATE TABLE own AS SELECT ts FROM \"table\"; SELECT count(*) n FROM own");
    assert_eq!(own.stdout, "{\"n\":3}\n");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert!(fs::read(folder.path().join("trace.dat")).unwrap() == awkward_trace());
}

#[test]
fn text_stays_text_in_each_format() {
    let folder = folder_with(&awkward_trace());
    let query = "SELECT -5 AS n, NULL AS n, '=1,' || char(27) AS t, x'0aff' AS b, 0.5 AS r";
    let printed = |format| tcmd(folder.path(), &["sql", "--format", format, query]);
    assert_eq!(printed("table"), " n  n     t        b       r\n-5  NULL  =1,\\x1b  0aff  0.5\n");
    assert_eq!(printed("csv"), "n,n,t,b,r\n-5,,\"'=1,\\x1b\",0aff,0.5\n");
    assert_eq!(
        printed("json"),
        "{\"n\":-5,\"n_2\":null,\"t\":\"=1,\\u001b\",\"b\":\"0aff\",\"r\":0.5}\n"
    );
}

#[test]
fn a_script_runs_until_its_first_mistake() {
    let folder = folder_with(&awkward_trace());
    let script = b"-- the tables\n.tables\n.schema losses\nSELECT 'a;\nb' AS t;\nSELECT * FROM loses;\nSELECT 1234";
    let ran = fed(folder.path(), &["sql", "--format", "csv"], script);
    for wanted in ["\ntable,3 events of odd\n", "\ndetail,TEXT\n", "\nt\na;\\x0ab\n"] {
        assert!(ran.stdout.contains(wanted), "{}", ran.stdout);
    }
    assert!(ran.status == 2 && !ran.stdout.contains("1234"));
    assert!(ran.stderr.contains("did you mean losses?"), "{}", ran.stderr);
}

#[test]
fn an_empty_table_and_lost_events_get_a_warning() {
    let folder = folder_with(&awkward_trace());
    let said = sql(&folder, "SELECT count(*) FROM wakeups").stderr;
    assert!(said.contains("wakeups is empty") && said.contains("events were lost"), "{said}");
}

#[test]
fn a_time_in_seconds_and_an_empty_selection_are_pointed_out() {
    let folder = folder_with(&crowded_trace(200).bytes(Encoding::default()));
    let said = |query| sql(&folder, query).stderr;
    assert!(said("SELECT count(*) FROM tick WHERE ts > 18.5").contains("write 18.5e9"));
    assert!(!said("SELECT count(*) FROM tick WHERE ts > 18.5e9").contains("nanoseconds"));
    let late = fed(folder.path(), &["sql", "SELECT * FROM tick", "--since", "500"], b"");
    assert!(late.stderr.contains("tick has no row in the selected"), "{}", late.stderr);
}
