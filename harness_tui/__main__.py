"""Makes `python -m harness_tui` the same as `harness-tui`."""

from harness_tui.cli import main

main()
