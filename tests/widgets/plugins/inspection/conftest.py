import pytest

from scanmend.widgets.plugins.inspection.extension import InspectionExtension


@pytest.fixture
def inspection(driver):
    return driver.get_extension(InspectionExtension)
