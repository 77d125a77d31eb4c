"""A review, through a session's requests."""

from harness_tui.protocol import requests
from harness_tui.protocol.data import Comment


def numbered(count, **replaced):
    """`line_3="x"` replaces the third."""
    return "".join(f"{replaced.get(f'line_{n}', f'line {n}')}\n" for n in range(1, count + 1))


def opened(session, scope=None, branch=""):
    return session.call(requests.OpenReview(scope, branch))


def files(session, scope=None, branch=""):
    paths = tuple(row.path for row in opened(session, scope, branch).rows)
    return {file.diff.path: file for file in session.call(requests.ReadChanges(paths)) if file.hunks}


def look(session):
    session.call(requests.CloseReview(opened(session).seq))


def revert(session, scope, path, *indices):
    hunks = files(session, scope)[path].hunks
    session.call(requests.RevertHunks(path, tuple(hunks[index].id for index in indices)))


def ticked(session):
    found = {path: tuple(h.id for h in file.hunks if h.ticked) for path, file in files(session, "uncommitted").items()}
    return {path: names for path, names in found.items() if names}


def commit(session, hunks, message="A change"):
    session.call(requests.Commit(hunks, message))
    session.finish()


def comment(session, world, path, first, last=None, text="Why?"):
    """Lines count from 1."""
    content, last = world.read(path), last or first
    quote = tuple(content.splitlines()[first - 1 : last])
    session.call(requests.SaveComment(Comment(f"{path}{first}", path, first - 1, last - 1, text, quote), content))


def comments(session):
    return session.call(requests.ListComments())
