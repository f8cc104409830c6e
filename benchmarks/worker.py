"""Calls in a process of their own, on this checkout's sidelearn or on an earlier commit's."""

import os
import pickle
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks.report import RESULTS

ROOT = Path(__file__).parents[1]
RELEASE_0_4 = "5411221"


def sources_of(commit):
    """Return the folder that holds a commit's package, which is unpacked on first use."""
    folder = RESULTS / "commits" / commit
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            archive = Path(scratch) / "src.zip"
            command = ["git", "archive", "--output", archive, commit, "src"]
            subprocess.run(command, cwd=ROOT, check=True)
            with zipfile.ZipFile(archive) as files:
                files.extractall(scratch)
            (Path(scratch) / "src").replace(folder)
    return folder


class Worker:
    """A process to use in a ``with`` block. It starts at the first call.

    The module of a function that it calls must import only what the commit has.
    """

    def __init__(self, commit=None):
        self.commit = commit
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process is not None:
            self.process.kill()
            self.process.communicate()

    def call(self, function, *arguments):
        if self.process is None:
            self.process = self._start()

        pickle.dump((function, arguments), self.process.stdin)
        self.process.stdin.flush()
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            raise RuntimeError(f"The worker ended in {function.__name__}.") from None

    def _start(self):
        sources = ROOT / "src"
        if self.commit is not None:
            sources = sources_of(self.commit)

        return subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker", sources],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(sources)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )


def serve(sources):
    """Answer calls until the input ends."""
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr  # what a call prints must not get among the answers

    import sidelearn

    if not Path(sidelearn.__file__).is_relative_to(sources):
        raise RuntimeError(f"sidelearn came from {sidelearn.__file__}, and not from {sources}.")

    while sys.stdin.buffer.peek():
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), answers)
        answers.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
