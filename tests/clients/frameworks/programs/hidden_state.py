"""Tools that change state which is not plain data, and tools that only seem to. Needs no model.

Each line of output names a tool, says whether it ran, and gives what the program found after it.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import hashlib
import io
import itertools
import logging
import os
import random
import sys
import threading
import time
import uuid

import numpy

import retake


def case(look=lambda: None):
    """Calls the tool at once, and then `look`."""

    def call(function):
        @functools.wraps(function)
        def tool():
            print("ran", end=" ")
            return function()

        retake.tool(tool)()
        print(function.__name__, look())

    return call


def async_case(function):
    """The tool is given a list, to which its background work adds."""

    @functools.wraps(function)
    async def tool(done):
        print("ran", end=" ")
        await function(done)

    async def main():
        done = []
        await retake.tool(tool)(done)
        await asyncio.sleep(0.05)
        print(function.__name__, done)

    asyncio.run(main())


def in_c():
    dice, rng = random.Random(1), numpy.random.default_rng(1)
    ids, turns, letters = itertools.count(), itertools.cycle("ab"), iter("abc")
    list(itertools.islice(turns, 3))
    next_id, digest, text = itertools.count().__next__, hashlib.sha256(), io.StringIO("abc")
    ones, user = (1 for _ in range(3)), contextvars.ContextVar("user", default="nobody")
    source = open(__file__)  # noqa: SIM115
    next(ones), next(source)

    for name, look in {
        "roll": dice.random,
        "draw": rng.random,
        "count": lambda: next(ids),
        "cycle": lambda: next(turns),
        "iterate": lambda: next(letters),
        "bound": next_id,
        "read_text": lambda: text.read(1),
        "read_file": lambda: next(source).strip(),
    }.items():
        retake.tool(name=name)(lambda look=look: print("ran", end=" ") or look())()
        print(name, look())

    @case(lambda: list(ones))
    def generate():
        next(ones)

    @case(digest.hexdigest)
    def hash_more():
        digest.update(b"more")

    @case(user.get)
    def log_in():
        user.set("ann")

    class Order:
        numbers = itertools.count()

        def __init__(self):
            self.number = next(self.numbers)

    @case(lambda: Order().number)
    def order():
        Order()


def in_process():
    @case(lambda: os.environ.get("SHOP_TOKEN") is None)
    def set_variable():
        os.environ["SHOP_TOKEN"] = "hunter" + "2"

    @case(lambda: os.getcwd() == "/")
    def change_folder():
        os.chdir("/")

    @case(random.random)
    def seed():
        random.seed(1)

    @case(random.random)
    def draw_seeded():
        random.random()

    numpy.random.seed(1)

    @case(numpy.random.rand)
    def draw_seeded_array():
        numpy.random.rand(2)


def in_background():
    go, done, pool = threading.Lock(), [], concurrent.futures.ThreadPoolExecutor(1)

    def work():
        with go:
            done.append(1)

    def wait():
        go.release()
        pool.submit(int).result()
        for thread in threading.enumerate():
            if thread.name == "work":
                thread.join()
        go.acquire()
        return len(done)

    go.acquire()

    @case(wait)
    def start_thread():
        threading.Thread(target=work, name="work").start()

    @case(wait)
    def submit_job():
        pool.submit(work)

    @async_case
    async def start_task(done):
        async def later():
            done.append(1)

        asyncio.create_task(later())  # noqa: RUF006

    @async_case
    async def set_timer(done):
        asyncio.get_running_loop().call_later(0.01, done.append, 1)


def in_libraries():
    import agents
    import httpx
    import pydantic_ai
    import smolagents
    from langchain_openai import ChatOpenAI

    agent, llm, client = agents.Agent(name="shop"), ChatOpenAI(), httpx.Client()
    typed = pydantic_ai.Agent("test")
    coder = smolagents.ToolCallingAgent([], smolagents.OpenAIModel("mock"))

    @case(lambda: agent.instructions)
    def instruct():
        agent.instructions = "Be brief."

    @case(lambda: len(agent.tools))
    def add_tool():
        agent.tools.append(agents.WebSearchTool())

    @case(lambda: llm.temperature)
    def heat():
        setattr(llm, "temperature", 0.5)  # noqa: B010

    @case(lambda: list(typed.toolsets[0].tools))
    def register():
        typed.tool_plain(name="now")(lambda: 1)

    @case(lambda: coder.model.kwargs)
    def limit():
        coder.model.kwargs.update(max_tokens=5)

    @case(lambda: client.base_url)
    def move():
        client.base_url = "http://127.0.0.1:1"


def innocent():
    import agents
    import httpx
    import openai
    import pydantic_ai
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from opentelemetry.sdk.trace import TracerProvider, export

    url = os.environ["OPENAI_BASE_URL"]
    client, models, llm = httpx.Client(), openai.OpenAI(), ChatOpenAI()
    agent, typed = agents.Agent(name="shop"), pydantic_ai.Agent("test")
    logger, lock, pool = (
        logging.getLogger(),
        threading.Lock(),
        concurrent.futures.ThreadPoolExecutor(),
    )
    dice, rng, square = random.Random(), numpy.random.default_rng(), functools.cache(abs)
    provider = TracerProvider()
    provider.add_span_processor(export.BatchSpanProcessor(export.SpanExporter()))
    tracer, ids, search = (
        provider.get_tracer("shop"),
        itertools.count(),
        tool("a", description="b")(lambda: 1),
    )

    class Shop:
        visits = 0

    @case()
    def use_clients():
        with lock, tracer.start_as_current_span("get"):
            logger.warning("%s %s", client.get(url).status_code, models.models)

    @case()
    def use_chance():
        dice.gauss(0, 1), rng.random(), random.random(), numpy.random.rand()
        uuid.uuid4(), time.time(), square(-1)

    @case()
    def read_only():
        repr(ids), agent.name, typed.toolsets, llm.bind_tools([search]), search.invoke({})

    @case(lambda: Shop.visits)
    def count_in_class():
        Shop.visits += 1

    stops = agent.handoffs

    @case(lambda: agent.handoffs)
    def change_data_that_an_agent_shares():
        stops.append(agent.name)

    @case()
    def wait_for_threads():
        thread = threading.Thread(target=lambda: None)
        thread.start()
        thread.join()
        pool.submit(int).result()

    @async_case
    async def wait_for_tasks(done):
        await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(done.append, 1))
        await asyncio.wait_for(asyncio.sleep(0), 5)


for group in sys.argv[1:]:
    globals()[group]()
