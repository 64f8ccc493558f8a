"""One scenario, run on a fake clock (the lab) and on the host's (live). Results must agree; timings needn't."""

import time

import pytest

from pytest_timing_contract import FakeClock


def fetch_with_retries(clock, failures):
    start_ns = clock.monotonic_ns()
    tries = 0
    while tries < 3:
        tries += 1
        if tries > failures:
            break
        clock.sleep(0.001 * 2**tries)
    return {
        "terminal_outcome": "ok" if tries > failures else "gave_up",
        "tries": tries,
        "wall_elapsed_ns": clock.monotonic_ns() - start_ns,  # A built-in name: kept, never compared.
    }


@pytest.mark.parametrize("failures", range(4))
def test_retries_agree(timing, failures):
    timing.compare(
        lab=lambda seed: fetch_with_retries(FakeClock(), failures),
        live=lambda seed: fetch_with_retries(time, failures),
    )


@pytest.mark.xfail(strict=True, reason="an example of a failure: remove this mark to read it")
@pytest.mark.timing_surface(
    "timer", scenario_clock_id="ticks.v1", clock_source="logical", logical_deadline_id="request", normalization_window=5
)
def test_work_goes_on_past_its_deadline(timing):
    timing.emit("lab", timeout_outcome_class="cancelled", logical_elapsed_ticks=100)
    timing.emit("live", timeout_outcome_class="pending", logical_elapsed_ticks=103, nondeterminism_notes=["jitter"])
