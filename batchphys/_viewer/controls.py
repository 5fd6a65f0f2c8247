"""The panel of a live view."""

import weakref
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from . import overlay

_BLOCK = '<div id="batchphys-{}" style="font-size:12px;padding:0 .9em .6em">{}</div>'


class Controls:
    """Boxes that hold values, and calls for what cannot wait for a next frame, which may never come.

    The calls are methods of the view. They come on viser's threads, so they must not touch the world.
    """

    def __init__(
        self,
        server: Any,
        parts: Collection[str],
        follow: bool,
        trails: bool,
        *,
        redraw: Callable[[], None],
        find: Callable[[], None],
        pick: Callable[[np.ndarray, np.ndarray], None],
    ) -> None:
        redraw, find, pick = _weakly(redraw), _weakly(find), _weakly(pick)
        gui = server.gui
        gui.configure_theme(show_share_button=False, show_logo=False, control_width="small")
        gui.main_panel.dock_right()  # a floating panel would cover bodies at the edge of the picture
        self.panel = gui.add_html("")
        self.pause = gui.add_checkbox("Pause", False)
        self.follow = gui.add_checkbox("Follow", follow, hint="Keep the clicked body, or all, in the middle")
        self.hold = gui.add_checkbox("Hold still", False, hint="Let the bodies leave the picture")
        self.trails = gui.add_checkbox("Trails", trails, hint="Draw the paths of the bodies from now on")
        for box in (self.follow, self.hold, self.trails):
            box.on_update(lambda _: redraw())
        gui.add_button("Find the bodies").on_click(lambda _: find())
        self.body = gui.add_html("")  # below the boxes, which would jump as it grows
        with gui.add_folder("Overlay"):
            self._boxes = {part: gui.add_checkbox(part.capitalize(), part in parts) for part in overlay.PARTS}
        server.scene.on_click()(lambda click: pick(np.array(click.ray_origin), np.array(click.ray_direction)))

    @property
    def parts(self) -> list[str]:
        """The parts of the overlay that are ticked."""
        return [part for part, box in self._boxes.items() if box.value]

    def write(self, clock: str, legend: str, body: str) -> None:
        """Show these pieces of HTML."""
        self.panel.content = _BLOCK.format("clock", clock) + _BLOCK.format("legend", legend)
        self.body.content = _BLOCK.format("body", body)


def _weakly(method: Callable[..., None]) -> Callable[..., None]:
    """The server must not keep a view alive: it stops when the view is dropped."""
    reference = weakref.WeakMethod(method)

    def call(*arguments: Any) -> None:
        if (alive := reference()) is not None:
            alive(*arguments)

    return call
