"""A rerun does not reach a real database until it is allowed to."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

pytestmark = pytest.mark.usefixtures("each_wall")

AGENT = """
import sys, openai, psycopg

openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Go."}])
with psycopg.connect(sys.argv[1]) as database:
    database.execute("insert into refunds values (8812)")
"""


@pytest.fixture
def postgres():
    """The port of a new PostgreSQL server on loopback."""
    # The server refuses to run as root, and another user cannot enter pytest's folders.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(name, *args):
            program = Path(os.environ["POSTGRES_BIN"]) / name
            subprocess.run(
                [program, "-D", "data", *args], cwd=folder, user=user, env={}, check=True
            )

        run("initdb", "--auth=trust", "--username=agent", "--encoding=UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def test_a_rerun_adds_no_row_until_it_is_allowed(retake, model, postgres):
    address = f"127.0.0.1:{postgres}"
    url = f"postgresql://agent@{address}/postgres"
    with psycopg.connect(url, autocommit=True) as database:

        def rows():
            return database.execute("select count(*) from refunds").fetchone()[0]

        database.execute("create table refunds (id integer)")
        retake.record(sys.executable, "-c", AGENT, url)
        assert rows() == 1
        [step] = retake.steps(kind="model")
        reruns = [["replay", "run.retake"], ["fork", "run.retake", step["step"]]]
        for rerun in reruns:
            held = retake.run(*rerun, "--yes", code=None)
            assert rows() == 1
            assert held.returncode != 0
            assert f"--allow {address}" in held.stdout + held.stderr
        for count, rerun in enumerate(reruns, 2):
            retake.run(*rerun, "--yes", "--allow", address)
            assert rows() == count


HOOKED_SQLITE = """
import sqlite3, openai, retake

database = sqlite3.connect("orders.db", isolation_level=None)
database.execute("pragma journal_mode = wal")
database.execute("create table if not exists orders (name)")

@retake.tool
def order(name):
    database.execute("insert into orders values (?)", [name])

order("one")
openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Go."}])
print("rows:", database.execute("select count(*) from orders").fetchone()[0])
"""


def test_a_hooked_tools_rows_are_in_a_database_that_the_program_keeps_open(retake, model):
    assert "rows: 1" in retake.record(sys.executable, "-c", HOOKED_SQLITE).stdout
    [step] = retake.steps(kind="model")
    assert "rows: 1" in retake.run("fork", "run.retake", step["step"], "--yes").stdout
    with closing(sqlite3.connect(retake.cwd / "orders.db")) as real:
        assert real.execute("select count(*) from orders").fetchone()[0] == 1
