//! Prints trace events and answers as text, JSON and CSV.
