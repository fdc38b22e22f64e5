//! The binary tree of modes that TT-HSVD follows. Each bond splits one node, so a bond identifies its node.

use super::cores::MaxRanks;
use crate::base::workspace::{max, saturating_mul};
use crate::tensor::shape::get_size;

/// The modes `start..end`. Its tensor has those modes between the bonds `start` and `end`, and is row-major.
#[derive(Clone, Copy)]
pub struct Node {
    pub start: usize,
    pub end: usize,
    /// The index of its tensor in a stack of tensors. A left child lies above its parent, and a right child
    /// replaces it.
    pub offset: usize,
}

/// The tree for a tensor of shape `dims`, with space for the tensors at `max_ranks`.
#[derive(Clone, Copy)]
pub struct ModeTree<'a> {
    pub dims: &'a [usize],
    pub max_ranks: MaxRanks<'a>,
}

impl ModeTree<'_> {
    pub const fn get_root(&self) -> Node {
        Node { start: 0, end: self.dims.len(), offset: 0 }
    }

    /// The product of the sizes of the modes `start..end`.
    #[inline(never)]
    pub const fn count_indices(&self, mut start: usize, end: usize) -> usize {
        let mut count = 1;
        while start < end {
            count = saturating_mul(count, get_size(self.dims, start));
            start += 1;
        }
        count
    }

    pub const fn get_max_rank(&self, bond: usize) -> usize {
        self.max_ranks.get_bond_rank(self.dims, bond)
    }

    /// The number of entries in the tensor of `node` at the maximum ranks.
    #[inline(never)]
    pub const fn count_max_entries(&self, node: &Node) -> usize {
        let ranks = saturating_mul(self.get_max_rank(node.start), self.get_max_rank(node.end));
        saturating_mul(ranks, self.count_indices(node.start, node.end))
    }

    /// The first bond inside `node` at which the longer side of the unfolding is shortest. `node` has two or
    /// more modes.
    #[inline(never)]
    pub const fn find_split(&self, node: &Node) -> usize {
        let (mut best_bond, mut best_side, mut bond) = (node.start + 1, usize::MAX, node.start + 1);
        while bond < node.end {
            let side =
                max(self.count_indices(node.start, bond), self.count_indices(bond, node.end));
            if side < best_side {
                (best_bond, best_side) = (bond, side);
            }
            bond += 1;
        }
        best_bond
    }

    pub const fn get_left_child(&self, node: &Node, bond: usize) -> Node {
        Node {
            end: bond,
            offset: node.offset.saturating_add(self.count_max_entries(node)),
            ..*node
        }
    }

    pub const fn get_right_child(&self, node: &Node, bond: usize) -> Node {
        Node { start: bond, ..*node }
    }

    /// The node that `bond` splits. `bond` is between two modes.
    #[inline(never)]
    pub const fn find_node(&self, bond: usize) -> Node {
        let mut node = self.get_root();
        loop {
            let split = self.find_split(&node);
            node = match bond < split {
                _ if bond == split => return node,
                true => self.get_left_child(&node, split),
                false => self.get_right_child(&node, split),
            };
        }
    }
}
