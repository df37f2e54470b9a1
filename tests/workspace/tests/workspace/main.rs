//! Tests of the workspace itself.

mod confinement;
mod dependencies;
mod modules;
mod public_items;
mod signature;
