"""Tools that change what a library keeps, and tools that only use one. Needs no model.

Each line of output names a tool, says whether it ran, and gives what the program found after it.
The test installs `notebook` and `shouting`.
"""

import dataclasses
import decimal
import functools
import json
import logging
import mimetypes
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
            print(function.__name__, "fails")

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

    in_cells()
    in_sqlite()
    in_known_libraries()
    in_texts()


def in_cells():
    baskets, guests = numpy.array([[], None], dtype=object), numpy.array([Context(None)])

    @case(lambda: baskets[0])
    def data_in_cell():
        baskets[0].append("tea")

    @case(lambda: guests[0].user)
    def object_in_cell():
        guests[0].user = "bob"


def in_sqlite():
    def change(name, make, query):
        """Each case has a connection of its own, so that no other makes it run again."""
        database = sqlite3.connect(":memory:")
        make.__name__ = name
        case(lambda: [repr(row)[:12] for row in database.execute(query)], database)(make)

    change("function", lambda it: it.create_function("one", 0, lambda: 1), "select one()")
    order = "select 'a' < 'b' collate nocase"
    change("collation", lambda it: it.create_collation("nocase", lambda *_: 1), order)
    change("authorizer", lambda it: it.set_authorizer(lambda *_: sqlite3.SQLITE_DENY), "select 1")
    change("rows", lambda it: setattr(it, "row_factory", sqlite3.Row), "select 1")
    change("pragma", lambda it: it.execute("pragma foreign_keys = on"), "pragma foreign_keys")
    change("version", lambda it: it.execute("pragma user_version = 2"), "pragma user_version")
    change("like", lambda it: it.execute("pragma case_sensitive_like = 1"), "select 'a' like 'A'")
    change("attach", lambda it: it.execute("attach '' as b"), "select * from b.sqlite_master")
    change("temporary", lambda it: it.execute("create temp table t (x)"), "select * from t")
    change("begin", lambda it: it.execute("begin"), "commit")

    begun = sqlite3.connect(":memory:")
    begun.execute("begin")

    @case(lambda: begun.execute("rollback to draft").fetchall())
    def savepoint():
        begun.execute("savepoint draft")

    database, heard = sqlite3.connect(":memory:"), []
    database.create_function("hear", 1, heard.append)

    @case(lambda: heard)
    def call_function():
        database.execute("select hear('tea')")


def in_known_libraries():
    session, client, heard = requests.Session(), httpx.Client(), []
    hooked = httpx.Client(event_hooks={"response": [lambda _: heard.append("tea")]})
    bound = httpx.Client(event_hooks={"response": [heard.append]})

    @case(lambda: len(session.adapters))
    def mount():
        session.mount(SHOP, requests.adapters.HTTPAdapter())

    @case(lambda: session.adapters["http://"].max_retries.total)
    def retry():
        session.adapters["http://"].max_retries.total = 3

    @case(lambda: len(client.event_hooks["request"]))
    def add_hook():
        client.event_hooks["request"].append(id)

    @case(lambda: client.timeout.read)
    def wait_longer():
        client.timeout.read = 9

    for name, value in {"base_url": SHOP, "auth": ("a", "b"), "params": {"a": "b"}}.items():

        @case(lambda name=name: getattr(client, name) and name, name, value)
        def configure(name, value):
            setattr(client, name, value)

    @case(lambda: len(heard))
    def call_hook():
        hooked.get(SHOP)

    @case(lambda: len(heard))
    def call_bound_hook():
        bound.get(SHOP)

    class Order(pydantic.BaseModel):
        @pydantic.model_validator(mode="after")
        def hear(self):
            heard.append("order")
            return self

    @case(lambda: len(heard))
    def call_validator():
        Order()

    @case(lambda: "tea" in mimetypes._types_map_default)
    def private_table():
        mimetypes._types_map_default["tea"] = "text/tea"


def in_texts():
    evaluate = eval

    @case(notebook.read)
    def evaluated():
        eval("notebook.write('eval')")

    @case(notebook.read)
    def evaluated_by_another_name():
        evaluate("notebook.write('alias')")

    @case(notebook.read)
    def looked_up():
        globals()["notebook"].write("globals")

    @case(notebook.read)
    def among_modules():
        sys.modules["notebook"].write("modules")


def ordinary():
    session, client, context = requests.Session(), httpx.Client(), Context(duckdb.connect())
    database, prices = sqlite3.connect(":memory:"), numpy.arange(3)
    database.row_factory = sqlite3.Row
    session.post(f"{SHOP}/login")
    session.auth = client.auth = ("ann", "tea")
    client.event_hooks["response"] += [lambda it: logging.info(it.status_code), logging.root.info]
    cells = numpy.array([[str(row), [row]] for row in range(11_000)], dtype=object)

    class Order(pydantic.BaseModel):
        item: str

    @case()
    def compute():
        logging.info(json.dumps(re.sub("a", "b", "a")))
        Order(item="tea"), numpy.linalg.norm(prices), database.execute("select 1")

    @case()
    def read_cells():
        sum(cells[:9, 1], [])

    @case()
    def use_own_connection():
        sqlite3.connect(":memory:").create_function("one", 0, int)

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
