import pytest

from tests.support.model import call


@pytest.mark.parametrize(("path", "quoted"), [("notes", True), ("../notes", False), (".env", False)])
def test_an_edit_that_misses_quotes_only_a_file_that_could_be_read_unasked(world, path, quoted):
    world.write(path, "code word: 1234\n")
    (result,) = world.results(call("edit", path=path, old_string="code word: ?", new_string=""), mode="ask")
    assert ("1234" in result) == quoted
