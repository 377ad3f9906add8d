"""Tools whose state in a rerun is not the recorded one, as the environment says. Needs no model."""

import asyncio
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import retake

total = int(os.environ.get("TOTAL", "0"))
names = os.environ.get("NAMES", "a b").split()
log = tuple(os.environ.get("LOG", ""))
cart = []
# These order the tools of a recording. A logger is no state, so a change to it is not followed.
holder = logging.getLogger("stages")
holder.stages = set()


async def reached(stage):
    while stage not in holder.stages:
        await asyncio.sleep(0.005)


@retake.tool
def add_five():
    global total
    print("add_five ran")
    total += 5


@retake.tool
def remove_a():
    print("remove_a ran")
    names.remove("a")


@retake.tool
def extend_log():
    global log
    print("extend_log ran")
    log += ("z",)


@retake.tool
async def slow():
    """It changes the cart while `quick` runs, so the change is found when that one ends."""
    print("slow ran")
    await reached("quick started")
    cart.append("tea")
    holder.stages.add("tea added")
    await reached("quick returned")


@retake.tool
async def quick():
    print("quick ran")
    holder.stages.add("quick started")
    await reached("tea added")
    cart.append("figs")


@retake.tool
def put(item):
    print("put ran")
    cart.append(item)


async def overlap():
    first = asyncio.create_task(slow())
    await quick()
    holder.stages.update(["quick started", "quick returned"])
    await first


async def in_turn(items):
    for item in items:
        put(item)


mode = sys.argv[1]
items = os.environ.get("ITEMS", "tea figs").split()
if mode == "values":
    add_five(), remove_a(), extend_log()
    print(total, names, log)
elif mode == "overlap":
    asyncio.run(overlap())
    print(cart)
elif mode == "loop":
    asyncio.run(in_turn(items))
    print(cart)
elif mode == "threads":
    with ThreadPoolExecutor(2 if "ITEMS" in os.environ else 1) as pool:
        list(pool.map(put, items))
    print(cart)
