"""Works the HTML page's charts as a reader does, at places given in the data's own units."""

import itertools

from browsers import address, awaited_click

_SETTLED = """() => [...document.querySelectorAll(".plot")].every(
    area => area.plot.canvas?.width === area.clientWidth && area.plot.canvas.status === 1)"""
_POSITION = """({ plot: { plan, canvas } }, [x, y]) => {
    const box = canvas.over.getBoundingClientRect();
    const height = y == null ? 0.5 : plan.y.fraction(y);
    return [box.left + box.width * plan.x.fraction(x), box.bottom - box.height * height];
}"""
_COLOUR = """(area, [x, y]) => {
    const canvas = area.querySelector("canvas"), box = canvas.getBoundingClientRect();
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const [left, top] = [x - box.left, y - box.top].map(at => at * canvas.width / box.width);
    return [...copy.getImageData(left, top, 1, 1).data];
}"""
# It has the chart drawn again, and notes the box of each text that the canvas is given.
_LABELS = """async (area) => {
    const prototype = CanvasRenderingContext2D.prototype, { fillText } = prototype, labels = [];
    prototype.fillText = function (text, x, y) {
        const ink = this.measureText(text), box = this.canvas.getBoundingClientRect();
        const [left, right] = [x - ink.actualBoundingBoxLeft, x + ink.actualBoundingBoxRight];
        const [top, bottom] = [y - ink.actualBoundingBoxAscent, y + ink.actualBoundingBoxDescent];
        const isWhole = Math.min(left, top, box.width - right, box.height - bottom) >= 0;
        const isAcross = this.textAlign === "center";
        const at = isAcross ? box.left + x : box.top + y;
        if (text) labels.push({ text, left, right, top, bottom, isWhole, isAcross, at });
    };
    area.plot.draw();
    await new Promise(requestAnimationFrame);
    prototype.fillText = fillText;
    area.plot.draw();
    return labels;
}"""
# Only a real pointer can be captured. A finger is captured without asking, so nothing is lost.
_FINGER = """(area, path) => {
    Object.assign(area, { setPointerCapture() {}, hasPointerCapture: () => true });
    const finger = { pointerType: "touch", isPrimary: true, bubbles: true };
    const send = (type, [clientX, clientY]) =>
        area.dispatchEvent(new PointerEvent(type, { ...finger, clientX, clientY }));
    send("pointerdown", path[0]);
    path.slice(1).forEach((place) => send("pointermove", place));
    send("pointerup", path.at(-1));
    send("pointerleave", path.at(-1));
    if (path.length === 1) send("click", path[0]);
    delete area.setPointerCapture;
    delete area.hasPointerCapture;
}"""


def settle(page):
    """Waits until every chart is drawn at the width that it has."""
    page.wait_for_function(_SETTLED)


def zoomed_span(page):
    return tuple(int(address(page)[key]) for key in ("from", "to"))


def charts_in(screen, place):
    return [Chart(screen, each) for each in place.locator("figure.chart").all()]


class Chart:
    """The first chart in a part of the page. With no `y`, a place is halfway up it."""

    def __init__(self, screen, place):
        self.screen, self.page = screen, place.page
        self.area = place.locator(".plot").first
        self._figure = self.area.locator("..")

    def marks(self):
        """The x and y of each dot, bar or step."""
        pairs = self.area.evaluate("({ plot }) => plot.plan.marks.map(({ x, y }) => [x, y])")
        return [tuple(pair) for pair in pairs]

    def readout(self):
        return self._figure.locator(".readout").inner_text()

    def wait_for_readout(self, text):
        self._figure.locator(".readout").get_by_text(text).wait_for()

    def axis_names(self):
        return [name for name in self._figure.locator(".axis-name").all_text_contents() if name]

    def position(self, x, y=None):
        """Scrolls to the chart, and gives a place's coordinates in the window."""
        settle(self.page)
        self.area.evaluate("area => area.scrollIntoView({ block: 'center' })")
        return self.area.evaluate(_POSITION, [x, y])

    def has_ink(self, x, y=None):
        """Whether the canvas has a colour there, rather than nothing or the grid's grey."""
        *colour, opacity = self.area.evaluate(_COLOUR, self.position(x, y))
        return opacity > 128 and max(colour) - min(colour) > 40

    def labels(self):
        settle(self.page)
        return self.area.evaluate(_LABELS)

    def hover(self, x, y=None):
        self.page.mouse.move(*map(round, self.position(x, y)))

    def press(self, x, y=None):
        """Taps on a phone, and clicks elsewhere."""
        # A mouse that rests on a chart would leave it as the page scrolls, and clear the read-out.
        self.page.mouse.move(0, 0)
        place = [*map(round, self.position(x, y))]
        if self.screen.has_touch:
            with awaited_click(self.page):
                self.page.touchscreen.tap(*place)
        elif self.screen.is_phone:
            self._imitate_finger(place)
        else:
            self.page.mouse.click(*place)

    def drag(self, from_x, to_x):
        """With a finger on a phone, and with the mouse elsewhere."""
        start, end = ([*map(round, self.position(x))] for x in (from_x, to_x))
        if self.screen.has_touch:
            self.swipe(start, end)
        elif self.screen.is_phone:
            self._imitate_finger(start, end)
        else:
            self.page.mouse.move(*start)
            self.page.mouse.down()
            self.page.mouse.move(*end, steps=3)
            self.page.mouse.up()

    def _imitate_finger(self, *path):
        """Playwright sends Firefox no touch, so the chart is given the events that one makes."""
        self.area.evaluate(_FINGER, path)

    def swipe(self, start, end, steps=4):
        session = self.page.context.new_cdp_session(self.page)
        for step in range(steps + 1):
            x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
            event = {"type": "touchMove" if step else "touchStart"}
            session.send("Input.dispatchTouchEvent", event | {"touchPoints": [{"x": x, "y": y}]})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def check_labels(self):
        """Each is whole, says something of its own, and touches no other. Returns their texts."""
        labels = self.labels()
        assert all(label["isWhole"] for label in labels), labels
        for a, b in itertools.combinations(labels, 2):
            across = max(a["left"] - b["right"], b["left"] - a["right"])
            upright = max(a["top"] - b["bottom"], b["top"] - a["bottom"])
            assert max(across, upright) >= 1, (a, b)
        across, upright = (
            [label["text"] for label in labels if label["isAcross"] == wanted]
            for wanted in (True, False)
        )
        assert not {"-", "NaN", "undefined"} & {*across, *upright}
        assert len(set(upright)) == len(upright)
        assert all(a != b for a, b in itertools.pairwise(across))
        return across, upright
