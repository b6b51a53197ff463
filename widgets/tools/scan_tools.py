"""The tools that paint the points of a scan or a cloud. Each task lists those that it supports, or variants of them."""

from functools import partial

from scanmend.widgets.tools.gestures import Lasso, Polygon, Rectangle, ScreenBox
from scanmend.widgets.tools.options import (
    ANGLE_TOLERANCE_DEGREES,
    BEHIND_PLANE,
    BRUSH_SIZE,
    DISTANCE_TOLERANCE_MM,
    INCLUDE_OCCLUDED,
    MARK_UNKNOWN,
    STOP_AT_EDGES,
)
from scanmend.widgets.tools.scan_gestures import (
    AcceptPrediction,
    FloodFill,
    GrowSurface,
    SelectComponent,
    SelectPlane,
    SurfaceBrush,
)
from scanmend.widgets.tools.tool import MAX_GAP, Tool, bind_to_scan_views
from scanmend.widgets.views.cloud_view import CloudView
from scanmend.widgets.views.image_view import ImageView

_create_tool = partial(Tool, needs_grid=False)

SELECT = _create_tool(
    "select",
    "Select",
    "cursor-default-outline",
    "S",
    "Look without editing: drag to pan or orbit.",
    is_editing_tool=False,
)
BRUSH = _create_tool(
    "brush",
    "Brush",
    "brush",
    "B",
    "Drag to label the points under the brush, in either view. Shift erases.",
    bind_to_scan_views(SurfaceBrush),
    (BRUSH_SIZE, STOP_AT_EDGES, INCLUDE_OCCLUDED, MARK_UNKNOWN),
    brush_views=(ImageView, CloudView),
)
ERASER = _create_tool(
    "eraser",
    "Eraser",
    "eraser",
    "E",
    "Drag to remove the labels under the brush, in either view.",
    bind_to_scan_views(SurfaceBrush),
    (BRUSH_SIZE, STOP_AT_EDGES, INCLUDE_OCCLUDED),
    brush_views=(ImageView, CloudView),
)
LASSO = _create_tool(
    "lasso",
    "Lasso",
    "lasso",
    "L",
    "Draw around points to label them, in either view. Shift erases.",
    bind_to_scan_views(Lasso),
    (INCLUDE_OCCLUDED, MARK_UNKNOWN),
)
POLYGON = _create_tool(
    "polygon",
    "Polygon",
    "vector-polygon",
    "P",
    "Click vertices around points to label them. Enter closes the polygon; Backspace removes the last vertex.",
    bind_to_scan_views(Polygon),
    (INCLUDE_OCCLUDED, MARK_UNKNOWN),
)
BOX = _create_tool(
    "box",
    "Box",
    "vector-rectangle",
    "R",
    "Drag a box around points to label them, in either view. Shift erases.",
    {ImageView: Rectangle, CloudView: ScreenBox},
    (INCLUDE_OCCLUDED, MARK_UNKNOWN),
)
FILL = _create_tool(
    "fill",
    "Fill",
    "format-color-fill",
    "F",
    "Click to fill a connected region of one label. Shift erases.",
    bind_to_scan_views(FloodFill),
    (MAX_GAP, STOP_AT_EDGES, MARK_UNKNOWN),
)
WAND = _create_tool(
    "wand",
    "Wand",
    "auto-fix",
    "W",
    "Click to grow a region over a smooth surface. Shift erases.",
    bind_to_scan_views(GrowSurface),
    (DISTANCE_TOLERANCE_MM, ANGLE_TOLERANCE_DEGREES, MARK_UNKNOWN),
)
PLANE = _create_tool(
    "plane",
    "Plane",
    "floor-plan",
    "G",
    "Click to label all points of a plane, such as a floor or wall. Shift erases.",
    bind_to_scan_views(SelectPlane),
    (DISTANCE_TOLERANCE_MM, BEHIND_PLANE, MARK_UNKNOWN),
)
COMPONENT = _create_tool(
    "whole",
    "Component",
    "cursor-default-click-outline",
    "I",
    "Click to label a connected component, up to its depth edges. Shift erases.",
    bind_to_scan_views(SelectComponent),
    (MAX_GAP, MARK_UNKNOWN),
)
ACCEPT = _create_tool(
    "accept",
    "Accept",
    "check-decagram-outline",
    "Y",
    "Click a predicted component, or draw around a region, to copy it to the labels.",
    bind_to_scan_views(AcceptPrediction),
    (INCLUDE_OCCLUDED,),
)

SCAN_TOOLS = SELECT, BRUSH, ERASER, LASSO, POLYGON, BOX, FILL, WAND, PLANE, COMPONENT, ACCEPT
