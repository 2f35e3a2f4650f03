"""What every command has in common: usage, JSON, exit status and inert output."""

import os
import subprocess
import sys

import pytest
import typer

from arknode import Reader
from arknode.cli import output, program
from arknode.home import layout
from tests.node.cli.shell import arknode, finished, spawned


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ("balanse", "balance"),
        ("balance --colour", "--colour"),
        ("balance --dir", "--dir"),
        ("balance --dir=", "--dir"),
        ("send", "--file"),
        ("send tark1x 5 --prepare --in-round", "prepared"),
        ("leave bcrt1x", "--all"),
        ("status", "--key"),
        ("history --limit 0", "--limit"),
        ("address --boarding --onchain", "not both"),
        ("init --operator http://unused.invalid", "--esplora"),
        ("devnet", "devnet --help"),
    ],
)
def test_misuse_exits_2_with_one_line_or_one_object(args, named, tmp_path):
    env = {"ARKNODE_DIR": str(tmp_path / "none")}
    assert named in arknode(*args.split(), env=env).line(status=2)
    result = arknode("--json", *args.split(), env=env)
    assert (result.status, result.err, result.json["error"]["code"]) == (2, "", "usage")
    assert not (tmp_path / "none").exists()


def test_no_module_takes_anothers_command_name():
    apps = program.command_groups()
    names = [name for app in apps for name in typer.main.get_group(app).commands]
    assert sorted(names) == sorted(program.build().commands)


def test_global_options_go_before_or_after_the_command(carol):
    expected = carol("--json", "vtxos").out
    where = str(carol.directory)
    assert arknode("vtxos", "--json", "--dir", where).out == expected
    assert arknode("vtxos", "--json", env={"ARKNODE_DIR": where}).out == expected
    assert arknode("--json", "vtxos", f"--dir={where}", env={"ARKNODE_DIR": "no"}).out == expected


def test_the_default_wallet_is_in_the_home_directory(tmp_path):
    assert str(tmp_path / ".arknode") in arknode("balance", env={"HOME": str(tmp_path)}).line()


def test_each_command_is_found_when_only_its_module_is_built():
    everything = set(program.build().commands)
    for name in everything:
        assert name in set(program.build([name]).commands) < everything
    assert set(program.build(["--help", "balance"]).commands) == everything
    assert "Did you mean 'balance'" in arknode("balanse").line(status=2)


def test_balance_is_what_a_reader_gives(carol):
    carol.fund()
    with Reader.of(carol.directory) as reader:
        stored = {**reader.balance().as_json(), "off_until": reader.health().off_until}
        assert carol("balance", "--json").json == stored
    total, date = carol("balance").out.splitlines()[-2:]
    assert total.split() == ["total", "100,000", "sat"]
    assert date.startswith("The wallet may stay off until 20")


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [
        (["balance"], "typer pydantic rich httpx embit filelock arknode.actors arknode.protocol"),
        (["history"], "pydantic rich.console httpx embit arknode.actors"),
        (["--version"], "pydantic httpx arknode.protocol arknode.node arknode.devnet arknode.sim"),
    ],
)
def test_a_command_imports_only_what_it_needs(carol, args, unwanted):
    script = "import sys; from arknode.cli import main; assert main() == 0; print(*sys.modules)"
    command = [sys.executable, "-c", script, "--dir", carol.directory, *args]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert set(unwanted.split()) & set(loaded) == set()


def test_other_peoples_text_cannot_drive_the_terminal(tmp_path):
    hostile = "\x1b[2J\x1b]0;x\x07\r\x9b\u202e[red]é"
    spelt = r"\x1b[2J\x1b]0;x\x07\r\x9b\u202e[red]é"
    assert list(output.table(["label"], [[hostile]])) == ["LABEL", spelt]
    line = arknode("--dir", tmp_path / hostile, "balance").line()
    assert line.isprintable() and "[red]é" in line
    assert arknode("--dir", tmp_path / hostile, "balance", "--json").out.strip().isprintable()


def test_a_closed_pipe_ends_quietly(carol):
    reading, writing = os.pipe()
    os.close(reading)
    for command in ("balance", "--version"):
        with carol.spawn(command, stdout=writing) as process:
            result = finished(process)
        assert (result.status, result.err) == (141, "")
    os.close(writing)


def test_an_unforeseen_error_is_still_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_opened", lambda *_: 1 / 0)
    result = arknode("--dir", tmp_path, "balance", "--json")
    assert (result.status, result.json["error"]["code"]) == (1, "internal_error")
    with pytest.raises(ZeroDivisionError):
        arknode("--dir", tmp_path, "balance", env={"ARKNODE_DEBUG": "1"})


def test_without_the_extra_the_devnet_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "arknode.devnet.server")
    monkeypatch.delattr("arknode.devnet.server")
    assert "arknode[devnet]" in arknode("--dir", tmp_path, "devnet", "serve", "--port", 0).line()


def test_the_shell_completes_commands():
    env = {"_ARKNODE_COMPLETE": "complete_bash", "COMP_WORDS": "arknode bal", "COMP_CWORD": "1"}
    with spawned(env=env) as process:
        assert finished(process).out.split() == ["balance"]
