"""Strict loopback doubles of vLLM 0.35 and SGLang 1.0, written from their request and reply code, and of a
hosted chat API. Unlike the real servers, they refuse a field that they do not know."""

from contextlib import contextmanager
from typing import Annotated, Literal

from aiohttp import web
from pydantic import BaseModel, Field, Json, ValidationError

from tests.backends.background import answering, in_background

Ids = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]


class Strict(BaseModel, extra="forbid", strict=True):
    pass


class Tokenize(Strict):
    model: str
    prompt: str
    add_special_tokens: bool = True


class Refusal(Exception):
    """A status and a message."""


class Double:
    """`model` maps a request to what is sampled. Each of `faults` in turn changes one reply.

    It has a `/tokenize` route once it is given `encode`.
    """

    name, key, encode = "tiny", None, None

    def __init__(self, model, context_length=16_392, decode=str):
        self.model, self.context_length, self.decode = model, context_length, decode
        self.requests, self.faults, self.peers, self.version = [], [], set(), "default"

    @contextmanager
    def serving(self):
        with in_background(answering(self._handle)) as url:
            yield url

    async def _handle(self, request):
        try:
            if self.key and request.headers.get("Authorization") != f"Bearer {self.key}":
                raise Refusal(401, f"bad key: {request.headers.get('Authorization')}")
            if (request.method, request.path) == ("GET", "/v1/models"):
                card = {"id": self.name, "owned_by": self.owner, "max_model_len": self.context_length}
                return web.json_response({"object": "list", "data": [card]})
            if (request.method, request.path) == ("POST", "/tokenize") and self.encode:
                asked = Tokenize.model_validate(await request.json())
                return web.json_response(
                    {"tokens": [1] * asked.add_special_tokens + self.encode(asked.prompt)}
                )
            if (request.method, request.path) != ("POST", self.path):
                raise Refusal(404, "Not Found")
            self.peers.add(request.transport.get_extra_info("peername"))
            self.requests.append(body := await request.json())
            reply = self.answer(self.Request.model_validate(body))
            changed = self.faults.pop(0)(reply) if self.faults else None
            changed = await changed if hasattr(changed, "__await__") else changed
            return changed if isinstance(changed, web.Response) else web.json_response(reply)
        except (Refusal, ValidationError) as error:
            status, message = error.args if isinstance(error, Refusal) else (400, str(error))
            return web.json_response({"error": {"message": message}}, status=status)

    def sample(self, context, limit, stops):
        ids = self.model(context)[:limit]
        ids = ids[: next((n for n, id in enumerate(ids, 1) if id in stops), None)]
        return ids, logprobs_of(ids), "length" if len(ids) == limit and ids[-1] not in stops else "stop"


def logprobs_of(ids):
    return [-(1 + id % 97) / 64 for id in ids]


class VLlm(Double):
    owner, path = "vllm", "/v1/completions"

    class Request(Strict):
        model: str
        prompt: Ids
        max_tokens: int = Field(16, ge=1)
        stop_token_ids: list[int] = []
        seed: Int64 | None = None
        # These default to the model's generation config, so a client must send them.
        temperature: float = Field(ge=0)
        top_p: float = Field(gt=0, le=1)
        top_k: int = Field(ge=-1)
        min_p: float = Field(ge=0, le=1)
        repetition_penalty: float
        presence_penalty: float
        frequency_penalty: float
        logprobs: int | None = None
        return_token_ids: bool = False
        return_weight_versions: bool = False
        cache_salt: str | None = None

    def answer(self, request):
        if request.model != self.name:
            raise Refusal(404, f"The model `{request.model}` does not exist.")
        room = self.context_length - len(request.prompt)
        if room < 1:
            raise Refusal(400, f"This model's maximum context length is {self.context_length} tokens.")
        ids, logprobs, reason = self.sample(
            request.prompt, min(request.max_tokens, room), request.stop_token_ids
        )
        spans = [{"version": self.version, "start": 0, "end": len(ids)}]
        choice = {
            "text": self.decode(ids),
            "finish_reason": reason,
            "logprobs": None if request.logprobs is None else {"token_logprobs": logprobs},
            "prompt_token_ids": list(request.prompt) if request.return_token_ids else None,
            "token_ids": ids if request.return_token_ids else None,
            "weight_versions": spans if request.return_weight_versions else None,
        }
        return {"choices": [choice]}

    # What tests spoil in a reply.
    ids = staticmethod(lambda reply: reply["choices"][0]["token_ids"])
    logprobs = staticmethod(lambda reply: reply["choices"][0]["logprobs"]["token_logprobs"])
    abort = staticmethod(lambda reply: reply["choices"][0].update(finish_reason="abort"))
    drop_from_prompt = staticmethod(lambda reply: reply["choices"][0]["prompt_token_ids"].pop(0))


class SGLangSampling(Strict):
    max_new_tokens: int = Field(128, ge=0)
    stop_token_ids: list[int] = []
    sampling_seed: Int64 | None = None
    temperature: float = Field(ge=0)
    top_p: float = Field(gt=0, le=1)
    top_k: Literal[-1] | Annotated[int, Field(ge=1)]
    min_p: float = Field(ge=0, le=1)
    repetition_penalty: float = Field(gt=0, le=2)


class SGLang(Double):
    owner, path = "sglang", "/generate"

    class Request(Strict):
        input_ids: Ids
        sampling_params: SGLangSampling
        return_logprob: bool = False

    def answer(self, request):
        context, params = request.input_ids, request.sampling_params
        if len(context) + params.max_new_tokens >= self.context_length:
            raise Refusal(400, "Requested token count exceeds the model's maximum context length.")
        ids, logprobs, reason = self.sample(context, params.max_new_tokens, params.stop_token_ids)
        meta = {
            "finish_reason": {"type": reason},
            "prompt_tokens": len(context),
            "weight_version": self.version,
        }
        if request.return_logprob:
            meta["output_token_logprobs"] = [[p, id, None] for p, id in zip(logprobs, ids, strict=True)]
        return {"text": self.decode(ids), "output_ids": ids, "meta_info": meta}

    ids = staticmethod(lambda reply: reply["output_ids"])
    logprobs = staticmethod(lambda reply: reply["meta_info"]["output_token_logprobs"])
    abort = staticmethod(lambda reply: reply["meta_info"].update(finish_reason={"type": "abort"}))
    drop_from_prompt = staticmethod(lambda reply: reply["meta_info"].update(prompt_tokens=7))


class Function(Strict):
    name: str = Field(min_length=1)
    arguments: Json[dict]


class Call(Strict):
    id: str
    type: Literal["function"]
    function: Function


class Message(Strict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: list[Call] = Field([], min_length=1)
    tool_call_id: str | None = None


class Hosted(Double):
    """`model` maps the messages to an assistant message's fields."""

    owner, path = "someone", "/v1/chat/completions"

    class Request(Strict):
        model: str
        messages: list[Message]
        tools: list[dict] = Field([], min_length=1)
        max_tokens: int | None = Field(None, ge=1)
        seed: Int64 | None = None
        temperature: float = 1.0
        top_p: float = 1.0

    def answer(self, request):
        asked = [call.id for message in request.messages for call in message.tool_calls]
        if asked != [message.tool_call_id for message in request.messages if message.role == "tool"]:
            raise Refusal(400, "each call needs exactly one tool message with its id")
        message = {"role": "assistant", "content": None, "tool_calls": [], "refusal": None}
        choice = {"message": message | self.model(request.messages), "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}
