//! Shows what can be probed: functions, lines, variables and markers.

use std::io::Write;

use anyhow::Result;
use trace_record::probing::locate::Use;
use trace_record::probing::parse;
use uprobe_builder::{Listing, NameFilter};

use super::{Args, print_line};

const TAB_WIDTH: usize = 8;
/// The variables line up after the source, unless a line is longer than this.
const MAX_SOURCE_WIDTH: usize = 80;

pub fn functions(args: &Args, filter: Option<&str>, out: &mut impl Write) -> Result<()> {
    let default = if args.no_demangle { "*" } else { "!_*" };
    let filter: NameFilter = parse(filter.or(args.filter.as_deref()).unwrap_or(default))?;
    let names = args.target(Use::Offline)?.functions(!args.no_demangle);
    if names.is_empty() {
        warn!(
            "it has no function symbols\n  use a build that was not stripped, or point --symfs at its debug file"
        );
    }
    // `ns::f` also selects `ns::f(int)`.
    let selected = names.iter().filter(|name| {
        filter.matches(
            name.split_once('(')
                .filter(|(path, _)| !path.is_empty())
                .map_or(name, |(path, _)| path),
        )
    });
    selected.into_iter().try_for_each(|name| print_line(out, name))
}

pub fn markers(args: &Args, out: &mut impl Write) -> Result<()> {
    args.target(Use::Offline)?.markers()?.iter().try_for_each(|marker| print_line(out, marker))
}

pub fn variables(args: &Args, place: &str, out: &mut impl Write) -> Result<()> {
    let (spec, filter): (_, NameFilter) =
        (parse(place)?, parse(args.filter.as_deref().unwrap_or("!__k???tab_* & !__crc_*"))?);
    for mut site in args.target(Use::Offline)?.variables(&spec, args.externs, &args.options())? {
        site.variables.retain(|variable| filter.matches(&variable.name));
        let lead = if site.variables.is_empty() { "No variables at" } else { "Variables at" };
        print_line(out, &format!("{lead} {}", site.description))?;
        let width = site
            .variables
            .iter()
            .map(|variable| variable.type_name.len())
            .filter(|&width| width <= 40)
            .max()
            .unwrap_or(0);
        for variable in &site.variables {
            let refusal = variable
                .refusal
                .as_deref()
                .and_then(|reason| reason.lines().next())
                .map(|reason| format!("  ({reason})"));
            print_line(
                out,
                &format!(
                    "  {:width$}  {}{}",
                    variable.type_name,
                    variable.name,
                    refusal.unwrap_or_default()
                ),
            )?;
        }
    }
    Ok(())
}

pub fn lines(args: &Args, range: &str, out: &mut impl Write) -> Result<()> {
    let range = parse(range)?;
    for listing in args.target(Use::Offline)?.lines(&range, &args.options())? {
        if listing.found_at.is_none() {
            warn!(
                "cannot find {}, so only line numbers are shown\n  name its folder with --source",
                listing.file
            );
        }
        print_listing(&listing, out)?;
    }
    Ok(())
}

/// As with perf, only a line that can be probed has the number to probe it by.
fn print_listing(listing: &Listing, out: &mut impl Write) -> Result<()> {
    let file = listing
        .found_at
        .as_ref()
        .map_or_else(|| listing.file.clone(), |path| path.display().to_string());
    let function =
        listing.function.as_ref().map(|function| format!("{function}@")).unwrap_or_default();
    print_line(out, &format!("<{function}{file}>"))?;
    let texts: Vec<_> = listing.lines.iter().map(|line| expand_tabs(&line.text)).collect();
    let width = texts
        .iter()
        .map(|text| text.chars().count())
        .filter(|&width| width <= MAX_SOURCE_WIDTH)
        .max()
        .unwrap_or(0);
    print_line(out, &format!("  probe   line  {:width$}  | readable", ""))?;
    for (line, text) in listing.lines.iter().zip(texts) {
        let probe_by = line
            .variables
            .as_ref()
            .map(|_| (line.number - listing.first_line.unwrap_or(0)).to_string());
        let variables = line
            .variables
            .as_ref()
            .filter(|names| !names.is_empty())
            .map(|names| format!("| {}", names.join(" ")));
        print_line(
            out,
            &format!(
                "{:>7} {:>6}  {text:width$}  {}",
                probe_by.unwrap_or_default(),
                line.number,
                variables.unwrap_or_default()
            ),
        )?;
    }
    Ok(())
}

fn expand_tabs(text: &str) -> String {
    let mut pieces = text.split('\t');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |line, piece| {
        let gap = TAB_WIDTH - line.chars().count() % TAB_WIDTH;
        line + &" ".repeat(gap) + piece
    })
}
