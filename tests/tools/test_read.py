import base64
import io
import json
import re

import pytest
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from harness_tui.errors import ToolError
from harness_tui.formats import excerpt, notebooks
from harness_tui.protocol import events
from tests.support.files import png
from tests.support.model import bash, call

CELLS = [
    {"cell_type": "markdown", "metadata": {}, "source": ["# Café"]},
    {
        "cell_type": "code",
        "source": ["x = 1\n", 'print("x", x)'],
        "outputs": [{"text": ["x = 1\n"]}, {"data": {"image/png": "QUJD" * 500, "text/plain": ["<Figure>"]}}],
    },
]


def pdf(*pages, password=""):
    def names(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, drawing = writer.add_blank_page(200, 200), DecodedStreamObject()
        drawing.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.update(names(Resources=names(Font=names(F=font))))
        page.replace_contents(drawing)
    if password:
        writer.encrypt(password)
    writer.write(made := io.BytesIO())
    return made.getvalue()


def shown(name, data, offset=1, limit=2000):
    return excerpt.show(name, data, len(data), offset, limit)


def test_an_image_reaches_each_provider(world, provider):
    world.write("shot.png", png())
    world.model.calls("read", path="shot.png")
    assert world.ask("look").returncode == 0
    assert "8×8 pixels" in world.model.heard
    assert base64.b64encode(png())[:30].decode() in world.model.heard


def test_a_photo_is_turned_upright_and_a_format_that_providers_lack_is_converted():
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 10)).save(photo := io.BytesIO(), "JPEG", exif=turned)
    Image.new("P", (40, 10)).save(bitmap := io.BytesIO(), "BMP")
    sent = [shown("a", file.getvalue()).image for file in (photo, bitmap)]
    sizes = [Image.open(io.BytesIO(base64.b64decode(image.content))).size for image in sent]
    assert (sizes, [image.media_type for image in sent]) == ([(10, 40), (40, 10)], ["image/jpeg", "image/png"])


def test_a_pdf_is_read_by_pages():
    data = pdf("First page", "", "Third page")
    assert shown("a.pdf", data, 1, 1).text == "[Page 1]\nFirst page\n[Cut: pages 1-1 of 3. Continue with offset=2.]"
    assert re.fullmatch(r"\[Page 2]\n\(No text.*scan.*\n\[Page 3]\nThird page", shown("a.pdf", data, 2).text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (png(300, 300)[:-60], "image that cannot be read"),
        (pdf("a")[:200], "PDF that cannot be read"),
        (pdf("a", password="p"), "encrypted"),
    ],
    ids=["image", "pdf", "password"],
)
def test_a_file_that_cannot_be_opened_names_the_cause(data, cause):
    with pytest.raises(ToolError, match=cause):
        shown("file", data)


def test_a_notebook_is_read_as_its_cells_or_if_it_is_broken_as_it_stands():
    lines = re.sub(r"(?m)^\d+\t", "", shown("a.ipynb", json.dumps({"cells": CELLS}).encode()).text).split("\n")
    assert lines == [
        *("[Cell 1: markdown]", "# Café", "[Cell 2: code]", "x = 1", 'print("x", x)', "[Output of cell 2]", "x = 1"),
        *("[Output of cell 2, without its image/png]", "<Figure>"),
    ]
    assert shown("a.ipynb", b"{\n<<<<<<< HEAD\n").text == "1\t{\n2\t<<<<<<< HEAD"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_edit_of_a_notebook_takes_the_text_that_read_shows_and_keeps_every_other_byte(end):
    def saved(cells):
        return json.dumps({"cells": cells}, indent=1).replace("\n", end).encode()

    edited = notebooks.replace("a.ipynb", saved(CELLS), 'x = 1\nprint("x"', 'x = 2\ny = 3\nprint("y"', False)
    assert edited == saved([CELLS[0], CELLS[1] | {"source": ["x = 2\n", "y = 3\n", 'print("y", x)']}])


@pytest.mark.parametrize(
    ("saved", "typed"),
    [("shots/at 9.41\u202fAM.txt", "shots/at 9.41 AM.txt"), ("cafe\u0301/menu.txt", "caf\u00e9/menu.txt")],
)
def test_a_name_that_only_looks_the_same_is_offered_in_a_form_that_can_be_typed(world, saved, typed):
    world.write(saved, "found")
    results = world.results(call("read", path=typed), call("edit", path=typed, old_string="a", new_string="b"))
    (offered,) = {re.search(r"but (.*) does\.", result)[1] for result in results}
    assert offered.isascii()
    assert world.results(call("read", path=offered)) == ["1\tfound"]


def test_reads_in_one_reply_run_side_by_side_but_not_past_a_change(world):
    world.write("a", "old")
    session = world.session("all")
    edit = call("edit", path="a", old_string="old", new_string="new")
    results = session.results(call("grep", pattern="old"), call("read", path="a"), edit, call("read", path="a"))
    assert (results[:2], results[3]) == (["a:1:old", "1\told"], "1\tnew")
    kinds = [type(event) for event in session.seen(events.CallBegan | events.CallEnded)]
    assert kinds[:2] == [events.CallBegan] * 2


def test_the_headings_of_cells_are_never_saved_into_a_notebook(world):
    saved = json.dumps({"cells": CELLS})
    world.write("a.ipynb", saved)
    results = world.results(
        call("edit", path="a.ipynb", old_string="# Café", new_string="# Café\n[Cell 2: code]\nz = 2"),
        call("write", path="a.ipynb", content="[Cell 1: code]\nx = 5\n"),
    )
    assert (["run a script" in result for result in results], world.read("a.ipynb")) == ([True, True], saved)


def test_a_look_at_a_part_does_not_let_the_model_overwrite_the_persons_edit(world):
    world.write("a", "line\n" * 50)
    session, write = world.session("all"), call("write", path="a", content="x")
    session.results(call("read", path="a"))
    world.write("a", "line\n" * 50 + "mine\n")
    results = session.results(call("read", path="a", limit=10), write, call("read", path="a"), write)
    assert ("changed since you read it" in results[1], results[3].startswith("Overwrote")) == (True, True)


def test_nor_does_a_command_during_which_the_person_saved(world):
    world.write("a", "old\n")
    session = world.session("all")
    waiting = bash("touch begun; until grep -q mine a; do sleep 0.02; done")
    world.model.calls_all(call("read", path="a"), waiting, call("write", path="a", content="x"))
    session.send("go")
    session.until(lambda: world.has("begun"))
    world.write("a", "mine\n")
    session.finish()
    assert ("changed since you read it" in world.model.results[-1], world.read("a")) == (True, "mine\n")


@pytest.mark.parametrize(
    ("codec", "comment"),
    [
        ("cp1250", "Zażółć gęślą jaźń, oblicza sumę"),
        ("cp1253", "Υπολογίζει το άθροισμα των αριθμών"),
        ("koi8-r", "Вычисляет сумму чисел"),
        ("euc-jp", "これは合計を計算する関数です"),
        ("euc-kr", "이 함수는 합계를 계산합니다"),
    ],
)
def test_one_comment_in_an_old_encoding_is_read_searched_and_edited_right(world, codec, comment):
    source = f"#include <stdio.h>\n/* sum: {comment} */\nint main(void) {{\n  return 0;\n}}\n"
    path = world.write("a.c", source.encode(codec))
    change = call("edit", path="a.c", old_string="return 0;", new_string=f"return 1; /* {comment} */")
    read, found, _ = world.results(call("read", path="a.c"), call("grep", pattern="sum:"), change)
    assert comment in read
    assert "which is a guess" in read
    assert comment in found
    assert path.read_bytes() == source.replace("return 0;", f"return 1; /* {comment} */").encode(codec)


@pytest.mark.parametrize("data", [b"plain", "größe".encode(), "größe".encode("utf-16"), b"# coding: latin-1\n'\xe9'"])
def test_an_encoding_that_is_known_is_not_called_a_guess(data):
    assert "guess" not in excerpt.excerpt("a.py", data, len(data), 1, 10).text


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "cp1252"])
def test_text_that_is_dense_with_colour_codes_is_read_and_edited(world, codec):
    text = 'RED = "\x1b[31m"\nRESET = "\x1b[0m\x07"  # Die Größe ändert sich später für alle.\n' * 4 + "old = 1\n"
    path = world.write("colours.py", text.encode(codec))
    shown, _ = world.results(
        call("read", path="colours.py"), call("edit", path="colours.py", old_string="old", new_string="new")
    )
    assert ("Größe" in shown, path.read_bytes()) == (True, text.replace("old", "new").encode(codec))
