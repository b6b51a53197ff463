from scanmend.widgets.main_window import banner


def test_error_expires_after_successful_action(driver, monkeypatch):
    monkeypatch.setattr(banner, "_MIN_DISPLAY_MS", 0)
    for keys in (["B", "V"], ["Shift+Y"], ["D"]):
        driver.workspace.show_warning("Cannot export")
        driver.press_keys(*keys)
        assert driver.message == ("Cannot export" if "V" in keys else "")
