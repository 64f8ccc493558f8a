"""The `timing-contract` command."""

import argparse
import io
import math
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .findings import RULES, printable
from .usage import TimingUsageError, unknown

if TYPE_CHECKING:
    from .readers.sources import Source
    from .report.gate_views import GateView

_CHECK = """\
Check that the time in recorded agent runs adds up:

    head + generation + union(tools) + tail = wall

It prints a row for each harness (turns, mean buckets, worst residual), then
each finding with its file and turn, then what was skipped and why.

Formats are told apart by content:
  - coder-eval task.json, a bare turn, a list of turns, or JSON Lines of these
  - OpenTelemetry traces, as OTLP/JSON or from the SDK's console exporter
"""
_CHECK_EPILOG = """\
exit status:
  0  all holds
  1  a finding; or nothing was measured: there is no turn, or a harness has
     none that is gated (judged, and at least --min-turn-ms long)
  2  a wrong call, or a file could not be read (the others are still judged)

examples:
  timing-contract check runs/
  timing-contract check --html timing.html --max-residual-pct 2 traces.jsonl
"""
_LINT = """\
Find timing bugs in Python source, without running it. Each finding is a line,
`path:line:col: CODE message`.

  TIM001  a 0 standing in for a duration that wasn't measured
  TIM002  a window with one expression as both bounds, and a duration
  TIM003  a measured window without a message_id
  TIM004  a generation_duration_ms worked out by hand, not by close_window
  TIM005  a duration from two wall readings, or a wall and a monotonic one
  TIM006  a host-clock read in a function or class that was given a clock

`# noqa: CODE` spares a line. `# timing: host-clock` spares it TIM006.
"""
_LINT_EPILOG = """\
settings, all optional, from the nearest pyproject.toml that has the table:
  [tool.timing-contract]
  select = ["TIM001", "TIM005"]
  ignore = ["TIM003"]
  exclude = ["tests", "*_pb2.py"]          # when a folder is searched
  duration-fields = ["took"]               # more names of durations
  window-constructors = ["Reply"]          # beside Window and AssistantMessage
  window-fields = { started_at = "begin", generation_duration_ms = "gen_ms" }

exit status:
  0  no finding
  1  a finding
  2  a wrong call, no Python file, or a file that could not be read or parsed
     (the others are still linted)

examples:
  timing-contract lint .
  timing-contract lint --select TIM005,TIM006 src/agent.py
"""
_TURN_RULES = [name for name, rule in RULES.items() if rule.subject == "turn"]


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = _parser()
    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except TimingUsageError as error:
        _complain(str(error))
        return 2
    except KeyboardInterrupt:
        _complain("interrupted")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or Python fails again as it exits.
        return 141
    return status


def _complain(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="timing-contract", description="Check timing outside a test run.")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _add_check(
        commands.add_parser(
            "check",
            help="check recorded agent runs and OpenTelemetry traces",
            description=_CHECK,
            epilog=_CHECK_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    )
    _add_lint(
        commands.add_parser(
            "lint",
            help="find timing bugs in Python source",
            description=_LINT,
            epilog=_LINT_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
    )
    return parser


def _add_check(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_check)
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a file, a folder to search for *.json and *.jsonl, or - for stdin")
    add(
        "--max-residual-pct",
        type=_amount,
        metavar="P",
        help="how much of a turn, in percent, may be in no bucket or in two (default: 1, and 5 for traces)",
    )
    add(
        "--min-turn-ms",
        type=_amount,
        default=1000.0,
        metavar="MS",
        help="shorter turns are spared the rules identity and coverage, and get the others (default: 1000)",
    )
    add("--include-crashed", action="store_true", help="also judge crashed turns, and those with no timing at all")
    add(
        "--ignore",
        action="append",
        default=[],
        type=_turn_rule,
        metavar="RULE",
        help=f"count this rule's findings, but don't fail on them; repeatable. Rules: {', '.join(_TURN_RULES)}",
    )
    add("--report-only", action="store_true", help="findings don't set the exit status")
    add("--json", action="store_true", help="print JSON instead of text")
    add("--html", type=Path, metavar="PATH", help="also write a page with each turn's timeline")


def _add_lint(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_lint)
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a file, or a folder to search for *.py, leaving out hidden folders and virtual environments",
    )
    for flag, help in (("--select", "run only these rules, whatever the settings"), ("--ignore", "don't run these")):
        parser.add_argument(
            flag,
            action="extend",
            default=[],
            type=lambda text: text.replace(",", " ").split(),
            metavar="CODES",
            help=help,
        )


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number, 0 or more, not {text!r}")


def _turn_rule(name: str) -> str:
    if name not in _TURN_RULES:
        raise argparse.ArgumentTypeError(str(unknown("rule", name, _TURN_RULES)))
    return name


def _check(arguments: argparse.Namespace) -> int:
    from .gate import Gate, GateOptions
    from .readers.sources import sources
    from .report.gate_views import JsonView, TextView

    views: list[GateView] = []
    if arguments.html:
        from .report.html import GatePage

        views.append(GatePage(arguments.html))
    views.insert(0, JsonView(sys.stdout) if arguments.json else TextView(sys.stdout))
    gate = Gate(
        GateOptions(
            max_residual_pct=arguments.max_residual_pct,
            min_turn_ms=arguments.min_turn_ms,
            include_crashed=arguments.include_crashed,
            ignore=frozenset(arguments.ignore),
            timelines=arguments.html is not None,
        )
    )
    totals, found = gate.totals, sources(arguments.paths)
    for source in _with_progress(found) if sys.stderr.isatty() and not arguments.json else found:
        try:
            for turn in gate.judge(source):
                for view in views:
                    view.turn(turn)
        except TimingUsageError as error:
            totals.unreadable += 1
            _complain(f"{source.name}: {error}")
            for view in views:
                view.error(f"{source.name}: {error}")

    failed = totals.problems() or (totals.failed and not arguments.report_only)
    status = 2 if totals.unreadable else 1 if failed else 0
    for view in views:
        view.finish(totals, passed=status == 0)
    return status


def _lint(arguments: argparse.Namespace) -> int:
    from .lint.config import Configs
    from .lint.files import lint_file, python_files

    status = 0
    for path, config in python_files(arguments.paths, Configs(select=arguments.select, ignore=arguments.ignore)):
        try:
            for finding in lint_file(path, config):
                print(printable(f"{path}:{finding.line}:{finding.column}: {finding.code} {finding.message}"))
                status = max(status, 1)
        except TimingUsageError as error:
            _complain(f"{path}: {error}")
            status = 2
    return status


def _with_progress(found: "Iterable[Source]") -> "Iterator[Source]":
    """Shows a count of files, once the run has lasted long enough for anyone to wonder."""
    numbered, start = enumerate(found), time.monotonic()
    for _, source in numbered:
        yield source
        if time.monotonic() - start > 0.5:
            break
    else:
        return
    from rich.console import Console

    with Console(stderr=True).status("checking") as status:
        for count, source in numbered:
            if count % 20 == 0:
                status.update(f"{count} files checked")
            yield source
