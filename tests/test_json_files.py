"""Files of one JSON object, as `--schema` and `--profile` take, however they were saved."""

import pytest

from gaze import InputError, Profile
from gaze.core.util.files import json_lines, read_json_object

TEXT = '{\n  "title": "naïve ```",\n  "enum": [1, 2]\n}\n'


def read(content, folder):
    (file := folder / "schema.json").write_bytes(content)
    return read_json_object(file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("form", ["{}", "```json\n{}```\n"])
def test_every_way_of_saving_gives_the_same_object(form, encoding, tmp_path):
    content = form.format(TEXT).replace("\n", "\r\n").encode(encoding)
    assert read(content, tmp_path) == {"title": "naïve ```", "enum": [1, 2]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("text", ["5 µm", "±2°", "½ × ¾", "é", "“a” €", "charset=cp1252 ö"])  # noqa: RUF001
def test_symbols_are_not_mistaken_for_another_encoding(text, encoding, tmp_path):
    assert read(f'{{"a": "{text}"}}'.encode(encoding), tmp_path) == {"a": text}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("глиома", "cp1251"), ("obrzęk", "cp1250"), ("5 µm", "cp1252"), ("髄膜腫", "cp932")],
)
def test_a_code_page_is_refused_with_the_way_to_save_it(text, encoding, tmp_path):
    with pytest.raises(InputError, match=r"see line 2\)\. Save it as UTF-8.*CSV UTF-8"):
        read(f'{{\n"a": "{text}"}}'.encode(encoding), tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("2]", "2,]"), "no comma may follow the last item at line 3"),
        ("```\n" + TEXT.replace("2]", "2,]") + "```", "no comma .* at line 4"),
        ("// mine\n" + TEXT, "JSON has no comments at line 1"),
        (TEXT.replace('"enum"', "'enum'"), "straight double quotes"),
        (TEXT.replace('"enum"', "“enum”"), "straight double quotes"),
        (TEXT.replace("2", "True"), "writes true, false and null"),
        (TEXT.replace("  ", "\xa0"), "no-break space"),
        (TEXT.replace("enum", "title"), "the key 'title' twice"),
        (TEXT.replace("enum", "\0"), "line 3 has a NUL"),
        (TEXT[:16], "Unterminated string starting at line 2"),
        ("[1]", "must hold one JSON object"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_slip_is_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(text.encode(), tmp_path)


@pytest.mark.parametrize("form", [str, str.encode])
def test_json_lines_are_numbered_and_a_bad_one_is_left_to_the_caller(form):
    bad, lines = {}, map(form, ['{"a": 1}\r\n', "\n", "[1,]\n", "2"])
    assert list(json_lines(lines, bad.__setitem__)) == [(1, {"a": 1}), (4, 2)]
    assert bad == {3: "no comma may follow the last item"}


def test_a_profile_gets_whole_numbers_however_they_were_written(tmp_path):
    profile = Profile(**read(b'{"max_images": 4.0, "attempts": "2"}', tmp_path))
    assert repr((profile.max_images, profile.attempts)) == "(4, 2)"
