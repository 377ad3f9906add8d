"""OpenAI Responses, with `previous_response_id` and `item_reference`."""

import json

from ..conversation import Call, Message, pieces, text_of


def history(body, held):
    items = body["input"]
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    items = [held[item["id"]] if item.get("type") == "item_reference" else item for item in items]
    previous = body.get("previous_response_id")
    return (held[previous] if previous else []) + items


def read(body, held):
    system = [body["instructions"]] if body.get("instructions") else []
    messages, tools = [], list(body.get("tools") or [])
    for item in history(body, held):
        if item.get("type") == "function_call":
            call = Call(item["name"], json.loads(item["arguments"]), item["call_id"])
            messages.append(Message("assistant", calls=[call]))
        elif item.get("type") == "custom_tool_call":
            call = Call(item["name"], item["input"], item["call_id"])
            messages.append(Message("assistant", calls=[call]))
        elif item.get("type") in ("function_call_output", "custom_tool_call_output"):
            messages.append(Message("tool", text_of(item["output"])))
        elif item.get("type") == "additional_tools":
            tools += [tool for group in item["tools"] for tool in group.get("tools", [group])]
        elif item.get("role") in ("system", "developer"):
            system.append(text_of(item.get("content")))
        elif "role" in item:
            messages.append(Message(item["role"], text_of(item["content"])))
    return "\n".join(system), messages, [tool.get("name") for tool in tools]


def _call_item(call):
    item = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
    if isinstance(call.arguments, str):
        return {"type": "custom_tool_call"} | item | {"input": call.arguments}
    return {"type": "function_call"} | item | {"arguments": json.dumps(call.arguments)}


def answer(request, reply, tag, held):
    output = []
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        output.append(
            {"type": "message", "id": f"msg_{tag}", "role": "assistant", "content": [part]}
        )
    output += map(_call_item, reply.calls)
    output = [item | {"status": "completed"} for item in output]
    held.update({item["id"]: item for item in output})
    held[f"resp_{tag}"] = history(request.body, held) + output
    read_tokens = len(request.raw) // 4
    return {
        "id": f"resp_{tag}",
        "object": "response",
        "created_at": 1_700_000_000,
        "status": "completed",
        "model": request.body["model"],
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 10,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read_tokens + 10,
        },
    }


def events(request, response):
    for number, (name, fields) in enumerate(_happenings(response)):
        yield {"type": f"response.{name}", "sequence_number": number} | fields


def _happenings(response):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": opening}
    for index, item in enumerate(response["output"]):
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        started = item | empty | {"status": "in_progress"}
        yield "output_item.added", {"output_index": index, "item": started}
        place = {"item_id": item["id"], "output_index": index}
        if item["type"] == "message":
            [part] = item["content"]
            place["content_index"] = 0
            yield "content_part.added", place | {"part": part | {"text": ""}}
            for piece in pieces(part["text"]):
                yield "output_text.delta", place | {"delta": piece, "logprobs": []}
            yield "output_text.done", place | {"text": part["text"], "logprobs": []}
            yield "content_part.done", place | {"part": part}
        elif item["type"] == "function_call":
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", place | {"delta": piece}
            whole = {"name": item["name"], "arguments": item["arguments"]}
            yield "function_call_arguments.done", place | whole
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}
