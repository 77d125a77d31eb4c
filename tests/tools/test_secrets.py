import pytest

from harness_tui.policy.credentials import is_plain, secrets_in
from tests.support.model import bash, call
from tests.support.sandboxes import on

TOKEN = "npm_4f9a8b7c6d5e4f3a2b1c0d9e8f7a6b5c"
CERTIFICATE = f"-----BEGIN CERTIFICATE-----\n{'MIIB1' * 12}\n-----END CERTIFICATE-----\n"
CODE = """\
import bookstore
from bookstore.db import rows
model = load("bert-base", "claude-sonnet-4-5-20250929", "certs/server.key")
rows.sort(sort_key=created_at_desc, password=root_password)
load_dev_secret_key("0123456789", 86400000, getenv("SESSION_SECRET", "your-secret-key"), "exports/daily/all.csv")
hashers = ["django.contrib.auth.hashers.Argon2PasswordHasher"]
user = access_token"""


def test_paths_and_code_stay_readable_and_the_settings_do_not(world):
    settings = ["DB_PASSWORD=bookstore", "SORT_KEY=created_at_desc", "JWT_SECRET=access_token"]
    settings += ["ROOT_PASSWORD=root_password", "SECRET_KEY=dev_secret_key", "SMTP_PASSWORD=12345678"]
    settings += ["SESSION_SECRET=your-secret-key", "S3_KEY=exports/daily/all.csv"]
    plain = ["TOKENIZER=bert-base", "MODEL=claude-sonnet-4-5-20250929", "KEY_FILE=certs/server.key"]
    plain += ["TOKEN_EXPIRE_MS=86400000", "PASSWORD_HASHER=django.contrib.auth.hashers.Argon2PasswordHasher"]
    world.write(".env", "\n".join([*settings, "URL=postgres://app:bookstore@db/bookstore", *plain]))
    world.write("bookstore/app.py", CODE)
    listed, code, env, echoed = world.results(
        bash("ls; ls bookstore/*"), bash("cat bookstore/app.py"), bash("cat .env"), bash(". ./.env; echo $JWT_SECRET")
    )
    assert (listed, code, echoed) == ("bookstore\nbookstore/app.py", CODE, "[secret hidden]")
    blanked = [f"{line.partition('=')[0]}=[secret hidden]" for line in settings]
    assert env.splitlines() == [*blanked, "URL=postgres://app:[secret hidden]@db/bookstore", *plain]


@pytest.mark.parametrize(
    "value",
    [
        TOKEN,
        "correct-horse-battery",
        "Tr0ub4dor&3",
        "/Zq8xW3vB9nM2kL7pR5tY1uA+b",
        "hunter2hunter2",
        "kJhGfDsAqWeRtYuIoPzXcVbN",
    ],
)
def test_a_real_secret_is_blanked_wherever_it_stands(world, value):
    world.write(".env", f'DB_PASSWORD="{value}"\n')
    world.write("log", f"logged in with {value}.")
    assert world.results(bash("cat log")) == ["logged in with [secret hidden]."]


@pytest.mark.parametrize(
    "saving",
    [
        call("write", path="new.env", content="KEY=[secret hidden]\n"),
        call("edit", path="wide", old_string="x", new_string="[secret hidden]"),
        call("apply_patch", input="*** Begin Patch\n*** Add File: new.env\n+[secret hidden]\n*** End Patch"),
        bash("echo 'KEY=[secret hidden]' > new.env"),
    ],
)
def test_the_placeholder_is_never_saved(world, saving):
    path = world.write("wide", "x = 1\n".encode("utf-16"))
    assert "in place of a real value" in world.results(saving)[0]
    assert (world.has("new.env"), path.read_bytes()) == (False, "x = 1\n".encode("utf-16"))


@pytest.mark.parametrize(
    ("name", "text", "plain"),
    [
        (".npmrc", "engine-strict=true\nalways-auth=true\nregistry=https://a.test/\n", True),
        (".npmrc", "//a.test/:_authToken=${NPM_TOKEN}\n", True),
        (".npmrc", "//a.test/:_authToken=abc\n", False),
        (".npmrc", "_auth=dXNlcjpwYXNz\n", False),
        (".npmrc", "registry=https://token@a.test/\n", False),
        (".pypirc", "[pypi]\nusername = me\n", True),
        (".pypirc", "[pypi]\npassword = short\n", False),
        (".envrc", "use flake\nexport API_KEY=$(pass api)\n", True),
        (".envrc", f"export GH={TOKEN}\n", False),
        ("ca.pem", CERTIFICATE, True),
        ("both.pem", CERTIFICATE + CERTIFICATE.replace("CERTIFICATE", "RSA PRIVATE KEY"), False),
        (".ssh/ca.pem", CERTIFICATE, False),
        (".env", "DEBUG=1\n", False),
    ],
)
def test_some_files_are_secret_only_by_what_they_hold(name, text, plain):
    assert is_plain(name, text.encode()) == plain


def test_a_reference_to_a_variable_is_no_secret():
    assert not secrets_in("PASSWORD=${OTHER}\nURL=postgres://app:${PASSWORD}@db\nTOKEN_URL=https://a.test/token\n")


@on("local", "ssh")
def test_an_npmrc_is_open_to_the_agent_until_it_holds_a_token(world, spec):
    world.write(".npmrc", "engine-strict=true\n")
    looks = call("read", path=".npmrc"), call("grep", pattern="engine"), bash("cat .npmrc")
    session = world.session("ask")
    assert all("engine-strict=true" in result for result in session.results(*looks))
    world.write(".npmrc", f"engine-strict=true\n//a.test/:_authToken={TOKEN}\n")
    assert not any("engine-strict=true" in result for result in session.results(*looks))


def test_an_edit_that_quotes_the_placeholder_is_told_why_it_does_not_fit(world):
    world.write("a", "key = 1\n")
    change = call("edit", path="a", old_string="key = [secret hidden]", new_string="key = load()")
    assert "Choose text beside it" in world.results(change)[0]
