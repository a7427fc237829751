"""Copies of the variants that have a ring, with more settings; see --also."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from catalog import VARIANTS


def describe(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def original(name: str) -> str:
    return name.partition("+")[0]


def add_copies(names: Sequence[str], tunings: Sequence[Mapping[str, str]]) -> list[str]:
    """Enter the copies in VARIANTS, as NAME+1 and so on, and list each after its original."""
    extended = []
    for name in names:
        extended.append(name)
        variant = VARIANTS[name]
        for number, tuning in enumerate(tunings if variant.primary.ring else (), 1):
            extended.append(f"{name}+{number}")
            VARIANTS[extended[-1]] = replace(
                variant,
                description=f"{name}, with {describe(tuning)}",
                primary=replace(variant.primary, tuning=tuning),
                standby=replace(variant.standby, tuning=tuning) if variant.standby else None,
                baselines=(*variant.baselines, name),
            )
    return extended
