//! Controls Linux's tracefs: plans a tracing set-up, applies it and undoes it.
