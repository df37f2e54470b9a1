//! The libraries' modules, parsed, and what a path means in each.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use syn::{Attribute, Ident, Item, UseTree, Visibility};

/// A path from a crate's name down, by where things are defined.
pub type ItemPath = Vec<String>;

/// A name in a module: an item of its own, or an import.
struct Binding {
    /// `*` for a glob.
    name: String,
    is_public: bool,
    imported_from: Option<Vec<String>>,
}

#[derive(Default)]
pub struct Modules {
    pub items: BTreeMap<ItemPath, Vec<Item>>,
    bindings: BTreeMap<ItemPath, Vec<Binding>>,
}

impl Modules {
    /// Parses every library in `folder`.
    pub fn of_crates(folder: &Path) -> Self {
        let mut modules = Self::default();
        for entry in folder.read_dir().unwrap().map(Result::unwrap) {
            let source = entry.path().join("src");
            if source.join("lib.rs").exists() {
                let name = entry.file_name().to_str().unwrap().replace('-', "_");
                let file = parse(&source.join("lib.rs"));
                modules.add(vec![name], file.items, &source);
            }
        }
        modules
    }

    fn add(&mut self, path: ItemPath, mut items: Vec<Item>, folder: &Path) {
        let mut bindings = Vec::new();
        for item in &mut items {
            if let Item::Use(import) = item {
                let is_public = is_public(&import.vis, &import.attrs);
                bind_imports(&import.tree, Vec::new(), is_public, &mut bindings);
            } else if let Some((name, is_public)) = declared(item) {
                bindings.push(Binding { name: name.to_string(), is_public, imported_from: None });
            }
            if let Item::Mod(child) = item
                && !has_attribute(&child.attrs, "cfg", "test")
            {
                let name = child.ident.to_string();
                let items = child.content.take().map(|(_, items)| items).unwrap_or_else(|| {
                    let files = [format!("{name}.rs"), format!("{name}/mod.rs")];
                    let mut files = files.iter().map(|file| folder.join(file));
                    parse(&files.find(|file| file.exists()).expect(&name)).items
                });
                self.add(joined(&path, &name), items, &folder.join(&name));
            }
        }
        self.bindings.insert(path.clone(), bindings);
        self.items.insert(path, items);
    }

    /// The names that `module` exports, each with the place of its definition.
    pub fn exports(&self, module: &[String]) -> Vec<(String, ItemPath)> {
        let mut exports = Vec::new();
        for binding in self.bindings[module].iter().filter(|binding| binding.is_public) {
            let target = self.target(module, binding);
            if binding.name == "*" {
                exports.extend(self.exports(&target));
            } else {
                exports.push((binding.name.clone(), target));
            }
        }
        exports
    }

    /// Where `path`, written in `module`, is defined. A path into another project stays as it is.
    pub fn resolve(&self, module: &[String], path: &[String]) -> ItemPath {
        let mut place = module.to_vec();
        for (index, name) in path.iter().enumerate() {
            let is_last = index + 1 == path.len();
            let child = joined(&place, name);
            place = match name.as_str() {
                "crate" => place[..1].to_vec(),
                "self" => place,
                "super" => place[..place.len() - 1].to_vec(),
                _ if !is_last && self.items.contains_key(&child) => child,
                _ if !is_last && index == 0 && self.items.contains_key(&path[..1]) => {
                    path[..1].to_vec()
                }
                _ => match self.look_up(&place, name, !is_last) {
                    Some(found) => found,
                    None if index == 0 => path[..1].to_vec(),
                    None => child,
                },
            };
        }
        place
    }

    fn look_up(&self, module: &[String], name: &str, is_prefix: bool) -> Option<ItemPath> {
        let bindings = self.bindings.get(module)?;
        // In `use glob::glob`, the first `glob` is not the name that the line binds.
        let is_circular = |binding: &Binding| {
            binding.imported_from.as_ref().is_some_and(|path| path[0] == name)
                && (is_prefix || binding.imported_from.as_ref().unwrap().len() == 1)
        };
        let named = bindings.iter().filter(|binding| binding.name == name && !is_circular(binding));
        if let Some(binding) = named.max_by_key(|binding| binding.is_public) {
            return Some(self.target(module, binding));
        }
        let mut globs = bindings.iter().filter(|binding| binding.name == "*" && !is_prefix);
        globs.find_map(|glob| self.look_up(&self.target(module, glob), name, false))
    }

    fn target(&self, module: &[String], binding: &Binding) -> ItemPath {
        match &binding.imported_from {
            Some(path) => self.resolve(module, path),
            None => joined(module, &binding.name),
        }
    }
}

fn parse(file: &Path) -> syn::File {
    let text = fs::read_to_string(file).unwrap();
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

fn joined(path: &[String], name: &str) -> ItemPath {
    [path, &[name.to_owned()]].concat()
}

fn bind_imports(tree: &UseTree, prefix: Vec<String>, is_public: bool, out: &mut Vec<Binding>) {
    let with = |name: &Ident| joined(&prefix, &name.to_string());
    let (name, path) = match tree {
        UseTree::Path(path) => return bind_imports(&path.tree, with(&path.ident), is_public, out),
        UseTree::Group(group) => {
            let trees = group.items.iter();
            return trees.for_each(|tree| bind_imports(tree, prefix.clone(), is_public, out));
        }
        UseTree::Name(leaf) if leaf.ident == "self" => (prefix.last().unwrap().clone(), prefix),
        UseTree::Name(leaf) => (leaf.ident.to_string(), with(&leaf.ident)),
        UseTree::Rename(leaf) => (leaf.rename.to_string(), with(&leaf.ident)),
        UseTree::Glob(_) => ("*".to_owned(), joined(&prefix, "self")),
    };
    out.push(Binding { name, is_public, imported_from: Some(path) });
}

/// An item's name, and whether rustdoc would show it.
pub fn declared(item: &Item) -> Option<(&Ident, bool)> {
    let (name, visibility, attributes) = match item {
        Item::Const(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Enum(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Fn(item) => (&item.sig.ident, &item.vis, &item.attrs),
        Item::Mod(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Static(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Struct(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Trait(item) => (&item.ident, &item.vis, &item.attrs),
        Item::Type(item) => (&item.ident, &item.vis, &item.attrs),
        _ => return None,
    };
    Some((name, is_public(visibility, attributes)))
}

pub fn is_public(visibility: &Visibility, attributes: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && is_shown(attributes)
}

pub fn is_shown(attributes: &[Attribute]) -> bool {
    !has_attribute(attributes, "doc", "hidden") && !has_attribute(attributes, "cfg", "test")
}

fn has_attribute(attributes: &[Attribute], name: &str, argument: &str) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident(name) && list.tokens.to_string() == argument)
}
