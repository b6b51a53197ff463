from posed_views import write_wall_views
from PySide6.QtWidgets import QLabel, QPushButton

from scanmend.widgets.dialogs.gallery import Gallery
from scanmend.widgets.dialogs.learn_from_views import LearningProgress


def test_learn_shows_meshes_and_offers_model(create_driver, tmp_path, rehearsal_cache):
    driver = create_driver(write_wall_views(tmp_path / "views"))
    dialog = driver.open_dialog("learn")
    dialog.minutes_spin_box.setValue(10)
    driver.click_widget(dialog.accept_button)
    driver.click_widget(driver.window.findChild(LearningProgress).findChild(QPushButton))  # Stop at the first step.
    driver.wait_until(lambda: driver.window.findChild(LearningProgress) is None, timeout=180_000)
    driver.wait_until_idle()
    gallery = driver.window.findChild(Gallery)
    assert gallery, driver.message
    assert len(gallery.views) == 3
    assert any("same object" in label.text() for label in gallery.findChildren(QLabel))
    assert driver.window.predictor.model_name == "artefacts"
    driver.click_widget(next(button for button in gallery.findChildren(QPushButton) if button.text().startswith("Use")))
    assert driver.window.predictor.model_name == "artefacts-views-1"


def test_learn_with_too_few_views_does_not_train(create_driver, tmp_path):
    driver = create_driver(write_wall_views(tmp_path / "views", 2))
    driver.click_widget(driver.open_dialog("learn").accept_button)
    assert "requires 3 overlapping views" in driver.message
    assert not any(dialog.isVisible() for dialog in driver.window.findChildren(LearningProgress))
