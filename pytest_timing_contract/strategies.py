"""Hypothesis strategies for turns whose true buckets are known."""

from collections.abc import Iterable

from hypothesis import strategies as st

from .turns.convert import at, each
from .turns.script import OrphanPolicy, ScriptEvent, TurnScript, as_orphan_policy
from .turns.script_layout import write_script
from .turns.sketch import HAZARDS, draw_sketch
from .usage import unknown

__all__ = ["HAZARDS", "ScriptEvent", "TurnScript", "turn_scripts"]

_RANDOMS = st.randoms(use_true_random=False)


def turn_scripts(
    *, without: Iterable[str] = (), orphan_policy: OrphanPolicy = "ignored"
) -> st.SearchStrategy[TurnScript]:
    """Scripts of a turn, each with its true `buckets`, and thick with what harnesses get wrong.

    `without` names the `HAZARDS` that your harness can never meet. `orphan_policy` says how it books a call that never
    ends: as no time at all ("ignored"), or as running until the turn's end ("closed").
    """
    hazards = at("without", lambda names: each(_hazard, names))(without)
    return _turn_scripts(frozenset(hazards), as_orphan_policy(orphan_policy))


def _hazard(name: str) -> str:
    if name not in HAZARDS:
        raise unknown("hazard", name, HAZARDS)
    return name


@st.composite
def _turn_scripts(draw: st.DrawFn, without: frozenset[str], orphan_policy: OrphanPolicy) -> TurnScript:
    # Given nested strategies, Hypothesis spends five examples in six on copying one part of an example over another,
    # so 100 examples hold some 15 different turns. This Random's choices shrink as well, but have no parts to copy.
    return write_script(draw_sketch(draw(_RANDOMS), without), without, orphan_policy)
