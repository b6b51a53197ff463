"""The options that the scan tools share."""

from scanmend.widgets.tools.tool import Option

BRUSH_SIZE = Option("size", "Size", 15, " px", 1, 500)
DISTANCE_TOLERANCE_MM = Option("millimetres", "Tolerance", 3.0, " mm", 0.05, 1000, decimals=2)
ANGLE_TOLERANCE_DEGREES = Option("degrees", "Angle", 20.0, "°", 1, 180)
STOP_AT_EDGES = Option("stop_at_edges", "Stop at depth edges", False)
INCLUDE_OCCLUDED = Option("through", "Include occluded points in 3D", False)
BEHIND_PLANE = Option("behind", "Only points behind the plane", False)
MARK_UNKNOWN = Option("unknown", "Mark as unknown", False)
