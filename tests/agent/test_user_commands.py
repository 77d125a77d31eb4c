from harness_tui.protocol import events, requests
from tests.support.model import call


def test_a_typed_command_is_not_judged_and_undo_leaves_it_alone(world):
    world.configure('rules.deny = ["touch *"]')
    session = world.session("read-only")
    session.call(requests.RunUserCommand("touch mine"))
    session.finish()
    assert (world.has("mine"), session.call(requests.OpenReview("session")).rows) == (True, ())


def test_the_model_hears_what_an_interrupted_typed_command_printed(world):
    session = world.session()
    session.call(requests.RunUserCommand("echo $((6 * 7)); sleep 99"))
    session.until(lambda: session.seen(events.CallOutput))
    session.call(requests.Interrupt())
    assert session.finish() == "interrupted"
    session.turn()
    assert "42\\n\\n[Interrupted.]" in world.model.heard


def test_a_deny_rule_holds_for_the_check_command(world):
    world.configure('check_command = "make lint"\nrules.deny = ["make *"]')
    world.results(call("write", path="a", content=""))
    assert "the deny rule `make *`" in world.model.heard
