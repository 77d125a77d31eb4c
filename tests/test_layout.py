import ast
from collections import Counter
from pathlib import Path

SOURCES = list((Path(__file__).parents[1] / "harness_tui").rglob("*.py"))


def test_no_folder_holds_over_20_source_files():
    assert [folder for folder, files in Counter(path.parent for path in SOURCES).items() if files > 20] == []


def test_no_two_classes_share_a_name():
    tops = (node for path in SOURCES for node in ast.parse(path.read_text()).body)
    names = Counter(node.name for node in tops if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1] == []
