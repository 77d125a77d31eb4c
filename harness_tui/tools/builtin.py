"""The tools, one a line, in the order in which the model sees them."""

# ruff: noqa: F401, I001
from harness_tui.tools.read import Read
from harness_tui.tools.grep import Grep
from harness_tui.tools.glob import Glob
from harness_tui.tools.edit import Edit
from harness_tui.tools.write import Write
from harness_tui.tools.delete import Delete
from harness_tui.tools.apply_patch import ApplyPatch
from harness_tui.tools.bash import Bash
from harness_tui.tools.todo import SetTodos
from harness_tui.tools.ask import Ask
from harness_tui.tools.explore import Explore
from harness_tui.tools.fetch import Fetch
from harness_tui.tools.job import CheckJob
from harness_tui.tools.skill import Skill
from harness_tui.tools.mcp import McpCall
