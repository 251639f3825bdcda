"""What is generated from the table of settings, or has to agree with the command."""

import json
import re
import shutil

import pytest

from harness import BUILD, ROOT, gpurun, run

SUBCOMMANDS = ["exec", "env", "plan", "config", "doctor"]
PAGES = [BUILD / "docs/gpurun.1", BUILD / "docs/gpurun-config.5", ROOT / "docs/man/gpurun-doctor.1"]


def flags_in_help(*subcommand):
    options = [
        line.split()[0] for line in gpurun([*subcommand, "--help"]).stdout.splitlines() if line.startswith("  -")
    ]
    return set(re.findall(r"--[a-z-]+", " ".join(options)))


def roff_text(page):
    return page.read_text().replace("\\-", "-")


def complete(*words, cwd=None):
    script = 'source "$0"; COMP_WORDS=(gpurun "$@"); COMP_CWORD=$#; _gpurun; printf "%s\\n" "${COMPREPLY[@]}"'
    result = run(["bash", "-c", script, BUILD / "docs/gpurun", *words], cwd=cwd)
    assert result.stderr == ""
    return set(result.stdout.splitlines()) - {""}


@pytest.mark.parametrize("name", ["docs/settings.md", "configs/config.toml"])
def test_a_generated_file_is_in_step_with_the_table(name):
    rendered = run([BUILD / "docs/render-settings", ROOT / name]).stdout
    assert rendered == (ROOT / name).read_text(), "run: ninja -C build update-settings-reference"


@pytest.mark.parametrize("name", ["settings.md", "administrators.md"])
def test_the_manuals_config_files_are_accepted(name, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "config.toml").write_text(example)
        result = gpurun(["config"], {"GPURUN_SITE_DIR": tmp_path})
        assert (result.returncode, result.stderr) == (0, ""), example


def test_the_man_pages_have_every_flag_and_setting():
    flags = flags_in_help().union(*map(flags_in_help, SUBCOMMANDS))
    assert set(re.findall(r"--[a-z][a-z-]+[a-z]|--np", roff_text(PAGES[0]))) - {"--no"} == flags
    assert all(key in roff_text(PAGES[1]) for key in json.loads(gpurun(["config", "--json"]).stdout))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_man_page_is_well_formed(page):
    if not shutil.which("groff"):
        pytest.skip("groff is not installed")
    result = run(["groff", "-man", "-Tutf8", "-ww", "-z", page])
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("subcommand", [[], *([name] for name in SUBCOMMANDS)], ids=str)
def test_completion_offers_the_flags_of_the_help(subcommand):
    assert complete(*subcommand, "--") == flags_in_help(*subcommand)


def test_completion_of_values_programs_and_their_arguments(tmp_path):
    (tmp_path / "my site.toml").touch()
    assert complete("doc") == {"doctor"}
    assert complete("--buffers", "") == complete("--buffers", "=") == {"auto", "staged", "direct"}
    assert complete("-n", "4", "--visible", "=", "sh") == {"shared"}
    assert complete("--bind", "=", "off", "--mps", "--vis") == {"--visible"}
    assert complete("--config", "my", cwd=tmp_path) == {"my site.toml"}
    assert "mkdir" in complete("-np", "4", "mkdi")
    assert complete("-n", "4", "app", "--vis") == set()
    assert complete("--", "app", "my", cwd=tmp_path) == {"my site.toml"}
