//! Recording across a network.
