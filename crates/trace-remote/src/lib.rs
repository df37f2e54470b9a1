//! Carries a recording from one machine to another.
