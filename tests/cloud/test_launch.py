"""The launchers: the local one for real, the others against stand-in commands."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

import jaxkg
from jaxkg.cli.flags import parse
from jaxkg.cli.main import COMMANDS
from tests import small_graph as cube
from tests.cloud.conftest import HASTY, ROOT, free_address

ARGUMENTS = ["train", "my facts.tsv", "--data.delimiter=;", "--out=$HOME/it's *"]
# Logs its name and arguments, and ends with the next status of those waiting.
STAND_IN = f"""#!{sys.executable} -S
import json, os, sys
with open("calls", "a") as log:
    print(json.dumps([os.path.basename(sys.argv[0]), *sys.argv[1:]]), file=log)
statuses = os.environ["STATUSES"].split()
earlier = [line for line in open("calls") if json.loads(line)[1:] == sys.argv[1:]]
sys.exit(int(statuses[min(len(earlier), len(statuses)) - 1]))
"""


@pytest.fixture
def launch(tmp_path):
    """Runs a launcher; gives its status, and the calls that the stand-ins got."""
    programs = {
        "jaxkg": STAND_IN,
        "scontrol": STAND_IN,
        "srun": '#!/bin/sh\nexec "$@"\n',
        "gcloud": '#!/bin/bash\necho "${@:1:7}" > target\nbash -c "${8#--command=}"\n',
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def launch(script, *arguments, **variables):
        path = f"{tmp_path}:{os.environ['PATH']}"
        command = [ROOT / "launch" / script, *arguments, *ARGUMENTS]
        done = subprocess.run(command, cwd=tmp_path, env={"PATH": path, **variables})
        calls = (tmp_path / "calls").read_text().splitlines()
        return done.returncode, [json.loads(call) for call in calls]

    return launch


# What each attempt ends with, then the launcher's status and its count of attempts.
ENDINGS = [("0", 0, 1), ("2", 2, 1), ("137 75 0", 0, 3), ("1", 1, 4)]


@pytest.mark.parametrize(("statuses", "status", "attempts"), ENDINGS)
def test_local(launch, statuses, status, attempts):
    ended, calls = launch("local.sh", "2", STATUSES=statuses, PORT="9")
    job = ["jaxkg", *ARGUMENTS, "--coordinator=127.0.0.1:9", "--processes=2"]
    assert ended == status
    assert sorted(calls) == sorted(
        [[*job, f"--process_id={i}"] for i in (0, 1)] * attempts
    )


@pytest.mark.parametrize(("statuses", "status", "attempts"), ENDINGS)
def test_tpu_vm(launch, tmp_path, statuses, status, attempts):
    variables = {"STATUSES": statuses, "RESTARTS": "3", "REPAIR": "echo >> repairs"}
    (tmp_path / "repairs").touch()
    ended, calls = launch("tpu_vm.sh", "slice", "zone", **variables)
    assert (ended, calls) == (status, [["jaxkg", *ARGUMENTS, "--cluster"]] * attempts)
    assert (tmp_path / "repairs").read_text() == "\n" * (attempts - 1)
    target = "compute tpus tpu-vm ssh slice --zone=zone --worker=all\n"
    assert (tmp_path / "target").read_text() == target


@pytest.mark.parametrize(
    ("status", "restarts", "requeues"),
    [(0, 0, 0), (2, 0, 0), (143, 19, 1), (143, 20, 0)],
)
def test_slurm(launch, status, restarts, requeues):
    job = {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts)}
    ended, (call, *rest) = launch("slurm.sh", STATUSES=str(status), **job)
    assert (ended, call) == (status, ["jaxkg", *ARGUMENTS, "--cluster"])
    assert rest == [["scontrol", "requeue", "7"]] * requeues


def test_kubernetes_gives_each_pod_a_valid_command():
    service, job = yaml.safe_load_all((ROOT / "launch/kubernetes.yaml").read_text())
    pod, name = job["spec"]["template"]["spec"], job["metadata"]["name"]
    (container,) = pod["containers"]
    index = f"$({container['env'][0]['name']})"
    command, *flags = (word.replace(index, "1") for word in container["args"])
    *_, joining = parse(COMMANDS[command], flags)
    assert joining["process_id"] == 1
    assert (
        joining["processes"] == job["spec"]["completions"] == job["spec"]["parallelism"]
    )
    assert joining["coordinator"].startswith(f"{name}-0.{pod['subdomain']}:")
    assert service["metadata"]["name"] == pod["subdomain"]
    assert service["spec"]["selector"] == {"job-name": name}


def test_the_image_copies_what_the_package_needs_and_runs_its_script():
    text = (ROOT / "launch/Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    copies = re.findall(r"^COPY (.*)", text, re.MULTILINE)
    copied = {source for line in copies for source in shlex.split(line)[:-1]}
    assert copied == {
        "pyproject.toml",
        "jaxkg",
        project["readme"],
        *project["license-files"],
    }
    extras = set(",".join(re.findall(r"EXTRAS=([a-z,]+)", text)).split(","))
    assert extras <= set(project["optional-dependencies"])
    assert json.loads(text.split("ENTRYPOINT ")[1]) == list(project["scripts"])


def test_the_local_launcher_saves_on_ctrl_c_and_resumes(cube_folder, tmp_path):
    changes = {"train.epochs": 6, "train.batch_size": 400, "train.patience": 30}
    flags = [f"--out={tmp_path}", "--json", *cube.plain_flags(changes)]
    command = [ROOT / "launch/local.sh", "2", "train", cube_folder, *flags]
    program = Path(sys.executable).with_name("jaxkg")
    variables = os.environ | {
        "JAXKG": str(program),
        "PORT": free_address().split(":")[1],
    }
    options = {"env": variables | HASTY, "text": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as launcher:
        assert any(line.startswith("Epoch 1") for line in launcher.stderr)
        launcher.send_signal(signal.SIGINT)
        assert "Traceback" not in launcher.stderr.read()
    assert launcher.returncode == 128 + signal.SIGTERM

    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Resuming from step") == 1
    assert json.loads(done.stdout) == jaxkg.load(tmp_path).metrics
