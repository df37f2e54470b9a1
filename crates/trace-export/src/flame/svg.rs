//! Draws folded stacks. The picture is whole without its script, which adds zoom and search.

use std::io::{self, Write};

use trace_analysis::tree::Node;

use super::{Caption, FoldedStacks, Frame, FrameKind, Unit};
use crate::markup::Escaped;

const SCRIPT: &str = include_str!("../../web/flame/flame.js");
const STYLE: &str = include_str!("../../web/flame/flame.css");

const ROW_HEIGHT: usize = 18;
const HEADER_HEIGHT: usize = 64;
const FOOTER_HEIGHT: usize = 30;
/// Thinner frames would make a large profile's file too slow to open.
const THINNEST_PERCENT: f64 = 0.005;

struct Placed<'a> {
    node: &'a Node,
    depth: usize,
    /// The weight to its left.
    start: u64,
}

pub fn write(stacks: &FoldedStacks, caption: &Caption<'_>, out: &mut impl Write) -> io::Result<()> {
    let frames = place(stacks);
    let rows = frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(1);
    let floor = HEADER_HEIGHT + rows * ROW_HEIGHT;
    let height = floor + FOOTER_HEIGHT;
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="{height}">"#)?;
    writeln!(out, "<title>{}</title>\n<style>{STYLE}</style>", Escaped(caption.title))?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fdfdfb"/>"##)?;
    write_header(stacks, caption, &frames, out)?;
    writeln!(out, r#"<svg id="frames" x="1%" width="98%">"#)?;
    for frame in &frames {
        write_frame(stacks, frame, floor - (frame.depth + 1) * ROW_HEIGHT, caption.unit, out)?;
    }
    writeln!(out, "</svg>")?;
    writeln!(out, r#"<text id="details" x="1%" y="{}"></text>"#, floor + 19)?;
    writeln!(out, "<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

/// The frames that are wide enough to draw: each before its callees, which are sorted by name.
fn place(stacks: &FoldedStacks) -> Vec<Placed<'_>> {
    let mut frames = Vec::new();
    let mut pending = vec![(stacks.root(), 0, 0)];
    while let Some((node, depth, start)) = pending.pop() {
        frames.push(Placed { node, depth, start });
        let mut callees = Vec::from_iter(stacks.tree.below(Some(node)));
        callees.sort_by_key(|callee| stacks.frame(callee).name);
        let mut end = start + node.weight - node.own_weight;
        for callee in callees.into_iter().rev() {
            end -= callee.weight;
            if percent(callee.weight, stacks) >= THINNEST_PERCENT {
                pending.push((callee, depth + 1, end));
            }
        }
    }
    frames
}

fn percent(weight: u64, stacks: &FoldedStacks) -> f64 {
    100.0 * weight as f64 / stacks.total().max(1) as f64
}

fn write_header(
    stacks: &FoldedStacks,
    caption: &Caption<'_>,
    frames: &[Placed<'_>],
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, r#"<text class="title" x="1%" y="24">{}</text>"#, Escaped(caption.title))?;
    write!(out, r#"<text class="legend" x="1%" y="46">{}"#, amount(stacks.total(), caption.unit))?;
    for kind in [FrameKind::User, FrameKind::Inlined, FrameKind::Kernel] {
        if frames.iter().any(|frame| stacks.frame(frame.node).kind == kind) {
            let (swatch, label) = (colour(kind, ""), label(kind));
            write!(out, r#"<tspan dx="16" fill="{swatch}">■</tspan> {label}"#)?;
        }
    }
    let thin =
        stacks.tree.nodes()[1..].iter().filter(|node| node.weight > 0).count() + 1 - frames.len();
    if thin > 0 {
        write!(
            out,
            r#"<tspan dx="16">{thin} frames under {THINNEST_PERCENT} % not drawn</tspan>"#
        )?;
    }
    writeln!(out, "</text>")?;
    writeln!(out, r#"<text id="search" x="99%" y="24" text-anchor="end"></text>"#)?;
    writeln!(out, r#"<text id="matched" class="legend" x="99%" y="46" text-anchor="end"></text>"#)
}

fn write_frame(
    stacks: &FoldedStacks,
    frame: &Placed<'_>,
    y: usize,
    unit: Unit,
    out: &mut impl Write,
) -> io::Result<()> {
    let Placed { node, start, depth } = *frame;
    let (Frame { name, kind }, total) = (stacks.frame(node), node.weight);
    let fill = colour(kind, name);
    let name = Escaped(name);
    let (x, width) = (percent(start, stacks), percent(total, stacks));
    let (amount, label) = (amount(total, unit), label(kind));
    // An inner <svg> clips its text to the frame, at any zoom.
    write!(
        out,
        r#"<svg class="{label}" x="{x:.4}%" width="{width:.4}%" y="{y}" height="{ROW_HEIGHT}""#
    )?;
    write!(out, r#" data-start="{start}" data-weight="{total}" data-depth="{depth}">"#)?;
    let place = if matches!(kind, FrameKind::Kernel | FrameKind::Inlined) {
        format!(", {label}")
    } else {
        String::new()
    };
    write!(out, "<title>{name} ({amount}, {width:.2} %{place})</title>")?;
    write!(out, r#"<rect width="100%" height="100%" fill="{fill}"/>"#)?;
    writeln!(out, r#"<text x="4" y="13">{name}</text></svg>"#)
}

fn label(kind: FrameKind) -> &'static str {
    match kind {
        FrameKind::Task => "task",
        FrameKind::User => "user",
        FrameKind::Kernel => "kernel",
        FrameKind::Inlined => "inlined",
    }
}

/// The kind gives the hue, and the name a shade of it, so that neighbours differ.
fn colour(kind: FrameKind, name: &str) -> String {
    let hash =
        name.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let (hue, saturation, lightness) = match kind {
        FrameKind::Task => (210, 8, 78),
        FrameKind::User => (16, 92, 62),
        FrameKind::Inlined => (44, 88, 66),
        FrameKind::Kernel => (198, 68, 62),
    };
    format!("hsl({},{saturation}%,{}%)", hue + hash % 18, lightness + hash / 18 % 12)
}

fn amount(weight: u64, unit: Unit) -> String {
    match (unit, weight) {
        (Unit::Weight, _) => weight.to_string(),
        (Unit::Samples, 1) => "1 sample".to_owned(),
        (Unit::Samples, _) => format!("{weight} samples"),
        (Unit::Events, 1) => "1 event".to_owned(),
        (Unit::Events, _) => format!("{weight} events"),
        (Unit::Nanoseconds, ..1_000_000) => format!("{:.3} us", weight as f64 / 1e3),
        (Unit::Nanoseconds, _) => format!("{:.3} ms", weight as f64 / 1e6),
    }
}
