from harness_tui.protocol import requests
from tests.support.model import call


def rewind_last_message(session):
    session.call(requests.RewindChat(session.call(requests.ListMessages())[0][0]))


def test_a_rewind_takes_back_the_to_do_list_for_good(world):
    session = world.session()
    for text in ("first", "second"):
        session.results(call("todo", items=[{"text": text}]))
    rewind_last_message(session)
    assert [todo.text for todo in session.status.todos] == ["first"]
    rewind_last_message(session)
    assert session.status.todos == ()
    assert world.session(resume=session.id).status.todos == ()


def test_a_read_that_was_rewound_does_not_let_the_model_overwrite_the_persons_edit(world):
    world.write("a", "old\n")
    session = world.session("edit")
    session.results(call("read", path="a"))
    world.write("a", "mine\n")
    session.results(call("read", path="a"))
    rewind_last_message(session)
    assert "changed since you read it" in session.results(call("write", path="a", content="x"))[0]
    assert world.read("a") == "mine\n"
