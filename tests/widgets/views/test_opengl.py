import os

from window_process import select_baseline_model, start_window_process


def test_image_view_draws_without_opengl(scan_directory):
    select_baseline_model(scan_directory)
    environment_without_opengl = {
        "MESA_GL_VERSION_OVERRIDE": "1.4",
        "QT_QPA_PLATFORM_PLUGIN_PATH": "/site-packages/cv2/qt/plugins",
    }
    code = "print('OpenGL' in driver.cloud_view.error_message, driver.image_view.canvas.values.sum()); driver.close()"
    with start_window_process(code, scan_directory, env=os.environ | environment_without_opengl) as child:
        output = child.stdout.read()
    assert output.split() == ["True", str(20 * 255)]
