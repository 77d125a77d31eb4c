import re
import subprocess
import sys
from pathlib import Path

import msgspec

from harness_tui import config
from scripts.key_page import page

ROOT = Path(__file__).parents[1]


def block(name, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)[1]


def test_the_key_page_is_the_table_of_actions():
    assert (ROOT / "docs/keys.md").read_text() == page() + "\n"


def test_the_settings_page_holds_every_setting_and_its_default():
    table = config.parse(block("settings.md", "toml").encode(), "the page")
    assert (set(table), msgspec.convert(table, config.Settings)) == (
        set(config.Settings.__struct_fields__),
        config.Settings(),
    )


def test_the_python_example_runs(world):
    done = subprocess.run(
        [sys.executable, "-c", block("scripting.md", "python")],
        cwd=world.folder,
        env=world.env,
        capture_output=True,
        text=True,
    )
    assert (done.stdout, world.has("scratch.txt")) == ("{'stdout': 'hello\\n', 'exit_code': 0}\n", False)


def test_every_link_leads_somewhere():
    for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name}: {target}"


def test_every_source_file_that_the_developers_pages_name_exists():
    for page_name in ("architecture.md", "contributing.md"):
        for name in re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / page_name).read_text()):
            assert (ROOT / "harness_tui" / name).exists() or (ROOT / name).exists(), f"{page_name}: {name}"
