"""Watching calls into the standard library, for the length of a run."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any


def around_each_call(undo: ExitStack, owner: object, name: str, around: Callable[..., Any]) -> None:
    """Until `undo` closes, `around` gets each call to `owner.name`: the original, and then the arguments."""
    original = getattr(owner, name)
    active = [True]

    @wraps(original)
    def watched(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return around(original, *args, **kwargs) if active else original(*args, **kwargs)

    def restore() -> None:
        active.clear()
        if getattr(owner, name) is watched:  # If the test has patched on top of this, it is left to pass calls on.
            setattr(owner, name, original)

    setattr(owner, name, watched)
    undo.callback(restore)


def after_each_call(
    undo: ExitStack, owner: object, name: str, after: Callable[..., object], before: Callable[[], object] = bool
) -> None:
    """`after` gets the result and the positional arguments."""

    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        before()
        after(result := original(*args, **kwargs), *args)
        return result

    around_each_call(undo, owner, name, around)
