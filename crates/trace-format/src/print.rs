//! Print formats: an event's fields as text.
