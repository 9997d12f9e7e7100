// Ops by device above, and memory below, on one time axis. This file is its layout and its controls.

const AXIS_PX = 20, TITLE_PX = 19, LANE_PX = 20, MEMORY_PX = 120, NARROWEST_US = 5, PEAK_REACH_PX = 7;

class Timeline {
  constructor(canvas) {
    this.canvas = canvas;
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      this.drag = { x: event.offsetX, fromUs: this.fromUs, hasMoved: false };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
    canvas.addEventListener("pointerup", (event) => {
      if (this.drag && !this.drag.hasMoved && event.offsetY >= this.memoryTop) this.pickMoment(event.offsetX);
      this.drag = null;
    });
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("blur", hideTooltip);
    canvas.addEventListener("dblclick", (event) => this.zoom(0.4, event.offsetX / this.width));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
  }

  // `marked` has a flag for each slice, or is null.
  show(detail, allocator, marked) {
    Object.assign(this, { detail, allocator, marked, focused: -1 });
    let top = AXIS_PX;
    this.trackTops = detail.tracks.map((track) => (top += TITLE_PX + track.lanes * LANE_PX + 3) - track.lanes * LANE_PX - 3);
    this.memoryTop = top + TITLE_PX;
    this.hasMemory = Boolean(allocator?.events.time_us.length);
    this.height = this.hasMemory ? this.memoryTop + MEMORY_PX : top;
    this.endUs = Math.max(NARROWEST_US, detail.wall_us);
  }

  draw() {
    this.width = this.canvas.clientWidth;
    [this.fromUs, this.spanUs] = this.withinStep(view.from, view.span ?? this.endUs);
    byId("window").textContent = `Showing ${formatUs(this.fromUs)} to ${formatUs(this.fromUs + this.spanUs)}`;
    paintTimeline(this);
  }

  withinStep(fromUs, wantedUs) {
    const spanUs = Math.min(this.endUs, Math.max(NARROWEST_US, wantedUs));
    return [Math.min(this.endUs - spanUs, Math.max(0, fromUs)), spanUs];
  }

  setWindow(fromUs, spanUs) {
    const [from, span] = this.withinStep(fromUs, spanUs).map((us) => Number(us.toFixed(2)));
    changeView({ from, span: span < this.endUs ? span : null }, { isGradual: true });
  }

  zoom(factor, anchor = 0.5) {
    const spanUs = Math.max(NARROWEST_US, this.spanUs * factor);
    this.setWindow(this.fromUs + (this.spanUs - spanUs) * anchor, spanUs);
  }

  xOf(timeUs) { return ((timeUs - this.fromUs) / this.spanUs) * this.width; }
  yOf(bytes) { return this.height - ((MEMORY_PX - 8) * bytes) / Math.max(1, this.allocator.peak_bytes); }
  timeAt(x) { return this.fromUs + (x / this.width) * this.spanUs; }
  topOf(index) { return this.trackTops[this.detail.slices.track[index]] + this.detail.slices.lane[index] * LANE_PX; }
  eventAt(timeUs) { return countUpTo(this.allocator.events.time_us, timeUs) - 1; }
  levelAt(event) { return this.allocator.floor_bytes + (this.allocator.events.step_bytes[event] ?? 0); }
  isLit(index) { return Boolean((!view.critical || this.detail.slices.critical[index]) && (!this.marked || this.marked[index])); }

  // A peak can last less than a pixel, so a click near its dot means the peak.
  isAtPeak(x) { return Math.abs(x - this.xOf(this.allocator.peak_us)) <= PEAK_REACH_PX; }

  pickMoment(x) {
    if (this.hasMemory) changeView({ memory: "alive", moment: this.isAtPeak(x) ? null : Math.floor(this.timeAt(x)) });
  }

  onWheel(event) {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!isSideways && !event.ctrlKey && !event.metaKey) return; // A plain scroll belongs to the page.
    event.preventDefault();
    if (isSideways) this.setWindow(this.timeAt(event.deltaX), this.spanUs);
    else this.zoom(Math.exp(event.deltaY / 400), event.offsetX / this.width);
  }

  onMove(event) {
    if (this.drag && (this.drag.hasMoved ||= Math.abs(event.offsetX - this.drag.x) > 3)) {
      hideTooltip();
      return this.setWindow(this.drag.fromUs + ((this.drag.x - event.offsetX) / this.width) * this.spanUs, this.spanUs);
    }
    const timeUs = this.timeAt(event.offsetX);
    if (this.hasMemory && event.offsetY >= this.memoryTop) {
      const level = this.isAtPeak(event.offsetX)
        ? `The peak: ${formatBytes(this.allocator.peak_bytes)} at ${formatUs(this.allocator.peak_us)}`
        : `${formatBytes(this.levelAt(this.eventAt(timeUs)))} at ${formatUs(timeUs)}`;
      return showTooltip([level, "Click to list what is alive."], event.clientX, event.clientY);
    }
    const index = this.sliceAt(timeUs, event.offsetY);
    if (index < 0) hideTooltip();
    else showTooltip(this.describe(index), event.clientX, event.clientY);
  }

  onKey(event) {
    const pan = (share) => () => this.setWindow(this.fromUs + share * this.spanUs, this.spanUs);
    const action = {
      "+": () => this.zoom(0.5), "=": () => this.zoom(0.5), "-": () => this.zoom(2), 0: () => this.setWindow(0, this.endUs),
      ArrowLeft: pan(-0.2), ArrowRight: pan(0.2), n: () => this.focusSlice(1), p: () => this.focusSlice(-1),
      Enter: () => this.pickMoment(this.width / 2), Escape: hideTooltip,
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  focusSlice(direction) {
    const { start_us } = this.detail.slices;
    let index = this.focused + direction;
    while (index in start_us && !this.isLit(index)) index += direction;
    if (!(index in start_us)) return;
    this.focused = index;
    const isVisible = start_us[index] >= this.fromUs && start_us[index] < this.fromUs + this.spanUs;
    this.setWindow(isVisible ? this.fromUs : start_us[index] - this.spanUs / 2, this.spanUs);
    this.draw();
    const box = this.canvas.getBoundingClientRect();
    showTooltip(this.describe(index), box.left + this.xOf(start_us[index]), box.top + this.topOf(index) + 6);
  }

  sliceAt(timeUs, y) {
    const { start_us, duration_us } = this.detail.slices, slackUs = (2 * this.spanUs) / this.width;
    let near = -1;
    for (let index = countUpTo(start_us, timeUs + slackUs) - 1; index >= 0; index--) {
      const endUs = start_us[index] + duration_us[index], top = this.topOf(index);
      if (y < top || y >= top + LANE_PX || endUs < timeUs - slackUs) continue;
      if (start_us[index] <= timeUs && timeUs <= endUs) return index;
      near = index;
    }
    return near;
  }

  describe(index) {
    const { slices, strings, tracks } = this.detail, text = (column) => strings[slices[column][index]];
    const track = tracks[slices.track[index]];
    return [
      text("name"),
      `${text("type")} on ${track.device} (${track.name})`,
      `${formatUs(slices.duration_us[index])}, from ${formatUs(slices.start_us[index])}${slices.critical[index] ? ", on the critical path" : ""}`,
      text("shapes"),
      text("source"),
    ];
  }
}
