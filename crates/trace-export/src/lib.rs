//! Writes traces and stacks as pictures and in other tools' formats.
