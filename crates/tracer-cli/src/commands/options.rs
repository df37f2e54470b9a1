//! `tcmd options`: the options of report's styles, in trace-cmd's layout.

use std::io::Write;

use anyhow::Result;

use crate::console;
use crate::exit::Outcome;

/// An option's name, whether it is on by default, and what it does.
type StyleOption = (&'static str, bool, &'static str);

const FUNCTION: &[StyleOption] = &[
    ("parent", false, "Name each function's caller"),
    ("indent", true, "Indent each function under its caller"),
    ("offset", false, "Give the offset into each function"),
    ("args", true, "Show the arguments that the kernel recorded"),
];

const GRAPH: &[StyleOption] = &[
    ("tailprint", false, "Name the function at its closing brace"),
    ("depth", false, "Show each call's depth"),
    ("retval-skip", false, "Leave out return values"),
    ("retval-dec", false, "Show return values in decimal"),
    ("retval-hex", false, "Show return values in hexadecimal"),
    ("args", true, "Show the arguments that the kernel recorded"),
];

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  tcmd options
  tcmd report -O fgraph:tailprint -O ftrace:indent=0

`tcmd list -o` lists the kernel's options, which record and start take with -O.")]
pub struct Args {}

pub fn run(_args: Args) -> Result<Outcome> {
    let out = &mut console::stdout();
    list(out)?;
    out.flush()?;
    Ok(Outcome::Done)
}

pub fn list(out: &mut impl Write) -> Result<()> {
    let describe = |style: &str, options: &[StyleOption]| {
        let entries = options.iter().map(|&(name, on, effect)| {
            let set = u8::from(on);
            format!(
                "  plugin:\t{style}\n  option:\t{name}\n    desc:\t{effect}\n     set:\t{set}\n"
            )
        });
        entries.collect::<Vec<_>>().join("------------\n")
    };
    Ok(write!(out, "{}============\n{}", describe("ftrace", FUNCTION), describe("fgraph", GRAPH))?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use trace_print::line::StyleOptions;

    #[test]
    fn report_takes_each_listed_option_and_has_its_default() {
        for (style, options) in [("ftrace", FUNCTION), ("fgraph", GRAPH)] {
            for (name, on, _) in options {
                let mut styles = StyleOptions::default();
                styles.set(&format!("{style}:{name}={on}")).unwrap();
                assert_eq!(format!("{styles:?}"), format!("{:?}", StyleOptions::default()));
            }
        }
    }
}
