"""Runs the benchmarks, or the named ones: `python tests/benchmarks [NAME [INPUT...]]`. They need the `bench` extra."""

import sys
from importlib import import_module

NAMES = ["overhead", "classify", "turns", "clocks", "scripts", "lab", "gate", "lint", "mutation", "interfaces", "scale"]

chosen, inputs = sys.argv[1:2] or NAMES, sys.argv[2:]
if not set(chosen) <= set(NAMES):
    sys.exit(f"there is no benchmark {chosen[0]!r}: use one of {', '.join(NAMES)}")
for name in chosen:
    benchmark = import_module(name)
    print(f"{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
    benchmark.main(*inputs)
