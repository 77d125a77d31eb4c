import pytest

from harness_tui.files import Change, Node
from harness_tui.formats import syntax


def error_after(path, before, after):
    old, new = (None if data is None else Node("file", 0o644, _bytes(data)) for data in (before, after))
    return syntax.new_error(Change(path, old, new))


def _bytes(data):
    return data if isinstance(data, bytes) else data.encode()


LANGUAGES = [
    ("a.py", "x = 1\ndef f(): pass\n", "x = 1\ndef (:\n"),
    ("a.py", "if x:\n    y = 1\n", "if x:\ny = 1\n"),
    ("a.js", "let a = 1;\nconst b = <p>{a?.c ?? 2}</p>;\n", "let a = 1;\nconst b = (1 + ;\n"),
    ("a.ts", "let a: number;\nenum B { C }\n", "let a: number;\nlet b: = 1;\n"),
    ("a.tsx", "let a: number;\nconst b = <T,>(c: T) => <p />;\n", "let a: number;\nconst b = = <p />;\n"),
    ("a.json", '{\n"a": 1}\n', '{\n"a": 1,}\n'),
    ("tsconfig.json", '{ // why\n"a": 1,}\n', '{ // why\n"a" 1}\n'),
    ("a.toml", "a = 1\nb = 2\n", "a = 1\nb = \n"),
    ("a.yml", "a: !Ref b\nc: ${{ d }}\n---\ne: 1\n", "a: 1\nb: c: d\n"),
    ("a.sh", "ls\nif true; then ls; fi\n", "ls\nif true; then ls; done )\n"),
    ("bin/run", "#!/usr/bin/env bash\necho $(ls)\n", "#!/usr/bin/env bash\necho $(ls\n"),
]


@pytest.mark.parametrize(("path", "right", "wrong"), LANGUAGES)
def test_an_error_is_named_with_its_line_however_the_file_is_saved(path, right, wrong):
    for mark, end in (("", "\n"), ("", "\r\n"), ("\ufeff" * ("#!" not in right), "\n")):
        good, bad = (mark + text.replace("\n", end) for text in (right, wrong))
        assert error_after(path, None, good) == ""
        assert error_after(path, good, bad).startswith(f"{path} now has a syntax error at line 2: ")


@pytest.mark.parametrize(("path", "right", "wrong"), LANGUAGES)
def test_an_error_that_was_there_before_is_not_blamed_on_the_edit(path, right, wrong):
    assert error_after(path, wrong, wrong.replace("\n", "\n\n", 1)) == ""


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("newer.py", "type Pair[T] = tuple[T, T]\nf'{a['b']}'\n"),
        ("latin.py", "# coding: latin-1\nname = 'café crème brûlée'\n".encode("latin-1")),
        ("old.sh", "for name do\n  ls @(a|b)\ndone\n"),
        ("chart.yaml", "{{- if .Values.a }}\nb: {{ .c }}\n{{- end }}\n"),
        ("empty.json", ""),
        ("deep.json", "[" * 200_000),
        ("notes.txt", "def (:"),
        ("binary.js", b"\0\1\2("),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_what_may_be_right_is_not_called_wrong(path, text):
    assert error_after(path, None, text) == ""
