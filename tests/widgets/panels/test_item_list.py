from driver import LEFT_BUTTON, NO_MODIFIER, SHIFT
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from scenes import LEFT, OUTLIER, create_mask, write_block_scans, write_labels, write_png


def click_row(driver, position, modifier=NO_MODIFIER):
    view = driver.window.item_list.view
    QTest.mouseClick(view.viewport(), LEFT_BUTTON, modifier, view.visualRect(view.model().index(position, 0)).center())
    driver.wait_until_idle()


def list_row_names(driver):
    model = driver.window.item_list.view.model()
    return [model.index(row, 0).data() for row in range(model.rowCount())]


def toggle_filter(driver, title, text):
    filters = driver.window.item_list.filters
    filters.show_filter_menu()
    submenu = next(action for action in filters.filter_menu.actions() if action.text() == title)
    next(action for action in submenu.menu().actions() if action.text() == text).trigger()
    filters.filter_menu.close()


def test_item_list_names_missing_sources(create_driver, labelled_directory):
    (labelled_directory / "a.png").unlink()
    driver = create_driver(labelled_directory, model="components")
    driver.wait_until(driver.window.item_list.missing_sources_label.isVisible, timeout=20_000)
    assert "a.png" in driver.window.item_list.missing_sources_label.text()


def test_tree_selects_filters_and_sorts(tmp_path, create_driver, monkeypatch):
    directory = tmp_path / "set"
    write_block_scans(directory / "1/depth", "ab")
    write_block_scans(directory / "2/depth", "cd")
    monkeypatch.setenv("SCANMEND_AUTHOR", "<b>R&D</b>")
    write_labels(directory, "1/depth/b", artefacts=create_mask(OUTLIER))
    write_labels(directory, "2/depth/c", status="submitted", artefacts=create_mask(OUTLIER, LEFT))
    driver = create_driver(directory, model="components")
    listing, filters = driver.window.item_listing, driver.window.item_list.filters
    assert list_row_names(driver) == ["1/depth", "a", "b", "2/depth", "c", "d"]
    tooltip = driver.window.item_list.view.model().index(2, 0).data(Qt.ItemDataRole.ToolTipRole)
    assert "Labelled by &lt;b&gt;R&amp;D" in tooltip

    click_row(driver, 2)
    click_row(driver, 5, SHIFT)
    click_row(driver, 4, Qt.KeyboardModifier.ControlModifier)
    assert [item.path.stem for item in (driver.workspace.item, *listing.selected_items)] == ["b", "b", "d"]
    click_row(driver, 3)
    assert list_row_names(driver) == ["1/depth", "a", "b", "2/depth"]
    driver.press_keys("D")
    assert list_row_names(driver)[-2:] == ["c", "d"]

    toggle_filter(driver, "Author", "<b>R&&D</b>\t2")
    assert list_row_names(driver) == ["1/depth", "b", "2/depth", "c"]
    filters.sort_combo.setCurrentText("Score difference")
    write_png(tmp_path / "other/1/depth/b.artefacts.png", create_mask(LEFT))
    write_png(tmp_path / "other/2/depth/c.artefacts.png", create_mask(OUTLIER, LEFT))
    filters.select_baseline_model(str(tmp_path / "other"))
    driver.wait_until_idle()
    assert [driver.window.item_list.describe_item(item)[1] for item in driver.workspace.ordered_items] == [
        "-0.99",
        "+1.00",
    ]
    driver.press_keys("Ctrl+P")
    toggle_filter(driver, "Kind of error", "missed\t1")
    assert list_row_names(driver) == ["c"]
