//! Events of the running kernel.

pub(crate) mod catalogue;
pub(crate) mod counters;
mod existing;
pub(crate) mod open;
mod pmu;
pub(crate) mod sampler;
pub(crate) mod scope;
pub(crate) mod setup;
pub(crate) mod spec;
mod sys;
