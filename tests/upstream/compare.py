"""Run llama-server's own test suite on llama-server and on Simmer, and judge the tests that fail only on Simmer.

Each of those must be in differences.toml, under a difference that says what each server does, and no other test may be.
`make test-upstream` runs this with the engine's variables. The logs are in bin/upstream, beside llama-server's
outcomes, which are kept until the engine, the models or the plugin change.
"""

import argparse
import collections
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import stand_ins

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MODELS = ROOT / "testdata/models"
RESULTS = ROOT / "bin/upstream"
SUITE = "tools/server/tests"
TEST_TIMEOUT_SECONDS = 120
Outcomes = dict[str, str]


def lay_out(work: Path, source: Path) -> Path:
    """Copy the suite, which writes beside itself, with the files that it reaches by relative paths."""
    shutil.copytree(source / SUITE, work / SUITE)
    (work / "models").symlink_to(source / "models")
    (work / "tools/mtmd").mkdir()
    shutil.copy(source / "tools/mtmd/test-1.jpeg", work / "tools/mtmd")
    stand_ins.fill(work / SUITE / "tmp", MODELS)
    return work / SUITE


def run_suite(server: Path, source: Path, selection: list[str]) -> Outcomes:
    log, started = RESULTS / f"{server.name}.log", time.monotonic()
    print(f"Running the suite on {server.name}; its log is {log}", flush=True)
    with tempfile.TemporaryDirectory() as folder, log.open("w") as output:
        work = Path(folder)
        # None of the user's settings may reach a server or the suite.
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "TMPDIR": folder,
            "PYTHONPATH": str(HERE),
            "PYTHONDONTWRITEBYTECODE": "1",
            "LLAMA_SERVER_BIN_PATH": str(server),
            **stand_ins.SERVER_VARIABLES,
        }
        pytest = [sys.executable, "-m", "pytest", "-p", "plugin", "-v", "--tb=short", *selection]
        options = [f"--outcomes={work / 'outcomes.json'}", f"--timeout={TEST_TIMEOUT_SECONDS}"]
        command = [str(ROOT / "scripts/loopback-only.sh"), *pytest, *options]
        status = subprocess.call(command, cwd=lay_out(work, source), env=environment, stdout=output, stderr=output)
        # pytest ends with 1 if tests failed, and with more if it could not run them.
        if status not in (0, 1) or not (work / "outcomes.json").exists():
            sys.exit(f"The suite did not run: see {log}")
        outcomes: Outcomes = json.loads((work / "outcomes.json").read_text())
    print(f"It took {time.monotonic() - started:.0f} s")
    return outcomes


def reference_outcomes(server: Path, source: Path) -> Outcomes:
    digest = hashlib.sha256(bytes(source.resolve()))
    harness = [HERE / name for name in ("plugin.py", "stand_ins.py", "left_out.toml", "requirements.txt")]
    for file in [server, *harness, *stand_ins.model_files(MODELS)]:
        digest.update(file.read_bytes())
    kept = RESULTS / f"llama-server-{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        kept.write_text(json.dumps(run_suite(server, source, []), indent=1))
    outcomes: Outcomes = json.loads(kept.read_text())
    return outcomes


def judge(reference: Outcomes, simmer: Outcomes, whole: bool) -> list[str]:
    """Return the faults. A test that Simmer skips has not passed, unless it is known to skip itself."""
    settings = tomllib.loads((HERE / "differences.toml").read_text())
    differences = settings["difference"]
    listed = {test for difference in differences for test in difference.get("tests", [])}
    judged = reference.keys() if whole else simmer.keys()
    failed = {test for test in judged if reference[test] == "passed" and simmer.get(test) != "passed"}
    failed -= {test for test in settings["may_skip"] if simmer.get(test) == "skipped"}
    print(f"{len(failed)} fail only on Simmer, of which {len(failed & listed)} are documented differences")
    faults = [f"fails only on Simmer: {test}" for test in sorted(failed - listed)]
    certain = sorted(listed - set(settings["depends_on_timing"]))
    faults += [f"listed, but passes on Simmer: {test}" for test in certain if simmer.get(test) == "passed"]
    faults += [f"listed, but not in the suite: {test}" for test in sorted(listed - reference.keys())]
    for difference in differences:
        missing = [key for key in ("subject", "simmer", "llama_server") if not difference.get(key)]
        faults += [f"a difference has no {key}: {difference}" for key in missing]
    # Were the stand-ins unusable, all would fail on both servers, and nothing would differ.
    if list(reference.values()).count("passed") < len(reference) / 2:
        faults.append("most tests fail on llama-server, so the comparison says nothing")
    return faults


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("-k", metavar="EXPRESSION", help="run only these tests on Simmer, as pytest's -k")
    args = cli.parse_args()
    source, server = Path(os.environ.get("ENGINE_PREFIX", ""), "source"), os.environ.get("SIMMER_REFERENCE_SERVER")
    if not server or not (source / SUITE).is_dir():
        sys.exit("This needs the engine's source and its llama-server: run make test-upstream, without LLAMA_PREFIX.")
    RESULTS.mkdir(parents=True, exist_ok=True)

    reference = reference_outcomes(Path(server), source)
    simmer = run_suite(ROOT / "bin/simmer", source, ["-k", args.k] if args.k else [])
    for name, outcomes in {"llama-server": reference, "Simmer": simmer}.items():
        counts = sorted(collections.Counter(outcomes.values()).items())
        print(f"{name}: {len(outcomes)} tests, " + ", ".join(f"{count} {outcome}" for outcome, count in counts))
    if faults := judge(reference, simmer, whole=not args.k):
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
