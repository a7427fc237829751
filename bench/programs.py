"""Load a server with real programs, which find it through PGHOST, PGPORT and PGUSER.

Usage: programs.py NAME                    makes the program's tables
       programs.py NAME CLIENTS SECONDS    runs it, and prints how much it got done

This runs in the environment that install-programs.sh makes.  The packages are imported by name,
because the type checker's environment does not have them.
"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Callable
from importlib import import_module
from multiprocessing import Pool
from typing import Any

WAGTAIL_APPS = [
    *(f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions", "staticfiles")),
    *(f"wagtail.{name}" for name in ("admin", "documents", "embeds", "images", "search", "users")),
    "wagtail",
    "taggit",
]
JOBS_AT_ONCE = 50


def set_up_django(apps: list[str]) -> None:
    import_module("django.conf").settings.configure(
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
        INSTALLED_APPS=apps,
        SECRET_KEY=os.urandom(16).hex(),
        STATIC_URL="/static/",
    )
    import_module("django").setup()


def migrate() -> None:
    import_module("django.core.management").call_command("migrate", verbosity=0, skip_checks=True)


def visit() -> int:
    """A visitor's first request makes a session, and the next four change it."""
    store = import_module("django.contrib.sessions.backends.db").SessionStore
    key = None
    for page in range(5):
        session = store(key)
        session["page"] = page
        session.save()
        key = session.session_key
    return 5


def job_queue() -> Any:  # noqa: ANN401
    procrastinate = import_module("procrastinate")
    app = procrastinate.App(connector=procrastinate.PsycopgConnector(kwargs={"dbname": "postgres"}))
    app.task(name="nothing")(lambda: None)
    return app


async def work_off_jobs(seconds: float) -> int:
    app = job_queue()
    queue = str(os.getpid())
    deadline = time.monotonic() + seconds
    done = 0
    async with app.open_async():
        while time.monotonic() < deadline:
            for _ in range(JOBS_AT_ONCE):
                await app.configure_task("nothing", queue=queue).defer_async()
            await app.run_worker_async(queues=[queue], wait=False, listen_notify=False)
            done += JOBS_AT_ONCE
    return done


def run_jobs(seconds: float) -> int:
    return asyncio.run(work_off_jobs(seconds))


def run_sessions(seconds: float) -> int:
    deadline = time.monotonic() + seconds
    done = 0
    while time.monotonic() < deadline:
        done += visit()
    return done


def run_migrations(_seconds: float) -> int:
    """They take as long as they take."""
    migrate()
    return 1


def load(name: str) -> Callable[[float], int]:
    """Import a program before the clock starts.  Return what runs one of its clients."""
    if name == "jobs":
        import_module("procrastinate")
        return run_jobs
    set_up_django(WAGTAIL_APPS if name == "migrations" else ["django.contrib.sessions"])
    return run_sessions if name == "sessions" else run_migrations


def main(name: str, clients: str = "", seconds: str = "") -> None:
    client = load(name)
    if clients:
        with Pool(int(clients)) as pool:
            began = time.monotonic()
            done = sum(pool.map(client, [float(seconds)] * int(clients), chunksize=1))
            print(f"done: {done}\nseconds: {time.monotonic() - began:.6f}")
    elif name == "sessions":
        migrate()
    elif name == "jobs":
        with job_queue().open() as app:
            app.schema_manager.apply_schema()


if __name__ == "__main__":
    main(*sys.argv[1:])
