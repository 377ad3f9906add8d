"""Has a tool change many kinds of state, and describes the state afterwards. Needs no model."""

import collections
import datetime
import decimal
import enum
import io
import os
import queue
import sqlite3
import threading
from dataclasses import dataclass, field

import httpx
from broker import MODE, finish, log
from pydantic import BaseModel, PrivateAttr

import retake


class Size(enum.Enum):
    SMALL = 1
    LARGE = 2


@dataclass(frozen=True)
class Line:
    item: str
    tags: set = field(default_factory=set)


@dataclass(slots=True)
class Slotted:
    count: int = 0


class Profile(BaseModel, extra="allow"):
    name: str = "nobody"
    visits: list = []
    _notes: list = PrivateAttr(default_factory=list)


class Account:
    def __init__(self, owner):
        log(f"constructed {owner}")
        self.owner = owner
        self._history = []

    def __repr__(self):
        return f"Account({vars(self)})"


Point = collections.namedtuple("Point", "x trail")


class Desk:
    def __init__(self):
        self.count = int(os.environ.get("COUNT", "0"))
        self.names = os.environ.get("NAMES", "a b c").split()
        self.stale = "to be deleted"
        self.lines = [Line("tea"), Line("figs"), Line("jam")]
        self.table = {"a": {"b": [1, 2, 3]}, "gone": 1, 7: "seven", (1, 2): []}
        self.recent = collections.OrderedDict(a=1, b=2, c=3)
        self.last_two = collections.deque([1, 2], maxlen=2)
        self.seen = {1, 2}
        self.point = Point(1, [])
        self.slotted = Slotted()
        self.profile = Profile()
        self.flag = 1


def change_data(desk):
    desk.count += 1
    desk.names.remove("b")
    del desk.stale
    desk.flag = True
    desk.lines[2].tags.add("sweet")
    desk.current = desk.lines[2]
    desk.lines.reverse()
    desk.lines.pop()
    desk.table["a"]["b"][1] = decimal.Decimal("2.50")
    desk.table[7] = Size.LARGE
    desk.table[1, 2].append(datetime.date(2031, 5, 20))
    del desk.table["gone"]
    desk.recent.move_to_end("a")
    desk.last_two.append(3)
    desk.seen ^= {2, (3, 4)}
    desk.point.trail.append(Point(2, [float("nan"), b"\xff"]))
    desk.slotted.count += 1
    desk.profile.name = "Ann"
    desk.profile.mood = "calm"
    desk.profile._notes.append("private")
    desk.profile.visits.append(Profile(name="Bob", age=3))
    desk.account = desk.twin = Account("ann")
    desk.account._history += [desk.account, Slotted(5), collections.Counter("aab")]
    desk.groups = collections.defaultdict(list, a=[collections.deque([1], maxlen=3)])


def describe_data(desk):
    shared = [desk.current is desk.lines[0], desk.account is desk.twin]
    shared.append(desk.account._history.pop(0) is desk.account)
    desk.seen = sorted(desk.seen, key=str)
    given = desk.profile.model_dump(exclude_unset=True)
    return {"state": repr([vars(desk), desk.profile._notes, given]), "shared": shared}


class Services:
    def __init__(self):
        self.client = httpx.Client(headers={"x-shop": "hunter2-header"})
        self.lock = threading.Lock()
        self.api_key = "hunter2-key"
        self.database = sqlite3.connect(":memory:")
        self.database.execute("create table orders (item)")
        self.jobs = queue.Queue()
        self.idle_jobs = queue.Queue()
        self.report = io.StringIO()
        self.pixels = bytearray(4)
        self.calls = 0


def use_services(services):
    with services.lock:
        services.client.build_request("GET", "http://127.0.0.1/")
        services.calls += 1
        services.active = {"client": services.client, "password_checked": True}


def describe_services(services):
    same_client = services.active["client"] is services.client
    return [services.calls, same_client, services.active["password_checked"]]


def change_secrets(services):
    services.calls += 1
    services.access_token = "hunter2-token"
    services.greeting = f"Bearer {services.api_key}"
    services.login = {"user": "ann", "password": "hunter2-password"}
    services.address = "postgres://ann:hunter2-url@localhost/shop"
    services.other = httpx.Client(headers={"x-shop": "hunter2-other"})


def change_foreign(services):
    services.calls += 1
    services.database.execute("insert into orders values ('tea')")
    services.jobs.put("ship")
    services.report.write("sold")
    services.pixels[0] = 1


def count_calls(services):
    return services.calls


make, body, describe = {
    "data": (Desk, change_data, describe_data),
    "services": (Services, use_services, describe_services),
    "secrets": (Services, change_secrets, count_calls),
    "foreign": (Services, change_foreign, count_calls),
}[MODE]


@retake.tool
def change(state):
    log("change")
    body(state)


state = make()
change(state)
finish("", describe(state))
