//! Tests of the workspace itself.

mod confinement;
mod modules;
mod public_items;
mod signature;
