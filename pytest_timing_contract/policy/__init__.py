"""The classifier: which differences between a lab run and a live one fail a test."""

from .classifier import assert_no_semantic_time_without_clock, classify
from .fields import looks_like_time
from .observation import Observation
from .snapshot import fields_of
from .surface import Surface
from .verdict import POLICY, Verdict

__all__ = [
    "POLICY",
    "Observation",
    "Surface",
    "Verdict",
    "assert_no_semantic_time_without_clock",
    "classify",
    "fields_of",
    "looks_like_time",
]
