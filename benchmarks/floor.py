"""The floor: a bare Textual app with one input box."""

from textual.app import App
from textual.widgets import Input


class Floor(App):
    def compose(self):
        yield Input()


Floor().run()
