from support.two_workers import check_timeouts_and_kills


def test_timeouts_and_kills_make_no_duplicate(location, tmp_path):
    check_timeouts_and_kills(location, tmp_path)
