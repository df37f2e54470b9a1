//! Paths of functions merged into a tree.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// A tree of weighted paths. It grows with the distinct paths, not with how often they occur.
#[derive(Debug, Clone, Default)]
pub struct Tree {
    nodes: Vec<Node>,
    /// By parent and key. The roots have no parent.
    index: FxHashMap<(Option<usize>, u64), usize>,
    roots: Vec<usize>,
}

/// The end of one path.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Node {
    /// The path's last element.
    pub key: u64,
    /// How often the path was added.
    pub count: u64,
    /// The sum of its weights.
    pub weight: u64,
    /// The sum of the weights that are not its children's.
    pub own_weight: u64,
    children: Vec<usize>,
}

impl Tree {
    /// Adds to the node at the end of `path` alone, as suits a call, whose callers come later.
    pub fn add_at(&mut self, path: impl IntoIterator<Item = u64>, weight: u64, own_weight: u64) {
        if let Some(end) = path.into_iter().fold(None, |parent, key| Some(self.child(parent, key)))
        {
            self.nodes[end].add(weight, own_weight);
        }
    }

    /// Adds to every node along `path`, as suits a stack.
    #[doc(hidden)]
    pub fn add_along(&mut self, path: impl IntoIterator<Item = u64>, weight: u64) {
        let end = path.into_iter().fold(None, |parent, key| {
            let index = self.child(parent, key);
            self.nodes[index].add(weight, 0);
            Some(index)
        });
        if let Some(end) = end.map(|index| &mut self.nodes[index]) {
            end.own_weight = end.own_weight.saturating_add(weight);
        }
    }

    /// The nodes without a parent, heaviest first.
    pub fn roots(&self) -> Vec<&Node> {
        self.heaviest_first(&self.roots)
    }

    /// The children of one of this tree's nodes, heaviest first.
    pub fn children(&self, node: &Node) -> Vec<&Node> {
        self.heaviest_first(&node.children)
    }

    /// The children of a node, or the roots, in the order in which they were first added.
    #[doc(hidden)]
    pub fn below<'a>(&'a self, node: Option<&'a Node>) -> impl Iterator<Item = &'a Node> {
        node.map_or(&self.roots, |node| &node.children).iter().map(|&index| &self.nodes[index])
    }

    /// Every node.
    #[doc(hidden)]
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    fn heaviest_first(&self, indexes: &[usize]) -> Vec<&Node> {
        let mut nodes: Vec<_> = indexes.iter().filter_map(|&index| self.nodes.get(index)).collect();
        nodes.sort_by_key(|node| Reverse(node.weight));
        nodes
    }

    fn child(&mut self, parent: Option<usize>, key: u64) -> usize {
        *self.index.entry((parent, key)).or_insert_with(|| {
            let index = self.nodes.len();
            self.nodes.push(Node { key, ..Node::default() });
            parent.map_or(&mut self.roots, |parent| &mut self.nodes[parent].children).push(index);
            index
        })
    }
}

impl Node {
    fn add(&mut self, weight: u64, own_weight: u64) {
        self.count += 1;
        self.weight = self.weight.saturating_add(weight);
        self.own_weight = self.own_weight.saturating_add(own_weight);
    }
}

/// The keys of a tree whose paths are names: they count from 0.
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct Names {
    names: Vec<Box<str>>,
    keys: FxHashMap<Box<str>, u64>,
}

impl Names {
    pub fn key(&mut self, name: &str) -> u64 {
        self.keys.get(name).copied().unwrap_or_else(|| {
            let key = self.names.len() as u64;
            self.names.push(name.into());
            self.keys.insert(name.into(), key);
            key
        })
    }

    /// `key` is one that [`Self::key`] gave.
    pub fn name(&self, key: u64) -> &str {
        &self.names[key as usize]
    }
}
