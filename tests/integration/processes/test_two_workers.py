from support.two_workers import check_timeouts_and_kills


def test_timeouts_and_kills_make_no_duplicate(tmp_path):
    check_timeouts_and_kills(f"sqlite:{tmp_path}/runs.db", tmp_path)
