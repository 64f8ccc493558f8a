"""The text and JSON views of a check over recorded runs. Each takes the turns one at a time."""

import json
from typing import Protocol, TextIO

from ..findings import explain, printable
from .files import Spool
from .model import FORMAT_VERSION, TurnReport
from .text import turn_buckets, turn_timeline
from .totals import COLUMNS, Totals

_MOST_TIMELINES = 10


class GateView(Protocol):
    def turn(self, turn: TurnReport) -> None: ...

    def error(self, message: str) -> None: ...

    def finish(self, totals: Totals, *, passed: bool) -> None: ...


class TextView:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._findings = Spool()  # They come after the table, which is known only at the end.
        self._failed = 0

    def turn(self, turn: TurnReport) -> None:
        if not turn["findings"]:
            return
        self._failed += 1
        lines = explain((finding["rule"], finding["message"]) for finding in turn["findings"])
        if self._failed <= _MOST_TIMELINES:
            lines += ["", turn_buckets(turn), *turn_timeline(turn)]
        title = printable(f"{turn['source']}, turn {turn['index']} ({turn['harness']})")
        self._findings.write("\n".join(["", title, *(f"  {line}".rstrip() for line in lines), ""]))

    def error(self, message: str) -> None:
        """Errors go to standard error, whichever the view."""

    def finish(self, totals: Totals, *, passed: bool) -> None:
        if rows := [[printable(cell) for cell in row] for row in totals.rows()]:
            widths = [max(map(len, column)) for column in zip(COLUMNS, *rows, strict=True)]
            for name, *cells in (COLUMNS, *rows):
                print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", file=self._out)
        self._out.writelines(self._findings.drain())
        closing = [*totals.omissions(), *totals.problems(), f"{'OK' if passed else 'FAILED'}: {totals.headline()}"]
        print("", *map(printable, closing), sep="\n", file=self._out)


class JsonView:
    def __init__(self, out: TextIO) -> None:
        self._out = out
        self._errors = Spool()
        self._turn_comma = self._error_comma = ""
        out.write(f'{{"version": {FORMAT_VERSION}, "turns": [')

    def turn(self, turn: TurnReport) -> None:
        without_timeline = {key: value for key, value in turn.items() if key != "timeline"}
        self._out.write(f"{self._turn_comma}\n{json.dumps(without_timeline)}")
        self._turn_comma = ","

    def error(self, message: str) -> None:
        self._errors.write(f"{self._error_comma}\n{json.dumps(message)}")
        self._error_comma = ","

    def finish(self, totals: Totals, *, passed: bool) -> None:
        rest = {"skipped": totals.skipped, "ignored": totals.ignored, "problems": totals.problems(), "passed": passed}
        self._out.write(f'\n], {json.dumps(rest)[1:-1]}, "errors": [')
        self._out.writelines(self._errors.drain())
        self._out.write("]}\n")
