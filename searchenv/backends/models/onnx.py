"""A transformer under ONNX Runtime. A text's output never depends on the texts that it is batched with.

Only texts of equal token length share a batch, so nothing is padded. A model that still mixes its rows, as
dynamic int8 quantisation does, is found out on loading and run one text at a time.
"""

import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from tokenizers import Encoding, Tokenizer

from searchenv.backends.models.source import Source
from searchenv.clients.per_loop import abandon_after_fork
from searchenv.core.errors import ConfigError
from searchenv.core.extras import require

BATCH_TOKENS = 512  # on a CPU, larger batches only miss the cache

_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")

_sessions: weakref.WeakSet[object] = weakref.WeakSet()
# Freeing a session waits for its threads, which a forked child lacks.
abandon_after_fork(lambda: list(_sessions))


class OnnxModel:
    """`threads=0` uses every core."""

    def __init__(self, source: Source, file: str, max_length: int, threads: int) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # its Linux builds report usage by default
        runtime = require("onnxruntime", extra="vectors")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = runtime.InferenceSession(str(source.need(file)), options, ["CPUExecutionProvider"])
        _sessions.add(self._session)
        self._inputs = {i.name: np.int32 if "32" in i.type else np.int64 for i in self._session.get_inputs()}
        if unknown := [name for name in self._inputs if name not in _INPUTS]:
            raise ConfigError(
                f"model {source.name}: {file} wants the input {unknown[0]!r}, which we cannot supply; "
                "use runtime 'sentence-transformers'"
            )
        outputs = {output.name: output.shape for output in self._session.get_outputs()}
        self.first_output: str = next(iter(outputs))
        # Some exports go on to pool, and then hold all the model's layers.
        pooled = self.first_output if len(outputs[self.first_output] or ()) == 2 else None
        self.pooled_output = "sentence_embedding" if "sentence_embedding" in outputs else pooled
        self._tokenizer = Tokenizer.from_file(str(source.need("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(max_length)
        self._batch_tokens = BATCH_TOKENS if self._rows_are_independent() else 1

    def run(
        self,
        texts: Sequence[str] | Sequence[tuple[str, str]],
        output: str,
        reduce: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """One row for each text or pair: `reduce` of that text's part of `output`."""
        # One by one, since the batch call starts a thread pool that does not survive a fork.
        encodings = [self._tokenizer.encode(*([text] if isinstance(text, str) else text)) for text in texts]
        by_length, rows = defaultdict(list), dict[int, np.ndarray]()
        for index, encoding in enumerate(encodings):
            by_length[len(encoding)].append(index)
        for length, indices in by_length.items():
            size = max(1, self._batch_tokens // max(length, 1))
            for start in range(0, len(indices), size):
                batch = indices[start : start + size]
                results = self._forward([encodings[index] for index in batch], output)
                rows.update(zip(batch, map(reduce, results), strict=True))
        return np.stack([rows[index] for index in range(len(texts))])

    def _forward(self, encodings: list[Encoding], output: str) -> np.ndarray:
        ids = np.array([encoding.ids or [0] for encoding in encodings])
        types = np.array([encoding.type_ids or [0] for encoding in encodings])
        values = dict(zip(_INPUTS, (ids, np.ones_like(ids), types, np.indices(ids.shape)[1]), strict=True))
        feed = {name: values[name].astype(dtype) for name, dtype in self._inputs.items()}
        return self._session.run([output], feed)[0].astype(np.float32, copy=False)

    def _rows_are_independent(self) -> bool:
        texts = ("the cat sat on a mat", "zinc 42 ? vote for ! it", "I owe you ( so much ) .")
        encodings = [self._tokenizer.encode(text) for text in texts]
        shortest = min(map(len, encodings))
        for encoding in encodings:
            encoding.truncate(shortest)
        alone = [self._forward([encoding], self.first_output)[0] for encoding in encodings]
        return np.array_equal(self._forward(encodings, self.first_output), alone)
