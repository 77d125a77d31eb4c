import contextlib
import subprocess
import sys

import chardet
import pytest

from harness_tui import encoding

TEXTS = (
    "plain = 1\n",
    "Der Bär aß süße Äpfel, und die Vögel flogen über die Straße.\n",
    "Съешь же ещё этих мягких французских булок, да выпей чаю.\n",
    "これは日本語の文章です。C:\\DOS を開いてください。\n",
    "這是一段用來測試的中文文字，請打開檔案。\n",
    "이것은 시험을 위한 한국어 문장입니다.\n",
)


@pytest.mark.parametrize("text", TEXTS)
def test_an_encoding_is_the_one_that_the_librarys_public_call_finds(text):
    samples = []
    for codec in encoding._CANDIDATES:
        with contextlib.suppress(UnicodeEncodeError):
            samples.append((text * 3).encode(codec))
    assert len(samples) > 8
    for data in samples:
        options = {"include_encodings": encoding._CANDIDATES, "no_match_encoding": "utf-8", "compat_names": False}
        public = chardet.detect(data, **options)["encoding"]
        assert encoding.decode(data) == (public and data.decode(public, "surrogateescape"))


def test_utf_8_loads_no_tables_of_languages():
    code = """import chardet, tracemalloc; from harness_tui.encoding import decode
tracemalloc.start(); decode("süß".encode()); print(tracemalloc.get_traced_memory()[1])"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 5e6
