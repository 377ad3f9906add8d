"""Tools that change what a library keeps, and tools that only use one. Needs no model.

Each line of output names a tool, says whether it ran, and gives what the program found after it.
The test installs `notebook` and `shouting`.
"""

import dataclasses
import decimal
import functools
import json
import logging
import os
import queue
import re
import sqlite3
import subprocess
import sys

import duckdb
import httpx
import notebook
import numpy
import psycopg
import pydantic
import requests
import shouting

import retake

SHOP = os.environ["SHOP"]


def case(look=lambda: None, *arguments):
    """Calls the tool at once, and then `look`."""

    def call(function):
        @functools.wraps(function)
        def tool(*given):
            print("ran", end=" ")
            function(*given)

        retake.tool(tool)(*arguments)
        try:
            print(function.__name__, look())
        except (duckdb.Error, sqlite3.Error):
            print(function.__name__, "finds no table")

    return call


@dataclasses.dataclass
class Context:
    database: object
    user: str = "ann"

    def write(self):
        notebook.write("method")


@functools.cache
def shared_database():
    return sqlite3.connect(":memory:")


def changing():
    context, cursor = Context(duckdb.connect()), sqlite3.connect(":memory:").cursor()
    session, client, jobs = requests.Session(), httpx.Client(), queue.Queue()
    shell = subprocess.Popen("sh", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    jobs.put([[0] for _ in range(11_000)])
    shared_database()

    @case(lambda: duckdb.sql("from a").fetchall())
    def native_module():
        duckdb.sql("create table a as select 1")

    @case(lambda: context.database.sql("from b").fetchall(), context)
    def native_object(context):
        context.database.execute("create table b as select 2")

    @case(lambda: duckdb.sql("from c").fetchall())
    def imported_inside():
        from duckdb import sql

        sql("create table c as select 3")

    @case(notebook.read)
    def library_variable():
        notebook.write("tea")

    @case(notebook.read, context)
    def through_a_method(context):
        context.write()

    @case(notebook.read)
    def through_another_library():
        shouting.write("figs")

    @case(lambda: cursor.execute("select * from d").fetchall())
    def schema():
        cursor.execute("create table d (x)")

    @case(lambda: shared_database().execute("select * from e").fetchall())
    def memoized():
        shared_database().execute("create table e (x)")

    @case(lambda: len(session.cookies))
    def log_in():
        session.post(f"{SHOP}/login")

    @case(lambda: client.headers.get("x-user"))
    def set_header():
        client.headers["x-user"] = "ann"

    @case(lambda: numpy.get_printoptions()["precision"])
    def call_setter():
        numpy.set_printoptions(precision=2)

    @case(lambda: decimal.getcontext().prec)
    def assign_setting():
        decimal.getcontext().prec = 5

    @case(lambda: shell.communicate("echo $ITEM")[0].strip())
    def talk_to_shell():
        shell.stdin.write("ITEM=tea\n")

    @case(lambda: jobs.get()[-1])
    def far_inside():
        jobs.queue[0][-1][0] = 1


def ordinary():
    session, client, context = requests.Session(), httpx.Client(), Context(duckdb.connect())
    database, prices = sqlite3.connect(":memory:"), numpy.arange(3)
    session.post(f"{SHOP}/login")

    class Order(pydantic.BaseModel):
        item: str

    @case()
    def compute():
        logging.info(json.dumps(re.sub("a", "b", "a")))
        Order(item="tea"), numpy.linalg.norm(prices), database.execute("select 1")

    @case()
    def fetch():
        session.get(SHOP), client.get(SHOP), requests.post(f"{SHOP}/orders")

    @case()
    def use_a_driver():
        psycopg.conninfo.make_conninfo(dbname="shop")

    @case()
    def change_nothing_in_a_library():
        notebook.read()

    @case()
    def name_an_error():
        issubclass(duckdb.Error, Exception)

    @case(lambda: None, context)
    def use_another_field(context):
        context.user.upper()

    retake.tool(shouting.count)()
    print("installed_tool", shouting.calls)


for group in sys.argv[1:]:
    globals()[group]()
