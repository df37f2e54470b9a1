//! Defines, records and removes probes.
