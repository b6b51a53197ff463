from scanmend.widgets.session.display import Setting, Style

RELEASED_STYLE = {
    "look": "probability",
    "opacity": 0.3,
    "overlay": False,
    "boxes": True,
    "arrangement": "compare_3d",
    "hide_artefacts": True,
    "by_class": True,
    "deviation": True,
    "tolerance": 0.5,
    "smooth": True,
    "axis": 2,
    "level": 0.25,
    "resolution": 64,
}


def test_restore_accepts_released_keys(create_driver):
    display = create_driver().window.display
    display.restore_style(RELEASED_STYLE)
    assert (display.style.display_mode, display.style.view_layout) == ("probability", "compare_3d")
    assert display.style.serialise_values().items() >= RELEASED_STYLE.items()
    display.restore_style({})
    assert (display.style.view_layout, display.style.get_values()["axis"]) == ("both", 1)


def test_replace_values_keeps_original_style():
    setting, original = Setting("line_width", 1), Style()
    changed = original.replace_values({"line_width": 3, "opacity": 0.1})
    assert (changed.get_setting(setting), changed.opacity) == (3, 0.1)
    assert (original.get_setting(setting), original.opacity) == (1, 0.55)
