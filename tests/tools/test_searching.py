from tests.support.model import call


def test_grep_gives_context_lines_or_only_the_files(world):
    world.write("a.txt", "".join(f"{word}\n" for word in ["one", "hit", "three", "Hit", "five", "six", "seven", "hit"]))
    world.write("b.txt", "hit\r\nafter\r\n")
    around, files = world.results(
        call("grep", pattern="hit", context=1, ignore_case=True), call("grep", pattern="hit", files_only=True)
    )
    assert around.split("\n") == [
        *("a.txt-1-one", "a.txt:2:hit", "a.txt-3-three", "a.txt:4:Hit", "a.txt-5-five", "--"),
        *("a.txt-7-seven", "a.txt:8:hit", "--", "b.txt:1:hit", "b.txt-2-after"),
    ]
    assert files == "a.txt:2\nb.txt:1"


def test_an_empty_result_says_what_was_left_out(world):
    for name in ("dist/app.js", ".env", "shared/lib/x.js"):
        world.write(name, "needle" if name[0] != "s" else "")
    world.write(".gitignore", "dist\n")
    world.shell("ln -s shared/lib linked")
    grep, glob, inside = world.results(
        call("grep", pattern="needle"), call("glob", pattern="**/app.js"), call("grep", pattern="needle", path="dist")
    )
    assert [text for text in ("No matches in 2 files", "dist/", "linked", ".env") if text not in grep] == []
    assert ("such as dist/" in glob, "linked" in glob, inside) == (True, True, "dist/app.js:1:needle")


def test_glob_lists_a_folder_that_is_named_even_if_it_is_ignored_bracketed_or_linked(world):
    for name in (
        "dist/js/app.js",
        "app/[id]/page.tsx",
        "app/i/other.tsx",
        "shared/lib/x.py",
        "src/a.py",
        "src/deep/b.py",
    ):
        world.write(name)
    world.write(".gitignore", "dist\n")
    world.shell(f"ln -s shared/lib linked && ln -s {world.home} outside")
    found = {
        ("dist/**/*.js", "."): "dist/js/app.js",
        ("*.js", "dist"): "dist/js/app.js",
        ("app/[id]/*.tsx", "."): "app/[id]/page.tsx",
        ("**/[id]/page.tsx", "."): "app/[id]/page.tsx",
        ("linked/*.py", "."): "shared/lib/x.py",
        ("src/*.py", "."): "src/a.py",
        ("./src/*.py", "."): "src/a.py",
        ("deep/*.py", str(world.folder / "src")): "src/deep/b.py",
        ("**/b.py", str(world.folder)): "src/deep/b.py",
        ("{src,lib}/a.py", "."): "src/a.py",
    }
    *results, outside = world.results(
        *(call("glob", pattern=p, path=f) for p, f in (*found, ("outside/*", "."))), mode="edit"
    )
    assert (results, "outside the workspace" in outside) == (list(found.values()), True)


def test_grep_takes_globs_as_models_write_them(world):
    for name in ("a.ts", "b.tsx", "c.py", "my notes/d.py", "dist/js/e.js"):
        world.write(name, "needle")
    world.write(".gitignore", "dist\n")
    found = {
        "*.ts,*.tsx": "a.ts b.tsx",
        "*.ts *.tsx": "a.ts b.tsx",
        "*.{ts,tsx}": "a.ts b.tsx",
        "!*.py": "a.ts b.tsx",
        "*.ts* !a.*": "b.tsx",
        "my notes/*": "my notes/d.py",
        "dist/**": "dist/js/e.js",
        "dist/**/*.js": "dist/js/e.js",
    }
    results = world.results(*(call("grep", pattern="needle", glob=glob, files_only=True) for glob in found))
    assert [result.replace(":1", "").replace("\n", " ") for result in results] == list(found.values())


def test_grep_names_the_reason_why_it_could_find_nothing(world):
    world.write("a.txt", "one\ntwo\n")
    world.write("log", b"\0one\n")
    reasons = {
        "No file fits the glob": call("grep", pattern="one", glob="*.py"),
        "not plain text": call("grep", pattern="one", path="log"),
    }
    results = world.results(*reasons.values())
    assert [result for reason, result in zip(reasons, results, strict=True) if reason not in result] == []
