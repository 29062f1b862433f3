"""Reading the files that users write, and writing ours whole or not at all."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml

from veto_core.errors import BadInput
from veto_core.formats.jsonio import as_text, loads_strict

MAX_FILE_BYTES = 64 * 2**20
MAX_YAML_NODES = 2_000_000
MAX_YAML_DEPTH = 100
OWNER_ONLY = 0o600

# What a parser stumbles on without naming it, by the line at which it stops.
_FENCE = {r"^\s*```": "Remove the lines with ``` around the text."}
_YAML_MENDS = _FENCE | {r"\t": "Indent with spaces, not tabs."}
_JSON_MENDS = _FENCE | {r"^\s*(//|/\*|#)": "JSON has no comments. Remove it."}

_remembered: ContextVar[dict[str, bytes]] = ContextVar("remembered")


@contextmanager
def remembering(files: dict[str, bytes]) -> Iterator[None]:
    """Meanwhile a file is read from `files`, by its path. One that is not there yet is added."""
    token = _remembered.set(files)
    try:
        yield
    finally:
        _remembered.reset(token)


def user_path(text: str) -> Path:
    """A path as a user wrote it. A `~name` that is nobody's home stays as it is."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def read_bytes(path: Path) -> bytes:
    files = _remembered.get({})
    if str(path) not in files:
        try:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise BadInput(f"{path}: {error.strerror}. Check the path.") from None
        if len(data) > MAX_FILE_BYTES:
            raise BadInput(f"{path}: larger than {MAX_FILE_BYTES >> 20} MiB. Split it up.")
        files[str(path)] = data
    return files[str(path)]


def read_text(path: Path) -> str:
    """A text file in UTF-8 or UTF-16, with its line ends made `\\n`."""
    data = read_bytes(path)
    try:
        text = as_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}: line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    if not (text := read_text(path)).strip():
        raise BadInput(f"{path}: the file is empty. Write it again.")
    try:
        return loads_strict(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        mend = _mend(text, error.lineno, _JSON_MENDS) or "Fix it there."
        if text[: error.pos].rstrip().endswith(",") and text.startswith(("}", "]"), error.pos):
            mend = "Remove the comma after the last item."
        raise BadInput(f"{path}: {place}: not JSON ({error.msg}). {mend}") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}. Fix that.") from None


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path), str(path))


def parse_yaml(text: str, source: str) -> Any:
    """YAML as JSON's values. Dates, `no` and `007` stay the text that the user typed."""
    try:
        loader = _Loader(text)
        node = loader.get_single_node()
        if node is None:
            return None
        _check(node, {}, 0)
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fault = f"not valid YAML: {error.problem}. {_mend(text, line, _YAML_MENDS)}"
        raise BadInput(f"{source}: line {line}: {fault.rstrip()}") from None
    except yaml.YAMLError:
        raise BadInput(f"{source}: holds a control character. Remove it.") from None
    except RecursionError:
        raise BadInput(f"{source}: nested more than {MAX_YAML_DEPTH} deep. Flatten it.") from None
    except (ValueError, LookupError) as error:
        raise BadInput(
            f"{source}: not valid YAML: a value does not fit its tag ({error})."
        ) from None


def _mend(text: str, line: int, mends: dict[str, str]) -> str:
    """What to change in a text that stops parsing at `line`, where its look tells."""
    lines = text.split("\n")[:line]
    for look, mend in mends.items():
        if re.search(look, lines[-1]):
            return mend
    # A no-break space after a key makes a later line fail, not its own.
    for number, own in enumerate(lines, 1):
        if re.search(r"(^ *|:)\xa0", own):
            return f"Line {number} has a no-break space. Type a plain one."
    return ""


def write_whole(path: Path, data: bytes | str) -> None:
    """Replace a file in one step, so that a full disk or a kill leaves the old one."""
    with draft_of(path) as draft:
        draft.write_bytes(data.encode(errors="backslashreplace") if isinstance(data, str) else data)


def create_private(path: Path, data: bytes = b"") -> None:
    """A file that only its owner can read, unless one is there already. It appears whole.

    SQLite gives a database's journals the rights of the database.
    """
    if path.exists():
        return
    with suppress(FileExistsError):
        if not data:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, OWNER_ONLY))
            return
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
            draft.write(data)
            os.fsync(draft.fileno())
            os.link(draft.name, path)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A file to write, which replaces `path` in one step if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_JSON_TAGS = {_TAG + name for name in (*_SCALARS, "str", "seq", "map")}


class _Loader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml's parser for speed, under Python's composer: libyaml's crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)

    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(_TAG + name, re.compile(f"(?:{form})$")) for name, form in _SCALARS.items()]
    }


def _check(node: yaml.Node, sizes: dict[int, int], depth: int) -> int:
    """A node's size with its aliases spelled out. Refuses bombs, loops and repeated keys."""
    if id(node) in sizes:
        return sizes[id(node)]
    if depth > MAX_YAML_DEPTH:
        raise _fault(node, f"it is nested more than {MAX_YAML_DEPTH} deep, or holds itself")
    if node.tag not in _JSON_TAGS:
        raise _fault(node, f"the tag {node.tag} is not supported; remove it")
    children: list[yaml.Node] = []
    if isinstance(node, yaml.SequenceNode):
        children = node.value
    elif isinstance(node, yaml.MappingNode):
        _make_keys_text(node)
        children = [value for _, value in node.value]
    size = 1 + sum(_check(child, sizes, depth + 1) for child in children)
    if size > MAX_YAML_NODES:
        raise _fault(node, f"its aliases spell out to more than {MAX_YAML_NODES:,} values")
    sizes[id(node)] = size
    return size


def _make_keys_text(mapping: yaml.MappingNode) -> None:
    seen: set[str] = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault(key, "a key must be plain text; put quotes around text that holds braces")
        if key.tag == _TAG + "merge":
            continue
        if key.value in seen:
            raise _fault(key, f'the key "{key.value}" stands twice; keep one')
        seen.add(key.value)
        key.tag = _TAG + "str"


def _fault(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
