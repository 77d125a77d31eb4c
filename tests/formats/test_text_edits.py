import codecs

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from harness_tui.encoding import decode
from harness_tui.errors import ToolError
from harness_tui.formats.text_edits import replace, rewrite


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\nc\r\n"),
        (b"a\nb\r\nc\nd\n", "a\nb\nc", "a\nb\nx\nc", b"a\nb\r\nx\r\nc\nd\n"),
        (b"a\nb\r\n", "b", "b\nx", b"a\nb\r\nx\r\n"),
        (b"a\rb\r", "a\nb", "x\ny", b"x\ry\r"),
        (b"a\nb", "b", "c", b"a\nc"),
        (b"a", "a", r"$1 \1 & \g<0>", rb"$1 \1 & \g<0>"),
        (b"caf\xc3\xa9 \xff x", "x", "y", b"caf\xc3\xa9 \xff y"),
    ],
)
def test_only_the_edited_bytes_change(before, old, new, after):
    assert replace("f", before, old, new, False) == after


@pytest.mark.parametrize(
    ("mark", "codec", "word"),
    [
        (codecs.BOM_UTF8, "utf-8", "café"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "café"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "café"),
        (b"", "utf-16-le", "café"),
        (b"", "latin-1", "die größe der datei prüfen"),
        (b"", "cp1252", "le “café” coûte 2 € à Paris"),
        (b"", "gbk", "你好世界"),
        (b"", "gbk", "这是一个用中文写的注释，用来测试文件的编码"),
        (b"", "cp932", "これは日本語のコメントです"),
        (b"", "cp1251", "это комментарий на русском языке"),
    ],
)
def test_a_file_is_read_and_saved_in_its_own_encoding(mark, codec, word):
    data = mark + f"# {word}\r\nx = 1\r\n".encode(codec)
    assert decode(data) == f"# {word}\r\nx = 1\r\n"
    assert replace("f", data, "x = 1", f"x = '{word}'", False) == mark + f"# {word}\r\nx = '{word}'\r\n".encode(codec)
    assert rewrite("f", data, f"{word}\n") == mark + f"{word}\r\n".encode(codec)


@pytest.mark.parametrize(
    ("data", "old", "new", "message"),
    [
        (b"caf\xe9 x", "x", "你", "cannot hold"),
        (b"def f():\n\treturn 1\n", "def f():\n    return 1", "x", "(?s)line 1; the file has tabs where.*\treturn 1"),
        (b"a\nb\na\n", "a", "x", "2 times .* lines 1, 3"),
        (b"\0\1\2", "a", "x", "binary"),
        (b"a", "", "x", "must not be empty"),
    ],
)
def test_an_edit_that_cannot_be_made_says_why(data, old, new, message):
    with pytest.raises(ToolError, match=message):
        replace("f", data, old, new, False)


@given(st.binary().filter(lambda b: b"\0" not in b and not b.startswith((b"\xff\xfe", b"\xfe\xff"))))
def test_any_bytes_around_an_edit_survive(noise):
    data = noise + b" \n<<old>>\n" + noise
    assume(decode(data))
    assert replace("f", data, "<<old>>", "<<new>>", True) == data.replace(b"<<old>>", b"<<new>>")


def test_a_wrong_guess_never_makes_an_edit_mix_two_encodings():
    english = "/* Returns the number of rows that were read from the file. */\nint rows(void);\n" * 40
    data = f"{english}/* сумма */\nint x;\n".encode("koi8-r")
    assert replace("f", data, "int x;", "int y;", False) == data.replace(b"int x;", b"int y;")
    with pytest.raises(ToolError, match="cannot hold"):
        replace("f", data, "int x;", "/* итог */", False)
