"""The Python hooks on an asyncio loop."""

import os
import sys

from frameworks import rules


def test_tools_and_state_work_where_blocking_calls_are_forbidden(retake, model, program):
    model.rule = rules.trade
    recorded = program.record("under_langgraph_dev.py", "async", os.environ["OLDER_PYTHON"])
    assert recorded["answer"] == "Bought AAPL."
    assert len(program.ran()) == 4
    assert [step["name"] for step in retake.steps(kind="state")] == ["limit"]
    assert program.replay() == recorded
    assert program.ran() == []


def test_other_tasks_run_while_a_tool_waits_for_retake(retake):
    code = """if True:
        import asyncio, retake

        async def main():
            say = asyncio.get_running_loop().call_soon

            @retake.tool
            async def work():
                print("tool")
                say(print, "during the end")

            say(print, "during the start")
            await work()
            print("done")

        asyncio.run(main())
    """
    done = retake.record(sys.executable, "-c", code)
    assert done.stdout.splitlines() == ["during the start", "tool", "during the end", "done"]


def test_a_tool_that_is_cancelled_as_it_starts_can_be_replayed(retake):
    code = """if True:
        import asyncio, retake

        @retake.tool
        async def work():
            await asyncio.Event().wait()

        async def main():
            task = asyncio.create_task(work())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            print(task.cancelled())

        asyncio.run(main())
    """
    assert retake.record(sys.executable, "-c", code).stdout == "True\n"
    [step] = retake.steps(kind="tool")
    assert step["ended"] and "CancelledError" in step["error"]
    assert retake.run("replay", "run.retake", "--yes").stdout.startswith("True\n")
