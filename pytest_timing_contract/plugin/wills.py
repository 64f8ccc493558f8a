"""Under pytest-xdist, saves the entry of a test whose reports may never come, because its worker dies or is stopped.

Rerun plugins hold a test's reports back until its teardown, and run a test again if its worker died. So a worker
sends the entry as it stands, by a channel of its own. That *will* counts only if the test's last report never comes.
"""

import json
from typing import Any

import pytest

_CHANNEL = "timing_contract_wills"


def channel_to_controller(config: pytest.Config) -> Any:
    """None but in a worker. It is taken out of the worker's input, which other plugins may expect to be plain data."""
    return getattr(config, "workerinput", {}).pop(_CHANNEL, None)


class Wills:
    def __init__(self) -> None:
        self._wills: dict[tuple[object, str], str] = {}

    def listen_to(self, node: Any) -> None:
        def keep(message: tuple[str, str]) -> None:  # In execnet's thread, and so before any later report is handled.
            nodeid, will = message
            self._wills[node, nodeid] = will

        node.workerinput[_CHANNEL] = channel = node.gateway.newchannel()
        channel.setcallback(keep)

    def revoke(self, report: pytest.TestReport) -> None:
        if self._wills:
            self._wills.pop((getattr(report, "node", None), report.nodeid), None)

    def execute(self, crash: Any) -> str | None:
        """The entry of a test whose worker died. Its findings are added to xdist's report of the crash."""
        if hasattr(crash.node, "workeroutput") or not (will := self._wills.pop((crash.node, crash.nodeid), None)):
            return None  # xdist also calls it a crash when a worker stops in good order, for Ctrl-C.
        from ..findings import Finding, explain
        from ..report.model import finding_report

        position, entry = json.loads(will)
        lost = Finding(rule="records-lost", message="its xdist worker died before all of its records were judged")
        findings = [*entry["findings"], finding_report(lost)]
        crash.longrepr = "\n".join([crash.longrepr, "", *explain((f["rule"], f["message"]) for f in findings)])
        return json.dumps([position, {**entry, "outcome": "failed", "known_bug": None, "findings": findings}])

    def unclaimed(self) -> list[str]:
        """Those of the tests that were under way when the run was stopped."""
        return list(self._wills.values())
