//! The text of function_graph.

use serde_json::{Value, json};

use crate::run::{events, fixture, on_text};

/// Each call's task, depth, function and length, in the order of their ends on each CPU.
fn calls(text: &str) -> Vec<Value> {
    let mut exits: Vec<_> =
        events(text).into_iter().filter(|it| it["event"] == "funcgraph_exit").collect();
    exits.sort_by_key(|exit| exit["cpu"].as_u64());
    let call = |exit: &Value| {
        let time = |key: &str| exit["fields"][key].as_u64().unwrap();
        json!([
            exit["pid"],
            exit["fields"]["depth"],
            exit["symbols"]["func"],
            time("rettime") - time("calltime")
        ])
    };
    exits.iter().map(call).collect()
}

#[test]
fn a_graph_without_times_gives_its_durations() {
    let answer = on_text("slowest --format json", fixture("graph.txt")).exits(0).json();
    let call = &answer["calls"][0];
    assert_eq!(
        json!([call["function"], call["total_ns"], call["self_ns"]]),
        json!(["vfs_read", 12_500, 11_000])
    );
}

#[test]
fn the_banner_after_a_task_names_it() {
    let text = " 0)               |  schedule() {\n\
                \x20------------------------------------------\n 0)  sh-7  =>  cat-8\n\
                \x20------------------------------------------\n\n 0)   2.000 us    |  kfree();\n\
                \x200)  cat-8  =>  sh-7\n 0) $ 1234567 us |  }\n";
    assert_eq!(
        calls(text),
        [json!([8, 0, "kfree", 2000]), json!([7, 0, "schedule", 1_234_567_000])]
    );
}

#[test]
fn braces_give_the_depth_where_the_indentation_is_lost() {
    let text = fixture("graph.txt");
    let collapsed: String = text
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n")
        .collect();
    assert_eq!(calls(&collapsed), calls(&text));
}

#[test]
fn every_set_of_columns_gives_the_same_calls() {
    let expected = calls(&fixture("sleep-graph-all-columns.txt"));
    assert!(
        expected
            .iter()
            .any(|call| call[2] == "do_nanosleep" && call[3].as_u64() > Some(10_000_000))
    );
    let without_tasks = |calls: &[Value]| {
        calls.iter().map(|call| json!([call[1], call[2], call[3]])).collect::<Vec<_>>()
    };
    for name in ["sleep-graph.txt", "sleep-graph-flags.txt"] {
        assert_eq!(without_tasks(&calls(&fixture(name))), without_tasks(&expected), "{name}");
    }
}
