//! The table in docs/trace-cmd.md, against both binaries. It runs in the guest because a flag that
//! is wrongly accepted would start tracing.
// programs: none
#![cfg(target_arch = "x86_64")]

use std::collections::BTreeSet;

use kernel_tests::Guest;

const TABLE: &str = include_str!("../../../docs/trace-cmd.md");

/// What the table says of one flag of one command, or of the command itself.
struct Claim {
    command: &'static str,
    flag: Option<&'static str>,
    is_absent: bool,
}

fn claims() -> Vec<Claim> {
    let quoted = |cell: &'static str| cell.split('`').skip(1).step_by(2);
    let mut claims = Vec::new();
    for line in TABLE.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let (status, reason) = (cells[3], cells[4]);
        assert!(matches!(status, "same" | "different" | "absent" | "new"), "{line}");
        assert!(status == "same" || !reason.is_empty(), "no reason is given: {line}");
        let whole = cells[2].is_empty().then_some(None);
        for flag in quoted(cells[2]).map(Some).chain(whole) {
            let is_absent = status == "absent";
            claims.extend(quoted(cells[1]).map(|command| Claim { command, flag, is_absent }));
        }
    }
    claims
}

/// Whether tcmd refuses `words` as wrong usage, naming `name` and pointing to the table.
fn refuses(guest: &Guest, words: &str, name: &str) -> bool {
    let run = |rest: &str| guest.sh(&format!("exec timeout 10 tcmd {words} {rest}"));
    let mut ran = run("");
    if ran.stderr.contains("a value is required") {
        ran = run("1");
    }
    ran.status == 2 && ran.stderr.contains(name) && ran.stderr.contains("docs/trace-cmd.md")
}

/// The flags that `command`'s help defines, aliases too.
fn documented_flags(guest: &Guest, command: &str) -> Vec<String> {
    let help = guest.sh(&format!("exec tcmd {command} -h")).succeeds().stdout;
    let definitions =
        help.lines().filter(|line| line.starts_with("  -") || line.starts_with("      --"));
    let names = definitions.flat_map(|line| line.trim().split("  ").take(1));
    let words = names.flat_map(|names| names.split([' ', ',', '[', '=']));
    words.filter(|word| word.starts_with('-')).map(String::from).collect()
}

#[test]
#[ignore = "needs the guest"]
fn tcmd_takes_or_refuses_each_command_and_flag_as_the_table_says() {
    let guest = Guest::enter();
    let claims = claims();
    let mut wrong = Vec::new();
    for command in claims.iter().map(|claim| claim.command).collect::<BTreeSet<_>>() {
        let own: Vec<_> = claims.iter().filter(|claim| claim.command == command).collect();
        if own.iter().any(|claim| claim.flag.is_none() && claim.is_absent) {
            wrong.extend((!refuses(&guest, command, command)).then(|| format!("{command} exists")));
            continue;
        }
        let documented = documented_flags(&guest, command);
        for claim in own {
            let Some(flag) = claim.flag else { continue };
            let is_refused = !documented.iter().any(|known| known == flag)
                && refuses(&guest, &format!("{command} {flag}"), flag);
            if is_refused != claim.is_absent {
                wrong.push(format!(
                    "{command} {flag} is {}",
                    if is_refused { "refused" } else { "taken" }
                ));
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
#[ignore = "needs the guest"]
fn the_table_has_every_command_and_flag_in_trace_cmds_usage() {
    // Flags stand at the start of a line, or in the brackets of the synopsis.
    let usage = Guest::enter().sh(
        r"for command in $(trace-cmd | sed -n 's/^ *\([a-z-]*\) - .*/\1/p'); do
            echo $command
            trace-cmd $command -h 2>&1 | grep -oP '(^\s+|\[|\|)\K--?[a-zA-Z][\w-]*' | sed s/^/$command:/
        done",
    );
    let names: Vec<_> = usage.stdout.lines().filter(|name| !name.ends_with(":-h")).collect();
    assert!(names.len() > 200, "{names:?}");

    let claims = claims();
    let is_missing = |name: &&str| {
        let (command, flag) = name.split_once(':').map_or((*name, None), |(c, f)| (c, Some(f)));
        let covers = |claim: &Claim| {
            flag.is_none() || claim.flag == flag || (claim.flag.is_none() && claim.is_absent)
        };
        !claims.iter().any(|claim| claim.command == command && covers(claim))
    };
    assert_eq!(names.into_iter().filter(is_missing).collect::<Vec<_>>(), [""; 0]);
}
