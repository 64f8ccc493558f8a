"""Our own pluggy hooks."""


def test_adapt(run):
    result = run(
        """
        class Own:
            def __init__(self, **data): self._data = data

        def test_it(timing):
            timing.turn(Own(**turn()))
            timing.emit("lab", Own(n=1), m=2)
            timing.emit("live", {"n": 1, "m": 2})
            timing.compare(lambda seed: Own(n=1), lambda seed: Own(n=1))
        """,
        conftest="def pytest_timing_contract_adapt(record): return getattr(record, '_data', None)",
    )
    assert result.exit == 0
    assert [verdict["policy_class"] for verdict in result.tests["test_it"]["verdicts"]] == ["equal", "equal"]
    assert result.tests["test_it"]["turns"][0]["generation_ms"] == 800


def test_field_class_is_for_undeclared_fields(run):
    result = run(
        """
        def emit(timing): timing.emit("lab", SAME, lag_ms=1); timing.emit("live", SAME, lag_ms=2)
        def test_hook(timing): emit(timing)

        @pytest.mark.timing_surface(fields={"lag_ms": "setting"})
        def test_declared(timing): emit(timing)
        """,
        conftest="""
        def pytest_timing_contract_field_class(name):
            return "provenance_only_time" if name.endswith("_ms") else None
        """,
    )
    assert result.rules == {"test_hook": [], "test_declared": ["semantic-mismatch"]}


def test_check_gets_observations_then_turns(run):
    result = run(
        "@pytest.mark.xfail\ndef test_it(timing): timing.turn(turn()); agree(timing)",
        conftest="""
        from pytest_timing_contract import Finding

        def pytest_timing_contract_check(item, records):
            kinds = " ".join(type(record).__name__ for record in records)
            return [Finding(rule="house-rule", hard=True, message=f"{item.name} has {kinds}")]
        """,
    )
    assert (result.exit, result.rules) == (1, {"test_it": ["house-rule", "noise-erases-mismatch"]})
    assert "house-rule: test_it has Observation Observation TurnRecord" in result.out


def test_a_broken_check_hook_loses_no_hard_finding(run):
    source = "@pytest.mark.xfail\ndef test_it(timing): disagree(timing)"
    for statement, words in (("1 / 0", "ZeroDivisionError"), ("return 'bad'", "must return a list of Finding")):
        result = run(source, conftest=f"def pytest_timing_contract_check(): {statement}")
        assert result.exit == 1
        assert "semantic-mismatch" in result.rules["test_it"]
        assert words in result.out


def test_a_foreign_turn_points_to_the_adapter(run):
    assert "the pytest_timing_contract_adapt hook can" in run("def test_it(timing): timing.turn({'a': 1})").out
