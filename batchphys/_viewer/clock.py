"""The pace of an offline page, and the clock on it that shows the simulated time."""

import json
import math

import numpy as np

from .framing import round_down

# In seconds of playing. Speeds are round numbers, so a recording that is sped up lasts 12 to 30 s.
_LONGEST_IN_REAL_TIME, _SHORTEST_SPED_UP = 30.0, 12.0
_LAST_FRAME_SECONDS = 0.5  # long enough to read, and to find with the slider
# The player jumps to 0 on reaching its end. Its slider rounds to these steps, so an end between two is safe.
_SLIDER_STEP, _PAST_THE_STEP = 1e-4, 0.25

# The player's own box counts seconds of playing, so ours takes its place and reads the slider.
_CLOCK = """<style>
#batchphys-clock {font:12px sans-serif;font-variant-numeric:tabular-nums;white-space:nowrap}
.mantine-NumberInput-root:has(+ #batchphys-clock) {display:none}
</style><script>(() => {
const [starts, texts] = %s, clock = document.createElement("span");
clock.id = "batchphys-clock";
clock.style.minWidth = Math.max(texts[0].length, texts.at(-1).length) + 14 + "ch";
let keyedOn = false;  // keys can still reach the very end, where the slider jumps and the picture stays
addEventListener("keydown", event => keyedOn = /End|ArrowRight|ArrowUp/.test(event.key), true);
addEventListener("pointerdown", () => keyedOn = false, true);
setInterval(() => {
  const thumb = document.querySelector(".mantine-Slider-root [role=slider]");
  if (!thumb) return;
  if (!clock.isConnected) thumb.closest(".mantine-Slider-root").before(clock);
  const played = Number(thumb.getAttribute("aria-valuenow"));
  const frame = keyedOn && !played ? -1 : starts.findLastIndex(start => start <= played);
  clock.textContent = `Simulated time: ${texts.at(frame)} s`;
}, 30);
})()</script>"""


def default_speed(times: np.ndarray) -> float:
    """Return 1, or for a long recording the round speed at which it can be watched to its end."""
    seconds = float(times[-1] - times[0])
    return 1.0 if seconds <= _LONGEST_IN_REAL_TIME else round_down(seconds / _SHORTEST_SPED_UP)


def pauses(times: np.ndarray, speed: float) -> np.ndarray:
    """Return how long each frame stays, in seconds of playing. A still picture takes none."""
    between = np.diff(times) / speed
    if not between.any():
        return np.zeros(len(times))
    played = float(between.sum())
    steps = math.ceil((played + _LAST_FRAME_SECONDS) / _SLIDER_STEP) + _PAST_THE_STEP
    return np.append(between, steps * _SLIDER_STEP - played)


def clock_html(times: np.ndarray, speed: float) -> str:
    """Return the clock for frames at these times, or nothing for a still picture."""
    if times[-1] == times[0]:
        return ""
    starts = np.append(0, pauses(times, speed)[:-1].cumsum())
    step = (times[-1] - times[0]) / (len(times) - 1)
    decimals = max(math.ceil(-math.log10(step)), 0)  # so that frames differ
    if not np.allclose(times, times.round(decimals), rtol=0, atol=step / 100):
        decimals += 1
    return _CLOCK % json.dumps([starts.tolist(), [f"{time:,.{decimals}f}" for time in times]])
