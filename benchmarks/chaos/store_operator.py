"""An operator's actions on the control store, through the documented commands."""

import json
import os
import subprocess
import sys
from itertools import count
from pathlib import Path

from benchmarks.chaos.traffic import build_site
from tests.app.worker.process import build_environment


class StoreOperator:
    def __init__(self, stack, postgres, broker_urls):
        self._stack = stack
        self._postgres = postgres
        self._broker_urls = broker_urls
        self._revisions = count(1)
        self._dump = b""

    def edit_site(self):
        path = self._stack.directory / "edited-site.json"
        path.write_text(json.dumps(build_site(self._broker_urls, next(self._revisions))))
        self._run_sitewatch("apply", path, "--prune")

    def back_up_store(self):
        self._dump = self._run_postgres_tool("pg_dump", "--clean")

    def restore_store(self):
        """Restore the last backup, and keep the replaced content as the next one.

        The workers must be stopped.
        """
        dump = self._dump
        self.back_up_store()
        self._run_postgres_tool("psql", "--single-transaction", stdin=dump)
        self._run_sitewatch("adopt")

    def _run_postgres_tool(self, name, *arguments, stdin=None):
        command = [self._postgres.install() / name, *arguments, self._stack.settings["store_url"]]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout

    def _run_sitewatch(self, *arguments):
        subprocess.run(
            [Path(sys.executable).with_name("sitewatch"), *arguments],
            env=os.environ | build_environment(self._stack.settings),
            cwd=self._stack.directory,
            stdout=subprocess.DEVNULL,
            check=True,
        )
