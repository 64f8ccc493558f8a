import pytest


def test_the_nearest_marker_wins_argument_by_argument(run):
    result = run(
        """
        pytestmark = pytest.mark.timing_surface("timer", scenario_clock_id="module", clock_source="logical")

        def test_module(timing): timing.emit("lab", SAME)

        @pytest.mark.timing_surface(scenario_clock_id="base")
        class Base: pass

        @pytest.mark.timing_phase(4)
        @pytest.mark.timing_surface(scenario_clock_id="class")
        class TestIt(Base):
            def test_class(self, timing): timing.emit("lab", SAME)

            @pytest.mark.timing_surface("channel", scenario_clock_id="function", phase=3)
            @pytest.mark.parametrize(
                "n", [1, pytest.param(2, marks=pytest.mark.timing_surface(scenario_clock_id="param"))]
            )
            def test_function(self, timing, n): timing.emit("lab", SAME)
        """
    )
    names = "family", "phase", "scenario_clock_id", "clock_source"
    assert {name: [test["verdicts"][0][key] for key in names] for name, test in result.tests.items()} == {
        "test_module": ["timer", 2, "module", "logical"],
        "test_class": ["timer", 4, "class", "logical"],
        "test_function[1]": ["channel", 3, "function", "logical"],
        "test_function[2]": ["channel", 3, "param", "logical"],
    }


def test_no_marker_is_phase_one(run):
    assert run("def test_it(timing): agree(timing)").tests["test_it"]["verdicts"][0]["phase"] == 1


def test_fields_add_up_and_the_nearest_wins(run):
    result = run(
        """
        pytestmark = pytest.mark.timing_surface(fields={"b_ms": "provenance_only_time", "c_*": "setting"})

        def emit(timing):
            timing.emit("lab", SAME, a_ms=1, b_ms=1, c_ms=1)
            timing.emit("live", SAME, a_ms=2, b_ms=2, c_ms=2)

        def test_far(timing): emit(timing)

        @pytest.mark.timing_surface(fields={"c_m*": "provenance_only_time"})
        def test_near(timing): emit(timing)
        """,
        ini="timing_fields =\n  a_ms = provenance_only_time\n  b_ms = setting",
    )
    assert result.rules == {"test_far": ["semantic-mismatch"], "test_near": []}


def test_waivers_add_up_and_are_listed(run):
    result = run(
        """
        pytestmark = pytest.mark.timing_exempt("window-gap", reason="polls")

        @pytest.mark.timing_exempt("identity", reason="known skew")
        def test_turn(timing, fake_clock): timing.turn(turn(extra_ms=500))

        @pytest.mark.timing_exempt("nothing-captured", reason="may be empty")
        def test_empty(timing): pass
        """,
        "-v",
    )
    assert result.exit == 0
    assert result.tests["test_turn"]["turns"][0]["findings"] == []
    assert result.tests["test_turn"]["waivers"] == [
        {"rule": "identity", "reason": "known skew", "used": True},
        {"rule": "window-gap", "reason": "polls", "used": False},
    ]
    result.result.stdout.fnmatch_lines(
        [
            "waivers: 4, of which 2 unused",
            "*test_turn: waives identity: known skew",
            "*waives window-gap (unused): polls",
        ]
    )


@pytest.mark.parametrize(
    ("marker", "words"),
    [
        ("timing_phase(5)", ["5"]),
        ("timing_phase('2')", ["'2'"]),
        ("timing_phase", ["one number from 1 to 4"]),
        ("timing_phase(1, 2)", ["[1, 2]"]),
        ("timing_surface('timr')", ["'timr'", "'timer'"]),
        ("timing_surface('timer', 2)", ["one family"]),
        ("timing_surface('timer', clock_sorce='logical')", ["'clock_sorce'", "'clock_source'"]),
        ("timing_surface('timer', clock_source='logicl')", ["'logicl'", "'logical'"]),
        ("timing_surface(fields=['a'])", ["['a']"]),
        ("timing_surface(fields={'a': 'setings'})", ["'setings'", "'setting'"]),
        ("timing_exempt(reason='x')", ["needs the rules"]),
        ("timing_exempt('identity')", ["needs reason"]),
        ("timing_exempt('identity', reason=' ')", ["needs reason"]),
        ("timing_exempt('identity', reson='x')", ["'reson'", "'reason'"]),
        ("timing_exempt('identty', reason='x')", ["'identty'", "'identity'"]),
        ("timing_exempt(['identity'], reason='x')", ["['identity']"]),
        ("timing_exempt('hard-break', reason='x')", ["'hard-break' can't be waived"]),
        ("timing_exempt('unpaired', reason='x')", ["'unpaired' can't be waived"]),
    ],
)
def test_a_wrong_marker_is_one_sentence_and_an_error_of_that_test(run, marker, words):
    result = run(f"@pytest.mark.{marker}\ndef test_wrong(): pass\ndef test_other(): pass")
    assert (result.exit, result.counts) == (1, {"passed": 1, "errors": 1})
    sentence, after = result.result.stdout.get_lines_after("*ERROR at setup of test_wrong*")[:2]
    assert all(word in sentence for word in words)
    assert after.startswith("=")


@pytest.mark.parametrize(
    ("ini", "words"),
    [
        ("timing_fields = a_ms", "'a_ms' is not of the form"),
        ("timing_fields = a_ms = setings", "did you mean 'setting'"),
        ("timing_max_residual_pct = 5%", "must be a number: could not convert string to float: '5%'"),
        ("timing_max_residual_pct = -1", "not -1.0"),
        ("timing_max_residual_pct = nan", "not nan"),
    ],
)
def test_a_wrong_ini_value_stops_the_run(run, ini, words):
    result = run("def test_it(): pass", ini=ini)
    assert result.exit == pytest.ExitCode.USAGE_ERROR
    assert words in result.out


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", *["tool.pytest"] * (pytest.version_tuple >= (9,))])
def test_the_percentage_may_be_a_toml_number(run, pytester, table):
    pytester.makepyprojecttoml(f"[{table}]\ntiming_max_residual_pct = 10")
    assert run("def test_it(timing): timing.turn(turn(extra_ms=50))", "-c", "pyproject.toml").exit == 0
