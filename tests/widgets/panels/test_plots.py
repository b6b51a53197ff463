from PySide6.QtWidgets import QTabWidget

from scanmend.widgets.panels.plots import Plot


def test_plot_is_built_once_visible(qtbot):
    tabs, visible_plot, hidden_plot = QTabWidget(), Plot("Visible"), Plot("Hidden")
    qtbot.addWidget(tabs)
    tabs.addTab(visible_plot, "")
    tabs.addTab(hidden_plot, "")
    tabs.show()
    hidden_plot.clear_items()
    qtbot.waitUntil(lambda: visible_plot.is_built)
    assert visible_plot.view.isVisible() and not hidden_plot.is_built
