"""The launchers: the local one for real, the others against stand-in commands."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib

import psutil
import pytest
import yaml

import jaxkg
from jaxkg.cli.flags import parse
from jaxkg.cli.main import COMMANDS
from jaxkg.training import room
from tests import small_graph as cube
from tests.cloud.conftest import ROOT, free_address
from tests.runs.test_reproducibility import interrupt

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
        done = subprocess.run(
            command, cwd=tmp_path, env={"PATH": path, "HOME": tmp_path, **variables}
        )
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


def test_tpu_vm_stops_what_a_broken_connection_or_ctrl_c_left_running(tmp_path):
    programs = {
        "jaxkg": "trap 'echo stopped >> log; exit 143' TERM; echo started >> log\n"
        "for _ in {1..600}; do sleep 0.05; done",
        # A job's connection breaks once it has started. The second time, by Ctrl-C.
        "gcloud": """command=${8#--command=}
        [[ $command == *--cluster* ]] || exec bash -c "$command"
        echo >> attempts; bash -c "$command" &
        until (($(grep -c started log) == $(wc -l < attempts))); do sleep 0.02; done
        (($(wc -l < attempts) == 2)) && kill -INT $PPID
        exit 255""",
    }
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "log").touch()
    path = f"{tmp_path}:{os.environ['PATH']}"
    done = subprocess.run(
        [ROOT / "launch/tpu_vm.sh", "slice", "zone", "train"],
        cwd=tmp_path,
        env={"PATH": path, "HOME": tmp_path, "REPAIR": "true"},
        timeout=60,
    )
    assert done.returncode == 130
    assert (tmp_path / "log").read_text().split() == ["started", "stopped"] * 2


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


def test_the_compose_file_serves_the_port_that_it_publishes_to_loopback():
    compose = yaml.safe_load((ROOT / "launch/serve.yaml").read_text())
    service = compose["services"]["jaxkg"]
    command, *flags = service["command"]
    port = parse(COMMANDS[command], flags)[1]["port"]
    assert service["ports"] == [f"127.0.0.1:{port}:{port}"]
    assert f":{port}/health" in service["healthcheck"]["test"][-1]
    assert "JAXKG_TOKEN" in service["environment"]


def test_the_image_copies_what_the_package_needs_and_runs_its_script():
    text = (ROOT / "launch/Dockerfile").read_text()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    copies = re.findall(r"^COPY (.*)", text, re.MULTILINE)
    copied = {source for line in copies for source in shlex.split(line)[:-1]}
    assert copied == {
        "pyproject.toml",
        "uv.lock",
        "jaxkg",
        project["readme"],
        *project["license-files"],
    }
    extras = set(",".join(re.findall(r"EXTRAS=([a-z0-9,]+)", text)).split(","))
    assert extras <= set(project["optional-dependencies"])
    assert json.loads(text.split("ENTRYPOINT ")[1]) == list(project["scripts"])


def launched(tmp_path, program, *arguments):
    """The local launcher, running two processes of a shell script."""
    (script := tmp_path / "program").write_text(f"#!/bin/bash\n{program}\n")
    script.chmod(0o755)
    variables = {"JAXKG": str(script), "PORT": free_address().split(":")[1]}
    return subprocess.Popen(
        [ROOT / "launch/local.sh", "2", *arguments],
        cwd=tmp_path,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGHUP])
def test_the_local_launcher_passes_on_a_signal_and_waits_for_the_save(tmp_path, sent):
    program = """trap 'sleep 0.2; touch saved$$; exit 143' TERM
    sleep 0.1; echo ready; while true; do sleep 0.05; done"""
    with launched(tmp_path, program, "train") as launcher:
        assert [launcher.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
        launcher.send_signal(sent)
        assert launcher.wait(60) == 143
        assert len([*tmp_path.glob("saved*")]) == 2


def test_a_job_that_loses_a_process_ends_and_is_restarted_into_a_resume(
    cube_folder, tmp_path
):
    changes = {"train.epochs": 12, "train.batch_size": 400, "train.patience": 12}
    interrupt(cube_folder, tmp_path / "run", changes, blocks=1)
    program = f'echo $$ > $JAX_LOCAL_DEVICE_IDS; exec "{sys.executable}" -m jaxkg "$@"'
    flags = ["--out=run", "--json", *cube.plain_flags(changes)]
    with launched(tmp_path, program, "train", cube_folder, *flags) as launcher:
        assert any(line.startswith("Epoch 2") for line in launcher.stderr)
        jobs = [psutil.Process(int((tmp_path / n).read_text())) for n in "01"]
        jobs[1].suspend()  # Or the job might end first.
        sockets = [connection for job in jobs for connection in job.net_connections()]
        jobs[1].kill()
        errors, output = launcher.stderr.read(), launcher.stdout.read()
    assert launcher.returncode == 0, errors
    hosts = {s.laddr.ip.removeprefix("::ffff:") for s in sockets}
    assert hosts == {"127.0.0.1"}
    assert f"of {room.host_bytes() / 2**31:,.1f} GiB" in errors  # Each has half.
    assert "Lost another process" in errors and "Traceback" not in errors
    assert errors.count("Resuming from step") == 1
    assert json.loads(output) == jaxkg.load(tmp_path / "run").metrics
