"""Tokenizers' summaries in the user's cache, each under a hash of all that went into making it."""

import json
import os
from contextlib import suppress
from pathlib import Path

import xxhash

from searchenv.chat.summary import Summary
from searchenv.core.extras import installed_version
from searchenv.core.files import cache_folder, write_whole

KEPT = 16
MOST_HASHED_BYTES = 256 << 20
_CONVERTERS = ("sentencepiece", "protobuf", "tiktoken", "mistral-common")
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".distcp", ".gguf", ".onnx", ".h5", ".msgpack")
_CHECKSUM_BYTES = 16
# Read on import, so that it is the code that runs even if searchenv is upgraded under this process.
_OUR_CODE = [
    xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.py"))
]


def key_of(name: str) -> str | None:
    """None if we cannot tell when the tokenizer has changed."""
    import tokenizers
    import transformers

    versions = [transformers.__version__, tokenizers.__version__, *map(installed_version, _CONVERTERS)]
    if any("dev" in version for version in versions):  # its code changes under one number
        return None
    if (folder := _folder_of(name)) is None:
        return None
    try:
        files = _files_of(folder)
        if sum(path.stat().st_size for path in files) > MOST_HASHED_BYTES:
            return None
        contents = [(str(path), xxhash.xxh3_128_hexdigest(path.read_bytes())) for path in files]
    except (OSError, ValueError, AttributeError):
        return None
    # The name counts too, since transformers repairs some tokenizers by it.
    return xxhash.xxh3_128_hexdigest(ascii((name, versions, contents, _OUR_CODE)).encode())


def read(key: str) -> Summary | None:
    path = cache_folder("tokenizers", key)
    try:
        data = path.read_bytes()
    except OSError:
        return None
    checksum, body = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    if checksum != xxhash.xxh3_128_digest(body):
        return None
    with suppress(OSError):  # those that were used last are kept
        os.utime(path)
    return Summary.from_bytes(body)


def write(key: str, summary: Summary) -> None:
    cache = cache_folder("tokenizers")
    with suppress(OSError, TypeError):  # without a cache, or a JSON form, each process makes its own
        body = summary.to_bytes()
        cache.mkdir(parents=True, exist_ok=True)
        write_whole(cache / key, xxhash.xxh3_128_digest(body) + body)
        entries = sorted(cache.glob("[!.]*"), key=os.path.getmtime)  # not another process's draft
        for path in entries[:-KEPT]:
            path.unlink()


def _folder_of(name: str) -> Path | None:
    """For a hub name, the download of the commit that the name stands for now."""
    folder = Path(name).expanduser()
    if os.path.isdir(folder):
        return folder.absolute()
    from transformers.utils import cached_file

    try:
        return Path(cached_file(name, "tokenizer_config.json")).parent
    except Exception:  # loading it will say what is wrong
        return None


def _files_of(folder: Path) -> list[Path]:
    """All that transformers could read. The config may point to files elsewhere."""
    paths = [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
    paths = [path for path in paths if path.suffix not in _WEIGHTS]
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    for setting, value in config.items():
        if setting.endswith("_file") and isinstance(value, str):
            paths += [Path(value), folder / value]
    return sorted(filter(os.path.isfile, paths))
