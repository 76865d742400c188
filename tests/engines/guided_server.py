"""A rollout server for verl that samples from real vLLM, and logs each turn as vLLM gave it.

The model cannot call tools, so vLLM is told the text of each turn. It still chooses the ids that spell it,
and gives their log-probabilities among those that could. An episode's plan is its first query's last word.
"""

import json
import re
from collections import Counter

import aiohttp
from verl.workers.rollout.replica import TokenOutput

import searchenv
from searchenv import ToolCall

PLANS = ["hit", "miss", "prune", "down"]
DOOMED = ["lone", "down", "down", "down"]  # the first group in training, which is left with no baseline


class GuidedServer:
    def __init__(self, url, config, validation, log):
        self._url, self._env, self._validation, self._log = (
            url,
            searchenv.Environment(config),
            validation,
            log,
        )
        self._started, self._doomed, self._version = Counter(), None, None

    def set_version(self, version):
        self._version = version

    async def generate(self, request_id, prompt_ids, sampling_params, **media):
        chat = self._env.chat
        text = chat.codec.decode(prompt_ids)
        task = next(task for task in self._env.tasks if task.question in text)
        plan = self._plan(task, text)
        call = await self._call(task, plan, text)
        body = sampling_params | {
            "prompt": prompt_ids,
            "logprobs": 0,
            "return_token_ids": True,
            "structured_outputs": {"choice": [chat.codec.decode(chat.write([call])[:-1])]},
        }
        async with aiohttp.request("POST", f"{self._url}/v1/completions", json=body) as reply:
            assert reply.ok, await reply.text()
            (choice,) = (await reply.json())["choices"]
        ids, logprobs = choice["token_ids"], choice["logprobs"]["token_logprobs"]
        with open(self._log, "a") as log:
            print(json.dumps({"task": task.id, "plan": plan, "turn": [prompt_ids, ids, logprobs]}), file=log)
        extra = {"global_steps": self._version}
        return TokenOutput(token_ids=ids, log_probs=logprobs, stop_reason="completed", extra_fields=extra)

    def _plan(self, task, text):
        if begun := re.search(rf' ({"|".join(PLANS + DOOMED)})", "limit"', text):
            return begun[1]
        if task.id == self._validation:
            return "hit"
        self._doomed = self._doomed or task.id
        group, sibling = divmod(self._started[task.id], len(PLANS))
        self._started[task.id] += 1
        return (DOOMED if (task.id, group) == (self._doomed, 0) else PLANS)[sibling]

    async def _call(self, task, plan, text):
        turn, shown = text.count("<|im_start|>assistant") - 1, re.findall(r'<doc id="(\d+)', text)
        if turn == 0:
            (gold,) = await self._env.backend.fetch(task.gold[0].documents[:1])
            return ToolCall("search", {"query": f"{gold.title} {plan}", "limit": 2})
        if plan == "down":
            raise ConnectionError("the engine is down")
        if plan == "prune" and turn == 1:
            return ToolCall("prune", {"ids": shown[1:]})
        return ToolCall("report_helpful_ids", {"ids": [] if plan == "miss" else shown[:1]})
