"""`vst` in real processes, which meet on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import safetensors.numpy

# A few steps of each stage, the last of them on a short batch.
SHORT = [
    *("--config=smoke", "--config.log_every=1", "--config.checkpoint_every=4", "--config.sample_stories=0"),
    *("--config.selector.layers=1", "--config.selector.schedule.learning_rate=1e-3"),
    *("--config.writer.projection_schedule.epochs=0", "--config.writer.schedule.learning_rate=1e-3"),
    *(
        f"--config.{part}.schedule.{x}"
        for part in ("selector", "writer")
        for x in ("epochs=2", "batch_size=80", "validate_every=1")
    ),
]


class Processes:
    """`argv` may be a function of the process id. `script` is Python to run in place of the `vst` program."""

    def __init__(self, argv, processes=1, devices=1, script=None, **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            cluster = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--processes={processes}"]
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)} | environment
        self.errors = [tempfile.TemporaryFile("w+") for _ in range(processes)]  # noqa: SIM115
        self.each = [
            subprocess.Popen(
                [sys.executable, *(["-c", script] if script else ["-m", "vst_jax"])]
                + list(map(str, argv(index) if callable(argv) else argv))
                + [*cluster, f"--process_id={index}"] * (processes > 1),
                env=environment | {"TQDM_DISABLE": "1"},
                stdout=subprocess.DEVNULL,
                stderr=self.errors[index],
            )
            for index in range(processes)
        ]

    def wait_for(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            if time.monotonic() > deadline or any(process.poll() is not None for process in self.each):
                raise AssertionError(self.finish(0))
            time.sleep(0.01)

    def finish(self, timeout=300):
        """Each process's exit status and what it wrote to stderr."""
        try:
            statuses = [process.wait(timeout) for process in self.each]
        except subprocess.TimeoutExpired:
            statuses = ["hung"] * len(self.each)
        for process, file in zip(self.each, self.errors, strict=True):
            process.kill()
            file.seek(0)
        return list(zip(statuses, (file.read() for file in self.errors), strict=True))

    def succeed(self):
        results = self.finish()
        assert all(status == 0 for status, _ in results), "\n".join(f"{status}: {text}" for status, text in results)


def metrics(workdir):
    """The whole lines so far, without the timings."""
    path = workdir / "metrics.jsonl"
    rows = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [{name: value for name, value in row.items() if name != "stories_per_second"} for row in rows]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_run(workdir, reference):
    """Asserts that two runs have the same metrics and parameters, to rounding, as on other devices."""
    for row, expected_row in zip(metrics(workdir), metrics(reference), strict=True):
        assert row.pop("stage") == expected_row.pop("stage")
        assert row.keys() == expected_row.keys()
        np.testing.assert_allclose(list(row.values()), list(expected_row.values()), rtol=1e-4)
    for part in ("selector", "writer"):
        file = f"model/{part}.safetensors"
        params = safetensors.numpy.load((workdir / file).read_bytes())
        expected_params = safetensors.numpy.load((reference / file).read_bytes())
        for name, expected in expected_params.items():
            np.testing.assert_allclose(params[name], expected, atol=1e-4, rtol=0, err_msg=name)
