"""The command: its JSON keys, exit statuses and manners."""

import json
import signal
import subprocess
import sys

import pytest
from models import counting, counting_limit, two_bins

from templfit.cli import command as group
from validation.common import command

PROGRAM = [sys.executable, "-m", "templfit"]


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        (
            "fit --value --backend numpy --optimizer scipy --fix stat=1,1",
            "mle_parameters errors twice_nll converged at_bound",
        ),
        ("cls --test-poi 2 --test-stat q", "CLs_obs CLs_exp"),
        ("cls --toys 100 --seed 1 --workers 1", "CLs_obs CLs_exp CLs_error failed_toys"),
        ("limit --cl 0.9 --quantiles 0.5 --asimov postfit", "observed expected"),
        ("significance --inject mu=2", "z p0"),
        ("interval --derived twice=2*mu", "intervals"),
        ("scan --points 5 --range mu=0,2", "axes twice_delta_nll contours"),
        ("impacts --method global --group all=stat", "impacts groups"),
        ("impacts --on mu --on stat", "pois"),
        ("pulls", "pulls pois"),
        ("breakdown --group stat --points 0", "total parts steps"),
        ("gof --test-stat KS", "statistic channels"),
        ("gof", "statistic ndof p_value"),
        ("yields --prefit --blind sr:0", "channels"),
        ("feldman-cousins --toys 100 --values 0,0.5,1 --workers 1", "intervals critical"),
        ("study --truth mu=2 --toys 50", "parameters"),
        ("inspect", "channels samples modifiers parameters systematics measurements"),
        ("check", "findings"),
    ],
)
def test_a_verb_gives_its_keys(write, words, keys):
    verb, *flags = words.split()
    status, result, _ = command(verb, write("model.json", two_bins()), *flags)
    assert status == 0
    assert {*keys.split(), "warnings"} <= result.keys()


@pytest.mark.parametrize(
    "words",
    [
        "prune -m stat --bin sr 0",
        "rename -c sr new",
        "sort",
        "scale --factor 2",
        "simplify",
        "convert --to hs3",
        "combine",
    ],
)
def test_a_written_workspace_can_be_fitted(write, tmp_path, words):
    verb, *flags = words.split()
    assert command(verb, write("model.json", two_bins()), *flags, "--output-file", tmp_path / "out.json")[0] == 0
    assert command("fit", tmp_path / "out.json")[1]["converged"]


def test_xml_verbs(write, tmp_path):
    assert command("json2xml", write("model.json", two_bins()), "--output-dir", tmp_path)[0] == 0
    document = command("xml2json", tmp_path / "FitConfig.xml", "--basedir", tmp_path, "--hide-progress")[1]
    assert (document["version"], document["observations"]) == ("1.0.0", two_bins()["observations"])


def test_patchset_verbs(write, tmp_path):
    signal_model, background, patchset = (
        write("signal.json", counting(120, 10, 100)),
        tmp_path / "b.json",
        tmp_path / "set.json",
    )
    command("prune", signal_model, "-s", "signal", "-o", background)
    command("patchset", "create", background, "--labels", "mass", "--point", "m1", "1", signal_model, "-o", patchset)
    assert command("patchset", "apply", background, patchset, "--name", "m1")[1] == counting(120, 10, 100)
    assert command("patchset", "inspect", patchset)[1]["patches"] == [{"name": "m1", "values": [1]}]
    [point] = command("limit", background, "--patchset", patchset)[1]["points"]
    assert (point["name"], point["observed"]) == ("m1", pytest.approx(counting_limit(120, 10, 100), rel=1e-5))
    assert command("diff", background, signal_model)[1]["changes"][0]["change"] == "added"


def test_exit_statuses(write, tmp_path):
    path = write("model.json", counting(3, 1, 0))
    assert command("significance", path)[0] == 1
    for flags in (
        ["--fix", "nothing"],
        ["--fix", "mu=x"],
        ["-o", path],
        ["-o", tmp_path / "no" / "out.json"],
        ["--unknown"],
    ):
        assert command("fit", path, *flags)[:2] == (2, None)
    assert json.loads(path.read_text()) == counting(3, 1, 0)
    assert "absent.json" in command("fit", "absent.json")[2]


def test_standard_input_and_a_closed_pipe():
    text = json.dumps(two_bins())
    done = subprocess.run([*PROGRAM, "cls"], input=text, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["CLs_obs"] == pytest.approx(0.0525155, rel=1e-5)
    with subprocess.Popen(
        [*PROGRAM, "fit"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as job:
        job.stdout.close()
        job.stdin.write(text.encode())
        job.stdin.close()
        errors = [line for line in job.stderr.read().splitlines() if not line.startswith(b"warning")]
        assert errors == [b"error: standard output: cannot be written: Broken pipe"]


def test_ctrl_c_ends_cleanly(write, tmp_path):
    path = write("model.json", counting(3, 1, 2, settings=[{"name": "unused"}]))
    words = ["cls", path, "--toys", "900000000", "--workers", "2", "-o", tmp_path / "out.json"]
    with subprocess.Popen(
        [*PROGRAM, *words],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as job:
        assert "unused" in job.stderr.readline()
        job.send_signal(signal.SIGINT)
        assert job.stderr.read().strip() == "interrupted"
    assert (job.returncode, list(tmp_path.iterdir())) == (130, [path])


def test_help_is_light_and_has_examples():
    assert all("Example: templfit" in verb.help for verb in group.commands.values())
    script = "import sys, templfit.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("verb", ["fit", "cls", "limit", "interval"])
def test_a_binned_fit_imports_no_library_for_patches_or_faults(write, verb):
    script = "import sys, templfit.cli; assert templfit.cli.run(sys.argv[1:]) == 0; print(*sys.modules)"
    path = write("model.json", two_bins())
    modules = subprocess.check_output([sys.executable, "-c", script, verb, path], text=True).split()
    assert "templfit.infer.problem" in modules
    assert not {"jsonpatch", "jsonschema_rs"}.intersection(modules)


def test_no_file_that_was_read_is_replaced(write, tmp_path):
    part, top = write("part.json", two_bins()), tmp_path / "top.xml"
    assert command("fit", write("both.json", {"inputs": [{"file": "part.json"}]}), "-o", part)[0] == 2
    assert json.loads(part.read_text()) == two_bins()
    assert [command("convert", part, "--to", "xml", "-o", top)[0] for _ in range(2)] == [0, 0]
    assert command("fit", top, "-o", tmp_path / "top.root")[0] == 2
    top.write_text("someone else's")
    assert "side effect" in command("convert", part, "--to", "xml", "-o", top)[2]
