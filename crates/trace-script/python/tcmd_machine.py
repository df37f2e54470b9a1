"""What is known of the recorded machine, which need not be this one."""

from __future__ import annotations

system_calls: dict[int, str] = {}
