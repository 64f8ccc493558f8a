import collections
import dataclasses
import enum
import json
import re
from datetime import datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import attrs
import pydantic
import pytest

from pytest_timing_contract import (
    Observation,
    Surface,
    TimingContractError,
    TimingUsageError,
    assert_no_semantic_time_without_clock,
    classify,
)

OK = {"terminal_outcome": "ok"}
GATES = {"scenario_clock_id": "c", "clock_source": "logical", "logical_deadline_id": "d", "normalization_window": 5}
TIMER = {"family": "timer", **GATES}
BROWSER = {"host_role": "main", "lane_id": "l", "support_class": "s", "reason_code": "r"}
TICKS, OUTCOME, BUDGET = "logical_elapsed_ticks", "timeout_outcome_class", "timeout_budget_class"
HARD_RULES = {"hard-break", "semantic-mismatch", "time-mismatch", "noise-erases-mismatch"}
HARD_RULES |= {"illegal-demotion", "window-changed"}


def judge(lab, live, **surface):
    """Each side is a record, or a list of attempts."""
    sides = {"lab": lab, "live": live}
    attempts = [(side, one) for side, given in sides.items() for one in (given if type(given) is list else [given])]
    [verdict] = classify([Observation(*attempt) for attempt in attempts], Surface(**surface))
    assert verdict.passed == (not verdict.findings)
    assert all(finding.hard == (finding.rule in HARD_RULES) for finding in verdict.findings)
    return verdict


def rules(lab, live, **surface):
    return " ".join(sorted({finding.rule for finding in judge(lab, live, **surface).findings}))


def differing(name, a=1, b=2, **surface):
    return rules({**OK, name: a}, {**OK, name: b}, **surface)


class TestClasses:
    @pytest.mark.parametrize("name", ["terminal_outcome", "cancellation", "items", "status", "transport", "lane_id"])
    def test_semantic(self, name):
        assert differing(name) == "semantic-mismatch"

    @pytest.mark.parametrize(
        "name", ["wall_elapsed_ns", "monotonic_start_ns", "monotonic_end_ns", "now_nanos", "steps_delta", "steps_total"]
    )
    def test_provenance(self, name):
        verdict = judge({**OK, name: 1}, {**OK, name: 2})
        assert (verdict.policy_class, verdict.time_policy_class) == ("equal", "provenance_only_time")
        assert name in verdict.suppression_reason

    @pytest.mark.parametrize(
        "name", ["schedule_hash", "event_hash", "event_count", "trace_fingerprint", "nondeterminism_notes"]
    )
    def test_noise(self, name):
        for verdict in judge({**OK, name: "a"}, {**OK, name: "b"}), judge(OK, {**OK, name: "b"}):
            assert verdict.policy_class == "scheduler_noise_suspected"
            assert verdict.scheduler_noise_class == verdict.time_policy_class == "scheduler_noise_signal"

    @pytest.mark.parametrize(
        ("a", "b"), [(None, None), (1, 1.0), ([1], (1,)), ({"x": 1}, {"x": 1}), ({"x": 1}, {"x": 1, "y": {}})]
    )
    def test_equal_noise_is_no_signal(self, a, b):
        verdict = judge({**OK, "event_hash": a}, {**OK, "event_hash": b})
        assert (verdict.policy_class, verdict.suppression_reason) == ("equal", None)

    @pytest.mark.parametrize(
        "name", ["suppression_reason", "rerun_decision", "policy_class", "scenario_clock_id", "normalization_window"]
    )
    def test_metadata_and_gates_count_at_the_top_level_alone(self, name):
        assert judge({**OK, name: "a"}, {**OK, name: "b"}).policy_class == "equal"
        assert differing("meta", {name: "a"}, {name: "b"}) == "semantic-mismatch"

    def test_setting(self):
        assert differing("timeout_ms", fields={"timeout_ms": "setting"}) == "semantic-mismatch"
        assert differing("timeout_ms", 1, 1, fields={"timeout_ms": "setting"}) == ""

    def test_unsupported(self):
        surface = {"fields": {"rtt": "unsupported_time_surface"}}
        assert differing("rtt", 1, 1, **surface) == "unsupported-claim"
        assert differing("rtt", None, None, **surface) == ""

    @pytest.mark.parametrize(
        "name",
        [
            *(f"x_{unit}" for unit in ("ns", "us", "ms", "s", "sec", "secs", "seconds", "at", "ticks", "time")),
            *("elapsed", "p50_latency", "duration_total", "eventTimestamp"),
        ],
    )
    def test_time_needs_a_class(self, name):
        assert differing(name, 1, 1) == differing(name, [1], [1, 2]) == differing(name, {}, None) == "unclassified-time"
        assert f'fields={{"{name}": ' in judge({name: 1}, {name: 1}).findings[0].message
        assert differing(name, fields={name: "semantic"}) == "unsupported-claim"
        assert differing(name, fields={name: "semantic"}, **TIMER) == "time-mismatch"

    @pytest.mark.parametrize("name", ["items", "status", "format", "timeout", "runtime", "durations_seen"])
    def test_other_names_do_not(self, name):
        assert differing(name, 1, 1) == ""

    @pytest.mark.parametrize("value", [datetime(2030, 1, 1), timedelta(1), [timedelta(1)] * 2, {"a": timedelta(1)}])
    def test_a_time_value_needs_a_class(self, value):
        assert rules({**OK, "when": value}, OK) == "unclassified-time"

    def test_a_name_beats_a_pattern_and_a_pattern_spares_built_ins(self):
        fields = {"*": "provenance_only_time", "total": "semantic"}
        assert differing("other", fields=fields) == ""
        for name in ("total", "terminal_outcome", "transport"):
            assert differing(name, fields=fields) == "semantic-mismatch"

    @pytest.mark.parametrize("name", ["now_nanos", "steps_total", "event_count"])
    def test_promotion(self, name):
        assert differing(name, fields={name: "semantic"}, **TIMER) == "time-mismatch"
        assert differing(name, fields={name: "qualified_time"}, **TIMER) == ""

    @pytest.mark.parametrize(
        "name", ["wall_elapsed_ns", "monotonic_start_ns", "monotonic_end_ns", "nondeterminism_notes"]
    )
    def test_what_cannot_be_promoted(self, name):
        for surface in (TIMER, {}):
            assert differing(name, 1, 1, fields={name: "qualified_time"}, **surface) == "unsupported-claim"

    @pytest.mark.parametrize(
        ("name", "field_class", "still"),
        [
            ("terminal_outcome", "scheduler_noise_signal", " semantic-mismatch"),
            ("cancellation", "semantic_time", " semantic-mismatch"),
            (OUTCOME, "provenance_only_time", " time-mismatch"),
            (OUTCOME, "qualified_time", " time-mismatch"),
            (BUDGET, "scheduler_noise_signal", " time-mismatch"),
            (BUDGET, "setting", " time-mismatch"),
            ("schedule_hash", "setting", ""),
        ],
    )
    def test_demotion_is_ignored(self, name, field_class, still):
        assert differing(name, "a", "b", fields={name: field_class}, **TIMER) == "illegal-demotion" + still
        assert "illegal-demotion" in rules(OK, OK, fields={f"meta.{name}": field_class})

    def test_the_hook_is_asked_by_path_and_then_by_name(self):
        asked = []
        records = [Observation(side, {**OK, "a": {"b_ms": side}}) for side in ("lab", "live")]
        [verdict] = classify(records, field_class=lambda name: asked.append(name) or {"b_ms": "setting"}.get(name))
        assert (asked, verdict.findings[0].rule) == (["a", "a.b_ms", "b_ms"], "semantic-mismatch")
        with pytest.raises(TimingUsageError, match="did you mean 'setting'"):
            classify(records, field_class=lambda name: "setings")
        with pytest.raises(TimingUsageError, match="'a': False"):
            classify(records, field_class=lambda name: name == "b_ms" and "setting")


class TestNesting:
    @pytest.mark.parametrize(
        ("a", "b", "expected"),
        [
            ({"x": 1, "wall_elapsed_ns": 1}, {"x": 1, "wall_elapsed_ns": 2}, ""),
            ([{"x": 1, "event_count": 1}], [{"x": 1}], ""),
            ({"x": 1, "debug": {"deep": {"event_count": 1}, "empty": {}}}, {"x": 1}, ""),
            ({"event_count": 1}, {"x": 1}, "semantic-mismatch"),
            ({"x": 1}, {"x": 1, "y": None}, "semantic-mismatch"),
            ({"x": 1}, {"x": 1, "y": []}, "semantic-mismatch"),
            ([1], [1, 1], "semantic-mismatch"),
            ([{"event_count": 1}], [], "semantic-mismatch"),
        ],
    )
    def test_shapes(self, a, b, expected):
        assert differing("meta", a, b) == differing("meta", b, a) == expected

    def test_the_outermost_name_wins(self):
        assert differing("terminal_outcome", {"wall_elapsed_ns": 1}, {"wall_elapsed_ns": 2}) == "semantic-mismatch"
        assert differing("event_hash", {"x_ms": 1}, {"y": 2}) == ""

    @pytest.mark.parametrize("declared", ["a.b.x_ms", "x_ms", "a.b", "b", "a.*", "*_ms"])
    def test_declaring_by_path_or_by_name(self, declared):
        assert (
            differing("a", [{"b": {"x_ms": 1}}], [{"b": {"x_ms": 2}}], fields={declared: "provenance_only_time"}) == ""
        )

    def test_a_top_level_field_that_one_side_lacks(self):
        assert rules(OK, {**OK, "x": 1}) == rules({**OK, "x": {"y": 1}}, OK) == "unobserved"
        assert rules(OK, {**OK, "meta": {"wall_elapsed_ns": 1}}) == ""

    def test_hard_facts_under_noise_are_compared_in_order(self):
        ok, error = OK, {"terminal_outcome": "error"}
        assert differing("event_hash", [ok, {"x": 1}, error], [ok, error]) == ""
        assert differing("event_hash", [ok, error], [error, ok]) == "semantic-mismatch"
        assert differing("event_hash", [ok], "h") == "semantic-mismatch"
        assert differing("event_hash", *[{"a": [{"quiescent": False}]}] * 2) == "hard-break"

    def test_the_message_has_the_path_and_both_values(self):
        [finding] = judge({"a": [{"b": 1}]}, [{"a": [{"b": 2}]}] * 2).findings
        assert finding.message == "a[0].b is 1 in lab run 1, but 2 in live run 1 and live run 2."

    def test_long_texts_are_shown_where_they_differ(self):
        [finding] = judge({"a": "x" * 500 + "1" + "x" * 500}, {"a": "x" * 500 + "2" + "x" * 500}).findings
        assert re.search(r"'1x+' from character 500 .* '2x+' from character 500", finding.message)
        [finding] = judge({"a": "x" * 501}, {"a": "x" * 500}).findings
        assert re.search(r"'x' from character 500 .* '' from character 500", finding.message)

    def test_objects_are_walked_and_copied(self):
        class Model(pydantic.BaseModel):
            items: list
            wall_elapsed_ns: int

        names = ["items", "wall_elapsed_ns"]
        for cls in dataclasses.make_dataclass("D", names), attrs.make_class("A", names), Model, SimpleNamespace:
            record = cls(items=[1], wall_elapsed_ns=1)
            observations = [Observation("lab", record), Observation("lab", {"a": record})]
            record.items.append(2)
            plain = {"items": [1], "wall_elapsed_ns": 1}
            assert [observation.fields for observation in observations] == [plain, {"a": plain}]

    def test_other_objects_with_fields(self):
        class Plain:
            def __init__(self):
                self.x, self._cache = 1, 2

        assert Observation("lab", Plain()).fields == {"x": 1}
        assert Observation("lab", collections.namedtuple("N", "x")(1)).fields == {"x": 1}
        assert Observation("lab", {"a": SimpleNamespace()}).fields == {"a": {}}


class Array:
    def __init__(self, *items):
        self._items = items

    def tolist(self):
        return list(self._items)


SENTINEL = object()
Colour = enum.Enum("Colour", {"RED": "red"})


@pytest.mark.parametrize(
    ("a", "b", "equal"),
    [
        (1, 1.0, True),
        ((1, [2]), [1, (2,)], True),
        (float("nan"), float("nan"), True),
        (True, 1, False),
        ([False], [0], False),
        ({True, 2}, {1, 2}, False),
        ({False: "a"}, {0: "a"}, False),
        ({True: "a", 0: "b"}, {True: "a", 0.0: "b"}, True),
        (None, 0, False),
        ("1", 1, False),
        ({1, 2}, frozenset({2, 1}), True),
        (Colour.RED, "red", True),
        (SENTINEL, SENTINEL, True),
        (OSError("a"), OSError("a"), True),
        (OSError("a"), KeyError("a"), False),
        (Array(1, 2), Array(1, 2), True),
        (Array(1, 2), Array(1, 3), False),
        (bytearray(b"a"), b"a", True),
    ],
)
def test_equality(a, b, equal):
    assert differing("x", a, b) == ("" if equal else "semantic-mismatch")


@pytest.mark.parametrize(
    ("name", "broken", "sound"),
    [
        ("loser_drain", ["incomplete", False], ["complete", "not_applicable", True]),
        ("leaked_obligations", [1, ["lock"], {"a"}], [0, [], (), set(), None]),
        ("quiescent", [False], [True]),
        ("unexpected_failure", ["boom", True, 0, OSError()], [None, False, "", []]),
    ],
)
def test_hard_breaks(name, broken, sound):
    for value in broken:
        assert differing(name, value, value) == rules([], {name: value}, sides=["live"]) == "hard-break"
    for value in sound:
        assert differing(name, value, value) == ""


@pytest.mark.parametrize("name", ["loser_drain", "leaked_obligations", "quiescent", "unexpected_failure"])
def test_a_manifest_names_a_hard_fact_without_holding_one(name):
    record = {**OK, "capture_manifest": {name: "observed"}, "normalization_window": {name: 1}}
    assert rules(record, record) == ""


class TestAdmission:
    def test_default_phases(self):
        one = [None, "cancellation", "combinator", "channel", "obligation", "region_close", "sync_primitive"]
        families = {1: one, 2: ["timer", "virtual_transport"], 3: ["raw_socket", "http_surface", "browser_surface"]}
        for phase, names in families.items():
            for family in names:
                assert (judge(OK, OK, family=family).phase, judge(OK, OK, family=family, phase=4).phase) == (phase, 4)
                assert differing("cancellation", family=family) == "semantic-mismatch"

    @pytest.mark.parametrize(
        ("claim", "surface", "expected"),
        [
            ({OUTCOME: "a"}, {"phase": 1}, "unsupported-claim"),
            ({BUDGET: "a"}, {"phase": 4}, "unsupported-claim"),
            ({TICKS: 1}, {"family": "raw_socket", "transport": "loopback"}, "unsupported-claim"),
            ({TICKS: 1}, {"clock_source": "host_derived"}, "unsupported-claim"),
            ({OUTCOME: "a"}, {"clock_source": "host_derived"}, ""),
            ({OUTCOME: "a"}, {"clock_source": "host_derived", "phase": 3, "transport": "virtual"}, "unsupported-claim"),
            (
                {OUTCOME: "a"},
                {"clock_source": "host_derived", "phase": 2, "family": "raw_socket", "transport": "virtual"},
                "unsupported-claim",
            ),
            ({TICKS: 1}, {"clock_source": "virtualized"}, ""),
            ({OUTCOME: "a"}, {"family": "raw_socket", "transport": "loopback"}, ""),
            ({OUTCOME: "a", "transport": "virtual"}, {"family": "raw_socket"}, ""),
            ({OUTCOME: "a"}, {"family": "raw_socket", "transport": "captured"}, "unsupported-claim"),
            ({OUTCOME: "a"}, {"family": "raw_socket", "transport": ""}, "unsupported-claim"),
            ({OUTCOME: "a", "transport": ""}, {"family": "raw_socket", "transport": "loopback"}, "unsupported-claim"),
            ({OUTCOME: "a"}, {"family": "raw_socket"}, "clock-missing"),
            ({"rerun_interval_class": "a"}, {"family": "http_surface", "transport": "captured"}, ""),
            ({BUDGET: "a"}, {"family": "http_surface", "transport": "internet"}, "unsupported-claim"),
            ({TICKS: 1}, {"phase": 3, "transport": "captured"}, ""),
            ({TICKS: 1}, {"phase": 3}, "clock-missing"),
            ({OUTCOME: "a", **BROWSER}, {"family": "browser_surface"}, ""),
            ({OUTCOME: "a", **BROWSER, "lane_id": 0}, {"family": "browser_surface"}, ""),
            *[
                ({OUTCOME: "a", **BROWSER, name: None}, {"family": "browser_surface"}, "clock-missing")
                for name in BROWSER
            ],
            *[({OUTCOME: "a"}, {gate: None}, "clock-missing") for gate in GATES],
            ({OUTCOME: "a", **GATES}, dict.fromkeys(GATES), ""),
            ({TICKS: 1, "normalization_window": 0}, {"normalization_window": None}, ""),
            ({TICKS: 1}, {"normalization_window": "v1"}, "clock-missing"),
            ({BUDGET: "a"}, {"normalization_window": "v1"}, ""),
            ({TICKS: 1, BUDGET: 1}, {}, "clock-missing"),
            ({TICKS: 1, BUDGET: "a"}, {}, ""),
            ({TICKS: 1, BUDGET: 1}, {"normalization_window": {TICKS: 0, BUDGET: "bucket:2"}}, ""),
            ({TICKS: 1, BUDGET: 1}, {"normalization_window": {TICKS: 0}}, "clock-missing"),
            ({"laps": [{TICKS: 1}, {TICKS: 2}]}, {}, ""),
            ({TICKS: 1, "capture_manifest": {TICKS: "unsupported"}}, {}, "unobserved"),
            ({TICKS: 1, "capture_manifest": {TICKS: "inferred"}}, {}, ""),
        ],
    )
    def test_a_claim(self, claim, surface, expected):
        verdict = judge(claim, claim, **{**TIMER, **surface})
        assert rules(claim, claim, **{**TIMER, **surface}) == expected
        assert (verdict.time_policy_class == "unsupported_time_surface") == bool(expected)

    def test_phase_one_suppresses_a_measurement(self):
        verdict = judge({**OK, TICKS: 1}, {**OK, TICKS: 99})
        assert (verdict.policy_class, verdict.time_policy_class) == ("equal", "provenance_only_time")
        assert [(claim["field"], claim["compared"]) for claim in verdict.claims] == [(TICKS, False)]

    def test_all_that_is_missing_is_named_and_nothing_is_compared(self):
        verdict = judge({OUTCOME: "a"}, {OUTCOME: "b"}, family="http_surface")
        [finding] = verdict.findings
        assert all(name in finding.message for name in (*GATES, "transport"))
        assert (verdict.semantically_equal, OUTCOME in verdict.suppression_reason) == (True, True)

    @pytest.mark.parametrize(
        ("change", "expected", "time_class"),
        [
            ({TICKS: None}, "unobserved", "unsupported_time_surface"),
            ({"scenario_clock_id": "x", TICKS: 99}, "clock-mismatch", "unsupported_time_surface"),
            ({"clock_source": "virtualized"}, "clock-mismatch", "unsupported_time_surface"),
            ({"logical_deadline_id": None, TICKS: 99}, "clock-missing", "unsupported_time_surface"),
            ({"normalization_window": 6}, "clock-mismatch", "unsupported_time_surface"),
            ({"logical_deadline_id": "x"}, "time-mismatch", "semantic_time"),
            ({TICKS: 99}, "time-mismatch", "qualified_time"),
            ({TICKS: 99, OUTCOME: "b"}, "time-mismatch", "semantic_time"),
            ({TICKS: None, OUTCOME: "b"}, "time-mismatch unobserved", "semantic_time"),
            ({TICKS: 2}, "", "semantic_time"),
        ],
    )
    def test_a_pair(self, change, expected, time_class):
        record = {**GATES, TICKS: 1, OUTCOME: "a"}
        for pair in (record, {**record, **change}), ({**record, **change}, record):
            assert (rules(*pair, phase=2), judge(*pair, phase=2).time_policy_class) == (expected, time_class)

    @pytest.mark.parametrize(
        ("window", "a", "b", "match"),
        [
            (5, 100, 105, True),
            (5, 106, 100, False),
            (5, 0, 5, True),
            (5, 5, 0, True),
            (0, 1, 1.0, True),
            (0, Decimal("0.1"), 0.1, True),
            (0, 10**18, 10**18 + 1, False),
            (0.3, 0.1, 0.4, True),
            (5, float("nan"), 1, False),
            (5, float("inf"), float("inf"), True),
            (5, Decimal(1), 6, True),
            (5, timedelta(seconds=1), timedelta(seconds=6), True),
            (5, datetime(2030, 1, 1), datetime(2030, 1, 1, second=6), False),
            (5, [1, 2], [6, 7], True),
            (5, True, False, False),
            (5, "1", "2", False),
            ("bucket:10", 10, 19, True),
            ("bucket:10", 19, 20, False),
            ("bucket:10", -1, 1, False),
            ("bucket:0.1", 0.3, 0.39, True),
        ],
    )
    def test_windows(self, window, a, b, match):
        assert differing(TICKS, a, b, **{**TIMER, "normalization_window": window}) == ("" if match else "time-mismatch")

    def test_a_semantic_time_number_is_compared_exactly(self):
        assert differing(TICKS, 1, 2, fields={TICKS: "semantic_time"}, **TIMER) == "time-mismatch"

    @pytest.mark.parametrize(
        ("name", "ending"), [(TICKS, "run, which is outside the normalization_window of 0."), (OUTCOME, "run.")]
    )
    def test_a_mismatch_names_the_window_if_one_applied(self, name, ending):
        [finding] = judge({name: 1}, [{name: 2}], **{**TIMER, "normalization_window": 0}).findings
        assert f"but 2 in the live {ending}" in finding.message

    def test_a_claim_may_have_any_key(self):
        verdict = judge({**OK, "": 1}, OK, fields={"*": "semantic_time"}, **TIMER)
        assert (verdict.time_policy_class, verdict.claims[0]["compared"]) == ("unsupported_time_surface", False)

    @pytest.mark.parametrize(("declared", "own", "expected"), [(0, 5, "time-mismatch "), (5, 0, "")])
    def test_zero_is_a_window_like_any_other(self, declared, own, expected):
        lab, live = ({TICKS: ticks, "normalization_window": own} for ticks in (1, 2))
        assert rules(lab, live, **{**TIMER, "normalization_window": declared}) == expected + "window-changed"

    def test_the_earlier_window_stays_in_force(self):
        lab, wider = {**GATES, TICKS: 0}, {**GATES, TICKS: 50, "normalization_window": 99}
        assert rules(lab, wider, **TIMER) == rules(lab, [lab, wider], phase=2) == "time-mismatch window-changed"


BAD, BROKEN = {"terminal_outcome": "error"}, {**OK, "quiescent": False}


class TestVerdict:
    @pytest.mark.parametrize(
        ("lab", "live", "surface", "policy_class", "equal", "rerun"),
        [
            (BROKEN, BROKEN, {}, "runtime_semantic_bug", True, "not_rerun"),
            (BROKEN, [], {}, "runtime_semantic_bug", None, "not_rerun"),
            (BROKEN, BAD, {}, "lab_model_or_mapping_bug", False, "not_rerun"),
            ([OK, BAD], BAD, {}, "lab_model_or_mapping_bug", False, "rerun_disagreed"),
            (OK, [BAD, BAD], {}, "runtime_semantic_bug", False, "rerun_agreed"),
            (OK, [BAD, OK], {}, "irreproducible_divergence", False, "rerun_disagreed"),
            (OK, [OK] * 70 + [BAD], {}, "irreproducible_divergence", False, "rerun_disagreed"),
            ([], [OK, BAD], {"sides": ["live"]}, "irreproducible_divergence", False, "rerun_disagreed"),
            (OK, {**OK, OUTCOME: "a"}, {"fields": {"quiescent": "setting"}}, "policy_violation", True, "not_rerun"),
            (OK, {OUTCOME: "a"}, {}, "unsupported_time_surface", True, "not_rerun"),
            (OK, [], {}, "insufficient_observability", None, "not_rerun"),
            ([], OK, {"sides": ["live"]}, "not_compared", None, "not_rerun"),
            ([OK, OK], OK, {}, "equal", True, "rerun_agreed"),
            ({TICKS: 5}, [{TICKS: 0}, {TICKS: 10}], TIMER, "equal", True, "rerun_disagreed"),
        ],
    )
    def test_classes(self, lab, live, surface, policy_class, equal, rerun):
        verdict = judge(lab, live, **surface)
        assert (verdict.policy_class, verdict.semantically_equal, verdict.rerun_decision) == (
            policy_class,
            equal,
            rerun,
        )

    def test_one_live_run_is_provisional(self):
        assert "provisional" in judge(OK, BAD).findings[0].message
        assert "provisional" not in judge(OK, [BAD, BAD]).findings[0].message

    def test_the_reference_is_the_first_lab_attempt(self):
        [verdict] = classify(
            [Observation("live", {**OK, "scenario_clock_id": "x"}), Observation("lab", {**OK, **GATES})]
        )
        assert (verdict.scenario_clock_id, verdict.clock_source, verdict.normalization_window) == ("c", "logical", 5)

    def test_each_scenario_and_seed_is_its_own_comparison(self):
        keys = [("b", 1), ("a", 1), ("b", 2)]
        labs = [Observation("lab", OK, scenario=scenario, seed=seed) for scenario, seed in keys]
        lives = [Observation("live", record, scenario="b", seed=seed) for seed, record in ((2, OK), (1, BAD))]
        verdicts = classify(labs + lives)
        assert [(verdict.scenario, verdict.seed) for verdict in verdicts] == keys
        assert [[f.rule for f in verdict.findings] for verdict in verdicts] == [["semantic-mismatch"], ["unpaired"], []]

    @pytest.mark.parametrize(
        ("record", "surface", "expected"),
        [
            ({}, {}, "nothing-captured"),
            ({"event_count": 1, TICKS: 1, "meta": {}, "transport": "loopback", **BROWSER}, {}, "nothing-captured"),
            ({"event_hash": OK}, {}, ""),
            (OK, TIMER, "nothing-captured"),
            (OK, {"family": "timer"}, ""),
            (OK, {**TIMER, "phase": 1}, ""),
        ],
    )
    def test_measuring_nothing(self, record, surface, expected):
        assert rules(record, record, **surface) == expected

    @pytest.mark.parametrize(
        "excuse", [{"suppression_reason": "jitter"}, {"policy_class": "scheduler_noise_suspected"}]
    )
    def test_a_records_own_excuse(self, excuse):
        assert rules(OK, {**BAD, **excuse}) == "noise-erases-mismatch semantic-mismatch"
        assert rules({**BROKEN, **excuse}, BROKEN) == "hard-break noise-erases-mismatch"
        assert rules(OK, {**OK, **excuse}) == ""
        assert rules(OK, {**BAD, "policy_class": "runtime_semantic_bug"}) == "semantic-mismatch"

    def test_notes_stand_beside_a_mismatch(self):
        verdict = judge({**OK, "nondeterminism_notes": "one"}, {**BAD, "nondeterminism_notes": ["two", "one"]})
        assert (verdict.policy_class, verdict.scheduler_noise_class) == (
            "runtime_semantic_bug",
            "scheduler_noise_signal",
        )
        assert verdict.nondeterminism_notes == ("one", "two", "one")

    @pytest.mark.parametrize("field_class", ["semantic", "qualified_time", "unsupported_time_surface"])
    def test_notes_are_kept_whatever_they_are_declared(self, field_class):
        name = "nondeterminism_notes"
        verdict = judge({**OK, name: "one"}, {**OK, name: ["two"]}, fields={name: field_class})
        assert (verdict.policy_class, verdict.nondeterminism_notes) == ("unsupported_time_surface", ("one", "two"))

    def test_json_where_there_is_nothing_to_say(self):
        said = {"policy_class": "equal", "passed": True, "findings": [], "phase": 1, "semantically_equal": True}
        said |= {"rerun_decision": "not_rerun"}
        said |= {
            "attempts": [
                {"side": s, "fields": OK, "classes": {"terminal_outcome": "semantic"}} for s in ("lab", "live")
            ]
        }
        unsaid = "scenario seed family time_policy_class scheduler_noise_class scenario_clock_id clock_source"
        unsaid += " normalization_window suppression_reason nondeterminism_notes rerun_trigger claims"
        assert judge(OK, OK).to_json() == said | dict.fromkeys(unsaid.split())

    def test_claims(self):
        assert judge({TICKS: 0}, {TICKS: 2, "capture_manifest": {TICKS: "inferred"}}, **TIMER).to_json()["claims"] == [
            {
                "field": TICKS,
                "class": "qualified_time",
                "logical_deadline_id": "d",
                "values": [0, 2],
                "capture_status": ["observed", "inferred"],
                "compared": True,
            }
        ]

    def test_json_is_strict_whatever_the_records_hold(self):
        record = {"event_hash": [float("nan"), b"\xff", {2, 1}, {(1, 2): datetime(2030, 1, 1)}, 10**5000, SENTINEL]}
        [values] = json.loads(json.dumps(judge(record, []).to_json(), allow_nan=False))["attempts"][0][
            "fields"
        ].values()
        assert values == [
            "nan",
            r"b'\xff'",
            [1, 2],
            {"(1, 2)": "2030-01-01T00:00:00"},
            hex(10**5000),
            "<object object>",
        ]


def test_the_assertion():
    lab = Observation("lab", OK, seed=7)
    assert assert_no_semantic_time_without_clock([lab, Observation("live", OK, seed=7)])[0].passed
    with pytest.raises(TimingContractError, match=r"(?s)semantic-mismatch: .*fix: .*seed 7") as raised:
        assert_no_semantic_time_without_clock([lab, Observation("live", BAD, seed=7), Observation("lab", OK)])
    assert [finding.rule for finding in raised.value.findings] == ["semantic-mismatch", "unpaired"]
    with pytest.raises(TimingContractError, match="nothing-captured"):
        assert_no_semantic_time_without_clock([])


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return {"x": value}


CYCLIC = {}
CYCLIC["x"] = [CYCLIC]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Surface(family="timr"), "did you mean 'timer'"),
        (lambda: Surface(family=["timer"]), "['timer']"),
        (lambda: Surface(family=""), "family ''"),
        (lambda: Surface(phase=True), "True"),
        (lambda: Surface(phase=0), "1, 2, 3, 4"),
        (lambda: Surface(fields={"x": "provenance"}), "did you mean 'provenance_only_time'"),
        (lambda: Surface(fields={1: "semantic"}), "not by 1"),
        *[
            (lambda name=name: Surface(fields={name: "semantic"}), f"{name!r} describes the run")
            for name in ("clock_source", "policy_class", "transport", "lane_id")
        ],
        (lambda: Surface(phase=2, clock_source="virtual"), "did you mean 'virtualized'"),
        (lambda: Surface(phase=2, clock_source=""), "clock_source ''"),
        (lambda: Surface(normalization_window=0), "normalization_window=0 names a clock"),
        *[
            (lambda window=window: Surface(phase=2, normalization_window=window), repr(window))
            for window in (-1, float("inf"), float("nan"), True, False, "bucket:0", "bucket:x", {"a": -1}, [1])
        ],
        (lambda: Surface(sides="live"), "not 'live'"),
        (lambda: Surface(sides=[]), "not []"),
        (lambda: Surface(sides=["liv"]), "did you mean 'live'"),
        (lambda: Observation("real", OK), "'real'"),
        (lambda: Observation("lab", [OK]), "must be a mapping"),
        (lambda: Observation("lab", OK, seed=[1]), "hashable"),
        (lambda: Observation("lab", {"quiescent": "false"}), "not 'false'"),
        (lambda: Observation("lab", {"quiescent": 0}), "not 0"),
        (lambda: Observation("lab", {"a": [{"loser_drain": "incomplet"}]}), "a[0].loser_drain: 'incomplet'"),
        (lambda: Observation("lab", {"clock_source": "host"}), "'host'"),
        (lambda: Observation("lab", {"capture_manifest": {"a": "observd"}}), "did you mean 'observed'"),
        (lambda: Observation("lab", {"capture_manifest": ["a"]}), "not ['a']"),
        (lambda: Observation("lab", {"capture_manifest": []}), "not []"),
        (lambda: Observation("lab", CYCLIC), "cyclic: 'x[0]'"),
        (lambda: Observation("lab", nested(100)), "over 100 deep"),
        (lambda: Observation("lab", {"x": [[0] * 1000] * 1000}), "over 1,000,000 values"),
        (lambda: classify([OK]), "must be an Observation"),
        (lambda: classify(None), "not None"),
        (lambda: classify([], "timer"), "must be a Surface"),
        (lambda: classify([], {}), "must be a Surface"),
    ],
)
def test_usage_errors(call, words):
    with pytest.raises(TimingUsageError, match=re.escape(words)):
        call()


def test_the_deepest_record_that_is_taken_is_judged():
    assert judge(nested(98), nested(97)).to_json()["semantically_equal"] is False
