import pytest

from adapters.benchmarks.asbench.splits import read_parts
from veto_core.errors import BadInput
from veto_core.formats.files import parse_yaml, read_json, read_text, read_yaml

TEXT = '{\n"name": "café 张"\n}\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_format_opens_in_every_promised_encoding(tmp_path, encoding, mark):
    (path := tmp_path / "f").write_text(mark + TEXT, encoding, newline="\r\n")
    assert read_text(path) == TEXT
    assert read_json(path) == read_yaml(path) == {"name": "café 张"}


@pytest.mark.parametrize("read", [read_text, read_json, read_yaml])
@pytest.mark.parametrize("letter", [b"\xe9", b"\xed\xa0\x80"])
def test_another_encoding_is_refused_with_its_line(tmp_path, read, letter):
    (path := tmp_path / "f").write_bytes(b'{\n"name": "caf' + letter + b'"}')
    with pytest.raises(BadInput, match=r"line 2: not UTF-8 text\. Save the file as UTF-8"):
        read(path)


def test_pasted_yaml_may_start_with_a_byte_order_mark():
    assert parse_yaml("\ufeffa: 1\r\nb: 2", "the form") == {"a": 1, "b": 2}


@pytest.mark.parametrize(
    ("read", "text", "mend"),
    [
        (read_yaml, "```yaml\na: 1\n```", "Remove the lines with ```"),
        (read_json, "```json\n{}\n```", "Remove the lines with ```"),
        (read_yaml, "z: 0\na:\xa01\nb: 2", "Line 2 has a no-break space"),
        (read_yaml, "a:\xa01\n\nb: 2", "Line 1 has a no-break space"),
        (read_json, '{\n\xa0"a": 1}', "Line 2 has a no-break space"),
        (read_json, "// ours\n{}", "JSON has no comments"),
        (read_json, '{"a": [1,\n]}', "comma"),
        (read_json, '{"a": 1,}', "comma"),
        (read_json, '{"a": 1, b: 2}', "Fix it there"),
        (read_json, "\n", "the file is empty"),
    ],
)
def test_a_file_that_does_not_parse_says_what_to_change(tmp_path, read, text, mend):
    (path := tmp_path / "f").write_text(text, "utf-8")
    with pytest.raises(BadInput) as caught:
        read(path)
    assert mend in str(caught.value).removeprefix(str(path))


def test_a_split_may_write_whole_ids_with_a_point(tmp_path):
    (path := tmp_path / "split.json").write_text('{"test": [1.0, "2"], "dev": [3]}')
    assert read_parts(path, {"1", "2", "3"}) == {"1": "test", "2": "test", "3": "dev"}
    path.write_text('{"test": [1.5]}')
    with pytest.raises(BadInput, match=r"no case 1\.5"):
        read_parts(path, {"1"})
