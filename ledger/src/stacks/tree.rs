//! Lists of numbers that share their tails.

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;

/// The empty list. Other nodes count from 1.
pub const ROOT: u32 = 0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    /// The value and the parent of each.
    nodes: Vec<(u32, u32)>,
    /// Finds a node by its value and parent. It is built at the first insertion, so a tree that is only read has none.
    #[serde(skip)]
    index: HashTable<u32>,
    #[serde(skip)]
    hasher: RandomState,
}

impl Tree {
    pub fn child(&mut self, parent: u32, value: u32) -> u32 {
        let Self { nodes, index, hasher } = self;
        let hash = |&node: &u32| hasher.hash_one(nodes[node as usize - 1]);
        for node in index.len() as u32 + 1..=nodes.len() as u32 {
            index.insert_unique(hash(&node), node, hash);
        }
        let is_it = |&node: &u32| nodes[node as usize - 1] == (value, parent);
        let next = nodes.len() as u32 + 1;
        let node = *index.entry(hasher.hash_one((value, parent)), is_it, hash).or_insert(next).get();
        nodes.extend((node == next).then_some((value, parent)));
        node
    }

    /// The node whose [`Self::values`] these are.
    pub fn insert(&mut self, values: &[u32]) -> u32 {
        values.iter().rfold(ROOT, |parent, &value| self.child(parent, value))
    }

    /// From `node` towards the root.
    pub fn values(&self, node: u32) -> impl Iterator<Item = u32> + Clone {
        let at = |node: u32| self.nodes.get(node.checked_sub(1)? as usize).copied();
        std::iter::successors(at(node), move |&(_, parent)| at(parent)).map(|(value, _)| value)
    }

    /// The value and the parent of nodes 1, 2 and so on.
    pub fn nodes(&self) -> &[(u32, u32)] {
        &self.nodes
    }
}
