"""The tools, one a line, in the order in which the model sees them."""

# ruff: noqa: F401, I001
from harness_tui.tools.builtin.read import Read
from harness_tui.tools.builtin.grep import Grep
from harness_tui.tools.builtin.glob import Glob
from harness_tui.tools.builtin.edit import Edit
from harness_tui.tools.builtin.write import Write
from harness_tui.tools.builtin.delete import Delete
from harness_tui.tools.builtin.apply_patch import ApplyPatch
from harness_tui.tools.builtin.bash import Bash
from harness_tui.tools.builtin.todo import SetTodos
from harness_tui.tools.builtin.ask import Ask
from harness_tui.tools.builtin.explore import Explore
from harness_tui.tools.builtin.fetch import Fetch
from harness_tui.tools.builtin.job import CheckJob
from harness_tui.tools.builtin.skill import Skill
from harness_tui.tools.builtin.mcp import McpCall
