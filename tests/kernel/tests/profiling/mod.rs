//! What is true of the stacks of the programs in `tests/programs/perf`.

#![allow(dead_code, reason = "each suite uses a part")]

/// Each function of the maze, and those that call it.
const MAZE: &[(&str, &[&str])] = &[
    ("maze_leaf", &["maze_inner"]),
    ("maze_inner", &["maze_outer"]),
    ("maze_outer", &["maze_alloca", "maze_float", "maze_recurse", "maze_handler"]),
    ("maze_alloca", &["maze_run"]),
    ("maze_float", &["maze_run"]),
    ("maze_recurse", &["maze_run", "maze_recurse"]),
    ("maze_compare", &["maze_sort"]),
    ("maze_sort", &["maze_run"]),
    ("maze_handler", &["maze_signal"]),
    ("maze_signal", &["maze_run"]),
    ("maze_clock", &["maze_run"]),
    ("maze_run", &["main", "maze_thread"]),
];

/// Folded text as frames, root first, and their count.
pub fn stacks(folded: &str) -> Vec<(Vec<&str>, u64)> {
    let lines = folded.lines().map(|line| line.rsplit_once(' ').expect("a count"));
    lines
        .map(|(stack, count)| (stack.split(';').collect(), count.parse().expect("a count")))
        .collect()
}

/// The count of the stacks that hold `frames`, one right after the other.
pub fn count(folded: &str, frames: &[&str]) -> u64 {
    let holds =
        |(stack, _): &(Vec<&str>, u64)| stack.windows(frames.len()).any(|part| part == frames);
    stacks(folded).into_iter().filter(holds).map(|(_, count)| count).sum()
}

/// Checks folded samples of `split`.
#[track_caller]
pub fn assert_three_to_one(folded: &str) {
    let [heavy, light] = ["heavy", "light"].map(|caller| count(folded, &["main", caller, "work"]));
    assert!(heavy + light > 300 && heavy + light == count(folded, &["work"]), "{folded}");
    let share = heavy as f64 / (heavy + light) as f64;
    assert!((0.68..0.82).contains(&share), "{heavy} to {light}");
    assert!(count(folded, &["work", "stir"]) > 0, "no inlined frame:\n{folded}");
}

/// Checks folded samples of `maze`: no caller is false, and few stacks are cut short.
#[track_caller]
pub fn assert_true_callers(program: &str, folded: &str) {
    let (mut whole, mut cut) = (0, Vec::new());
    for (stack, count) in stacks(folded) {
        let own: Vec<_> = stack
            .iter()
            .copied()
            .filter(|name| name.starts_with("maze_") || *name == "main")
            .collect();
        for pair in own.windows(2) {
            let is_true = MAZE
                .iter()
                .any(|(callee, callers)| *callee == pair[1] && callers.contains(&pair[0]));
            assert!(is_true, "{program}: {} does not call {}: {stack:?}", pair[0], pair[1]);
        }
        match own.first() {
            Some(&"main" | &"maze_thread") if stack[1] != "[truncated]" => whole += count,
            // The loader's stacks, and the kernel's during exec, are not the maze's.
            None => {}
            Some(_) if stack[1] == "[truncated]" => cut.extend((0..count).map(|_| stack.join(";"))),
            Some(_) => panic!("{program}: callers are missing without a label: {stack:?}"),
        }
    }
    assert!(
        whole > 200 && cut.len() as u64 * 50 <= whole,
        "{program}: {whole} whole, {} cut, such as {:#?}",
        cut.len(),
        &cut[..cut.len().min(20)]
    );
    for path in
        [["maze_alloca", "maze_outer"], ["maze_handler", "maze_outer"], ["maze_thread", "maze_run"]]
    {
        assert!(count(folded, &path) > 0, "{program}: no {path:?}");
    }
}
