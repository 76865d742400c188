"""What a user can see of episodes, corpora and runs, as JSON. The same code makes a pin and checks it.

Paths are relative: the working directory holds a release's files.
"""

import asyncio
import contextlib
import hashlib
import http.server
import io
import json
import math
import threading
from dataclasses import asdict, replace
from itertools import groupby
from pathlib import Path

import aiohttp

import searchenv
from searchenv.backends.served.server import Server
from searchenv.cli import main
from searchenv.core.record import Call
from searchenv.rewards.scoring import scorer


def differences(pinned, today, where=""):
    """Where `today` departs from `pinned`. It may have more keys."""
    if isinstance(pinned, dict) and isinstance(today, dict):
        gone = [f"{where}/{key} is gone" for key in pinned if key not in today]
        kept = (key for key in pinned if key in today)
        return gone + [
            line for key in kept for line in differences(pinned[key], today[key], f"{where}/{key}")
        ]
    if isinstance(pinned, list) and isinstance(today, list):
        for at, pair in enumerate(zip(pinned, today, strict=False)):
            if lines := differences(*pair, f"{where}/{at}"):
                return lines
        return [f"{where} had {len(pinned)} entries, and has {len(today)}"] * (len(pinned) != len(today))
    are_numbers = isinstance(pinned, float) and isinstance(today, int | float)
    same = math.isclose(pinned, today, rel_tol=1e-9, abs_tol=1e-12) if are_numbers else pinned == today
    return [] if same else [f"{where} was {pinned!r}, and is {today!r}"]


def plain(value):
    return json.loads(json.dumps(value))


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def replaying(actions):
    """A policy that samples these ids, whatever it is shown."""

    async def policy(episode):
        ids = actions[len(episode.spans)]
        return searchenv.Sample(ids, [-0.25] * len(ids))

    return policy


def start(case, **settings):
    env = searchenv.Environment(case["settings"], **settings)
    return env.token_episode(searchenv.Task.from_json(case["task"]), **case["draw"])


def play(episode, actions, spell=list):
    """Play on to the end. `spell` stands for each segment's ids."""
    limits, policy = [], replaying(actions)

    async def watched(episode):
        limits.append(episode.max_new_tokens)
        return await policy(episode)

    ended = asyncio.run(searchenv.play(episode, watched))
    return {"max_new_tokens": limits, "stop_token_ids": episode.stop_token_ids} | trajectory(ended, spell)


def trajectory(ended, spell=digest):
    segments = [
        {
            "ids": spell(segment.ids),
            "mask": [[bit, len(list(run))] for bit, run in groupby(segment.mask)],
            "logprobs": digest(segment.logprobs),
        }
        for segment in ended.segments
    ]
    kept = ("reward", "parts", "metrics", "aliases", "real_names", "failure")
    return plain(
        {"segments": segments, "spans": [asdict(span) for span in ended.spans], "draw": asdict(ended.draw)}
        | {name: getattr(ended, name) for name in kept}
        | {"record": asdict(ended.record) | {"task": digest(ended.task.to_json())}}
        | {"messages": digest(ended.messages)}
    )


def rewards(name, options, records):
    """The value and the parts of one named reward on each record."""

    async def score(url):
        one = scorer({name: options | ({"url": url, "model": "judge"} if name == "judge" else {})})
        return [await one(_record(record)) for record in records]

    with _judge() if name == "judge" else contextlib.nullcontext() as url:
        scores = asyncio.run(score(url))
    parts = {
        part: [round(own[part], 12) if part in own else None for _, own in scores] for part in scores[0][1]
    }
    return {"values": [round(value, 12) for value, _ in scores], "parts": parts}


def corpus(folder, queries):
    """Every document and task, and the results of these searches."""
    env = searchenv.Environment(corpus=folder)

    async def search(text, mode, filters=()):
        query = searchenv.Query(text, 5, mode, tuple(searchenv.Filter(*each) for each in filters))
        return [[hit.document.id, round(hit.score, 4)] for hit in await env.backend.search(query)]

    documents = asyncio.run(env.backend.fetch([document.id for document in env.backend.store]))
    return {
        "fingerprint": env.fingerprint,
        "documents": digest([[d.id, d.title, d.text, d.metadata] for d in documents]),
        "tasks": digest([task.to_json() for task in env.tasks]),
        "results": [asyncio.run(search(*query)) for query in queries],
    }


def run(folder):
    saved = searchenv.Run(folder)
    figures = command("report", folder)
    figures["warnings"] = dict.fromkeys(figures["warnings"])  # their wording is free
    groups = [list(map(trajectory, group)) for group in saved.groups()]
    return {"config": saved.config.to_json(), "groups": groups, "report": figures}


def rows(file):
    """The rows of an exported file, as its trainer's adapter gets them."""
    if file.endswith(".parquet"):
        import pyarrow.parquet

        table = pyarrow.parquet.read_table(file).to_pylist()
    else:
        table = map(json.loads, Path(file).read_text().splitlines())
    return [searchenv.Row.loads(columns.get("searchenv") or columns["prompt"]) for columns in table]


def row(given):
    easier = [task.to_json() for task in given.easier]
    return {
        "task": given.task.to_json(),
        "index": given.index,
        "validation": given.validation,
        "easier": easier,
    }


def served(folder, requests):
    """The status and the body that a server on loopback gives to each request."""

    async def ask():
        server = Server(searchenv.Environment(corpus=folder).backend, tasks=Path(folder, "tasks.jsonl"))
        replies = []
        async with server.listen("127.0.0.1", 0) as url, aiohttp.ClientSession() as session:
            for method, route, body in requests:
                async with session.request(method, url + route, json=body) as reply:
                    said = json.loads(await reply.text(), parse_float=lambda text: round(float(text), 4))
                    replies.append(
                        {"status": reply.status, "body": said if reply.ok else dict.fromkeys(said)}
                    )
        return replies

    return asyncio.run(ask())


def command(*arguments):
    """What a command prints with `--json`."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*arguments, "--json"]) == 0
    return json.loads(printed.getvalue())


def _record(fields):
    record = searchenv.Record(**fields)
    calls = [Call(*call) for call in record.calls]
    task, outcome = searchenv.Task.from_json(record.task), searchenv.Outcome(record.outcome)
    return replace(record, task=task, outcome=outcome, calls=calls)


class _Judge(http.server.BaseHTTPRequestHandler):
    """Accepts any candidate that mentions a river."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        verdict = "yes" if "river" in json.loads(asked["messages"][-1]["content"])["candidate"] else "no"
        choice = {"message": {"role": "assistant", "content": verdict}, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def _judge():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Judge) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
