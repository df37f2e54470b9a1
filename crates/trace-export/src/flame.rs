//! Flame graphs: weighted stacks, as folded text or as one SVG with search and zoom.

mod svg;

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

/// Where a frame's code ran. It decides the frame's colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum FrameKind {
    /// A task's name, at the root of its stacks, or another label that is no function.
    Task,
    /// A function of a program or library.
    User,
    /// A function of the kernel or a module.
    Kernel,
    /// A function that the compiler inlined into the frame below.
    Inlined,
}

/// One level of a stack.
#[derive(Debug, Clone, Copy)]
pub struct Frame<'a> {
    /// Any text.
    pub name: &'a str,
    /// Where it ran.
    pub kind: FrameKind,
}

/// What a stack's weight counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Samples of a profiler.
    Samples,
    /// Time spent.
    Nanoseconds,
    /// Events that had the stack.
    Events,
}

/// What a picture says about itself.
#[derive(Debug, Clone, Copy)]
pub struct Caption<'a> {
    /// Any text.
    pub title: &'a str,
    /// What the widths stand for.
    pub unit: Unit,
}

/// Stacks merged into a tree. Memory grows with the number of distinct stacks only.
#[derive(Debug)]
pub struct FoldedStacks {
    names: Vec<Box<str>>,
    name_indexes: FxHashMap<Box<str>, usize>,
    nodes: Vec<Node>,
    /// By parent, name and kind.
    children: FxHashMap<(usize, usize, FrameKind), usize>,
}

#[derive(Debug)]
struct Node {
    parent: usize,
    name: usize,
    kind: FrameKind,
    /// The weight of the stacks that end here.
    own: u64,
    total: u64,
}

const ROOT: usize = 0;

impl Default for FoldedStacks {
    fn default() -> Self {
        Self {
            names: vec!["all".into()],
            name_indexes: FxHashMap::default(),
            nodes: vec![Node { parent: ROOT, name: 0, kind: FrameKind::Task, own: 0, total: 0 }],
            children: FxHashMap::default(),
        }
    }
}

impl FoldedStacks {
    /// Adds a stack, root first.
    pub fn add<'a>(&mut self, frames: impl IntoIterator<Item = Frame<'a>>, weight: u64) {
        // A damaged file can hold any weight; no node's total exceeds the root's.
        let weight = weight.min(u64::MAX - self.total());
        let mut node = ROOT;
        self.nodes[ROOT].total += weight;
        for frame in frames {
            node = self.child(node, frame);
            self.nodes[node].total += weight;
        }
        self.nodes[node].own += weight;
    }

    /// The weight of all stacks.
    pub fn total(&self) -> u64 {
        self.nodes[ROOT].total
    }

    fn child(&mut self, parent: usize, frame: Frame<'_>) -> usize {
        let name = self.name_indexes.get(frame.name).copied().unwrap_or_else(|| {
            self.names.push(frame.name.into());
            self.name_indexes.insert(frame.name.into(), self.names.len() - 1);
            self.names.len() - 1
        });
        *self.children.entry((parent, name, frame.kind)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, kind: frame.kind, own: 0, total: 0 });
            self.nodes.len() - 1
        })
    }

    /// Writes sorted `a;b;c WEIGHT` lines, root first. A `;` in a name becomes `:`, and a control
    /// character a space.
    pub fn write_folded(&self, out: &mut impl Write) -> io::Result<()> {
        let foldable = |name: &str| name.replace(';', ":").replace(char::is_control, " ");
        let names: Vec<_> = self.names.iter().map(|name| foldable(name)).collect();
        let mut lines = BTreeMap::<String, u64>::new();
        for (index, leaf) in self.nodes.iter().enumerate().filter(|(_, node)| node.own > 0) {
            let caller =
                |node: &usize| Some(self.nodes[*node].parent).filter(|parent| *parent != ROOT);
            let ancestry = std::iter::successors(Some(index), caller);
            let mut path: Vec<_> = ancestry.map(|node| &*names[self.nodes[node].name]).collect();
            path.reverse();
            *lines.entry(path.join(";")).or_default() += leaf.own;
        }
        lines.iter().try_for_each(|(path, weight)| writeln!(out, "{path} {weight}"))
    }

    /// Writes one self-contained SVG.
    pub fn write_svg(&self, caption: &Caption<'_>, out: &mut impl Write) -> io::Result<()> {
        svg::write(self, caption, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stacks(lines: &[(&[&str], u64)]) -> FoldedStacks {
        let mut stacks = FoldedStacks::default();
        for (names, weight) in lines {
            stacks.add(names.iter().map(|name| Frame { name, kind: FrameKind::User }), *weight);
        }
        stacks
    }

    fn svg(stacks: &FoldedStacks, title: &str) -> String {
        let mut out = Vec::new();
        stacks.write_svg(&Caption { title, unit: Unit::Samples }, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn equal_stacks_fold_into_one_line() {
        let stacks =
            stacks(&[(&["m", "b"], 1), (&["m", "a;\n"], 2), (&["m"], 5), (&["m", "b"], 3)]);
        let mut out = Vec::new();
        stacks.write_folded(&mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), "m 5\nm;a:  2\nm;b 4\n");
    }

    #[test]
    fn widths_follow_weights() {
        let svg = svg(&stacks(&[(&["main", "heavy"], 3), (&["main", "light"], 1)]), "");
        let line_of = |name| svg.lines().find(|line| line.contains(name)).unwrap();
        assert!(line_of(">heavy<").contains(r#"x="0.0000%" width="75.0000%""#));
        assert!(line_of(">light<").contains(r#"x="75.0000%" width="25.0000%""#));
    }

    #[test]
    fn names_and_titles_stay_text() {
        let hostile = "</script><b>'\"=1+1\u{1}]]>";
        let svg = svg(&stacks(&[(&[hostile], 1)]), hostile);
        assert!(!svg.contains("<b>") && !svg.contains('\u{1}'));
        assert_eq!(svg.matches("</script>").count(), 1);
    }

    #[test]
    fn frames_too_thin_to_draw_are_counted() {
        let svg = svg(&stacks(&[(&["wide"], 1_000_000), (&["thin", "thinner"], 1)]), "");
        assert!(!svg.contains(">thin<") && svg.contains("2 frames under 0.005 % not drawn"));
    }
}
