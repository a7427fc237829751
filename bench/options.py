"""The command line."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import targets
import tuning
from catalog import PROFILES, SUITES, VARIANTS, WORKLOADS, Suite, Variant, Workload


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'"{text}" is not a whole number of at least 1')
    return int(text)


def limit(text: str) -> int:
    return 0 if text == "0" else positive(text)


def positives(text: str) -> list[int]:
    return [positive(part) for part in text.split(",")]


def numa_node(text: str) -> int:
    if not text.isdecimal() or not Path(f"/sys/devices/system/node/node{int(text)}").exists():
        raise argparse.ArgumentTypeError(f'there is no node "{text}"; see "numactl --hardware"')
    return int(text)


def setting(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w.]+)=(.*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f'"{text}" is not NAME=VALUE, as in nvwal.size=16MB')
    return match[1], match[2]


def settings(text: str) -> dict[str, str]:
    """A value may have commas of its own."""
    return dict(map(setting, re.split(r",(?=[\w.]+=)", text)))


def names_from(catalog: Mapping[str, object]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(catalog) if text == "all" else text.split(",")
        for name in names:
            if name not in catalog:
                raise argparse.ArgumentTypeError(
                    f'there is no "{name}"; choose from {", ".join(catalog)}, or all'
                )
        return [name for name in catalog if name in names]

    return parse


def result_file(text: str) -> Path:
    """Check now, and not after minutes of measuring, that the result can be written."""
    path = Path(os.environ.get("NVWAL_CALLER_DIR", ".")) / text
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise argparse.ArgumentTypeError(f'cannot write "{path}"; name another file')
    return path


def listing(title: str, catalog: Mapping[str, Suite | Variant | Workload | targets.Row]) -> str:
    return f"{title}:\n" + "".join(
        f"  {name:<21}{entry.description}\n" for name, entry in catalog.items()
    )


def complete(args: argparse.Namespace) -> None:
    """Fill in what the suite and the profile decide."""
    default = "quick" if args.variants or args.workloads else "targets"
    name = args.suite or default
    args.rows = args.rows or (list(targets.ROWS) if name == "targets" else [])
    args.suite = targets.suite(args.rows) if args.rows else SUITES[name]
    for option in ("variants", "workloads", "clients", "rounds"):
        setattr(args, option, getattr(args, option) or getattr(args.suite, option))
    args.variants = tuning.add_copies(args.variants, args.also)
    limits = {key: vars(args)[key] for key in ("iops", "megabytes") if vars(args)[key] is not None}
    args.volume = replace(PROFILES[args.profile], **limits)


def parse() -> argparse.Namespace:
    suites = {"targets": targets.suite(list(targets.ROWS)), **SUITES}
    parser = argparse.ArgumentParser(
        prog="make bench",
        usage="make bench BENCH='[OPTION...]'",
        description="Measure the ring against its baselines, in short interleaved rounds.",
        epilog="\n".join(
            (
                listing("suites", suites),
                listing("rows of the table of targets", targets.ROWS),
                listing("variants", VARIANTS),
                listing("workloads", WORKLOADS),
            )
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    choose = parser.add_mutually_exclusive_group().add_argument
    choose("--rows", type=names_from(targets.ROWS), metavar="A,B", help="only these targets")
    choose(
        "--suite",
        choices=suites,
        help="sets the next four; default: targets, or quick with --variants or --workloads",
    )
    add("--variants", type=names_from(VARIANTS), metavar="A,B", help='as listed below, or "all"')
    add("--workloads", type=names_from(WORKLOADS), metavar="A,B", help='as listed below, or "all"')
    add("--clients", type=positives, metavar="N,M")
    add("--rounds", type=positive, metavar="N")
    add(
        "--profile",
        choices=PROFILES,
        default="default",
        help="the simulated disk; " + "; ".join(f"{name}: {v}" for name, v in PROFILES.items()),
    )
    add("--iops", type=limit, metavar="N", help="another limit on its writes a second; 0 is none")
    add("--megabytes", type=limit, metavar="N", help="and on its MB a second")
    add("--round-trip", type=positive, default=0, metavar="US", help="delay standbys by this")
    add("--server-node", type=numa_node, metavar="N", help="pin the servers to this NUMA node")
    add("--client-node", type=numa_node, metavar="N", help="pin pgbench to this NUMA node")
    add(
        "--seconds",
        type=positive,
        default=1,
        metavar="N",
        help="a round; some workloads, and many clients, take a multiple; default: %(default)s",
    )
    add(
        "--set",
        type=setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a setting for every server; may be repeated",
    )
    add(
        "--also",
        type=settings,
        action="append",
        default=[],
        metavar="NAME=VALUE,...",
        help="also measure each variant that has a ring with these settings; may be repeated",
    )
    add(
        "--json",
        type=result_file,
        default="bench-results.json",
        metavar="FILE",
        help="where every round is written, with the charts beside it; default: %(default)s",
    )
    args = parser.parse_args()
    complete(args)
    return args
