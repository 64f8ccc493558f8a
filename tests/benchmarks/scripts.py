"""How well the scripts hunt. The input is the number of seeds.

For each defect: the share of examples that expose it, on average and on the worst seed; the most examples that a seed
needed; and the most events that a failure kept after shrinking.
"""

import runpy
import sys
import time
from pathlib import Path

from hypothesis import HealthCheck, given, seed, settings

from pytest_timing_contract import TimingContractError
from pytest_timing_contract.strategies import turn_scripts

defects = runpy.run_path(str(Path(__file__).parent.parent / "harness" / "test_defects.py"))


def examples(number):
    scripts = []
    seed(number)(given(turn_scripts())(lambda script: scripts.append(script)))()
    return scripts


def exposes(script, defect):
    try:
        defects["check"](script, defect)
    except TimingContractError:
        return True
    return False


def main(seeds=20):
    seeds = int(seeds)
    settings.register_profile("benchmark", database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])
    settings.load_profile("benchmark")
    started_s = time.process_time()
    runs = [examples(number) for number in range(seeds)]
    scripts = [script for run in runs for script in run]
    cost_ms = (time.process_time() - started_s) * 1000 / len(scripts)
    events = sum(len(script.events) for script in scripts) / len(scripts)
    print(f"  {len(scripts)} scripts, of {events:.1f} events and {cost_ms:.1f} ms of CPU each")
    print(f"  {'defect':42} mean  worst  examples  events")
    for defect in defects["DEFECTS"]:
        shares = [sum(exposes(script, defect) for script in run) / len(run) for run in runs]
        hunts = [defects["hunt"](defect, number) for number in range(seeds)]
        if None in hunts:
            sys.exit(f"{defect}: missed on seed {hunts.index(None)}")
        needed, kept = max(count for count, _ in hunts), max(len(script.events) for _, script in hunts)
        print(f"  {defect:42} {sum(shares) / seeds:4.0%} {min(shares):6.0%} {needed:9} {kept:7}", flush=True)
