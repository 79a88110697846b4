//! Lists the files of a commit or a packaged chart, and resolves their symlinks without using the disk.

use std::{collections::BTreeMap, ops::Bound};

/// The most symlinks that are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// Identifies the content of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// A hash of the content.
    pub id: String,
    pub size: usize,
}

/// An entry of a [`Tree`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    File(Blob),
    Link(String),
    Submodule,
}

/// The files of a commit or chart, by their path from the root. Directories have no entry.
#[derive(Clone, Debug, Default)]
pub struct Tree(BTreeMap<String, Node>);

/// The result of looking up a path. The paths in it have all symlinks resolved.
#[derive(Clone, Debug, PartialEq)]
pub enum Found<'a> {
    File(String, &'a Blob),
    Directory(String),
    Missing,
    /// The path must not be followed. The text says why, and is written to follow the path in a message.
    Forbidden(&'static str),
}

/// Appends `name` to `directory`. The empty directory is the root.
pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.to_owned() } else { format!("{directory}/{name}") }
}

impl FromIterator<(String, Node)> for Tree {
    /// Drops unsafe paths. Git stores any name, and writing a path with `..` in it could escape the checkout.
    fn from_iter<T: IntoIterator<Item = (String, Node)>>(nodes: T) -> Self {
        let mut tree = Self(
            nodes
                .into_iter()
                .filter(|(path, _)| crate::base::text::cleaned_path(path).as_ref() == Some(path))
                .collect(),
        );
        // A path below a symlink is dropped too, because writing it would go through the symlink.
        let links = tree.0.iter().filter(|(_, node)| matches!(node, Node::Link(_)));
        let hidden: Vec<_> = links.flat_map(|(link, _)| tree.below(link)).map(|(path, _)| path.clone()).collect();
        hidden.iter().for_each(|path| drop(tree.0.remove(path)));
        tree
    }
}

impl Tree {
    /// Returns all entries below a directory, without following symlinks.
    pub fn below<'a>(&'a self, directory: &str) -> impl Iterator<Item = (&'a String, &'a Node)> + use<'a> {
        let prefix = join(directory, "");
        let from = self.0.range((Bound::Included(prefix.clone()), Bound::Unbounded));
        from.take_while(move |(path, _)| path.starts_with(&prefix))
    }

    /// Estimates the tree's size in memory.
    pub fn bytes(&self) -> usize {
        self.0.keys().map(|path| path.len() + 160).sum()
    }

    /// Looks up a path, following symlinks.
    pub fn find(&self, path: &str) -> Found<'_> {
        self.follow(path, &mut Vec::new())
    }

    /// Like `find`, but also adds each symlink that it follows to `links`.
    pub fn follow(&self, path: &str, links: &mut Vec<String>) -> Found<'_> {
        let (mut ahead, mut behind): (Vec<_>, Vec<&str>) = (path.rsplit('/').collect(), Vec::new());
        let outside = |links: &[String]| {
            Found::Forbidden(if links.is_empty() {
                "leaves the repository"
            } else {
                "is a symlink that leaves the repository"
            })
        };
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." if behind.pop().is_none() => return outside(links),
                ".." => continue,
                name => behind.push(name),
            }
            let here = behind.join("/");
            match self.0.get(&here) {
                Some(Node::File(blob)) if ahead.is_empty() => return Found::File(here, blob),
                Some(Node::File(_)) => return Found::Missing,
                Some(Node::Submodule) => return Found::Forbidden("is a submodule, which is not supported"),
                Some(Node::Link(_)) if links.len() >= MAX_LINKS => return Found::Forbidden("is a symlink in a loop"),
                Some(Node::Link(target)) => {
                    links.push(here);
                    if target.starts_with('/') {
                        return outside(links);
                    }
                    behind.pop();
                    ahead.extend(target.rsplit('/'));
                }
                None if self.below(&here).next().is_none() => return Found::Missing,
                None => {}
            }
        }
        Found::Directory(behind.join("/"))
    }
}
