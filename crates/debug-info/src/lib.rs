//! Opens ELF files with their debug information, and names their addresses.
