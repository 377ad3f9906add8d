"""What a rerun sends a service, with which credentials, and to which copy of it."""

import functools
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from services import harness
from services.harness import BUG, CHOSEN, FIX, USERS, Service, turns
from support.terminal import Terminal

PASSWORD = "Zk3vQ8pLm2Xw9RtB"
STAFF = "Hq72LxVb90sKdPw4Yt"
FEW = USERS[5:8]


@pytest.fixture
def flask(retake):
    harness.install(retake, "flask_shop.py", "plain_agent.py")
    # The recording must mask both without finding them among its variables.
    retake.env |= {"STAFF_REVERSED": STAFF[::-1], "PHRASE_REVERSED": PASSWORD[::-1]}
    port = harness.free_port()
    with Service(retake, [sys.executable, "flask_shop.py", port], port) as service:
        retake.env["SHOP_PASSWORD"] = PASSWORD
        yield service


@pytest.fixture
def unhooked(retake):
    """A service behind the port of `--inbound`, with nothing of Retake's loaded into it."""
    harness.install(retake, "unhooked_shop.py", "plain_agent.py")
    front, port = harness.free_port(), harness.free_port()
    command = [sys.executable, "unhooked_shop.py", port]
    flags = ["--no-sdk", "--inbound", f"{front}:{port}"]
    with Service(retake, command, front, flags, own_port=port) as service:
        yield service


def log_in(service):
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = service.send("POST", "/login", f"password={PASSWORD}", form)
    return {"cookie": response.getheader("set-cookie").partition(";")[0]}


def chat(service, user, headers):
    path = f"/chats/{service.post('/chats', {}, headers)['id']}/messages"
    return [service.send("POST", path, {"text": words}, headers).text for words in turns(user)]


def chat_with_own_history(service, user, opening=()):
    history = []
    for words in [*opening, *turns(user)]:
        history.append({"role": "user", "content": words})
        answer = service.post("/", {"id": user, "messages": history})["answer"]
        history.append({"role": "assistant", "content": answer})


def test_a_rerun_logs_in_again_and_starts_from_the_state_of_its_time(
    retake, model, flask, each_wall
):
    flask.post("/notice", {"text": "Closed on Monday."}, log_in(flask))
    logins = {user: log_in(flask) for user in FEW}
    for user in FEW:
        chat(flask, user, logins[user])
    flask.post("/notice", {"text": "Open again."}, logins[FEW[0]])
    harness.assert_listed_whole(retake, FEW)
    stored = harness.stored_text(retake, "run.retake")
    secrets = [PASSWORD, *(login["cookie"].partition("=")[2] for login in logins.values())]
    assert "/login" in stored
    assert [secret for secret in secrets if secret in stored] == []

    outcome = harness.fork_one_user(retake, model)
    paths = [response["path"] for response in outcome["responses"]]
    assert paths == ["/login", "/chats", *["/chats/1/messages"] * 3]
    assert flask.post("/chats", {}, logins[CHOSEN]) == {"id": len(FEW) + 1}
    assert len(retake.json("replay", "run.retake@fix", "--yes")["responses"]) == 5
    assert model.take() == []


def test_a_case_holds_the_login_of_its_conversation(retake, model, flask):
    for user in FEW:
        chat(flask, user, log_in(flask))
    harness.fork_one_user(retake, model)
    harness.assert_eval_passes_once_fixed(retake, model, "plain_agent.py")


@pytest.fixture
def json_shop(retake):
    """A finished recording, whose users took turns."""
    harness.install(retake, "json_shop.py", "plain_agent.py")
    (retake.cwd / "chats.json").write_text('{"user00": []}')
    port = harness.free_port()
    with Service(retake, [sys.executable, "json_shop.py", port], port) as service:
        for turn in range(3):
            for user in FEW:
                service.post("/", {"customer": user, "message": turns(user)[turn]})


def test_a_case_starts_without_the_file_that_holds_every_chat(retake, model, json_shop):
    harness.assert_listed_whole(retake, FEW)
    assert "header" not in retake.run("replay", "run.retake", "--dry-run").stdout
    harness.fork_one_user(retake, model)
    harness.assert_eval_passes_once_fixed(retake, model, "plain_agent.py")


def test_blame_and_live_evals_keep_to_one_conversation(retake, model, json_shop):
    model.take()
    check = ["--expect", f"contains:{FIX}"]
    chosen = harness.tool_step(retake)["conversation"]
    blame = ["blame", "run.retake", "--conversation", chosen, "--max-calls", 12, "--yes", *check]
    retake.run(*blame, code=None)
    harness.assert_only_of(CHOSEN, "".join(request.text for request in model.take()))
    retake.run("eval", "add", "run.retake", harness.tool_step(retake)["step"], *check)
    source = retake.cwd / "plain_agent.py"
    source.write_text(source.read_text().replace(BUG, FIX))
    retake.run("eval", "run", "--update", "--trials", 2, "--yes")
    harness.assert_only_of(CHOSEN, "".join(request.text for request in model.take()))
    retake.run("eval", "run", "--yes")
    assert model.take() == []


def test_a_rerun_gets_a_fix_that_was_made_during_the_recording(retake, flask):
    chat(flask, CHOSEN, log_in(flask))
    source = retake.cwd / "plain_agent.py"
    source.write_text(source.read_text().replace(BUG, FIX))
    chat(flask, FEW[0], log_in(flask))
    replay = ["replay", "run.retake", "--conversation", "1", "--strict", "--yes"]
    assert FIX in retake.json(*replay, code=1)["divergence"]["actual"]


def test_a_token_is_asked_for_and_then_taken_from_the_environment(retake, model, flask):
    chat(flask, CHOSEN, {"authorization": f"Bearer {STAFF}"})
    refused = retake.run("replay", "run.retake", "--yes", code=1).stderr
    assert "refused POST /chats with 401" in refused
    assert "RETAKE_HEADERS='authorization: " in refused
    assert "diverged" not in refused
    harness.fork_one_user(retake, model, env={"RETAKE_HEADERS": f"Authorization: Bearer {STAFF}"})
    assert STAFF not in harness.stored_text(retake, "run.retake")


def test_users_who_say_the_same_are_told_apart_without_any_hook(retake, model, unhooked):
    with ThreadPoolExecutor(len(FEW)) as pool:
        list(pool.map(lambda user: chat_with_own_history(unhooked, user, ["Hello."]), FEW))
    for user in FEW:
        said = [step["summary"] for step in retake.steps(kind="user", conversation=user)]
        assert said == ["Hello.", *turns(user)]
    model.take()
    assert len(retake.json("replay", "run.retake", "--yes")["responses"]) == 4 * len(FEW)
    one = retake.json("replay", "run.retake", "--conversation", CHOSEN, "--yes")
    assert (len(one["responses"]), model.take()) == (4, [])

    step = harness.tool_step(retake)["step"]
    printed = retake.run("fork", "run.retake", step, "--yes", "--result", FIX).stdout
    assert f'POST / → 200\n  {{"answer": "Turn 3 of Hello. {FIX}"}}' in printed
    # The client sends the fork's reply back, and not the recorded one.
    assert [BUG in request.text for request in model.take()] == [False, False]


def test_trials_run_side_by_side_while_the_port_is_taken(retake, model, unhooked, each_wall):
    for user in FEW:
        chat_with_own_history(unhooked, user)
    model.take()
    step = harness.tool_step(retake, FEW[0])["step"]
    trials = ["trials", "run.retake", step, "-n", 3, "--jobs", 3, "--yes", "--result", FIX]
    retake.run(*trials, "--expect", f"contains:Turn 3 of {FEW[0]}")
    sent = model.take()
    assert len(sent) == 2 * 3
    harness.assert_only_of(FEW[0], "".join(request.text for request in sent))


def test_a_fork_fails_if_its_results_depend_on_users_that_it_lacks(retake, model):
    harness.install(retake, "unhooked_shop.py", "plain_agent.py")
    agent = retake.cwd / "plain_agent.py"
    source = agent.read_text().replace("has status 3", "has ticket {next(TICKETS)}")
    agent.write_text(source + "TICKETS = iter(range(1, 99))\n")
    front, port = harness.free_port(), harness.free_port()
    command = [sys.executable, "unhooked_shop.py", port]
    with Service(retake, command, front, ["--inbound", f"{front}:{port}"], port) as service:
        for user in FEW[:2]:
            chat_with_own_history(service, user)
    first, second = (harness.tool_step(retake, user)["step"] + 1 for user in FEW[:2])

    retake.run("fork", "run.retake", first, "--yes")
    refused = retake.run("fork", "run.retake", second, "--yes", code=1)
    assert "lacks what other requests did" in refused.stderr
    model.take()
    retake.run("fork", "run.retake", second, "--yes", "--on-diverge", "live")
    assert model.take()[0].results == [f"order {harness.order_of(FEW[1])} has ticket 1"]


def test_without_a_sandbox_a_taken_port_is_named_and_gets_no_request(retake, model, unhooked):
    chat_with_own_history(unhooked, CHOSEN)
    model.take()
    said = retake.run("replay", "run.retake", "--yes", "--no-sandbox", code=2).stderr
    assert "is taken" in said
    assert ("diverged" in said, model.take()) == (False, [])


def test_a_service_that_cannot_start_has_not_diverged(retake, unhooked):
    chat_with_own_history(unhooked, CHOSEN)
    (retake.cwd / "unhooked_shop.py").write_text("raise SystemExit(3)")
    outcome = retake.json("replay", "run.retake", "--yes", code=1)
    assert outcome["divergence"] is None
    assert "exited with code 3" in outcome["ending"]["reason"]


def test_the_terminal_shows_a_forks_responses(retake, unhooked):
    chat_with_own_history(unhooked, CHOSEN)
    with Terminal(retake, "run.retake") as terminal:
        terminal.see(CHOSEN)
        terminal.type("G")
        terminal.see("inbound  POST / → 200")
        terminal.type("\x13")
        terminal.see("3 requests to its own copy of the service")
        terminal.type("\r")
        terminal.see("The service's responses")
        terminal.see(f'"answer": "Turn 3 of {CHOSEN}.')


def test_a_service_that_dies_in_a_fork_has_failed(retake, unhooked):
    chat_with_own_history(unhooked, CHOSEN)
    source = retake.cwd / "plain_agent.py"
    dies = 'if "Turn 3" in reply["content"]: os._exit(1)\n            return reply'
    source.write_text(source.read_text().replace("return reply", dies))
    step = harness.tool_step(retake)["step"]
    outcome = retake.json("fork", "run.retake", step, "--yes", "--result", FIX, code=1)
    assert "no whole response to POST /" in outcome["ending"]["reason"]


def test_a_taken_port_is_named_where_no_request_was_recorded(retake):
    harness.install(retake, "unhooked_shop.py", "plain_agent.py")
    port = harness.free_port()
    with Service(retake, [sys.executable, "unhooked_shop.py", port], port) as service:
        chat_with_own_history(service, CHOSEN)
        outcome = retake.json("replay", "run.retake", "--yes", "--no-sandbox", code=1)
    assert outcome["divergence"] is None
    assert f"port {port} is taken" in outcome["ending"]["reason"]


def test_users_who_share_a_request_are_copied_together_only_when_asked(retake, model):
    harness.install(retake, "batch_shop.py", "plain_agent.py")
    port = harness.free_port()
    first, second, alone = FEW
    with Service(retake, [sys.executable, "batch_shop.py", port], port) as service:
        for users in ([first, second], [alone]):
            service.post("/", {user: turns(user)[0] for user in users})
    one = ["run.retake", "--conversation", first]
    add = ["eval", "add", "run.retake", 2, "--expect", "contains:Turn", "--name", "case"]
    for words in (add, ["redact", *one], ["export", *one, "--format", "trace", "-o", "a.retake"]):
        assert "also served 1 other conversation" in retake.run(*words, code=2).stderr
    assert [file.name for file in retake.cwd.glob("**/*.retake")] == ["run.retake"]
    harness.assert_only_of(first, retake.run("export", *one).stdout)
    retake.run("redact", "run.retake", "--conversation", alone, "-o", "alone.retake")
    harness.assert_only_of(alone, harness.stored_text(retake, "alone.retake"))

    assert "share a request" in retake.run(*add, "--with-joined").stderr
    stored = harness.stored_text(retake, "evals/case.retake")
    assert [user for user in FEW if user in stored] == [first, second]
    retake.run("eval", "run", "--yes")


@pytest.mark.parametrize(("fetched", "code"), [(FEW, 2), (["opening hours"], 0)])
def test_a_list_of_users_from_the_start_is_copied_only_when_asked(retake, model, fetched, code):
    harness.install(retake, "batch_shop.py", "plain_agent.py")
    (retake.home / "list.json").write_text(json.dumps(fetched))
    files = functools.partial(SimpleHTTPRequestHandler, directory=retake.home)
    port = harness.free_port()
    with HTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        retake.env["CUSTOMERS_URL"] = f"http://127.0.0.1:{server.server_port}/list.json"
        with Service(retake, [sys.executable, "batch_shop.py", port], port) as service:
            for user in FEW:
                service.post("/", {user: turns(user)[0]})
    retake.run("redact", "run.retake", "--conversation", CHOSEN, "-o", "one.retake", code=code)
    assert (retake.cwd / "one.retake").exists() == (code == 0)
