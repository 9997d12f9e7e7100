// Ops by device above, and memory below, on one time axis.

const PHASE_COLOURS = { forward: "--c0", backward: "--c1", update: "--c2", input: "--c3", copy: "--c4", kernel: "--c0", other: "--c5" };
const AXIS_PX = 20, TITLE_PX = 19, LANE_PX = 20, MEMORY_PX = 120, NARROWEST_US = 5;

class Timeline {
  // `onMoment` is given the index of the memory event that the reader picked.
  constructor(canvas, onMoment) {
    this.canvas = canvas;
    this.onMoment = onMoment;
    this.dimOthers = false;
    canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    canvas.addEventListener("pointerdown", (event) => {
      this.drag = { x: event.offsetX, fromUs: this.fromUs, hasMoved: false };
      canvas.setPointerCapture(event.pointerId);
    });
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
    canvas.addEventListener("pointerup", (event) => {
      if (this.drag && !this.drag.hasMoved && event.offsetY >= this.memoryTop) this.pickMoment(this.timeAt(event.offsetX));
      this.drag = null;
    });
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("blur", hideTooltip);
    canvas.addEventListener("dblclick", (event) => this.zoom(0.4, event.offsetX / this.width));
    canvas.addEventListener("keydown", (event) => this.onKey(event));
  }

  show(detail, allocator) {
    Object.assign(this, { detail, allocator, momentUs: null, focused: -1, marked: new Set() });
    let top = AXIS_PX;
    this.trackTops = detail.tracks.map((track) => (top += TITLE_PX + track.lanes * LANE_PX + 3) - track.lanes * LANE_PX - 3);
    this.memoryTop = top + TITLE_PX;
    this.hasMemory = Boolean(allocator?.events.time_us.length);
    this.height = this.hasMemory ? this.memoryTop + MEMORY_PX : top;
    this.endUs = Math.max(NARROWEST_US, detail.wall_us);
    this.setWindow(0, this.endUs);
  }

  setWindow(fromUs, spanUs) {
    this.spanUs = Math.min(this.endUs, Math.max(NARROWEST_US, spanUs));
    this.fromUs = Math.min(this.endUs - this.spanUs, Math.max(0, fromUs));
    byId("window").textContent = `Showing ${formatUs(this.fromUs)} to ${formatUs(this.fromUs + this.spanUs)}`;
    this.draw();
  }

  zoom(factor, anchor = 0.5) {
    const spanUs = Math.max(NARROWEST_US, this.spanUs * factor);
    this.setWindow(this.fromUs + (this.spanUs - spanUs) * anchor, spanUs);
  }

  mark(names) {
    this.marked = new Set(names);
    this.draw();
  }

  xOf(timeUs) { return ((timeUs - this.fromUs) / this.spanUs) * this.width; }
  timeAt(x) { return this.fromUs + (x / this.width) * this.spanUs; }
  topOf(index) { return this.trackTops[this.detail.slices.track[index]] + this.detail.slices.lane[index] * LANE_PX; }
  eventAt(timeUs) { return countUpTo(this.allocator.events.time_us, timeUs) - 1; }
  levelAt(event) { return this.allocator.floor_bytes + (this.allocator.events.step_bytes[event] ?? 0); }

  pickMoment(timeUs) {
    if (!this.hasMemory) return;
    this.momentUs = timeUs;
    this.draw();
    this.onMoment(this.eventAt(timeUs), timeUs);
  }

  onWheel(event) {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    // A plain scroll belongs to the page until the timeline has the focus.
    if (!isSideways && !event.ctrlKey && !event.metaKey && document.activeElement !== this.canvas) return;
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
      const lines = [`${formatBytes(this.levelAt(this.eventAt(timeUs)))} at ${formatUs(timeUs)}`, "Click to list what is alive."];
      return showTooltip(lines, event.clientX, event.clientY);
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
      Enter: () => this.pickMoment(this.fromUs + this.spanUs / 2), Escape: hideTooltip,
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  focusSlice(direction) {
    const { start_us, critical } = this.detail.slices;
    let index = this.focused + direction;
    while (this.dimOthers && critical[index] === 0) index += direction;
    if (index < 0 || index >= start_us.length) return;
    this.focused = index;
    const isVisible = start_us[index] >= this.fromUs && start_us[index] < this.fromUs + this.spanUs;
    this.setWindow(isVisible ? this.fromUs : start_us[index] - this.spanUs / 2, this.spanUs);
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

  draw() {
    const { canvas, height } = this, ratio = devicePixelRatio;
    this.width = canvas.clientWidth;
    Object.assign(canvas, { width: this.width * ratio, height: height * ratio });
    canvas.style.height = `${height}px`;
    const pen = canvas.getContext("2d");
    pen.scale(ratio, ratio);
    pen.font = "11.5px system-ui, sans-serif";
    this.drawFrame(pen);
    this.drawSlices(pen);
    if (this.hasMemory) this.drawMemory(pen);
  }

  drawFrame(pen) {
    const { tracks, devices } = this.detail, [band, line, muted, ink] = ["--band", "--line", "--muted", "--ink"].map(cssColour);
    pen.fillStyle = band;
    tracks.forEach((track, number) => pen.fillRect(0, this.trackTops[number] - 1, this.width, track.lanes * LANE_PX + 1));
    const stepUs = tickStep(this.spanUs, this.width / 110);
    const [unit, size] = stepUs >= 1e5 ? ["s", 1e6] : this.fromUs + this.spanUs >= 1e3 ? ["ms", 1e3] : ["µs", 1];
    for (let timeUs = Math.ceil(this.fromUs / stepUs) * stepUs; timeUs < this.fromUs + this.spanUs; timeUs += stepUs) {
      pen.fillStyle = line;
      pen.fillRect(Math.round(this.xOf(timeUs)), 2, 1, this.height);
      pen.fillStyle = muted;
      pen.fillText(`${timeUs / size} ${unit}`, this.xOf(timeUs) + 4, 12);
    }
    pen.fillStyle = ink;
    tracks.forEach((track, number) => {
      const device = /^(ops|kernels)/.test(track.name) && devices.find((each) => each.name === track.device);
      const busy = device ? `  ·  device ${formatShare(device.busy_share)} busy` : "";
      pen.fillText(`${track.device}  ·  ${track.name}${busy}`, 2, this.trackTops[number] - 6);
    });
  }

  drawSlices(pen) {
    const { slices, strings } = this.detail, [red, ink] = ["--critical", "--ink"].map(cssColour);
    const colours = Object.fromEntries(Object.entries(PHASE_COLOURS).map(([phase, name]) => [phase, cssColour(name)]));
    // Many slices share a pixel, so each lane remembers how far it is painted.
    const paintedTo = new Map(), end = countUpTo(slices.start_us, this.fromUs + this.spanUs);
    for (let index = 0; index < end; index++) {
      const right = Math.min(this.width, this.xOf(slices.start_us[index] + slices.duration_us[index]));
      if (right < 0) continue;
      const left = Math.max(0, this.xOf(slices.start_us[index])), top = this.topOf(index), name = strings[slices.name[index]];
      const isCritical = slices.critical[index], isMarked = index === this.focused || this.marked.has(name);
      const layer = 2 * top + isCritical;
      if (right <= (paintedTo.get(layer) ?? -1) && !isMarked) continue;
      const width = Math.max(1, right - left - (right - left > 3 ? 1 : 0));
      paintedTo.set(layer, left + width);
      pen.globalAlpha = this.dimOthers && !isCritical ? 0.2 : 1;
      pen.fillStyle = colours[strings[slices.phase[index]]];
      pen.fillRect(left, top, width, LANE_PX - 1);
      if (isCritical) {
        pen.fillStyle = red;
        pen.fillRect(left, top + LANE_PX - 4, Math.max(1, right - left), 3);
      }
      if (isMarked) {
        Object.assign(pen, { strokeStyle: ink, lineWidth: 2 });
        pen.strokeRect(left, top, width, LANE_PX - 1);
      }
      if (width > 36) {
        const room = Math.floor((width - 8) / 6.4);
        pen.fillStyle = "#14202f";
        pen.fillText(name.length > room ? `…${name.slice(1 - room)}` : name, left + 4, top + 12.5, width - 6);
      }
    }
    pen.globalAlpha = 1;
  }

  drawMemory(pen) {
    const { allocator } = this, times = allocator.events.time_us, bottom = this.height;
    const [accent, red, ink, muted] = ["--accent", "--critical", "--ink", "--muted"].map(cssColour);
    const yOf = (bytes) => bottom - ((MEMORY_PX - 8) * bytes) / Math.max(1, allocator.peak_bytes);
    const curve = new Path2D();
    let event = this.eventAt(this.fromUs), level = this.levelAt(event);
    curve.moveTo(-1, bottom + 1);
    for (let x = -1; x <= this.width + 1; x++) {
      // A pixel shows the highest level within it, so that no spike is lost.
      let highest = level;
      for (const endUs = this.timeAt(x + 1); times[event + 1] < endUs; ) highest = Math.max(highest, (level = this.levelAt(++event)));
      curve.lineTo(x, yOf(highest));
      curve.lineTo(x + 1, yOf(highest));
    }
    curve.lineTo(this.width + 2, bottom + 1);
    Object.assign(pen, { fillStyle: accent, strokeStyle: accent, lineWidth: 1.25, globalAlpha: 0.16 });
    pen.fill(curve);
    pen.fillStyle = muted;
    pen.fillRect(0, yOf(allocator.floor_bytes), this.width, MEMORY_PX);
    pen.globalAlpha = 1;
    pen.stroke(curve);
    const floor = allocator.floor_bytes ? `, ${formatBytes(allocator.floor_bytes)} of it ${allocator.resident_bytes === null ? "variables" : "resident"}` : "";
    const lead = allocator.label.startsWith("GPU") ? "  ·  a GPU op allocates as it is dispatched, ahead of its kernels" : "";
    pen.fillStyle = ink;
    pen.fillText(`Memory  ·  ${allocator.label}  ·  peak ${formatBytes(allocator.peak_bytes)}${floor}${lead}`, 2, this.memoryTop - 4);
    if (this.momentUs !== null) pen.fillRect(this.xOf(this.momentUs), AXIS_PX, 1.5, bottom);
    pen.fillStyle = red;
    pen.beginPath();
    pen.arc(this.xOf(allocator.peak_us), yOf(allocator.peak_bytes), 4, 0, 2 * Math.PI);
    pen.fill();
  }
}
