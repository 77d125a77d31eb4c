"""The least agent that Toad will talk to. It relays the scripted server's stream."""

import json
import os
import sys
import urllib.request


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "session/prompt":
        text = "".join(block.get("text", "") for block in request["params"]["prompt"])
        body = json.dumps({"stream": True, "messages": [{"role": "user", "content": text}]}).encode()
        for event in urllib.request.urlopen(f"{os.environ['HARNESS_BASE_URL']}/chat/completions", body):
            if event.startswith(b"data: {") and (piece := json.loads(event[6:])["choices"][0]["delta"].get("content")):
                update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": piece}}
                send(method="session/update", params={"sessionId": "s", "update": update})
    if "id" in request and "method" in request:
        result = {
            "protocolVersion": 1,
            "agentCapabilities": {},
            "authMethods": [],
            "sessionId": "s",
            "stopReason": "end_turn",
        }
        send(id=request["id"], result=result)
