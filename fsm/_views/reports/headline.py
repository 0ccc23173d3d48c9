from ..._log.repository import Repository
from ..headline import Headline as Headline
from ..view import View


def headline(store: Repository, run_id: str) -> Headline:
    return View.of(store.read(run_id), f"run {run_id!r}").headline
