//! Moves events from the kernel into a file.
