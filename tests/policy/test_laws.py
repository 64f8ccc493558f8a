"""Noise never fails a right test, and never erases a hard mismatch."""

import copy
from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_timing_contract import Observation, Surface, classify

NOISE_NAMES = st.sampled_from(
    ["wall_elapsed_ns", "now_nanos", "schedule_hash", "event_count", "nondeterminism_notes", "jitter", "sent_at"]
)
DECLARED = {"jitter": "scheduler_noise_signal", "*_at": "provenance_only_time", "lag": "qualified_time"}
NOISE = st.sampled_from([0, 1, None, "a", ["a", "b"], float("nan"), timedelta(1), {"x_ms": 1}, [{"x": []}]])
SMALL = st.sampled_from([0, 1, 9, True, None, "a", [], {}])
TREES = st.recursive(
    SMALL, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("xy"), inner), max_leaves=4
)
FIELDS = {
    "terminal_outcome": st.sampled_from(["ok", "error"]),
    "quiescent": st.booleans(),
    "result": TREES,
    "timeout_outcome_class": st.sampled_from(["completed", "pending", None]),
    "logical_elapsed_ticks": st.integers(0, 12),
    "lag": SMALL,
    "wait_ms": SMALL,
    "normalization_window": st.sampled_from([5, 9, "v1"]),
    "logical_deadline_id": st.sampled_from("de"),
    "suppression_reason": st.just("jitter"),
}
CHANGES = st.lists(st.one_of([st.tuples(st.just(name), values) for name, values in FIELDS.items()]), max_size=3)
GATES = {"scenario_clock_id": "c", "clock_source": "logical", "logical_deadline_id": "d", "normalization_window": 5}
SURFACES = st.sampled_from(
    [
        Surface(fields=DECLARED),
        Surface(fields=DECLARED, sides=["live"]),
        Surface(fields=DECLARED, family="timer", **GATES),
        Surface(fields=DECLARED, family="timer", **{**GATES, "normalization_window": None}),
        Surface(fields=DECLARED, family="http_surface", transport="captured", **GATES),
    ]
)


@st.composite
def attempts(draw):
    """Variations on one record, so that many comparisons pass."""
    base = {"terminal_outcome": "ok", **dict(draw(CHANGES))}
    sides = draw(st.sampled_from([["lab", "live"], ["live"], ["live", "lab", "live"], ["lab", "lab", "live"]]))
    return [(side, copy.deepcopy({**base, **dict(draw(st.just([]) | CHANGES))})) for side in sides]


def mappings(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from mappings(item)


def with_noise(data, records):
    records = copy.deepcopy(records)
    places = [place for _, record in records for place in (record, *mappings(record.get("result")))]
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=4)):
        place = places[index].setdefault("debug", {}) if data.draw(st.booleans()) else places[index]
        place[data.draw(NOISE_NAMES)] = data.draw(NOISE)
    return records


def judge(records, surface):
    [verdict] = classify([Observation(*record) for record in records], surface)
    return verdict


def hard(verdict):
    return {finding.rule for finding in verdict.findings if finding.hard}


@settings(max_examples=400)
@given(attempts(), SURFACES, st.data())
def test_noise_never_changes_whether_a_comparison_passes(records, surface, data):
    quiet, noisy = judge(records, surface), judge(with_noise(data, records), surface)
    assert noisy.passed == quiet.passed
    assert hard(noisy) == hard(quiet)


@settings(max_examples=400)
@given(attempts(), SURFACES, CHANGES, st.data())
def test_noise_and_later_attempts_never_remove_a_hard_finding(records, surface, changes, data):
    side, _ = data.draw(st.sampled_from(records))
    later = side, copy.deepcopy({**data.draw(st.sampled_from(records))[1], **dict(changes)})
    assert hard(judge(with_noise(data, [*records, later]), surface)) >= hard(judge(records, surface))
