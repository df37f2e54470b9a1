//! A function's hot source lines and instructions.

mod compact;

use std::io::{self, Write};

pub use compact::write_compact;
use serde::Serialize;
use trace_perf::annotate::{Annotation, Instruction, SourceLine};

use super::{Hex, write_json};
use crate::safe::printable;

const HOT_LINES_SHOWN: usize = 10;
/// In percent: `--print-line` names the lines above this, as perf does.
const WARM: f64 = 0.5;

/// The listing, each line with the percentage that it stands for.
pub fn lines(annotation: &Annotation) -> Vec<(f64, String)> {
    listing(annotation, false)
}

fn listing(annotation: &Annotation, names_lines: bool) -> Vec<(f64, String)> {
    let mut lines = vec![(
        0.0,
        format!("{} in {}: {} samples", annotation.symbol, annotation.object, annotation.samples),
    )];
    let heading = |text: &str, lines: &mut Vec<_>| {
        lines.extend([(0.0, String::new()), (0.0, text.to_owned())])
    };
    heading(
        if annotation.source_lines.is_empty() {
            "No source lines: no sample hit code that was built with -g"
        } else {
            "Hot source lines"
        },
        &mut lines,
    );
    let hot = annotation.source_lines.iter().take(HOT_LINES_SHOWN);
    lines.extend(hot.map(|line| (line.percent, format!("{:7.2}%  {}", line.percent, label(line)))));
    heading("Instructions", &mut lines);
    let error = annotation.disassembly_error.as_ref().map(ToString::to_string).unwrap_or_default();
    lines.extend(error.lines().map(|line| (0.0, line.to_owned())));
    let mut last_label = None;
    for (instruction, comment) in
        annotation.instructions.iter().zip(line_comments(annotation, names_lines))
    {
        let Instruction { address, text, percent, source } = instruction;
        let label = source.as_ref().map(label);
        if label != last_label {
            lines.extend(label.as_ref().map(|label| (0.0, format!("{:10}{label}", ""))));
        }
        last_label = label;
        let shown = if *percent > 0.0 { format!("{percent:7.2}%") } else { String::new() };
        lines.push((*percent, format!("{shown:8}  {address:8x}:  {text}{comment}")));
    }
    lines.push((0.0, String::new()));
    lines
        .into_iter()
        .map(|(percent, line)| (percent, printable(&line.replace('\t', " ")).into_owned()))
        .collect()
}

fn label(source: &SourceLine) -> String {
    let text = source.text.as_deref().unwrap_or_default();
    format!("{}  {text}", place(source)).trim_end().to_owned()
}

fn place(source: &SourceLine) -> String {
    format!("{}:{}", source.file.rsplit('/').next().unwrap_or_default(), source.line)
}

/// For each instruction: its line, if it is hot and the hot one before it has another.
fn line_comments(annotation: &Annotation, names_lines: bool) -> impl Iterator<Item = String> {
    let mut latest = None;
    annotation.instructions.iter().map(move |instruction| {
        let source =
            instruction.source.as_ref().filter(|_| names_lines && instruction.percent > WARM);
        let place = source.map(place).filter(|it| latest.replace(it.clone()).as_ref() != Some(it));
        place.map(|place| format!(" // {place}")).unwrap_or_default()
    })
}

/// What `--print-line` puts before a listing.
pub fn write_summary(annotation: &Annotation, out: &mut impl Write) -> io::Result<()> {
    let object = printable(&annotation.object);
    writeln!(out, "\nSorted summary for file {object}\n{}\n", "-".repeat(46))?;
    let warm: Vec<_> = annotation.source_lines.iter().filter(|line| line.percent > WARM).collect();
    if warm.is_empty() {
        writeln!(out, " Nothing higher than {WARM}%")?;
    }
    warm.iter()
        .try_for_each(|line| writeln!(out, " {:7.2} {}", line.percent, printable(&place(line))))
}

pub fn write_text(
    annotation: &Annotation,
    names_lines: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    listing(annotation, names_lines).iter().try_for_each(|(_, line)| writeln!(out, "{line}"))
}

#[derive(Serialize)]
struct FunctionJson<'a> {
    symbol: &'a str,
    object: &'a str,
    samples: u64,
    source_lines: Vec<LineJson<'a>>,
    instructions: Vec<InstructionJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disassembly_error: Option<String>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    file: &'a str,
    line: u32,
    text: Option<&'a str>,
    percent: f64,
}

#[derive(Serialize)]
struct InstructionJson<'a> {
    address: Hex,
    text: &'a str,
    percent: f64,
}

pub fn write_as_json(annotation: &Annotation, out: &mut impl Write) -> io::Result<()> {
    let source_lines = annotation.source_lines.iter().map(|source| LineJson {
        file: &source.file,
        line: source.line,
        text: source.text.as_deref(),
        percent: source.percent,
    });
    let instructions = annotation.instructions.iter().map(|instruction| InstructionJson {
        address: Hex(instruction.address),
        text: &instruction.text,
        percent: instruction.percent,
    });
    let function = FunctionJson {
        symbol: &annotation.symbol,
        object: &annotation.object,
        samples: annotation.samples,
        source_lines: source_lines.collect(),
        instructions: instructions.collect(),
        disassembly_error: annotation.disassembly_error.as_ref().map(ToString::to_string),
    };
    write_json(&function, out)
}
