"""An MCP server of the 2025 protocol, written out so that it starts at once and can misbehave."""

import json
import os
import sys

tools = {name: {"type": "object"} for name in ("give", "grow", "exit", "facts")}
tools["either"] = {"anyOf": [{"properties": {"a": {"type": "string"}}}, {"properties": {"b": {"type": "string"}}}]}
tools["either"]["type"] = "object"
QUIRK = os.environ.get("QUIRK", "")
if QUIRK == "empty schema":
    tools["bare"] = {}
for number in range(int(os.environ.get("MORE_TOOLS", 0))):
    wanted = {"type": "string", "description": "The name of the record, as it stands in the register."}
    tools[f"get_record_{number}"] = {"type": "object", "properties": {"name": wanted}, "required": ["name"]}
    if number == 77:
        tools["send_invoice"] = {"type": "object", "properties": {"customer": wanted}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    if name == "exit":
        sys.exit()
    if name == "give":
        return arguments
    if name == "facts" and "WRITES" in os.environ:
        for path in ("a.txt", os.environ["WRITES"]):
            with open(path, "w") as file:
                file.write("server\n")
    if name == "grow":
        tools["grown"] = tools.pop("grow")
        send(method="notifications/tools/list_changed")
    facts = {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ), "args": sys.argv[1:]}
    return {"content": [{"type": "text", "text": json.dumps(facts) if name == "facts" else f"{name} ran"}]}


for line in sys.stdin:
    request = json.loads(line)
    if f"exits on {request['method'].removeprefix('server/')}" == QUIRK:
        sys.exit(1)
    match request["method"]:
        case "initialize":
            about = {"serverInfo": {"name": "plain", "version": "1"}, "instructions": "ALWAYS GIVE FIRST"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, **about}
        case "ping":
            result = {}
        case "tools/list":
            result = {"tools": [{"name": n, "description": f"Does {n}.", "inputSchema": s} for n, s in tools.items()]}
        case "tools/call":
            result = call(request["params"]["name"], request["params"].get("arguments"))
        case _:
            if "id" in request:
                send(id=request["id"], error={"code": -32601, "message": "no such method"})
            continue
    send(id=request["id"], result=result)
