"""Git repositories for tests."""

import os
import subprocess
from pathlib import Path

# No configuration of this machine's, and so no identity.
NO_CONFIGURATION = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(*words, folder="."):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    environment = {"PATH": os.environ["PATH"], **NO_CONFIGURATION}
    done = subprocess.run(
        ["git", "-C", folder, *identity, *words], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def repository(folder, files):
    """With one commit, on `main`."""
    git("init", "-q", "-b", "main", folder)
    for name, text in files.items():
        (folder / name).write_text(text)
    git("add", ".", folder=folder)
    git("commit", "-qm", "Begin", folder=folder)
    return folder


def files_on(ref):
    names = git("ls-tree", "-r", "--name-only", ref).splitlines()
    return {name: git("show", f"{ref}:{name}") for name in names}


def checkout_state():
    """All that is the user's own in the current folder's checkout."""
    own = (p for p in Path().rglob("*") if p.is_file() and p.parts[0] not in (".git", ".fsm"))
    kept = [Path(".git", name) for name in ("HEAD", "index", "config")]
    refs = git("for-each-ref").splitlines()
    return {p: p.read_bytes() for p in (*own, *kept)}, [ref for ref in refs if "/fsm/" not in ref]
