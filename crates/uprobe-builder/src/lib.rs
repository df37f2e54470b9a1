//! Turns a probe written in source terms into the kernel's probe definitions.
