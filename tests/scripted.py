"""A scripted model behind an OpenAI-compatible server on loopback. It is no real model."""

import json
import math
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from random import Random


@dataclass
class Raw:
    """A reply given as it goes on the wire."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def completion(content, finish_reason="stop", prompt_tokens=50, completion_tokens=10):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return Raw(200, {"choices": [choice], "usage": usage})


def with_log_probs(tokens):
    """A reply from (token, its alternatives) pairs, in which a token is its first alternative."""
    content = [
        {
            "token": token,
            "logprob": tops[0][1],
            "top_logprobs": [{"token": top, "logprob": value} for top, value in tops],
        }
        for token, tops in tokens
    ]
    reply = completion("".join(token for token, _ in tokens))
    reply.body["choices"][0]["logprobs"] = {"content": content}
    return reply


class ScriptedServer(ThreadingHTTPServer):
    """`script` maps a chat request to a reply's text, or to a `Raw` reply."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, script, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script
        self.routes = {"/v1/models": lambda body: Raw(200, {"data": []})}
        self.requests = []
        self.headers_seen = []
        self.queries = []
        self.stopped = False
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.stopped = True
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if server.stopped:
            self.close_connection = True
            return
        server.headers_seen.append({name.lower(): value for name, value in self.headers.items()})
        path, _, query = self.path.partition("?")
        server.queries.append(query)
        if path == "/v1/chat/completions":
            server.requests.append(body)
            reply = server.script(body)
        else:
            reply = server.routes.get(path, lambda body: error(404, "not found"))(body)
        if not isinstance(reply, Raw):
            reply = completion(reply)
        content = json.dumps(reply.body).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            headers = {"Content-Type": "application/json", "Content-Length": len(content)}
            for name, value in (headers | reply.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


def prompt_of(body):
    return body["messages"][0]["content"]


def program(value):
    return f"```python\ndef value():\n    return {value}\n```"


def landscape(step):
    """A script from `step(parent values, rng)`, which gives the child's value."""

    def script(body):
        parents = [float(value) for value in re.findall(r"return (-?[\d.]+)\n", prompt_of(body))]
        return program(f"{step(parents, Random(body['seed'])):.6f}")

    return script


climbing = landscape(lambda parents, rng: max(parents, default=1) + rng.uniform(0, 1))
plateau = landscape(lambda parents, rng: 10 + rng.uniform(0, 0.1))


def classifier(body):
    """Proposes at random, and labels an item better the more of its exemplars say `clear`."""
    prompt = prompt_of(body)
    if prompt.startswith("We are choosing"):
        rng, options = Random(body["seed"]), re.findall(r"(?m)^(\d+)\. ", prompt)
        if "Replace" in prompt:
            return f"Replace {rng.choice(options[:4])} with {rng.choice(options[4:])}."
        return ", ".join(rng.sample(options, 4))
    *shots, item = re.findall(r"Text: (.*)", prompt)
    skill = 0.3 + 0.17 * sum("clear" in shot for shot in shots)
    right = Random(item).random() < skill
    return "It is yes." if ("sunny" in item) == right else "No"


def biased(body):
    """Sees the weather a little, and leans towards the label that the exemplars show most."""
    prompt = "\n".join(message["content"] for message in body["messages"])
    if prompt.startswith("We are choosing"):
        return classifier(body)
    *shots, item = re.findall(r"\w+ \w+ day \d+", prompt)
    lean = 1.5 + 0.8 * sum(1 if "sunny" in shot else -1 for shot in shots)
    logit = lean + (0.5 if "sunny" in item else -0.5) + Random(item).gauss(0, 0.2)
    yes, no = ("yes", -math.log1p(math.exp(-logit))), ("no", -math.log1p(math.exp(logit)))
    tops = [yes, no] if logit > 0 else [no, yes]
    return with_log_probs([(tops[0][0], tops)])


def as_vllm(server, label_logits=True):
    """Adds vLLM's routes, with a token for each character and a liking for low code points."""

    def completions(body):
        ids = body["logprob_token_ids"] if label_logits else [0]
        if len(ids) > 128:
            return error(400, "too many token ids")
        top = {f"token_id:{token}": -token / 10 for token in ids}
        choices = [
            {"index": n, "logprobs": {"top_logprobs": [top]}} for n in range(len(body["prompt"]))
        ]
        return Raw(200, {"choices": choices, "usage": {"prompt_tokens": 7, "completion_tokens": 1}})

    def tokenize(body):
        turns = "".join(f"<{turn['role']}>{turn['content']}." for turn in body.get("messages", ()))
        text = body.get("prompt", turns + "<assistant>" * body.get("add_generation_prompt", 0))
        return Raw(200, {"tokens": list(map(ord, text)), "max_model_len": 4096})

    server.routes |= {
        "/v1/models": lambda body: Raw(200, {"data": [{"id": "scripted", "owned_by": "vllm"}]}),
        "/tokenize": tokenize,
        "/v1/completions": completions,
    }
    return server
