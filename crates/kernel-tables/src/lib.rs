//! Parses the kernel's tables: kallsyms, BTF, system calls, machines and CPU lists.
