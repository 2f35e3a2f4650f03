"""arknode.toml as people save it, and errors that name the key."""

import dataclasses
import re
import tomllib
from pathlib import Path

import pytest

from arknode import InvalidInput, Policy
from arknode.home import config

SOURCES = 'operator_url = "http://ark.invalid"\nesplora_url = "http://chain.invalid/api"\n'
SAMPLE = SOURCES + "\n[policy]\nautomatic = false\nmax_fee_base = 2500\ngather_seconds = 1.5\n"
EXPECTED = config.Config(
    "http://ark.invalid",
    "http://chain.invalid/api",
    policy=Policy(automatic=False, max_fee_base=2500, gather_seconds=1.5),
)


@pytest.fixture
def load(tmp_path):
    def load(saved, **environment):
        (tmp_path / config.FILE).write_bytes(saved.encode() if isinstance(saved, str) else saved)
        return config.load(tmp_path, environment)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.rstrip(),
        SAMPLE.replace("\n", "\r\n").encode("utf-8-sig"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace(" = ", "\u00a0=\u00a0").replace("\n", "\u00a0\n"),
        SAMPLE.replace("2500", '"2500"').replace("false", '"False"'),
    ],
    ids=["no last newline", "windows", "old mac", "utf-16", "pasted", "quoted"],
)
def test_a_file_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == EXPECTED


@pytest.mark.parametrize(
    ("saved", "named"),
    [
        ("", "operator_url is not set"),
        (SOURCES + 'bitcoind_url = "http://core.invalid"', "exactly one chain source"),
        (SOURCES.replace("http://chain", "chain"), "esplora_url: the URL must start with"),
        (SOURCES.replace("esplora_url", "esplora"), "did you mean esplora_url"),
        (SOURCES + "max_fee_base = 1", "'max_fee_base'; it belongs under [policy]"),
        (SAMPLE + 'bitcoind_user = "me"', "'bitcoind_user'; it belongs above [policy]"),
        (SAMPLE + "round_trys = 1", "did you mean round_tries"),
        (SAMPLE + "round_tries = 0", "round_tries must be a whole number from 1"),
        (SAMPLE + "round_tries = 1.5", "round_tries must be a whole number"),
        (SAMPLE + "round_tries = true", "round_tries must be a whole number"),
        (SAMPLE + "max_fee_rate = nan", "max_fee_rate must be a number"),
        (SAMPLE + "small_coin = 5,000", "at small_coin"),
        (SAMPLE + "max_fee_base = 1", "at max_fee_base"),
        (SAMPLE.replace("false", "0"), "automatic must be true or false"),
        (SOURCES + "bitcoind_password = 123456", "bitcoind_password must be text"),
        (SOURCES + "bitcoind_password = x123456", "at bitcoind_password"),
        (b"\xe9", "not UTF-8"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_an_error_names_the_key_and_never_a_password(load, saved, named):
    with pytest.raises(InvalidInput) as caught:
        load(saved)
    assert caught.value.code == "invalid_config"
    assert named in caught.value.message
    assert "123456" not in caught.value.message


def test_the_environment_overrides_the_file_and_is_checked_alike(load):
    loaded = load(SAMPLE, ARKNODE_OPERATOR_URL="http://b.invalid", ARKNODE_POLICY_AUTOMATIC="True")
    assert (loaded.operator_url, loaded.policy.automatic) == ("http://b.invalid", True)
    for name in ("ARKNODE_POLICY_ROUND_TRIES", "ARKNODE_POLICY_NO_SUCH_THING"):
        with pytest.raises(InvalidInput, match=name):
            load(SAMPLE, **{name: "many"})


def test_fallbacks_are_a_list_in_the_file_and_one_text_in_the_environment(load):
    urls = ("http://a.invalid/api", "https://b.invalid/x,y")
    assert (
        load(
            dataclasses.replace(EXPECTED, fallback_esplora_urls=urls).as_toml()
        ).fallback_esplora_urls
        == urls
    )
    for separator in (" ", ",", ", "):
        loaded = load(SOURCES, ARKNODE_FALLBACK_ESPLORA_URLS=separator.join(urls))
        assert loaded.fallback_esplora_urls == urls
    with pytest.raises(InvalidInput, match="fallback_esplora_urls must be a list of URLs"):
        load(SOURCES + "fallback_esplora_urls = [1]")


def test_what_init_writes_reads_back(load):
    written = config.Config("http://a.invalid", "", "http://b.invalid", "", "me", 'p"\\ = é#')
    assert load(written.as_toml()) == written


def test_a_command_reports_a_bad_setting_in_one_line(carol):
    with (carol.directory / config.FILE).open("a") as file:
        file.write("max_fee_ppm = -1\n")
    assert "max_fee_ppm" in carol("sync").line()
    assert carol.balance() == {}


def test_the_docs_give_every_setting_with_its_default(load):
    page = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| `([^`]+)` \|", page, re.MULTILINE)
    section = "".join(f"{key} = {default}\n" for key, default in rows)
    assert tomllib.loads(section) == dataclasses.asdict(Policy()), "update docs/configuration.md"
    assert load(f"{SOURCES}[policy]\n{section}").policy == Policy()
    for field in dataclasses.fields(config.Config):
        assert f"`{field.name}`" in page or field.name == "policy"
