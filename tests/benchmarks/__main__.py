"""Runs the benchmarks, or the named one: `python tests/benchmarks [NAME [INPUT...]]`. They need the `bench` extra."""

import subprocess
import sys
from importlib import import_module

NAMES = ["overhead", "classify", "turns", "clocks", "scripts", "lab", "gate", "lint", "mutation", "interfaces", "scale"]

if not sys.argv[1:]:
    for name in NAMES:  # A process each: a child's peak memory starts at its parent's.
        subprocess.run([sys.executable, sys.argv[0], name], check=True)
elif (name := sys.argv[1]) in NAMES:
    benchmark = import_module(name)
    print(f"{name}: {benchmark.__doc__.splitlines()[0]}", flush=True)
    benchmark.main(*sys.argv[2:])
else:
    sys.exit(f"there is no benchmark {name!r}: use one of {', '.join(NAMES)}")
