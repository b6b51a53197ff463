from scanmend.app.core.counts import format_count


def test_format_count_uses_singular_only_for_one():
    assert [format_count(count, "pose") for count in (0, 1, 1200)] == ["0 poses", "1 pose", "1,200 poses"]
