"""Runs for the given milliseconds. Each function's name is its caller's and one more letter."""

import sys
import time


def py_aaa(n):
    return n * 31 % 1009


def py_aa(n):
    total = 0
    for i in range(n):
        total += py_aaa(i)
    return total


def py_ab(n):
    return sorted(range(n), reverse=True)


def py_a():
    py_aa(500)
    py_ab(2000)


end = time.process_time() + int(sys.argv[1]) / 1000
while time.process_time() < end:
    py_a()
